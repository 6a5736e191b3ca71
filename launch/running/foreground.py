"""A run that the user waits for, here or in Slurm's queue. Each gives a summary and exit code."""

import contextlib
import sys
from functools import partial
from pathlib import Path
from typing import Any

from rich.console import Console

from ...broker.errors import BadInput
from ..backends import submit
from ..config.plan import Plan
from ..display.text import printable
from ..storage.files import read_json
from ..supervision.supervisor import Supervisor
from .progress import Progress

type Outcome = tuple[dict[str, Any], int]


def run_here(plan: Plan, to_stderr: bool = False) -> Outcome:
    progress = Progress(plan, Console(stderr=to_stderr))
    supervisor = Supervisor(plan, progress.begin, progress.tick)
    try:
        summary = supervisor.run()
    finally:
        progress.end()
    return _conclude(summary, progress, supervisor.interrupted)


def queue(plan: Plan, to_stderr: bool, wait: bool) -> Outcome:
    console, folder = Console(stderr=to_stderr), plan.folder
    progress, states = Progress(plan, console), []
    try:
        plan.check()
        task = submit.Task(partial(_run_in_job, folder.path), plan.topology.slurm)
        [job] = submit.submit([task], folder.slurm)
    except BadInput:
        if plan.source:
            folder.discard()
        raise
    console.out(printable(f"Slurm job {job} will run {folder}. Stop it with: scancel {job}"))
    pending = {"system": plan.topology.system, "run": str(folder.path), "job": job}
    if not wait:
        return pending | {"status": "running"}, 0

    def show(state: str) -> None:
        if [state] != states[-1:]:
            states.append(state)
            console.out(f"Job {job} is {state}")
        progress.show_logs()

    before = folder.summary.read_bytes() if folder.summary.exists() else None
    interrupted = not submit.follow([job], show)
    if folder.summary.exists() and folder.summary.read_bytes() != before:
        summary = read_json(folder.summary)
        if summary["status"] != "running":
            return _conclude(summary, progress, interrupted)
    error = f"job {job} ended before its run did. Its output is in {folder}/slurm"
    print(printable(f"Error: {error}"), file=sys.stderr)
    return pending | {"status": "failed", "error": error}, 130 if interrupted else 1


def _run_in_job(path: Path) -> None:
    sys.exit(run_here(Plan.resume(path, reread=False))[1])


def _conclude(summary: dict[str, Any], progress: Progress, interrupted: bool) -> Outcome:
    error = summary.get("error")
    with contextlib.suppress(OSError):  # The terminal may be gone.
        if error:
            print(f"Error: {printable(error)}", file=sys.stderr)
        progress.summarise(summary)
    return summary, 1 if error else 130 if interrupted else 0
