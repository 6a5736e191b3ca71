"""The agent of a pair that collects the other explorers' falls."""

from typing import Any, override

from ...broker import Message
from ...broker.errors import BadInput
from ..agent import Agent, context_of
from ..rl.channel import Channel, LinkSettings
from ..settings import Section
from .falls import TOPIC, Known, Transition


class Accumulator(Agent):
    """Keeps the falls of other explorers (its FOL) and tells its own explorer the new ones.

    It takes each round's informs in name order, and answers only once it has them all. So what
    an explorer learns never depends on which process happened to run first.

    A pair that joins takes part from the first round that nobody has reported yet. The first
    accumulator gives the new one every fall from before that.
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
        self.own_falls = Known()  # Its explorer's, for the pairs that may join.
        self.first_rounds: dict[str, int] = {}  # Of the explorers that have joined.
        self.newcomers: dict[str, int] = {}  # The accumulators that wait to be told of a round.
        self.is_behind = False

    @override
    def on_start(self) -> None:
        self.is_behind = context_of(self).is_newcomer

    @override
    def on_membership(self, joined: list[str], left: list[str]) -> None:
        """Every accumulator has had the same informs by now, so all choose the same round."""
        self.explorers, last = self.peers("explorer-*"), max([self.round, *self.reports])
        self.first_rounds |= {name: last + 1 for name in joined if name in self.explorers}
        self.newcomers = {name: due for name, due in self.newcomers.items() if name not in left}
        if not self.own:
            self.newcomers |= {name: last for name in joined if name in self.peers("accumulator-*")}
        self._go_on()

    @override
    def on_inform(self, message: Message) -> None:
        content = message.content
        if message.sender in self.explorers:
            self.reports.setdefault(content["round"], {})[message.sender] = content
        elif self.is_behind and message.sender in self.peers("accumulator-*"):
            self.fol.extend(content["falls"])
            self.round, self.slowest, self.is_behind = content["round"], content["slowest"], False
            self.reports = {n: own for n, own in self.reports.items() if n > self.round}
        self._go_on()

    @override
    def on_request(self, message: Message) -> None:
        """`{"known": n}` names the KOL: the explorer has had the first n of the FOL."""
        asked = message.content if isinstance(message.content, dict) else {}
        if not all(type(n) is int and n >= 0 for n in (asked.get("known"), asked.get("round", 0))):
            self.reply(message, 'ask for {"known": N}, the falls after the Nth', "not-understood")
            return
        self.waiting.append(message)
        self._answer()

    def _go_on(self) -> None:
        self._tell_newcomers()
        while not self.is_behind and self._has_all(self.round + 1):
            self._close_round(self.round + 1)
            self._tell_newcomers()
        self._answer()

    def _has_all(self, number: int) -> bool:
        due = (name for name in self.explorers if self.first_rounds.get(name, 0) <= number)
        return number in self.reports and all(name in self.reports[number] for name in due)

    def _tell_newcomers(self) -> None:
        for name in [name for name, due in self.newcomers.items() if due == self.round]:
            del self.newcomers[name]
            falls = self.fol.transitions + self.own_falls.transitions
            self.inform(name, {"round": self.round, "falls": falls, "slowest": self.slowest})

    def _close_round(self, number: int) -> None:
        """A bad link loses or delays an inform's falls. Its progress is control, and arrives."""
        if len(self.channel.delays) != len(self.explorers):
            self.channel.resize(len(self.explorers))
        reports, [delivered] = self.reports.pop(number), self.channel.are_up(1)
        for sender, explorer in enumerate(self.explorers):
            falls = reports[explorer]["falls"] if explorer in reports else []
            if sender == self.own:
                self.own_falls.extend(falls)
            elif delivered[sender]:
                arriving = self.under_way.setdefault(number + int(self.channel.delays[sender]), [])
                arriving += falls
        self.fol.extend(self.under_way.pop(number, []))
        if not delivered.all():
            self.lost += int((~delivered).sum())
            self.log(lost=self.lost)
        self.slowest = {
            key: min(r["progress"][key] for r in reports.values()) for key in self.slowest
        }
        self.round = number

    def _answer(self) -> None:
        if self.is_behind:
            return
        for request in [r for r in self.waiting if r.content.get("round", 0) <= self.round]:
            self.waiting.remove(request)
            ffol = self.fol.transitions[request.content["known"] :]
            answer = {"falls": ffol, "known": len(self.fol), "round": self.round}
            self.reply(request, answer | {"slowest": self.slowest})
