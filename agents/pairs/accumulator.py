"""The half of a pair that listens."""

from typing import Any

from ...broker import Message
from ..agent import Agent
from .falls import TOPIC, Known


class Accumulator(Agent):
    """Keeps the falls of other explorers (its FOL) and tells its own explorer the new ones.

    It takes each round's informs in name order, and answers only once it has them all. So what
    an explorer learns never depends on which process happened to run first.
    """

    def setup(self) -> None:
        self.subscribe(TOPIC)
        self.fol = Known()
        self.round = 0
        self.slowest = {"episodes": 0, "steps": 0, "seconds": 0.0, "held": 0}
        self.reports: dict[int, dict[str, Any]] = {}
        self.waiting: list[Message] = []

    def on_inform(self, message: Message) -> None:
        explorers = self.peers("explorer-*")
        if message.sender not in explorers:
            return
        number = message.content["round"]
        self.reports.setdefault(number, {})[message.sender] = message.content
        if len(self.reports[number]) == len(explorers):
            self._close_round(number, explorers)
            self._answer()

    def on_request(self, message: Message) -> None:
        """`{"known": n}` names the KOL: the explorer has had the first n of the FOL."""
        asked = message.content if isinstance(message.content, dict) else {}
        if not all(type(n) is int and n >= 0 for n in (asked.get("known"), asked.get("round", 0))):
            self.reply(message, 'ask for {"known": N}, the falls after the Nth', "not-understood")
            return
        self.waiting.append(message)
        self._answer()

    def _close_round(self, number: int, explorers: list[str]) -> None:
        reports = self.reports.pop(number)
        for explorer in explorers:
            if explorer != self.name.replace("accumulator", "explorer"):
                self.fol.extend(reports[explorer]["falls"])
        self.slowest = {
            key: min(r["progress"][key] for r in reports.values()) for key in self.slowest
        }
        self.round = number

    def _answer(self) -> None:
        for request in [r for r in self.waiting if r.content.get("round", 0) <= self.round]:
            self.waiting.remove(request)
            ffol = self.fol.transitions[request.content["known"] :]
            answer = {"falls": ffol, "known": len(self.fol), "round": self.round}
            self.reply(request, answer | {"slowest": self.slowest})
