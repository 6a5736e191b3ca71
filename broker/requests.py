"""The requests that have no final answer yet, their deadlines, and their cancelling."""

import heapq
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from typing import Any

from .message import Message

type Key = tuple[str, str | None]  # Who expects the answer, and the label that it must echo.
REMEMBERED = 10_000  # So many requests that ended with no answer are known, to drop a late one.


def _key(request: Message) -> Key:
    return request.reply_to or request.sender, request.reply_with or ""


class OpenRequests:
    def __init__(self) -> None:
        self._open: dict[Key, list[tuple[Message, float]]] = {}
        self._expired: Counter[Key] = Counter()
        self.deadlines: list[tuple[float, Key]] = []
        self.cancels: dict[tuple[Key, str | None], list[Key]] = {}
        """For each unanswered `cancel` and its receiver, the requests that it would end."""
        self._forget_at = REMEMBERED

    def __iter__(self) -> Iterator[Message]:
        return (request for entries in self._open.values() for request, _ in entries)

    def open(self, request: Message, now: float) -> None:
        self._open.setdefault(key := _key(request), []).append((request, now))
        if request.reply_by is not None:
            heapq.heappush(self.deadlines, (request.reply_by, key))

    def close(self, answer: Message, now: float) -> float | None:
        """Ends the request that `answer` is for, and returns how long it took."""
        key = (answer.receiver or "", answer.in_reply_to)
        if not (entries := self._open.get(key)):
            return None
        if len(entries) == 1:
            return now - self._open.pop(key)[0][1]
        # One label may have gone to several agents, and an agent may answer for another.
        entry = next((e for e in entries if e[0].receiver == answer.sender), entries[0])
        self._remove(key, entry)
        return now - entry[1]

    def cancel(self, cancel: Message) -> None:
        """FIPA's cancel meta-protocol (SC00026): a `cancel` names a conversation."""
        way = (cancel.sender, cancel.receiver, cancel.conversation_id)
        if keys := [_key(r) for r in self if (r.sender, r.receiver, r.conversation_id) == way]:
            self.cancels.setdefault((_key(cancel), cancel.receiver), []).extend(keys)

    def settle_cancel(self, answer: Message) -> None:
        """An `inform` says that a `cancel` is done. After any other answer the requests go on."""
        keys = self.cancels.pop(((answer.receiver or "", answer.in_reply_to), answer.sender), ())
        for key in keys if answer.performative == "inform" else ():
            entries = self._open.get(key, ())
            if entry := next((e for e in entries if e[0].receiver == answer.sender), None):
                self._remove(key, entry)
                self._expired[key] += 1

    @property
    def has_surplus(self) -> bool:
        return len(self._expired) + len(self.cancels) > self._forget_at

    def forget_surplus(self, unread: int) -> None:
        """Up to `unread` of the ended requests have yet to reach an agent, which will answer."""
        for key in list(islice(self._expired, max(len(self._expired) - REMEMBERED - unread, 0))):
            del self._expired[key]
        self.cancels = {
            cancel: keys for cancel, keys in self.cancels.items() if self._open.keys() & keys
        }
        self._forget_at = len(self._expired) + len(self.cancels) + REMEMBERED // 10

    def is_late(self, answer: Message) -> bool:
        """True, once, for the answer to a request that has expired or been cancelled."""
        key = (answer.receiver or "", answer.in_reply_to)
        if key not in self._expired:
            return False
        self._expired[key] -= 1
        if not self._expired[key]:
            del self._expired[key]
        return True

    def next_deadline(self) -> float | None:
        while self.deadlines:
            due, key = self.deadlines[0]
            if any(request.reply_by == due for request, _ in self._open.get(key, ())):
                return due
            heapq.heappop(self.deadlines)
        return None

    def expire(self, now: float) -> Iterator[Message]:
        while (due := self.next_deadline()) is not None and due <= now:
            _, key = heapq.heappop(self.deadlines)
            entry = next(e for e in self._open[key] if e[0].reply_by == due)
            self._remove(key, entry)
            self._expired[key] += 1
            yield entry[0]

    def abandon(self, asker: str) -> None:
        for key in [key for key in self._open if key[0] == asker]:
            del self._open[key]

    def state_dict(self) -> dict[str, Any]:
        expired, cancels = list(self._expired.elements()), list(self.cancels.items())
        return {"open": list(self), "expired": expired, "cancels": cancels}

    def load_state_dict(self, state: dict[str, Any], now: float) -> None:
        self._expired = Counter(state["expired"])
        self.cancels = {cancel: list(keys) for cancel, keys in state.get("cancels", ())}
        for request in state["open"]:
            self.open(Message._make(request), now)

    def _remove(self, key: Key, entry: tuple[Message, float]) -> None:
        self._open[key].remove(entry)
        if not self._open[key]:
            del self._open[key]
