"""An agent's process: it builds the agent, then takes mail and the launcher's orders."""

import os
import threading
import time
import traceback
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from ..broker.curve import LINK_BROKE, Invitation, Line
from ..broker.link import Link
from ..broker.mistakes import BadInput
from ..broker.wire import Frame, envelopes
from . import device
from .budget import Budget
from .bundles import Bundle
from .desk import Desk
from .foreign import own_environments
from .generators import Generators
from .runner import Runner
from .settings import Section, as_table
from .spec import Spec

# A busy agent posts and looks for orders this often. What it sends in between shares a frame.
TICK = 0.001

# Once in the fork server, which would otherwise leave it to each child.
Spec.model_rebuild()
Section.model_rebuild()


class Process:
    def __init__(self, link: Link, job: dict[str, Any]) -> None:
        self._link = link
        self._state = bytearray()
        self._flush_due = 0.0
        spec = Spec(**job["spec"])
        chosen = device.choose(spec.device, job["slot"])
        self.generators = generators = Generators(job["seed"], spec.name, chosen, spec.threads)
        kind, settings = spec.load(Path(job["code"]))
        self.bundle = Bundle.active if spec.bundle else None
        generators.install()  # Afresh, as what an import draws depends on what was loaded before.
        desk = Desk(spec.name, job["names"])
        budget = Budget(*job["budget"])
        self.runner = Runner(kind(), settings, desk, generators, chosen, budget, link.send)
        self.runner.save()  # An attribute that cannot be saved must show now, not an hour in.
        link.send("loaded", chosen, as_table(settings), list(type(settings).model_fields))

    def post(self) -> float | None:
        """Sends what is due. Returns how long the next `step` may wait."""
        runner, patience = self.runner, self._patience()
        is_due = patience != 0 or runner.has_caught_up or time.monotonic() > self._flush_due
        if is_due and not runner.held:
            runner.flush()
            self._flush_due = time.monotonic() + TICK
        return patience

    def step(self, patience: float | None) -> bool:
        """Takes a frame, or runs some hooks. False once it is told to exit."""
        if frame := self._link.receive(patience):
            if frame[0] == "exit":
                return False
            self._take(frame)
            if patience == 0:
                return True  # Read all that waits, so that an order passes the mail.
        if self.runner.may_run:
            self.runner.work(TICK)
        return True

    def _patience(self) -> float | None:
        if self.runner.has_work:
            return 0
        due = self.runner.desk.next_due() if self.runner.may_run else None
        return None if due is None else max(due - time.monotonic(), 0)

    def _take(self, frame: Frame) -> None:
        runner = self.runner
        match frame:
            case ("mail", rows):
                runner.take_mail(envelopes(rows))
            case ("credit", size):
                runner.take_credit(size)
            case ("state", chunk):
                self._state += chunk
            case ("restore", fresh):
                if self._state:
                    runner.restore(self._state, fresh)
                self._state.clear()
                self._link.send("ready", runner.desk.subscriptions())
            case ("go", occasion, run_seconds):
                runner.go(occasion, run_seconds)
            case ("save",):
                runner.flush()
                runner.held = True
                for chunk in runner.save():
                    self._link.send("state", chunk)
                self._link.send("saved")
            case ("stop",):
                runner.stop()
                self._link.send("stopped")


def main(job: dict[str, Any]) -> None:
    link, process = _dial(job), None
    with own_environments(ExitStack()):
        try:
            process = Process(link, job)
            while process.step(process.post()):
                pass
        except BaseException as error:
            report_failure(link, process, error)
            # Exiting now could tell the launcher of the death before the cause.
            while link.receive(None) != ("exit",):
                pass


def report_failure(link: Link, process: Process | None, error: BaseException) -> None:
    if process:
        link.send("reports", process.runner.desk.reports)
    story = str(error) if isinstance(error, BadInput) else _traceback(error)
    link.send("failed", story, isinstance(error, BadInput))


def _dial(job: dict[str, Any]) -> Link:
    if "invitation" not in job:
        return Link(job["requests"], job["address"])

    def exit_when_cut_off() -> None:
        line.trouble(None)
        os._exit(LINK_BROKE)

    line = Line(Invitation(*job["invitation"]), job["address"])
    threading.Thread(target=exit_when_cut_off, daemon=True).start()
    return line


def _traceback(error: BaseException) -> str:
    """From the agent's own hook down."""
    trace, loop = error.__traceback__, {__name__, Runner.__module__}
    while trace and trace.tb_next and trace.tb_frame.f_globals.get("__name__") in loop:
        trace = trace.tb_next
    text = "".join(traceback.format_exception(type(error), error, trace)).rstrip()
    return text.encode(errors="replace").decode()
