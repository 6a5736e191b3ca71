"""The run loop's rules: which hook is next, what to post, and how to save and restore."""

import reprlib
import time
from collections import deque
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

from pydantic import BaseModel

from ...broker import CodecError, Message
from ...broker.protocol.codec import RECORD, decoding
from ...broker.protocol.envelopes import (
    DIRECTORY,
    LEAVE,
    REPORT_WINDOW,
    SINGLE,
    WINDOW,
    is_client,
    singly,
    with_content,
)
from ...broker.protocol.frames.agent import Fingerprint, Outputs
from ...broker.protocol.frames.mail import FromAgent, Post
from ...broker.protocol.records import join_record
from ...broker.routing.outside import checksum
from ..agent import Agent, attach
from ..budget import Budget
from ..source.bundles import Bundle
from ..source.own_code import OwnCode
from ..state import archive, format1
from ..state.agent_state import AgentState
from ..state.restoring import naming
from .callbacks import Callbacks
from .context import Context
from .rng import Generators
from .waiting import Waiting

_FLUSH_ENVELOPES = 32  # Post after this many, so that receivers can work meanwhile.
_ROW_BYTES = 64  # What a report costs the launcher beyond its length.


class _Result(NamedTuple):
    job: int
    value: Any


class Runner:
    """Runs one agent. Its frames leave through `send`; it holds no socket of its own."""

    def __init__(
        self,
        agent: Agent,
        settings: BaseModel,
        context: Context,
        generators: Generators,
        device: str,
        budget: Budget,
        send: Callable[[FromAgent], None],
        bundle: Bundle | None = None,
    ) -> None:
        self.agent, self.context = agent, context
        self.held = True
        self.wait_for_launcher: Callable[[], None] = lambda: None
        """Called inside a hook that has logged more than the launcher has taken in."""
        self._generators, self._send = generators, send
        # Envelopes, batches that decode as they are read, timers that are due, and results.
        self._queue: deque[Message | Iterator[Message] | int | _Result] = deque()
        # What the running hook was called for: a message, a timer, or the name of another hook.
        self._doing: Message | tuple[int, bytes] | str | None = None
        self._envelope: Message | None = None
        self._handled = self._uncredited = self._unrecorded = 0
        self._posted_status: tuple[bool, bool] | None = None  # Busy and finished, as last posted.
        own = OwnCode(type(agent), bundle)
        self._decode = decoding({RECORD: partial(join_record, own.find)})
        context.when_full, context.when_leaving = self._flush_in_hook, self._leave
        context.waiting = self._waiting = Waiting(Callbacks(agent, own), self._decode)
        self._is_leaving = False
        attach(agent, context, settings, device, budget, generators.rng)
        agent.setup()
        context.end_setup()
        self._state = AgentState(agent, own)

    @property
    def may_run(self) -> bool:
        return not self.held and self._uncredited < WINDOW and self.may_log

    @property
    def may_log(self) -> bool:
        return self._unrecorded < REPORT_WINDOW

    @property
    def has_work(self) -> bool:
        return bool(self._queue or self._waiting.results) and self.may_run

    @property
    def has_caught_up(self) -> bool:
        """It has handled all its mail. The answers should not wait for a timer's long work."""
        return bool(self._handled) and not self._queue

    def take_mail(self, mail: list[Message]) -> None:
        for envelope in mail:
            if type(envelope[3]) in SINGLE:
                self._queue.append(envelope)
            else:
                self._queue.append(
                    iter(singly(with_content(envelope, map(self._decode, envelope[3]))))
                )

    def take_credit(self, size: int) -> None:
        self._uncredited -= size

    def take_receipt(self, size: int) -> None:
        self._unrecorded -= size

    def go(self, occasion: str | None, run_seconds: float) -> None:
        """Lets hooks run. The `occasion` is "resume", "resume-finished" or None."""
        self.held = False
        self.context.started = time.monotonic() - run_seconds
        self._waiting.start_jobs()
        if not self.context.has_started:
            self._call("on_start")
            self.context.has_started = True
        elif occasion == "resume" or (occasion == "resume-finished" and self.context.finished):
            self.context.finished = False
            self._call("on_resume")

    def work(self, seconds: float) -> bool:
        """Runs the waiting hooks, then the timers now due, for `seconds`. False with none."""
        context, queue, now = self.context, self._queue, time.monotonic()
        queue += context.take_due(now)
        while self._waiting.results:
            queue.append(_Result(*self._waiting.results.popleft()))
        until, has_any = now + seconds, bool(queue)
        while queue and self._uncredited < WINDOW:
            item = queue.popleft()
            if isinstance(item, Message):
                self._dispatch(item)
                self._handled += 1
            elif isinstance(item, _Result):
                self._doing = f"the result of {self._waiting.jobs[item.job].function or 'an ask'}"
                self._waiting.finish_job(*item)
            elif not isinstance(item, int):
                self._handle_batch(item, until)
            elif timer := context.timers.pop(item, None):
                self._doing = item, timer[1]
                self.agent.on_timer(self._decode(timer[1]))
            self._doing = self._envelope = None
            if len(context.outbox) >= _FLUSH_ENVELOPES:
                self.flush()
            if time.monotonic() >= until:
                break
        return has_any

    def flush(self, in_hook: bool = False) -> None:
        """Posts the outbox. The same frame reports what was handled, so that both are atomic."""
        context = self.context
        if context.reports:
            self.send_reports()
        if self._is_leaving and not in_hook:
            self._is_leaving = False
            context.post(Message("request", context.name, DIRECTORY, protocol=LEAVE))
        status = (in_hook or bool(context.timers or self._waiting.jobs), context.finished)
        if (
            context.outbox
            or self._handled
            or status != self._posted_status
            or context.topic_changes
        ):
            self._uncredited += context.outbox_size
            topics = None
            if context.topic_changes:
                topics, context.topic_changes = context.topic_changes, {}
            self._send(Post(context.take_mail(), self._handled, *status, topics))
            self._handled, self._posted_status = 0, status

    def send_reports(self) -> None:
        reports = self.context.take_reports()
        self._unrecorded += (size := sum(len(report.data) + _ROW_BYTES for report in reports))
        self._send(Outputs(reports, size))

    def stop(self) -> None:
        self.held, self.context.closed_in = True, "on_stop"
        self._waiting.abandon_jobs()
        self._call("on_stop")
        self.flush()

    def give_up(self) -> bool:
        """After a hook has raised, in an agent that fails alone. Whether it was on a message.

        That counts as handled, so that the agent's next process does not get it too.
        """
        self._handled += (was_on_message := isinstance(self._doing, Message))
        self.flush(in_hook=True)
        return was_on_message

    def doing(self) -> str | None:
        """What the running hook was called for, in words."""
        if isinstance(doing := self._doing, Message):
            topic = "" if doing.topic is None else f" on {doing.topic}"
            return f"{doing.performative} {_brief(doing.content)} from {doing.sender}{topic}"
        if isinstance(doing, tuple):
            return f"the timer {_brief(self._decode(doing[1]))}"
        return doing

    def outside_message(self) -> Fingerprint | None:
        """The sender and checksum of the message being handled, if it is from outside the run."""
        is_outside = isinstance(self._doing, Message) and is_client(self._doing.sender)
        envelope = self._envelope
        return (envelope.sender, checksum(envelope)) if is_outside and envelope else None

    def save(self) -> Iterator[bytes]:
        """The state, in chunks. No hook may run until the last has been taken."""
        self._doing = "state_dict"
        try:
            header, records, memory = self._state.snapshot()
        finally:
            self._doing = None

        def chunks() -> Iterator[bytes]:
            rest = {
                "context": self.context.state_dict(),
                "generators": self._generators.state_dict(),
            }
            yield from archive.compressed({"agent": header} | rest, records, memory)

        return chunks()

    def save_for_fresh_start(self) -> bytes:
        """From another thread: the timers and subscriptions, as if this hook had not begun."""
        context = self.context.state_dict()
        if type(doing := self._doing) is tuple:
            context["timers"].append([doing[0], 0.0, doing[1]])
        return b"".join(archive.compressed({"context": context}, b"", ()))

    def restore(self, saved: bytes, fresh: bool, may_drop: bool = False) -> dict[str, list[str]]:
        """A `fresh` agent takes over timers and subscriptions, but keeps what `setup` made.

        Returns what became of each attribute.
        """
        with naming("its state"):
            if saved.startswith(archive.MARK):
                state, records, memory = archive.opened(saved)
            else:
                state, records, memory = format1.read(saved), b"", None
            self.context.load_state_dict(state["context"], fresh)
        if fresh:
            account = self._state.account_of_fresh_start(state.get("agent") if memory else None)
        elif memory:
            account = self._state.restore(state["agent"], records, memory, may_drop)
        else:
            format1.load(self.agent, state["agent"])
            account = {}
        self._decode = format1.for_old_mail(self.agent, self._decode)
        if "generators" in state:
            self._generators.load_state_dict(state["generators"])
        return account

    def _call(self, hook: str) -> None:
        self._doing = hook
        getattr(self.agent, hook)()
        self._doing = None

    def _leave(self) -> None:
        """It is given a debt of credit that nobody will pay, so no further hook runs."""
        self._is_leaving, self._uncredited = True, 2**62

    def _flush_in_hook(self) -> None:
        self.flush(in_hook=True)
        if not self.may_log:
            self.wait_for_launcher()

    def _handle_batch(self, batch: Iterator[Message], until: float) -> None:
        for message in batch:
            self._doing = message
            self.agent.on_inform(message)
            self._handled += 1
            if self._uncredited >= WINDOW or time.monotonic() >= until:
                self._queue.appendleft(batch)
                return

    def _dispatch(self, envelope: Message) -> None:
        agent, self._envelope = self.agent, envelope
        try:
            message = self._doing = with_content(envelope, self._decode(envelope.content))
        except CodecError as error:
            if not is_client(envelope.sender):
                raise
            agent.reply(envelope, str(error), "not-understood")
            return
        if message.in_reply_to is not None:
            if message.in_reply_to in self._waiting.asks:
                self._waiting.take_answer(envelope)
            else:
                agent.on_reply(message)
        elif message.performative == "inform":
            if message.sender != DIRECTORY:
                agent.on_inform(message)
            elif any(changes := self.context.take_changes(*message.content)):
                agent.on_membership(*changes)
        elif message.performative == "request":
            agent.on_request(message)
        else:
            agent.on_message(message)


def _brief(content: object) -> str:
    """On one line, though an array's `repr` has several."""
    return " ".join(
        map(str.strip, reprlib.Repr(maxstring=100, maxother=100).repr(content).splitlines())
    )
