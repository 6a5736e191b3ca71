"""Slurm jobs from the outside: submitting them through submitit, and following them."""

import hashlib
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ..broker.mistakes import BadInput
from .folder import RunFolder
from .plan import Plan
from .slurm import job_id

POLL_SECONDS = 2
_DEFAULTS = {"time": 60, "ntasks_per_node": 1, "cpus_per_task": 2, "job_name": "agentctl"}
_FILENAME_PATTERN = re.compile(r"%\d*[A-Za-z%]|\\")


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


def submit(
    function: Callable[[str], Any], paths: list[Path], logs: Path, options: dict[str, Any]
) -> str:
    """Queues `function(path)` for each path: one job, or an array. Returns its number."""
    try:
        import submitit
    except ImportError:
        raise BadInput("submitting needs submitit: pip install 'PATH/TO/CLONE[slurm]'") from None
    if special := _FILENAME_PATTERN.search(str(logs.absolute())):
        raise BadInput(f"Slurm gives {special[0]} a meaning in a path: choose another --out")
    for tool in ("sbatch", "srun"):
        if not shutil.which(tool):
            raise BadInput(f"--on slurm needs Slurm's {tool}, which is not on this machine's PATH")
    # With `exec` and `B:`, the launcher alone gets the warning before the time limit.
    executor = submitit.SlurmExecutor(logs, python=f"exec {shlex.quote(sys.executable)} -P")
    sbatch = {"signal": "B:USR2@30", "requeue": True} | _DEFAULTS | options
    executor.update_parameters(
        use_srun=False,
        stderr_to_stdout=True,
        additional_parameters={k.replace("-", "_"): v for k, v in sbatch.items() if v is not False},
    )
    try:
        jobs = executor.map_array(function, list(map(str, paths)))
    except submitit.core.utils.FailedJobError as error:  # pyright: ignore[reportAttributeAccessIssue]
        raise BadInput(f"Slurm refused the job: {str(error).strip()}") from None
    return jobs[0].job_id.partition("_")[0]


def follow(job: str, on_state: Callable[[str], None]) -> bool:
    """Waits until the job has left the queue. Ctrl-C cancels it, and makes the result false."""
    try:
        _wait(job, on_state)
    except KeyboardInterrupt:
        subprocess.run(["scancel", job], check=False)
        _wait(job, on_state)
        return False
    return True


def _wait(job: str, on_state: Callable[[str], None]) -> None:
    """By `squeue`, as submitit's own way needs an accounting database."""
    while True:
        command = ["squeue", "--noheader", "--format=%T", f"--jobs={job}"]
        answer = subprocess.run(command, capture_output=True, text=True, check=False)
        if states := answer.stdout.split():
            on_state(max(states).lower())
        elif not answer.returncode or "Invalid job id" in answer.stderr:
            return  # Any other error is a controller that is busy.
        time.sleep(POLL_SECONDS)
