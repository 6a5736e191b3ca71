"""Getting a checkpoint out of a fleet, and starting a fleet from one."""

import time
from collections.abc import Callable, Collection
from math import inf

from ....agents.runtime.spec import Spec
from ....broker.protocol.envelopes import BROKER
from ...backends.failures import Unsavable
from ...storage.checkpoints import Checkpoint
from ..fleet.member import Member
from ..loop import Loop

LOAD_SECONDS = 60  # For an agent that starts while the run goes on.
_IDLE_SECONDS = 3  # An agent that cannot be saved and runs no hook for this long will stay so.


def load(loop: Loop, checkpoint: Checkpoint) -> None:
    """Starts every process, and waits until each has its state. No hook runs but `setup`.

    The local ones go first, so that a mistake shows before anyone is asked to join.
    """
    fleet, machines = loop.fleet, loop.site.machines
    local = {
        n: own for n, own in checkpoint.specs.items() if not (machines and machines.is_remote(own))
    }
    if any(spec.device for spec in local.values()):
        loop.site.processes.warm_up("torch")
    fleet.start_broker(checkpoint)
    _start_agents(loop, local)
    if machines:
        if invitation := loop.site.invitation():
            loop.reporter.announce(invitation)
        loop.wait(machines.awaited)
        machines.assign_agents()
        _start_agents(loop, checkpoint.specs)
        machines.mark_started()
    fleet.restore(fleet.members.values(), checkpoint)
    loop.wait_for("ready", fleet.members.values())


def hold(
    loop: Loop,
    members: Collection[Member] | None = None,
    for_good: bool = False,
    check: Callable[[], None] = lambda: None,
) -> None:
    """Waits until they, or all, are between two hooks. `check` may raise to end the wait."""
    fleet = loop.fleet
    members = fleet.members.values() if members is None else members

    def pending() -> list[str]:
        if fleet.try_hold(members, for_good):
            return []
        check()
        limit = 0 if fleet.quiet else inf if fleet.long_hooks() else _IDLE_SECONDS
        for member in members:
            if member.refusal and time.monotonic() - member.refusal.last > limit:
                raise Unsavable(member.process, member.refusal.reason)
        return [member.spec.name for member in members if member.stage == "holding"] or [BROKER]

    loop.wait(pending)


def states_of(loop: Loop, held: Collection[Member]) -> dict[str, bytes]:
    loop.fleet.ask_for_states(held)
    loop.wait_for("saved", held)
    states = {member.spec.name: b"".join(member.state) for member in held}
    for member in held:
        member.state.clear()
    return states


def take(loop: Loop) -> Checkpoint:
    """Of a fleet that is held."""
    fleet = loop.fleet
    states = states_of(loop, fleet.members.values())
    names = None
    while names != (names := set(fleet.members)):  # One may fail alone meanwhile.
        fleet.ask_for_snapshot()
        loop.wait(lambda: [] if fleet.snapshot else [BROKER])
    assert fleet.snapshot
    absent = fleet.absent.items()
    earlier = {name: origin.states[name] for name, origin in absent if name in origin.states}
    return Checkpoint(
        specs=fleet.specs,
        states={name: states[name] for name in fleet.members} | earlier,
        fresh=frozenset(name for name, origin in absent if name in origin.fresh),
        swapped=frozenset(name for name, origin in absent if name in origin.swapped),
        broker=fleet.snapshot.state,
        segment=fleet.snapshot.segment,
        quiet=fleet.quiet is not None,
        budget=loop.plan.topology.budget.model_dump(exclude_none=True),
        recorded=loop.reporter.recorder.state_dict(),
    )


def _start_agents(loop: Loop, specs: dict[str, Spec]) -> None:
    fleet = loop.fleet
    fleet.members = {n: fleet.members.get(n) or fleet.start_agent(specs[n]) for n in specs}
    loop.wait_for("loaded", fleet.members.values())
