"""A launcher in the background, for `--detach` and for `up` in Python."""

import json
import os
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from ...broker.errors import BadInput
from ...broker.protocol.frames import Frame
from ..backends.forkserver_client import ForkServerClient
from ..storage.folder import RunFolder
from ..storage.live import RunFailed

type Launched = tuple[RunFolder, Callable[[str], Any]]
"""A live run, and a function that finds those of its agents that are in this process."""


class ForTheQueue(BadInput):
    """The run's settings say `slurm`, so it must be submitted and not started here."""


class _Order(NamedTuple):
    """The launcher's first line of input, as JSON."""

    call: str
    options: dict[str, Any]
    ends_with_caller: bool


class _Outcome(Frame):
    """The launcher's last line of output, as JSON after a zero byte."""


class _Ready(_Outcome, kind="ready"):
    folder: str
    notes: list[str]


class _Error(_Outcome, kind="error"):
    name: str
    """Of the exception's class."""
    text: str


_ERRORS = {kind.__name__: kind for kind in (BadInput, ForTheQueue, RunFailed)}


@contextmanager
def in_process(options: dict[str, Any]) -> Iterator[Launched]:
    launcher, path, _ = start("new", options, ends_with_caller=True)
    with launcher:
        try:
            yield RunFolder(path), lambda _: None
        finally:
            launcher.terminate()  # A fork of the caller may hold its stdin open.


@contextmanager
def in_thread(options: dict[str, Any]) -> Iterator[Launched]:
    from concurrent.futures import Future

    from ..config.plan import Plan
    from ..supervision.supervisor import Supervisor

    def supervise() -> None:
        try:
            ending.set_result(supervisor.run())
        except BaseException as error:
            ending.set_exception(error)
        ready.set()

    ready, ending = threading.Event(), Future[dict[str, Any]]()
    supervisor = Supervisor(Plan.new(**options), on_ready=ready.set)
    # A daemon, as Python would otherwise wait for it before the exit handler that stops the run.
    (thread := threading.Thread(target=supervise, daemon=True)).start()
    try:
        ready.wait()
        if ending.done() and (error := ending.result().get("error")):
            raise RunFailed(error)
        yield supervisor.plan.folder, supervisor.site.processes.agent
    finally:
        supervisor.stop()
        thread.join()
    ending.result()


def start(
    call: str, options: dict[str, Any], ends_with_caller: bool
) -> tuple[subprocess.Popen[bytes], str, list[str]]:
    """Runs `Plan.new` or `Plan.resume`, until every agent is ready.

    Returns the launcher, the run folder and the plan's notes. With `ends_with_caller`, the run
    stops if the caller dies.
    """
    order = json.dumps(_Order(call, options, ends_with_caller), default=os.fspath)
    launcher = subprocess.Popen(
        [sys.executable, "-P", "-m", __name__],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        start_new_session=True,
    )
    assert launcher.stdin and launcher.stdout
    try:
        launcher.stdin.write(order.encode() + b"\n")
        launcher.stdin.flush()
        with launcher.stdout:
            output = launcher.stdout.read().decode(errors="replace")
        _, marker, last = output.rpartition("\0")
        if not marker:
            raise RunFailed(output)
        if isinstance(outcome := _Outcome.read(json.loads(last)), _Error):
            raise _ERRORS[outcome.name](outcome.text)
        ready = _Ready.read(outcome)
    except BaseException:
        launcher.terminate()
        launcher.stdin.close()
        launcher.wait()
        raise
    return launcher, ready.folder, ready.notes


def main() -> None:
    fork_server = ForkServerClient("plain")  # It imports while this process does.

    from ..backends.submit import is_for_the_queue, make_plan
    from ..supervision.supervisor import Supervisor

    def say(outcome: _Outcome) -> None:
        print("\0" + json.dumps(outcome), flush=True)

    def detach() -> None:
        say(_Ready(str(plan.folder.path), plan.notes))
        with plan.folder.log("launcher").open("ab") as log:
            os.dup2(log.fileno(), 1)
            os.dup2(log.fileno(), 2)
        ready.set()

    def stop_with_caller() -> None:
        os.read(0, 1)
        supervisor.stop()

    call, options, ends_with_caller = _Order(*json.loads(sys.stdin.readline()))
    ready = threading.Event()
    try:
        plan = make_plan(call, options)
        if is_for_the_queue(plan):
            if plan.source:
                plan.folder.discard()
            advice = "Submit one with: agentctl up --on slurm"
            say(_Error(ForTheQueue.__name__, f"this is not a Slurm job. {advice}"))
            return
        supervisor = Supervisor(plan, on_ready=detach, fork_server=fork_server)
        if ends_with_caller:
            threading.Thread(target=stop_with_caller, daemon=True).start()
        summary = supervisor.run()
    except BadInput as error:
        say(_Error(BadInput.__name__, str(error)))
    else:
        if not ready.is_set():
            text = summary.get("error", "the run was stopped before it was ready")
            say(_Error(RunFailed.__name__, text))


if __name__ == "__main__":
    main()
