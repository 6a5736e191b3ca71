"""The requests that have no final answer yet, their deadlines, and their cancelling."""

import heapq
from collections import Counter
from collections.abc import Iterator
from itertools import islice, zip_longest
from typing import Any

from ..message import Message

type Key = tuple[str, str | None]  # Who expects the answer, and the label that it must echo.
type Entry = tuple[Message, float, float | None]  # A request, when it came, and when it is due.
REMEMBERED = 10_000  # How many expired requests are kept, so that a late answer is dropped.


def _key(request: Message) -> Key:
    return request.reply_to or request.sender, request.reply_with or ""


class OpenRequests:
    """Deadlines are on a clock of their own, which stands still while the fleet is held or down."""

    def __init__(self) -> None:
        self._open: dict[Key, list[Entry]] = {}
        self._expired: Counter[Key] = Counter()
        self.deadlines: list[tuple[float, Key]] = []
        self.cancels: dict[tuple[Key, str | None], list[Key]] = {}
        """For each unanswered `cancel` and its receiver, the requests that it would end."""
        self._forget_at = REMEMBERED
        self._lag = 0.0
        self._paused_at: float | None = None

    def __iter__(self) -> Iterator[Message]:
        return (entry[0] for entries in self._open.values() for entry in entries)

    def pause(self, now: float, is_paused: bool) -> None:
        if self._paused_at is not None:
            self._lag += now - self._paused_at
        self._paused_at = now if is_paused else None

    def open(self, request: Message, now: float, seconds_left: float | None = None) -> None:
        key, due = _key(request), None
        if request.reply_by is not None:
            left = request.reply_by - now if seconds_left is None else seconds_left
            heapq.heappush(self.deadlines, (due := self.clock(now) + left, key))
        self._open.setdefault(key, []).append((request, now, due))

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

    def is_open(self, request: Message) -> bool:
        return any(e[0].receiver == request.receiver for e in self._open.get(_key(request), ()))

    def give_up(self, request: Message) -> None:
        """Ends an open one with no answer. One that comes later is dropped."""
        key = _key(request)
        self._remove(key, next(e for e in self._open[key] if e[0].receiver == request.receiver))
        self.expect_late(request)

    def expect_late(self, request: Message) -> None:
        self._expired[_key(request)] += 1

    def answered_by(self, answer: Message) -> Message | None:
        entries = self._open.get((answer.receiver or "", answer.in_reply_to), ())
        found = (request for request, *_ in entries if request.receiver == answer.sender)
        return next(found, entries[0][0] if entries else None)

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
        """Forgets the oldest expired requests. `unread` more are kept: they may be in mailboxes."""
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

    @property
    def has_deadline(self) -> bool:
        return self._first_due() is not None

    def next_deadline(self) -> float | None:
        """As a Unix time, unless the clock stands still."""
        return self.unix_time(self._first_due())

    def unix_time(self, due: float | None) -> float | None:
        return None if due is None or self._paused_at is not None else due + self._lag

    def expire(self, now: float) -> Iterator[Message]:
        while (due := self._first_due()) is not None and due <= self.clock(now):
            _, key = heapq.heappop(self.deadlines)
            entry = next(e for e in self._open[key] if e[2] == due)
            self._remove(key, entry)
            self._expired[key] += 1
            yield entry[0]

    def abandon(self, asker: str) -> None:
        for key in [key for key in self._open if key[0] == asker]:
            del self._open[key]

    def state_dict(self, now: float) -> dict[str, Any]:
        expired, cancels = list(self._expired.elements()), list(self.cancels.items())
        dues = (entry[2] for entries in self._open.values() for entry in entries)
        left = [None if due is None else due - self.clock(now) for due in dues]
        return {"open": list(self), "seconds_left": left, "expired": expired, "cancels": cancels}

    def load_state_dict(self, state: dict[str, Any], now: float) -> None:
        self._expired = Counter(state["expired"])
        self.cancels = {cancel: list(keys) for cancel, keys in state.get("cancels", ())}
        for request, left in zip_longest(state["open"], state.get("seconds_left", ())):
            self.open(Message._make(request), now, left)

    def clock(self, now: float) -> float:
        return (now if self._paused_at is None else self._paused_at) - self._lag

    def _first_due(self) -> float | None:
        while self.deadlines:
            due, key = self.deadlines[0]
            if any(entry[2] == due for entry in self._open.get(key, ())):
                return due
            heapq.heappop(self.deadlines)
        return None

    def _remove(self, key: Key, entry: Entry) -> None:
        self._open[key].remove(entry)
        if not self._open[key]:
            del self._open[key]
