"""An agent's process: it builds the agent, then takes mail and the launcher's orders."""

import io
import os
import threading
import time
import traceback
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from functools import partial
from math import inf
from pathlib import Path
from typing import Any

from ...broker.errors import BadInput
from ...broker.protocol.envelopes import envelopes
from ...broker.protocol.frames import Row
from ...broker.protocol.frames import agent as frames
from ...broker.protocol.frames.mail import Credit, FromAgent, Mail, ToAgent
from ...broker.transport.curve import LINK_BROKE, CurveClient, Invitation
from ...broker.transport.sockets import Link
from ..agent import own_attributes
from ..budget import Budget
from ..settings import Section, as_table
from ..source.bundles import Bundle
from ..state.saving import CannotSave
from . import device
from .class_checks import check_attributes, check_class, is_new_class
from .closing import own_environments
from .context import Context
from .hook_watch import HookWatch
from .job import AgentJob
from .rng import Generators
from .runner import Runner
from .spec import Spec

# A busy agent posts and looks for orders this often. What it sends in between shares a frame.
TICK = 0.001
_REPEAT_SECONDS = 0.5
_JOB_SECONDS = 0.005  # How often an idle agent looks for the results of its jobs.

# Built once in the fork server, and not in each child.
Spec.model_rebuild()
Section.model_rebuild()


class Process:
    def __init__(self, link: Link, job: AgentJob) -> None:
        self._link, self._watch = link, HookWatch(link.send)
        self._state = io.BytesIO()
        self._deferred: deque[Row] = deque()
        self._flush_due = self._refusal_due = 0.0
        self._hold: int | None = None  # The number of an order that it cannot obey yet.
        self._chunks: Iterable[bytes] = ()
        spec = Spec(**job.spec)
        self.on_failure = spec.on_failure
        chosen = device.choose(spec.device, job.slot)
        prepare = partial(device.prepare, chosen, spec.threads)
        self.generators = generators = Generators(job.seed, spec.name, chosen, prepare)
        kind, settings = spec.load(Path(job.code))
        self.bundle = Bundle.active if spec.bundle else None
        generators.install()  # Afresh, as what an import draws depends on what was loaded before.
        is_new_class.set(spec.is_checked)
        if spec.is_checked:
            check_class(kind)
        context, budget = Context(spec.name, job.names), Budget(*job.budget)
        parts = settings, context, generators, chosen, budget
        self.runner = Runner(kind(), *parts, self._send, self.bundle)
        if spec.is_checked:
            check_attributes(kind, own_attributes(self.runner.agent))
        self.runner.save()  # An attribute that cannot be saved must show now, not an hour in.
        link.send(frames.Loaded(chosen, as_table(settings), list(type(settings).model_fields)))

    def use_own_thread(self) -> None:
        """Unless it runs inline, a hook can be watched and may block on the launcher."""
        self._watch.start(self.runner)
        self.runner.wait_for_launcher = self._wait_for_receipt

    def post(self) -> float | None:
        """Sends what is due. Returns how long the next `step` may wait."""
        runner, timeout = self.runner, self._timeout()
        is_due = timeout != 0 or runner.has_caught_up or time.monotonic() > self._flush_due
        if is_due and not runner.held:
            runner.flush()
            self._flush_due = time.monotonic() + TICK
        return timeout

    def step(self, timeout: float | None) -> bool:
        """Takes a frame, or runs some hooks. False once it is told to exit."""
        if row := self._deferred.popleft() if self._deferred else self._link.receive(timeout):
            if Mail.is_kind_of(row):  # Nearly every frame is, so it skips `read`.
                self.runner.take_mail(envelopes(row[1]))
            elif frames.Exit.is_kind_of(row):
                return False
            else:
                self._take(ToAgent.read(row))
            if timeout == 0:
                return True  # Read all that waits, so that an order overtakes queued mail.
        if self.runner.may_run:
            has_run = self._run(self.runner.work, TICK if self._hold is None else 0)
            if self._hold is not None and has_run:
                self._try_to_hold(self._hold)
        return True

    def _send(self, frame: FromAgent) -> None:
        with self._watch.lock:
            self._link.send(frame)

    def _run(self, hooks: Callable[..., Any], *arguments: Any) -> Any:
        self._watch.begin()
        try:
            return hooks(*arguments)
        finally:
            self._watch.end()

    def _try_to_hold(self, number: int) -> None:
        """An agent that cannot be saved now runs on, and tries again after each hook."""
        began, hook_seconds = time.monotonic(), self._watch.just_ended_seconds
        try:
            self._chunks = self._run(self.runner.save)
        except CannotSave as refusal:
            if self._hold is None or began > self._refusal_due:
                self._link.send(frames.Unsavable(number, str(refusal)))
                self._refusal_due = began + _REPEAT_SECONDS
            self._hold = number
            return
        self.runner.flush()
        self.runner.held, self._hold = True, None
        self._link.send(frames.Held(number, hook_seconds, time.monotonic() - began))

    def _wait_for_receipt(self) -> None:
        while not self.runner.may_log:
            with self._watch.lock:
                row = self._link.receive(_REPEAT_SECONDS)
            if row and frames.Recorded.is_kind_of(row):
                self._take(frames.Recorded.read(row))
            elif row:
                self._deferred.append(row)

    def _timeout(self) -> float | None:
        if self.runner.has_work:
            return 0
        if not self.runner.may_run:
            return None
        context = self.runner.context
        left = None if (due := context.next_due()) is None else max(due - time.monotonic(), 0)
        return min(_JOB_SECONDS, inf if left is None else left) if context.waiting.jobs else left

    def _take(self, frame: ToAgent) -> None:
        runner = self.runner
        match frame:
            case Credit(size):
                runner.take_credit(size)
            case frames.Recorded(size):
                runner.take_receipt(size)
            case frames.State(chunk):
                self._state.write(chunk)
            case frames.Restore(fresh, may_drop):
                saved, self._state = self._state.getvalue(), io.BytesIO()
                account = runner.restore(saved, fresh, may_drop) if saved else {}
                runner.context.topic_changes.clear()
                if self.on_failure == "restart":
                    runner.context.skip_labels()
                self._link.send(frames.Ready(list(runner.context.topics), account))
            case frames.Roster(listed, is_newcomer) if not runner.context.has_started:
                runner.context.take_changes(listed, True)
                runner.context.is_newcomer |= is_newcomer
            case frames.Go(occasion, run_seconds):
                self._hold, self._chunks = None, ()
                self._run(runner.go, occasion, run_seconds)
            case frames.Hold(number):
                self._try_to_hold(number)
            case frames.Save():
                for chunk in self._chunks:
                    self._link.send(frames.State(chunk))
                self._chunks = ()
                self._link.send(frames.Saved())
            case frames.Stop():
                self._hold = None
                self._run(runner.stop)
                self._link.send(frames.Stopped())


def main(row: Row) -> None:
    job = AgentJob.read(row)
    link, process = _connect(job), None
    with own_environments(ExitStack()):
        try:
            process = Process(link, job)
            process.use_own_thread()
            while process.step(process.post()):
                pass
        except BaseException as error:
            report_failure(link, process, error)
            # Exiting now could tell the launcher of the death before the cause.
            while link.receive(None) != frames.Exit():
                pass


def report_failure(link: Link, process: Process | None, error: BaseException) -> None:
    doing, outside, was_on_message = None, None, False
    if process:
        process.runner.send_reports()
        doing, outside = process.runner.doing(), process.runner.outside_message()
        was_on_message = process.on_failure != "rewind" and process.runner.give_up()
    reason = str(error) if isinstance(error, BadInput) else _traceback(error, doing)
    reason = reason.encode(errors="replace").decode()
    link.send(frames.Failed(reason, isinstance(error, BadInput), outside, was_on_message))


def _connect(job: AgentJob) -> Link:
    if isinstance(job.broker, str):
        return Link(job.broker, job.address)

    def exit_on_disconnection() -> None:
        link.failure(None)
        os._exit(LINK_BROKE)

    link = CurveClient(Invitation(*job.broker), job.address)
    threading.Thread(target=exit_on_disconnection, daemon=True).start()
    return link


def _traceback(error: BaseException, doing: str | None) -> str:
    """From the agent's own hook down, with the message or timer that it was handling."""
    trace, loop = error.__traceback__, {__name__, Runner.__module__}
    while trace and trace.tb_next and trace.tb_frame.f_globals.get("__name__") in loop:
        trace = trace.tb_next
    lines = traceback.format_exception(type(error), error, trace)
    if doing and not doing.startswith("on_"):
        lines.insert(-len(traceback.format_exception_only(error)), f"  While handling {doing}\n")
    return "".join(lines).rstrip()
