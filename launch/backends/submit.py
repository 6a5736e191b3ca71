"""Slurm jobs from the outside: submitting them through submitit, and following them."""

import hashlib
import itertools
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from ...broker.errors import BadInput
from ..config.plan import Plan
from ..storage.folder import RunFolder
from .slurm import job_id

POLL_SECONDS = 2
_DEFAULTS = {"time": 60, "ntasks_per_node": 1, "cpus_per_task": 2, "job_name": "agentctl"}
_DEFAULTS |= {"signal": "B:USR2@30", "requeue": True}
_CLASHES = {
    "cpus_per_gpu": "cpus_per_task",
    "ntasks_per_gpu": "ntasks_per_node",
    "no_requeue": "requeue",
}
_USUAL_ARRAY_SIZE = 1001
_FILENAME_PATTERN = re.compile(r"%\d*[A-Za-z%]|\\")


class Task(NamedTuple):
    function: Callable[[], Any]
    options: dict[str, Any]
    """Of `sbatch`."""


def is_for_the_queue(plan: Plan) -> bool:
    return plan.topology.run.on == "slurm" and not job_id()


def make_plan(call: str, options: dict[str, Any]) -> Plan:
    """`Plan.new` or `Plan.resume`. A requeued job goes on with the run that it began before."""
    if call == "resume":
        return Plan.resume(**options)
    command = json.dumps([job_id(), options], sort_keys=True, default=os.fspath)
    mark = f"job-{hashlib.sha256(command.encode()).hexdigest()[:16]}"
    if os.environ.get("SLURM_RESTART_COUNT"):
        paths = [options["out"]] if options.get("out") else sorted(Path("runs").glob("*"))
        for folder in map(RunFolder, paths):
            if (folder.slurm / mark).exists():
                return Plan.resume(folder.path, reread=False)
    plan = Plan.new(**options)
    if job_id() and plan.topology.run.on == "slurm":
        plan.folder.slurm.mkdir()
        (plan.folder.slurm / mark).touch()
    return plan


def submit(tasks: list[Task], logs: Path, at_once: int | None = None) -> list[str]:
    """Queues them all or none, as one job or in as few arrays as may be. Returns their numbers."""
    try:
        import submitit
    except ImportError:
        raise BadInput("submitting needs submitit: pip install 'PATH/TO/CLONE[slurm]'") from None
    if special := _FILENAME_PATTERN.search(str(logs.absolute())):
        raise BadInput(f"Slurm gives {special[0]} a meaning in a path: choose another --out")
    for tool in ("sbatch", "srun"):
        if not shutil.which(tool):
            raise BadInput(f"--on slurm needs Slurm's {tool}, which is not on this machine's PATH")
    jobs: list[str] = []
    try:
        for array in _arrays(tasks):
            sbatch = _sbatch_options(array[0].options)
            if at_once and jobs:  # Slurm limits each array by itself, so they must take turns.
                waits = [sbatch.get("dependency"), f"afterany:{jobs[-1]}"]
                sbatch["dependency"] = ",".join(map(str, filter(None, waits)))
            # With `exec` and `B:`, the launcher alone gets the warning before the time limit.
            executor = submitit.SlurmExecutor(logs, python=f"exec {shlex.quote(sys.executable)} -P")
            executor.update_parameters(
                **dict.fromkeys(("job_name", "time", "wckey")),  # It has defaults of its own.
                **({"array_parallelism": at_once} if at_once else {}),
                use_srun=False,
                stderr_to_stdout=True,
                additional_parameters=sbatch,
            )
            [first, *_] = executor.submit_array([task.function for task in array])
            jobs.append(first.job_id.partition("_")[0])
    except BaseException as error:
        _cancel(jobs)
        if isinstance(error, submitit.core.utils.FailedJobError):  # pyright: ignore[reportAttributeAccessIssue]
            raise BadInput(f"Slurm refused the job: {str(error).strip()}") from None
        raise
    return jobs


def follow(jobs: list[str], on_state: Callable[[str], None]) -> bool:
    """Waits until the jobs have left the queue. Ctrl-C cancels them, and makes the result false."""
    try:
        _wait(jobs, on_state)
    except KeyboardInterrupt:
        _cancel(jobs)
        _wait(jobs, on_state)
        return False
    return True


def _sbatch_options(given: dict[str, Any]) -> dict[str, Any]:
    """False removes an option, and a default is dropped if a given option clashes with it."""
    given = {key.replace("-", "_"): value for key, value in given.items()}
    for key in given.keys() & {"array", "wrap"}:
        raise BadInput(f"slurm.{key} is agentctl's own to set. A sweep takes --jobs N")
    if given.get("signal") is False:
        raise BadInput("slurm.signal cannot be removed: it lets a run save before its time limit")
    if given.get("requeue") is False:  # With neither option, Slurm's default is to requeue.
        given["no_requeue"] = True
    displaced = {ours for theirs, ours in _CLASHES.items() if given.get(theirs)}
    options = {key: value for key, value in _DEFAULTS.items() if key not in displaced} | given
    return {key: value for key, value in options.items() if value is not False}


def _arrays(tasks: list[Task]) -> Iterator[tuple[Task, ...]]:
    alike: dict[str, list[Task]] = {}
    for task in tasks:
        alike.setdefault(json.dumps(task.options, sort_keys=True, default=str), []).append(task)
    most = _most_in_an_array() if len(tasks) > 1 else 1
    for group in alike.values():
        yield from itertools.batched(group, most, strict=False)


def _most_in_an_array() -> int:
    """A limit of 0 means that the cluster takes no arrays, and so only single jobs."""
    config = ""
    with suppress(OSError):
        command = ["scontrol", "show", "config"]
        config = subprocess.run(command, capture_output=True, text=True, check=False).stdout
    limits = re.findall(r"\b(?:MaxArraySize|max_array_tasks)\s*=\s*(\d+)", config, re.IGNORECASE)
    return max(min(map(int, limits), default=_USUAL_ARRAY_SIZE), 1)


def _cancel(jobs: list[str]) -> None:
    if jobs:
        subprocess.run(["scancel", *reversed(jobs)], check=False)  # Later ones wait for earlier.


def _wait(jobs: list[str], on_state: Callable[[str], None]) -> None:
    """By `squeue`, as submitit's own way needs an accounting database."""
    while True:
        command = ["squeue", "--noheader", "--format=%T", f"--jobs={','.join(jobs)}"]
        answer = subprocess.run(command, capture_output=True, text=True, check=False)
        if states := answer.stdout.split():
            on_state(max(states).lower())
        elif not answer.returncode or "Invalid job id" in answer.stderr:
            return  # Any other error is a controller that is busy.
        time.sleep(POLL_SECONDS)
