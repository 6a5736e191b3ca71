"""A launcher in a process of its own, for `--detach` and for `up` in Python."""

import json
import os
import subprocess
import sys
import threading
from typing import Any

from ..broker.mistakes import BadInput
from .live import RunFailed


def start(
    call: str, options: dict[str, Any], tethered: bool
) -> tuple[subprocess.Popen[bytes], str, list[str]]:
    """Runs `Plan.new` or `Plan.resume`, until every agent is ready.

    Returns the launcher, the run folder and the plan's notes. A `tethered` run stops if the
    caller dies.
    """
    order = json.dumps([call, options, tethered], default=os.fspath)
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
        outcome, text, *notes = _last_word(output)
        if outcome != "ready":
            raise (BadInput if outcome == "bad input" else RunFailed)(text)
    except BaseException:
        launcher.terminate()
        launcher.stdin.close()
        launcher.wait()
        raise
    return launcher, text, notes


def _last_word(output: str) -> list[str]:
    _, marker, word = output.rpartition("\0")
    return json.loads(word) if marker else ["failed", word]


def main() -> None:
    from .plan import Plan
    from .supervisor import Supervisor

    def say(*words: str) -> None:
        print("\0" + json.dumps(words), flush=True)

    def let_go() -> None:
        say("ready", str(plan.folder.path), *plan.notes)
        with plan.folder.log("launcher").open("ab") as log:
            os.dup2(log.fileno(), 1)
            os.dup2(log.fileno(), 2)
        ready.set()

    def follow_tether() -> None:
        os.read(0, 1)
        supervisor.stop()

    call, options, tethered = json.loads(sys.stdin.readline())
    ready = threading.Event()
    try:
        plan = getattr(Plan, call)(**options)
        supervisor = Supervisor(plan, on_ready=let_go)
        if tethered:
            threading.Thread(target=follow_tether, daemon=True).start()
        summary = supervisor.run()
    except BadInput as error:
        say("bad input", str(error))
    else:
        if not ready.is_set():
            say("failed", summary.get("error", "the run was stopped before it was ready"))


if __name__ == "__main__":
    main()
