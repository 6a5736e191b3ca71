"""Replacing agents live. A swap is a checkpoint from which some agents go on in a new class."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, NamedTuple

from ...agents.runtime.spec import Spec
from ...agents.settings import merge
from ...broker.errors import BadInput, suggest
from ..backends.failures import Failure, Unsavable
from ..config.options import assign, read_assignments
from ..config.plan import Plan
from ..config.topology import check_target
from ..storage import sources
from ..storage.checkpoints import Checkpoint
from .fleet import Fleet
from .member import Member
from .waits import STUCK_SECONDS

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
            # The same code as before is not refused for what it has always done.
            update["is_checked"] = spec.is_checked or update["bundle"] != spec.bundle
            specs[spec.name] = spec.model_copy(update=update)
        return specs


@dataclass(frozen=True)
class Trial:
    """A swap that can still be undone: the checkpoint as it was, and the agents' new classes."""

    before: Checkpoint
    specs: dict[str, Spec]
    fresh: bool
    until: float

    @property
    def names(self) -> str:
        return ", ".join(self.specs)

    @property
    def class_name(self) -> str:
        return next(iter(self.specs.values())).class_name

    def applied_to(self, checkpoint: Checkpoint) -> Checkpoint:
        fresh = checkpoint.fresh | self.specs.keys() if self.fresh else checkpoint.fresh
        swapped = frozenset(checkpoint.swapped | self.specs.keys())
        return replace(
            checkpoint, specs=checkpoint.specs | self.specs, fresh=frozenset(fresh), swapped=swapped
        )


class Probation:
    """The swaps of the last minute."""

    def __init__(self) -> None:
        self._trials: list[Trial] = []

    def add(self, trial: Trial) -> None:
        self._trials.append(trial)

    def trials(self) -> list[Trial]:
        self._trials = [trial for trial in self._trials if trial.until > time.monotonic()]
        return self._trials

    def undo(self, name: str | None) -> tuple[Checkpoint, Trial] | None:
        """The checkpoint to go back to if `name`, or with None anyone, was swapped lately."""
        trials = self.trials()
        found = [i for i, trial in enumerate(trials) if name is None or name in trial.specs]
        if not found:
            return None
        undone, *later = trials[found[-1] :]
        del trials[found[-1] :]
        checkpoint = undone.before
        for trial in later:  # Other agents' later swaps stand, as if made at this checkpoint.
            trials.append(replace(trial, before=checkpoint))
            checkpoint = trial.applied_to(checkpoint)
        return checkpoint, undone


class SwapRefused(Exception):
    """The new class did not take over, and the old one goes on."""

    def __init__(self, story: str, failure: Failure | None = None) -> None:
        super().__init__(story)
        self.failure = failure


class _IsStuck(Exception):
    """An agent that is to start afresh will not come to the end of its hook."""


class Handover(NamedTuple):
    trial: Trial
    pause: float
    """How long the fleet was held."""
    is_new_checkpoint: bool
    accounts: dict[str, dict[str, list[str]]]
    withdrawn: list[tuple[tuple[str, int], str]]
    """The messages from outside that were taken from a stuck agent, and why."""


def hand_over(
    fleet: Fleet, plan: Plan, specs: dict[str, Spec], fresh: bool, check: Callable[[], None]
) -> Handover:
    """Moves agents into new processes. While it waits for a hook, `check` may refuse the swap."""
    if fleet.holding.is_under_way:
        fleet.go()  # Those that a checkpoint holds must not wait for the new processes.
    old = [fleet.members[name] for name in specs]
    new = [fleet.launch(spec) for spec in specs.values()]
    try:
        fleet.wait_for("loaded", new, LOAD_SECONDS)
        held = time.monotonic()
        states = _hold(fleet, old, fresh, check)
        before = plan.checkpoint if states is not None else fleet.checkpoint()
        trial = Trial(before, specs, fresh, time.monotonic() + plan.topology.run.probation_seconds)
        checkpoint = trial.applied_to(before)
        fleet.restore(
            new, replace(checkpoint, states=checkpoint.states | (states or {})), LOAD_SECONDS
        )
    except (Failure, SwapRefused) as failure:
        is_theirs = isinstance(failure, Failure) and failure.process in [m.process for m in new]
        if not (is_theirs or isinstance(failure, Unsavable | SwapRefused)):
            raise
        fleet.dismiss(new)
        fleet.go()
        if isinstance(failure, SwapRefused):
            raise
        story = f"swap refused: {failure}\n{failure.process.name} is still running."
        raise SwapRefused(story, failure) from None
    withdrawn = _withdraw_repeats(fleet, old, specs) if states is not None else []
    fleet.register(new, checkpoint)
    fleet.go()
    pause = time.monotonic() - held
    fleet.dismiss(old)
    return Handover(trial, pause, states is None, {m.spec.name: m.account for m in new}, withdrawn)


def _hold(
    fleet: Fleet, old: list[Member], fresh: bool, check: Callable[[], None]
) -> dict[str, bytes] | None:
    """Holds the fleet. If one of `old` is stuck, it holds only those, and gives their states."""

    def is_stuck(member: Member) -> bool:
        return fresh and bool(member.hook) and member.hook.seconds > STUCK_SECONDS

    def check_stuck() -> None:
        if any(map(is_stuck, old)):
            raise _IsStuck
        check()

    try:
        fleet.hold(check=check_stuck)
    except _IsStuck:
        stuck = {m: m.hook.fresh_state for m in old if m.hook and is_stuck(m)}
        fleet.hold(rest := [member for member in old if member not in stuck], check=check)
        states = {member.spec.name: state for member, state in stuck.items() if state}
        return states | fleet.states_of(rest)
    return None


def _withdraw_repeats(
    fleet: Fleet, old: list[Member], specs: dict[str, Spec]
) -> list[tuple[tuple[str, int], str]]:
    """The same code would get stuck on the same message from outside again."""
    withdrawn = []
    for member in old:
        name, hook, spec = member.spec.name, member.hook, specs[member.spec.name]
        is_same = (spec.bundle, spec.class_name) == (member.spec.bundle, member.spec.class_name)
        if hook and hook.outside and is_same:
            reason = f"{name} was stuck on it, at {hook.place}"
            fleet.link.send("withdraw", name, *hook.outside, reason)
            withdrawn.append((hook.outside, reason))
    return withdrawn


def describe(accounts: dict[str, dict[str, list[str]]]) -> list[str]:
    """Lines on what became of the agents' attributes. Agents that agree share them."""
    titles = {
        "kept": "kept",
        "new": "new",
        "dropped": "dropped",
        "overriding": "kept, though setup now gives another value",
    }
    lines: dict[str, list[str]] = {}
    for name, account in accounts.items():
        said = [
            f"{title}: {', '.join(account[k])}" for k, title in titles.items() if account.get(k)
        ]
        for line in [*said, *account.get("notes", ())]:
            lines.setdefault(line, []).append(name)
    return [
        line if len(names) == len(accounts) else f"{', '.join(names)}: {line}"
        for line, names in lines.items()
    ]
