"""The agent of a pair that collects the other explorers' falls."""

from typing import Any, override

from ...broker import Message
from ...broker.errors import BadInput
from ..agent import Agent
from ..rl.channel import Channel, LinkSettings
from ..settings import Section
from .falls import TOPIC, Known, Transition


class Accumulator(Agent):
    """Keeps the falls of other explorers (its FOL) and tells its own explorer the new ones.

    It takes each round's informs in name order, and answers only once it has them all. So what
    an explorer learns never depends on which process happened to run first.
    """

    class Settings(Section):
        links: LinkSettings = LinkSettings()

    @override
    def setup(self) -> None:
        self.subscribe(TOPIC)
        self.explorers = self.peers("explorer-*")
        if len(self.explorers) != len(accumulators := self.peers("accumulator-*")):
            raise BadInput("there must be as many accumulators as explorers: use --pairs")
        self.own = accumulators.index(self.name)
        links, count = self.settings.links, len(self.explorers)
        self.channel = Channel(links, count, self.own, self.rng.spawn(1)[0])
        self.under_way: dict[int, list[Transition]] = {}  # By the round in which they arrive.
        self.lost = 0
        self.fol = Known()
        self.round = 0
        self.slowest = {"episodes": 0, "steps": 0, "seconds": 0.0, "held": 0}
        self.reports: dict[int, dict[str, Any]] = {}
        self.waiting: list[Message] = []

    @override
    def on_inform(self, message: Message) -> None:
        if message.sender not in self.explorers:
            return
        number = message.content["round"]
        self.reports.setdefault(number, {})[message.sender] = message.content
        if len(self.reports[number]) == len(self.explorers):
            self._close_round(number)
            self._answer()

    @override
    def on_request(self, message: Message) -> None:
        """`{"known": n}` names the KOL: the explorer has had the first n of the FOL."""
        asked = message.content if isinstance(message.content, dict) else {}
        if not all(type(n) is int and n >= 0 for n in (asked.get("known"), asked.get("round", 0))):
            self.reply(message, 'ask for {"known": N}, the falls after the Nth', "not-understood")
            return
        self.waiting.append(message)
        self._answer()

    def _close_round(self, number: int) -> None:
        """A bad link loses or delays an inform's falls. Its progress is control, and arrives."""
        reports, [delivered] = self.reports.pop(number), self.channel.are_up(1)
        for sender, explorer in enumerate(self.explorers):
            if sender != self.own and delivered[sender]:
                arriving = self.under_way.setdefault(number + int(self.channel.delays[sender]), [])
                arriving += reports[explorer]["falls"]
        self.fol.extend(self.under_way.pop(number, []))
        if not delivered.all():
            self.lost += int((~delivered).sum())
            self.log(lost=self.lost)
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
