"""Replacing agents live. A swap is a checkpoint from which some agents go on in a new class."""

import time
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from ....agents.runtime.spec import Spec
from ....broker.protocol.frames.agent import Fingerprint
from ....broker.protocol.frames.broker import Withdraw
from ...backends.failures import Failure, Unsavable
from ..checkpoints import transfer
from ..checkpoints.probation import RecentSwap
from ..checkpoints.transfer import LOAD_SECONDS
from ..fleet.fleet import Fleet
from ..fleet.member import Member
from ..loop import Loop
from ..reporting.waits import STUCK_SECONDS


class SwapRefused(Exception):
    """The new class did not take over, and the old one goes on."""

    def __init__(self, reason: str, failure: Failure | None = None) -> None:
        super().__init__(reason)
        self.failure = failure


class _IsStuck(Exception):
    """An agent that is to start afresh will not come to the end of its hook."""


class Handover(NamedTuple):
    swap: RecentSwap
    pause: float
    """How long the fleet was held."""
    is_new_checkpoint: bool
    accounts: dict[str, dict[str, list[str]]]
    withdrawn: list[tuple[Fingerprint, str]]
    """The messages from outside that were taken from a stuck agent, and why."""


def hand_over(
    loop: Loop, specs: dict[str, Spec], fresh: bool, check: Callable[[], None]
) -> Handover:
    """Moves agents into new processes. While it waits for a hook, `check` may refuse the swap."""
    fleet, plan = loop.fleet, loop.plan
    if fleet.holding.is_under_way:
        fleet.go()  # Those that a checkpoint holds must not wait for the new processes.
    old = [fleet.members[name] for name in specs]
    new = [fleet.start_agent(spec) for spec in specs.values()]
    try:
        loop.wait_for("loaded", new, LOAD_SECONDS)
        held = time.monotonic()
        states = _hold(loop, old, fresh, check)
        before = plan.checkpoint if states is not None else transfer.take(loop)
        until = time.monotonic() + plan.topology.run.probation_seconds
        swap = RecentSwap(before, specs, fresh, until)
        checkpoint = swap.applied_to(before)
        fleet.restore(new, replace(checkpoint, states=checkpoint.states | (states or {})))
        loop.wait_for("ready", new, LOAD_SECONDS)
        if gone := [m.spec.name for m in old if fleet.members.get(m.spec.name) is not m]:
            raise SwapRefused(f"swap given up, as {gone[0]} has failed or left meanwhile")
    except (Failure, SwapRefused) as failure:
        is_theirs = isinstance(failure, Failure) and failure.process in [m.process for m in new]
        if not (is_theirs or isinstance(failure, Unsavable | SwapRefused)):
            raise
        fleet.dismiss(new)
        fleet.go()
        if isinstance(failure, SwapRefused):
            raise
        reason = f"swap refused: {failure}\n{failure.process.name} is still running."
        raise SwapRefused(reason, failure) from None
    withdrawn = _withdraw_repeats(fleet, old, specs) if states is not None else []
    fleet.register(new, checkpoint)
    fleet.go()
    pause = time.monotonic() - held
    fleet.dismiss(old)
    return Handover(swap, pause, states is None, {m.spec.name: m.account for m in new}, withdrawn)


def _hold(
    loop: Loop, old: list[Member], fresh: bool, check: Callable[[], None]
) -> dict[str, bytes] | None:
    """Holds the fleet. If one of `old` is stuck, it holds only those, and gives their states."""

    def is_stuck(member: Member) -> bool:
        return fresh and bool(member.hook) and member.hook.seconds > STUCK_SECONDS

    def check_stuck() -> None:
        if any(map(is_stuck, old)):
            raise _IsStuck
        check()

    try:
        transfer.hold(loop, check=check_stuck)
    except _IsStuck:
        stuck = {m: m.hook.fresh_state for m in old if m.hook and is_stuck(m)}
        transfer.hold(loop, rest := [member for member in old if member not in stuck], check=check)
        states = {member.spec.name: state for member, state in stuck.items() if state}
        return states | transfer.states_of(loop, rest)
    return None


def _withdraw_repeats(
    fleet: Fleet, old: list[Member], specs: dict[str, Spec]
) -> list[tuple[Fingerprint, str]]:
    """The same code would get stuck on the same message from outside again."""
    withdrawn = []
    for member in old:
        name, hook, spec = member.spec.name, member.hook, specs[member.spec.name]
        is_same = (spec.bundle, spec.class_name) == (member.spec.bundle, member.spec.class_name)
        if hook and hook.outside and is_same:
            reason = f"{name} was stuck on it, at {hook.place}"
            fleet.link.send(Withdraw(name, hook.outside, reason, False))
            withdrawn.append((hook.outside, reason))
    return withdrawn
