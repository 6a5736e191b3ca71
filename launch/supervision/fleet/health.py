"""Telling from a process's state, or from the broker's, that a fleet has failed."""

import signal
import time

from ....broker.protocol.frames.broker import Quiet
from ...backends.failures import Lost, Raised, Stuck
from ...backends.processes import Process
from ...config.plan import Plan
from ...storage.traffic import party


def check_process(process: Process, plan: Plan) -> None:
    code, frozen = process.exit_code, process.frozen_since
    if process.disconnection:
        raise Lost(process, process.disconnection)
    if code is not None and code < 0:
        raise Lost(process, f"{process.name} was killed by {signal.Signals(-code).name}")
    if code is not None:
        log = plan.folder.log(process.name if process.pid else "launcher")
        text = log.read_text("utf-8", "replace") if log.exists() else ""
        last = "\n".join(text.splitlines()[-20:])
        raise Raised(process, f"its process exited with code {code}\n{last}".rstrip())
    if frozen and time.monotonic() - frozen > plan.topology.run.frozen_seconds:
        raise Lost(process, f"{process.name} was frozen")


def check_quiet(quiet: Quiet) -> None:
    """A run has ended well if an agent has finished, and none waits for an answer."""
    who = "; ".join(f"{party(asker)} waits for {asked}" for asker, asked in quiet.waits)
    if not quiet.has_finished:
        raise Stuck(f"the run went idle before its end: {who or 'no request is open'}")
    if quiet.waits:
        raise Stuck(f"the run ended with unanswered requests: {who}")
