"""Inside a Slurm allocation: `srun` starts one `join` on each node, and they share the agents."""

import json
import os
import signal
import subprocess
import sys
from collections.abc import Collection
from contextlib import suppress
from functools import partial
from typing import Self

from ...broker.errors import BadInput
from ...broker.transport.curve import Invitation
from ..config.plan import Plan
from ..storage.live import RunFailed
from .forkserver_client import ignore
from .invite import redirected
from .join import JoinedMachine

WARNINGS = (signal.SIGUSR1, signal.SIGUSR2)  # What `sbatch --signal` sends before the time limit.
# Slurm signals every process of a job. All but the launcher must outlive that, for its checkpoint.
SIGNALS = (signal.SIGTERM, *WARNINGS)


def job_id() -> str | None:
    return os.environ.get("SLURM_JOB_ID")


def _own_task() -> str:
    """One task of an array has the array's own job id, which Slurm takes to mean all of them."""
    array, task = (os.environ.get(f"SLURM_ARRAY_{name}_ID") for name in ("JOB", "TASK"))
    return f"{array}_{task}" if array and task else str(job_id())


class Allocation:
    """Leaving it requeues the job, if the time limit's warning has stopped the run."""

    def __init__(self, plan: Plan) -> None:
        if not job_id():
            raise BadInput("this is not a Slurm job. Submit one with: agentctl up --on slurm")
        self.stopped_by: Collection[int] = ()
        self._nodes = int(os.environ.get("SLURM_JOB_NUM_NODES", 1))
        self.is_only_this_node = self._nodes == 1 and "SLURMD_NODENAME" in os.environ
        self._log = plan.folder.slurm / "srun.log"
        self._srun: subprocess.Popen[bytes] | None = None
        machines = plan.topology.machines.model_copy(update={"count": self._nodes})
        self._is_advertised = bool(machines.advertise)
        plan.topology = plan.topology.model_copy(update={"machines": machines})

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._srun:
            with suppress(subprocess.TimeoutExpired):
                self._srun.wait(3)
            self._srun.terminate()
            self._srun.wait()
        if any(number in WARNINGS for number in self.stopped_by):
            subprocess.run(["scontrol", "requeue", _own_task()], check=False)

    def start_joins(self, invitation: Invitation) -> None:
        """The invitation goes through `srun`'s standard input, so no list of processes shows it."""
        tasks = [f"--nodes={self._nodes}", f"--ntasks={self._nodes}", "--ntasks-per-node=1"]
        # Each task gets all that the job has on its node, and no more.
        share = ["--whole", "--overlap", "--cpu-bind=none", "--kill-on-bad-exit=1", "--export=ALL"]
        self._log.parent.mkdir(exist_ok=True)
        with self._log.open("wb") as log:
            self._srun = subprocess.Popen(
                ["srun", *tasks, *share, sys.executable, "-P", "-m", __name__],
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                start_new_session=True,
                preexec_fn=partial(ignore, SIGNALS),
            )
        assert self._srun.stdin
        with suppress(BrokenPipeError), self._srun.stdin as pipe:
            pipe.write(json.dumps([invitation, self._is_advertised]).encode() + b"\n")

    def failure(self) -> str | None:
        if self._srun and (code := self._srun.poll()) is not None:
            said = self._log.read_text("utf-8", "replace")
            return f"srun ended with code {code}:\n{said}".rstrip()
        return None


def main() -> None:
    fields, is_advertised = json.loads(sys.stdin.readline())
    # Slurm knows an address of the launcher that this node can reach, which its name may not be.
    address = None if is_advertised else os.environ.get("SLURM_LAUNCH_NODE_IPADDR")
    try:
        JoinedMachine(redirected(Invitation(*fields), address), say=lambda _: None).serve(SIGNALS)
    except (BadInput, RunFailed) as error:
        sys.exit(f"Error: {error}")


if __name__ == "__main__":
    main()
