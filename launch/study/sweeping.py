"""Running a sweep's trials: on this machine, as many at once as fit, or as a Slurm job array."""

import fcntl
import json
import os
import shutil
import subprocess
import sys
import time
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn

from ...broker.errors import BadInput, suggest
from ..backends import submit
from ..config import rules
from ..config.changes import as_list
from ..config.options import build_topology
from ..config.plan import Plan
from ..display.text import clock, one_line, printable
from ..running import background, foreground
from ..storage.files import try_lock
from ..storage.folder import RunFolder
from ..storage.listing import read_summary
from ..storage.live import RunFailed
from . import scoring
from .grid import Study, Trial, label
from .manifest import MANIFEST, Manifest, Record
from .recipe import Inputs, Recipe


@dataclass
class Job:
    trial: Trial
    folder: RunFolder
    recipe: Recipe
    process: subprocess.Popen[bytes] | None = None
    has_trained: bool = False
    has_scored: bool = False
    slots: range = range(0)
    """Its learners' places among those of all the runs in progress."""
    error: str | None = None
    """Why it could not start, which its summary may not say."""

    @property
    def name(self) -> str:
        trial = self.trial
        return f"{trial.part} {label(trial.varied)} seed {trial.options['seed']}".strip()

    @property
    def cores(self) -> int:
        return 1 if self.has_scored else self.recipe.cores

    @property
    def is_finished(self) -> bool:
        with suppress(BadInput):
            return read_summary(self.folder)["status"] == "finished"
        return False

    @property
    def is_done(self) -> bool:
        return self.is_finished and not scoring.missing(self.folder, self.trial.links)

    def prepare(self) -> bool:
        """Makes its folder ready to resume, or sets `error`. True if the folder is new."""
        while self.folder.is_live():  # The run of a killed sweep is still saving itself.
            time.sleep(0.1)
        if not any(self.folder.checkpoints.glob("*.zip")):  # It is new, or was killed at once.
            shutil.rmtree(self.folder.path, ignore_errors=True)
            self.recipe.create(self.folder.path, self.trial.options["seed"])
            return True
        try:
            self.recipe.move(self.folder)
        except BadInput as error:
            self.error = f"{error}\nTo run it from its start, delete {self.folder}"
        return False

    def advance(self) -> bool:
        """Starts its next stage, training or scoring, if it has one."""
        if not (self.is_finished or self.has_trained):
            self.has_trained = True
            self._train()
        elif self.is_finished and not (self.is_done or self.has_scored):
            order = [str(self.folder.path), json.dumps(self.trial.links)]
            self.process = subprocess.Popen([sys.executable, "-P", "-m", scoring.__name__, *order])
            self.has_scored = True
        return self.process is not None

    def _train(self) -> None:
        is_new = self.prepare()
        if self.error:
            return
        order = {"run": self.folder.path, "reread": False, "first_slot": self.slots.start}
        try:
            self.process = background.start("resume", order, ends_with_caller=True)[0]
        except (BadInput, RunFailed) as error:
            if is_new and isinstance(error, BadInput):  # Every seed would be refused alike.
                shutil.rmtree(self.folder.path)
                raise
            self.error = str(error)


def sweep(
    whole: Study, out: Path, parts: Sequence[str], at_once: int | None, console: Console
) -> bool:
    """Checks every combination before it touches `out`. True if every run has finished."""
    study, labels = whole
    names = list(dict.fromkeys(trial.part for trial in study))
    for unknown in set(parts) - set(names):
        raise BadInput(f"there is no part {unknown}. {suggest(unknown, filter(None, names))}")
    chosen = [trial for trial in study if not parts or trial.part in parts]
    earlier = _read_earlier(study, out)
    kept = {(trial.part, trial.folder) for trial in earlier.trials + chosen}
    trials, bundles = [trial for trial in study if (trial.part, trial.folder) in kept], {}
    cells = {trial.cell: trial for trial in _distinct(trials)}
    recipes = {cell: Recipe.read(trial, bundles) for cell, trial in cells.items()}
    _check_unchanged(earlier, recipes, out)
    begun = {trial.cell for trial in earlier.trials}
    _check_used([recipe for cell, recipe in recipes.items() if cell not in begun], study)
    with _claim(out):
        if _read_earlier(study, out) != earlier:
            raise BadInput(f"another sweep has just run in {out}: try again")
        _record(Study(trials, labels), recipes, out)
        jobs = [Job(t, RunFolder(out / t.folder), recipes[t.cell]) for t in _distinct(chosen)]
        due = [job for job in jobs if not job.is_done]
        if len(due) < len(jobs):
            console.out(f"{len(jobs) - len(due)} of {len(jobs)} runs are done already")
        if here := [job for job in due if job.recipe.topology.run.on != "slurm"]:
            _run_here(here, at_once, console)
        if queued := [job for job in due if job.recipe.topology.run.on == "slurm"]:
            _queue(queued, out, at_once, console)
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


def _read_earlier(study: list[Trial], out: Path) -> Manifest:
    earlier = Manifest.read(out) if (out / MANIFEST).exists() else Manifest()
    if {trial.folder for trial in earlier.trials} - {trial.folder for trial in study}:
        raise BadInput(
            f"{out} holds a sweep with other settings. You can add seeds and values to it; "
            "for anything else, choose another --out"
        )
    return earlier


def _check_unchanged(earlier: Manifest, recipes: dict[str, Recipe], out: Path) -> None:
    """Only a combination that has a run is bound to what it was run with."""
    runs = [trial for trial in earlier.trials if (out / trial.folder).exists()]
    changes = []
    for cell in dict.fromkeys(trial.cell for trial in runs if trial.cell in earlier.inputs):
        record = earlier.inputs[cell]
        bundles = {name: earlier.bundles.get(name, {}) for name in record.bundles}
        changes += Inputs(record.settings, bundles).changes_to(recipes[cell].inputs)
    for trial in runs:
        if trial.cell not in earlier.inputs:
            with suppress(BadInput):  # A damaged run shows nothing, and fails by itself.
                changes += recipes[trial.cell].changes_since(RunFolder(out / trial.folder))
    if changes:
        raise BadInput(
            f"{out} holds runs of another experiment:{as_list(changes)}\n"
            "Undo the change, or choose another --out"
        )


def _check_used(recipes: list[Recipe], study: list[Trial]) -> None:
    """A setting may be meant for only some of the combinations."""
    ignored = {key: reason for recipe in recipes for key, reason in recipe.ignored.items()}
    for trial in {trial.cell: trial for trial in study}.values():
        if ignored:
            idle = rules.without_effect(build_topology(**trial.options)[0].tables())
            ignored = {key: reason for key, reason in ignored.items() if key in idle}
    rules.refuse_ignored(ignored)


def _record(study: Study, recipes: dict[str, Recipe], out: Path) -> None:
    inputs = {cell: recipe.inputs for cell, recipe in recipes.items()}
    records = {c: Record(settings=x.settings, bundles=list(x.bundles)) for c, x in inputs.items()}
    bundles = {name: files for x in inputs.values() for name, files in x.bundles.items()}
    Manifest(**study._asdict(), inputs=records, bundles=bundles).write(out)


def _distinct(trials: list[Trial]) -> list[Trial]:
    """A seed of every combination comes before the next seed, so an early report is of use."""
    by_folder: dict[str, Trial] = {}
    for trial in trials:
        links = by_folder.get(trial.folder, trial).links
        links = links + [more for more in trial.links if more not in links]
        by_folder[trial.folder] = trial._replace(links=links)
    return sorted(by_folder.values(), key=lambda trial: trial.options["seed"])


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
                    waiting[0].slots = _free_slots(waiting[0].recipe.learners, running)
                    running.append(waiting.popleft())
                for job in [j for j in running if not j.process or j.process.poll() is not None]:
                    _release(job)
                    if not job.advance():
                        running.remove(job)
                        _show_error(job, console)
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


def _free_slots(count: int, running: list[Job]) -> range:
    """The first `count` in a row that no run in progress has."""
    start = 0
    for taken in sorted((job.slots for job in running), key=lambda slots: slots.start):
        if taken.start - start >= count:
            break
        start = max(start, taken.stop)
    return range(start, start + count)


def _show_error(job: Job, console: Console) -> None:
    if job.error:
        console.out(printable(f"{job.name} cannot start: {job.error}"), highlight=False)


def _queue(jobs: list[Job], out: Path, at_once: int | None, console: Console) -> None:
    for job in jobs:
        job.prepare()
        _show_error(job, console)
    if not (jobs := [job for job in jobs if not job.error]):
        return
    tasks = [
        submit.Task(
            partial(_run_in_job, job.folder.path, job.trial.links), job.recipe.topology.slurm
        )
        for job in jobs
    ]
    arrays = submit.submit(tasks, out.absolute() / "slurm", at_once)
    console.out(
        f"{len(jobs)} runs are queued as Slurm job {', '.join(arrays)}. Ctrl-C cancels them"
    )
    shown = [0]

    def show(_: str) -> None:
        if (done := sum(job.is_done for job in jobs)) != shown[-1]:
            shown.append(done)
            console.out(f"[{done}/{len(jobs)}] done")

    if not submit.follow(arrays, show):
        raise KeyboardInterrupt


def _run_in_job(path: Path, links: scoring.Links) -> None:
    summary, code = foreground.run_here(Plan.resume(path, reread=False))
    if summary["status"] == "finished":
        scoring.score(RunFolder(path), links)
    sys.exit(code)
