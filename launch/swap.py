"""Replacing agents live. A swap is a cut from which some agents go on in a new class."""

import time
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from ..agents.settings import merge
from ..agents.spec import Spec
from ..broker.mistakes import BadInput, suggest
from . import sources
from .checkpoints import Cut
from .fleet import Fleet
from .options import assign, read_assignments
from .plan import Plan
from .topology import check_target
from .troubles import Trouble

LOAD_SECONDS = 60


@dataclass(frozen=True)
class Swap:
    """What the user asked for. `home` is the folder that they typed it in."""

    pattern: str
    target: str
    home: str
    assignments: list[str]
    fresh: bool

    def specs(self, fleet: Fleet, plan: Plan) -> dict[str, Spec]:
        chosen = [m.spec for name, m in fleet.members.items() if fnmatchcase(name, self.pattern)]
        if not chosen:
            near = suggest(self.pattern, fleet.members)
            raise BadInput(f"no agent matches {self.pattern}. {near}")
        settings: dict[str, Any] = {}
        for key, value in read_assignments(self.assignments).items():
            assign(settings, key, value)
        listed = {Path(path).name for path in plan.topology.code}
        specs = {}
        for spec in chosen:
            packages = [Path(path) for name, path in spec.origins.items() if name in listed]
            target, home = check_target(self.target), Path(self.home)
            update = sources.gather(target, home, packages, plan.folder.code)
            update |= {"settings": settings, "offered": merge(spec.offered, spec.settings)}
            specs[spec.name] = spec.model_copy(update=update)
        return specs


@dataclass(frozen=True)
class Trial:
    """A swap that can still be undone: the cut as it was, and the agents' new classes."""

    before: Cut
    specs: dict[str, Spec]
    fresh: bool
    until: float

    @property
    def names(self) -> str:
        return ", ".join(self.specs)

    @property
    def class_name(self) -> str:
        return next(iter(self.specs.values())).class_name

    def applied_to(self, cut: Cut) -> Cut:
        fresh = cut.fresh | self.specs.keys() if self.fresh else cut.fresh
        return replace(cut, specs=cut.specs | self.specs, fresh=frozenset(fresh))


class Probation:
    """The swaps of the last minute."""

    def __init__(self) -> None:
        self._trials: list[Trial] = []

    def add(self, trial: Trial) -> None:
        self._trials.append(trial)

    def trials(self) -> list[Trial]:
        self._trials = [trial for trial in self._trials if trial.until > time.monotonic()]
        return self._trials

    def undo(self, name: str | None) -> tuple[Cut, Trial] | None:
        """The cut to go back to if `name`, or with None anyone, was swapped lately."""
        trials = self.trials()
        found = [i for i, trial in enumerate(trials) if name is None or name in trial.specs]
        if not found:
            return None
        undone, *later = trials[found[-1] :]
        del trials[found[-1] :]
        cut = undone.before
        for trial in later:  # Other agents' later swaps stand, as if made at this cut.
            trials.append(replace(trial, before=cut))
            cut = trial.applied_to(cut)
        return cut, undone


class SwapRefused(Exception):
    """The new class did not take over, and the old one goes on."""

    def __init__(self, story: str, trouble: Trouble | None = None) -> None:
        super().__init__(story)
        self.trouble = trouble


def hand_over(
    fleet: Fleet, specs: dict[str, Spec], fresh: bool, seconds: float
) -> tuple[Trial, float]:
    """Moves agents into new processes. Returns the trial, and how long the fleet was held."""
    old = [fleet.members[name] for name in specs]
    new = [fleet.launch(spec) for spec in specs.values()]
    held = None
    try:
        fleet.wait_for("loaded", new, LOAD_SECONDS)
        held = time.monotonic()
        trial = Trial(fleet.hold(), specs, fresh, held + seconds)
        fleet.restore(new, cut := trial.applied_to(trial.before), LOAD_SECONDS)
    except Trouble as trouble:
        if trouble.process not in [member.process for member in new]:
            raise
        fleet.dismiss(new)
        if held:
            fleet.go()
        story = f"swap refused: {trouble}\n{trouble.process.name} is still running."
        raise SwapRefused(story, trouble) from None
    fleet.seat(new, cut)
    fleet.go()
    pause = time.monotonic() - held
    fleet.dismiss(old)
    return trial, pause
