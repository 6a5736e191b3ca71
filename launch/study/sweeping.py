"""Running a sweep's trials: on this machine, as many at once as fit, or as a Slurm job array."""

import fcntl
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn

from ...broker.mistakes import BadInput, suggest
from .. import background, foreground, submit
from ..files import read_json, try_lock, write_json
from ..folder import RunFolder
from ..live import RunFailed
from ..options import build_topology
from ..plan import Plan
from ..text import clock, one_line
from . import scoring
from .grid import Trial, label
from .results import MANIFEST, read_trials


@dataclass
class Job:
    trial: Trial
    folder: RunFolder
    cores: int
    """How many it can keep busy."""
    process: subprocess.Popen[bytes] | None = None
    has_trained: bool = False
    has_scored: bool = False

    @property
    def name(self) -> str:
        trial = self.trial
        return f"{trial.part} {label(trial.varied)} seed {trial.options['seed']}".strip()

    @property
    def is_finished(self) -> bool:
        summary = self.folder.summary
        return summary.exists() and read_json(summary)["status"] == "finished"

    @property
    def is_done(self) -> bool:
        return self.is_finished and not scoring.missing(self.folder, self.trial.links)

    def call(self) -> tuple[str, dict[str, Any]]:
        """How to start it. A folder that a kill left without a checkpoint holds no work."""
        while self.folder.is_live():  # The run of a killed sweep is still saving itself.
            time.sleep(0.1)
        options = self.trial.options
        if any(self.folder.checkpoints.glob("*.zip")):
            place = {"on": options.get("on", "local"), "device": options.get("device")}
            return "resume", {"run": self.folder.path, **place}
        shutil.rmtree(self.folder.path, ignore_errors=True)
        return "new", options | {"out": self.folder.path}

    def advance(self) -> bool:
        """Starts its next stage, training or scoring, if it has one."""
        if not (self.is_finished or self.has_trained):
            self.has_trained = True
            try:
                self.process = background.start(*self.call(), tethered=True)[0]
            except RunFailed:
                return False  # Its summary says why.
        elif self.is_finished and not (self.is_done or self.has_scored):
            order = [str(self.folder.path), json.dumps(self.trial.links)]
            self.process = subprocess.Popen([sys.executable, "-P", "-m", scoring.__name__, *order])
            self.has_scored, self.cores = True, 1
        else:
            return False
        return True


def sweep(
    study: list[Trial], out: Path, parts: Sequence[str], at_once: int | None, console: Console
) -> bool:
    """Checks every combination before it touches `out`. True if every run has finished."""
    names = list(dict.fromkeys(trial.part for trial in study))
    for unknown in set(parts) - set(names):
        raise BadInput(f"there is no part {unknown}. {suggest(unknown, filter(None, names))}")
    chosen = [trial for trial in study if not parts or trial.part in parts]
    cells = {_cell(trial): trial for trial in chosen}
    cores = {cell: _check(trial) for cell, trial in cells.items()}
    with _claim(out):
        _record(study, chosen, out)
        jobs = [Job(t, RunFolder(out / t.folder), cores[_cell(t)]) for t in _distinct(chosen)]
        due = [job for job in jobs if not job.is_done]
        if len(due) < len(jobs):
            console.out(f"{len(jobs) - len(due)} of {len(jobs)} runs are done already")
        if due and due[0].trial.options.get("on") == "slurm":
            _queue(due, out, console)
        elif due:
            _run_here(due, at_once, console)
    return all(job.is_done for job in jobs)


@contextmanager
def _claim(out: Path) -> Iterator[None]:
    lock = out / ".lock"
    is_taken = out.is_file() or (out.exists() and any(path != lock for path in out.iterdir()))
    if is_taken and not (out / MANIFEST).exists():
        raise BadInput(f"{out} is not an empty folder or a sweep. Choose another --out")
    out.mkdir(parents=True, exist_ok=True)
    with lock.open("wb") as file:
        if not try_lock(file, fcntl.LOCK_EX):
            raise BadInput(f"another sweep is running in {out}")
        yield


def _record(study: list[Trial], chosen: list[Trial], out: Path) -> None:
    earlier = read_trials(out) if (out / MANIFEST).exists() else []
    if {trial.folder for trial in earlier} - {trial.folder for trial in study}:
        raise BadInput(
            f"{out} holds a sweep with other settings. You can add seeds and values to it; "
            "for anything else, choose another --out"
        )
    kept = {(trial.part, trial.folder) for trial in earlier + chosen}
    rows = [trial._asdict() for trial in study if (trial.part, trial.folder) in kept]
    write_json(out / MANIFEST, {"format": 1, "trials": rows})


def _distinct(trials: list[Trial]) -> list[Trial]:
    """A seed of every combination comes before the next seed, so an early report is of use."""
    by_folder: dict[str, Trial] = {}
    for trial in trials:
        links = by_folder.get(trial.folder, trial).links
        links = links + [more for more in trial.links if more not in links]
        by_folder[trial.folder] = trial._replace(links=links)
    return sorted(by_folder.values(), key=lambda trial: trial.options["seed"])


def _cell(trial: Trial) -> Path:
    return Path(trial.folder).parent


def _check(trial: Trial) -> int:
    """Returns how many cores such a run can keep busy."""
    with tempfile.TemporaryDirectory() as out:
        plan = Plan.new(out=out, **trial.options)
        plan.check()
    if trial.links and "model" not in plan.topology.shared:
        raise BadInput("--eval-loss and --eval-delay are for a team, which talks as it plays")
    if plan.topology.machines.remote:
        raise BadInput("a sweep cannot wait for machines to join each run: use --on slurm")
    busy = sum(spec.threads for spec in plan.cut.specs.values() if spec.device)
    return 1 if plan.topology.run.on == "inline" else max(busy, 1)


def _run_here(jobs: list[Job], at_once: int | None, console: Console) -> None:
    cores = os.process_cpu_count() or 1
    waiting, running, done, began = deque(jobs), list[Job](), 0, time.monotonic()

    def has_room() -> bool:
        if at_once or not running:
            return len(running) < (at_once or 1)
        return sum(job.cores for job in [*running, waiting[0]]) <= cores

    columns = (BarColumn(), MofNCompleteColumn(), TextColumn("{task.description}", markup=False))
    with Progress(
        *columns, console=console, transient=True, disable=not console.is_terminal
    ) as bar:
        task = bar.add_task("runs", total=len(jobs))
        try:
            while waiting or running:
                if waiting and has_room():
                    running.append(waiting.popleft())
                for job in [j for j in running if not j.process or j.process.poll() is not None]:
                    _release(job)
                    if not job.advance():
                        running.remove(job)
                        done += 1
                        left = clock((time.monotonic() - began) / done * (len(jobs) - done))
                        outcome = "done" if job.is_done else "FAILED"
                        line = f"[{done}/{len(jobs)}] {job.name}: {outcome}, about {left} left"
                        console.out(one_line(line), highlight=False)
                        bar.update(task, completed=done, description=f"runs, about {left} left")
                time.sleep(0.05)
        finally:
            for job in running:
                if job.process:
                    job.process.terminate()  # A launcher saves its run first.
            for job in running:
                _release(job)


def _release(job: Job) -> None:
    if job.process:
        with job.process:
            job.process.wait()
    job.process = None


def _queue(jobs: list[Job], out: Path, console: Console) -> None:
    options = build_topology(**jobs[0].trial.options)[0].slurm
    for job in jobs:
        plan = submit.make_plan(*job.call())
        plan.topology = plan.topology.model_copy(update={"slurm": options})  # Not the stored ones.
        plan.check()
    links = {str(job.folder.path): job.trial.links for job in jobs}
    paths = [job.folder.path for job in jobs]
    array = submit.submit(partial(_run_in_job, links), paths, out.absolute() / "slurm", options)
    console.out(f"Slurm job {array} holds {len(jobs)} runs. Ctrl-C cancels it")
    shown = [0]

    def show(_: str) -> None:
        if (done := sum(job.is_done for job in jobs)) != shown[-1]:
            shown.append(done)
            console.out(f"[{done}/{len(jobs)}] done")

    if not submit.follow(array, show):
        raise KeyboardInterrupt


def _run_in_job(links: dict[str, list[dict[str, float]]], path: str) -> None:
    summary, code = foreground.attend(Plan.resume(path, reread=False))
    if summary["status"] == "finished":
        scoring.score(RunFolder(path), links[path])
    sys.exit(code)
