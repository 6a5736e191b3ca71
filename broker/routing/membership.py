"""The broker's rules for agents that join, leave and restart, and for the yellow pages."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any, override

from ..message import Message
from ..protocol.codec import encode
from ..protocol.envelopes import BROKER, DIRECTORY, LEAVE, SERVICE, SPAWN, envelopes, name_order
from ..protocol.frames import Frame, unpack
from ..protocol.frames.broker import Left, Wanted
from .router import Router


class OpenRouter(Router):
    """Each change reaches an agent as a notice in its mailbox, so in order with its other mail.

    A notice is an inform from the directory: `[changes, is_whole]`. The changes give the services
    of each agent that is there, and None for one that has gone. A whole one lists all.
    """

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.listed: dict[str, list[str]] = {}
        """The agents and their services, as the notices so far have given them."""
        self.news: list[Frame] = []
        """For the launcher."""
        self._wanted: dict[str, Message] = {}  # The request for each spawn that is under way.
        self._leaving: list[str] = []

    def add(self, name: str, role: str) -> None:
        """Its mail is kept from now on. The others hear of it at `announce`."""
        if name not in self.agents:
            self.enrol(name, role)
        self.agents[name].role = role

    def announce(self, names: Iterable[str], silently: bool = False) -> list[str]:
        """Tells everyone what has changed about these agents. Returns those who are new."""
        now = {name: self._services(name) for name in names}
        new = [name for name in now if name not in self.listed]
        changes = {name: own for name, own in now.items() if own != self.listed.get(name)}
        if changes and not silently:
            self._notify(changes)
        self.listed |= changes
        for name in now:
            self._wanted.pop(name, None)
        return new

    def remove(self, name: str, reason: str) -> None:
        """Its open requests end in a failure, and so does each other direct message unread."""
        if name not in self.agents:
            return
        unread = [m for m in self.agents[name].mailbox if m.topic is None and not m.is_awaited]
        self.strike_off(name)
        if spawn := self._wanted.pop(name, None):
            self.fail(spawn, reason)
        self._end_requests(name, reason)
        for envelope in unread:
            if envelope.sender not in (BROKER, DIRECTORY) and envelope.in_reply_to is None:
                self.fail(envelope, reason)
        self._unlist(name)

    def suspend(self, name: str, reason: str, saved: dict[str, Any] | None) -> None:
        """It will go on from the checkpoint with this `saved` router, and nobody else goes back.

        So each request that it was part of then, or is now, ends in a failure.
        """
        agent, requests = self.agents[name], self.requests
        kept = [m for m in agent.mailbox if not (m.is_awaited or m.is_final_answer)]
        was_open = envelopes(saved["requests"]["open"]) if saved else []
        for request in was_open:
            if request.receiver == name and not requests.is_open(request):
                requests.expect_late(request)  # It has been answered, and may be again.
        self._end_requests(name, reason)
        answers = [m.answer(BROKER, "", None) for m in was_open if m.sender == name]
        answers += (
            m for m in envelopes(saved["mail"].get(name, ()) if saved else ()) if m.is_final_answer
        )
        failures = [m._replace(performative="failure", content=encode(reason)) for m in answers]
        mail = [m for m in kept if m.sender != DIRECTORY]
        self.refill(agent, [self._notice(self.listed, True), *failures, *mail])
        agent.owed, agent.busy, agent.has_posted = 0, True, False
        self.touch(agent)
        self._unlist(name)

    @override
    def post(self, name: str, mail: list[Message], *status: Any) -> None:  # pyright: ignore[reportIncompatibleMethodOverride]
        super().post(name, mail, *status)
        while self._leaving:
            self.remove(leaver := self._leaving.pop(), f"{leaver} has left")
            self.news.append(Left(leaver))

    @override
    def on_subscriptions(self, name: str) -> None:
        if name in self.listed:
            self.announce([name])

    @override
    def ask_directory(self, request: Message) -> None:
        if request.protocol == LEAVE and request.sender in self.agents:
            self._leaving.append(request.sender)
        elif request.protocol == SPAWN and request.sender in self.agents:
            self._spawn(request)
        elif (service := _service_in(request)) is not None:
            names = [name for name, own in self.listed.items() if service in own]
            self.say(request.answer(DIRECTORY, "inform", encode(sorted(names, key=name_order))))
        else:
            super().ask_directory(request)

    @override
    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"listed": self.listed, "wanted": self._wanted}

    @override
    def load_state_dict(self, state: dict[str, Any]) -> None:
        """The run may have had other agents then, if a swap is being undone."""
        gone = state["mail"].keys() - self.agents.keys()
        for name in gone:
            self.enrol(name, "")
        super().load_state_dict(state)
        listed = state.get("listed", dict.fromkeys(state["mail"], ()))
        self.listed = {name: list(own) for name, own in listed.items()}
        for name, row in state.get("wanted", {}).items():
            self._want(name, Message._make(row))
        for name in sorted(gone - self._wanted.keys()):
            self.remove(name, f"{name} was removed")

    def _spawn(self, request: Message) -> None:
        if (name := str(request.conversation_id)) in self.agents:
            self.fail(request, f"there is already an agent named {name}")
        else:
            self.enrol(name, name)
            self._want(name, request)

    def _want(self, name: str, request: Message) -> None:
        self._wanted[name] = request
        self.news.append(Wanted(name, request.sender, bytes(request.content)))

    def _end_requests(self, name: str, reason: str) -> None:
        """Those to it and from it. An answer that it has sent over a slow link still arrives."""
        coming = {m.in_reply_to for *_, m in self.links.under_way if m.sender == name}
        for request in [r for r in self.requests if name in (r.sender, r.receiver)]:
            if request.sender == name or request.reply_with not in coming:
                self.requests.give_up(request)
                if request.sender != name:
                    self.fail(request, reason)

    def _services(self, name: str) -> list[str]:
        topics = self.agents[name].topics
        return sorted(topic.removeprefix(SERVICE) for topic in topics if topic.startswith(SERVICE))

    def _unlist(self, name: str) -> None:
        if self.listed.pop(name, None) is not None:
            self._notify({name: None})

    def _notify(self, changes: dict[str, Any]) -> None:
        notice = self._notice(changes, False)
        for name, agent in self.agents.items():
            if name in self.listed or agent.mailbox.has_any_from(DIRECTORY):  # It is restarting.
                self.put(agent, notice)

    def _notice(self, changes: dict[str, Any], is_whole: bool) -> Message:
        return Message("inform", DIRECTORY, "*", encode([changes, is_whole]))


def _service_in(request: Message) -> str | None:
    with suppress(ValueError):
        match unpack(request.content):
            case {"service": str(service)}:
                return service
    return None
