"""The swaps that a failure would undo, each with the checkpoint from before it."""

import time
from dataclasses import dataclass, replace

from ....agents.runtime.spec import Spec
from ...storage.checkpoints import Checkpoint


@dataclass(frozen=True)
class RecentSwap:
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
        self._swaps: list[RecentSwap] = []

    def add(self, swap: RecentSwap) -> None:
        self._swaps.append(swap)

    def swaps(self) -> list[RecentSwap]:
        self._swaps = [swap for swap in self._swaps if swap.until > time.monotonic()]
        return self._swaps

    def follow(self, added: dict[str, Spec], removed: list[str]) -> None:
        """Undoing a swap leaves the agents that have come and gone since as they are."""

        def changed(checkpoint: Checkpoint) -> Checkpoint:
            specs = {n: spec for n, spec in checkpoint.specs.items() if n not in removed} | added
            states = {n: state for n, state in checkpoint.states.items() if n not in removed}
            return replace(checkpoint, specs=specs, states=states)

        self._swaps = [
            replace(swap, before=changed(swap.before)) for swap in self._without(removed)
        ]

    def undo_alone(self, name: str) -> tuple[Checkpoint, RecentSwap] | None:
        """As `undo`, for an agent that goes back while the others do not."""
        if not (swap := next((own for own in self.swaps()[::-1] if name in own.specs), None)):
            return None
        self._swaps = self._without([name])
        return swap.before, swap

    def _without(self, names: list[str]) -> list[RecentSwap]:
        kept = (
            (swap, {n: s for n, s in swap.specs.items() if n not in names}) for swap in self._swaps
        )
        return [replace(swap, specs=specs) for swap, specs in kept if specs]

    def undo(self, name: str | None) -> tuple[Checkpoint, RecentSwap] | None:
        """The checkpoint to go back to if `name`, or with None anyone, was swapped lately."""
        swaps = self.swaps()
        found = [i for i, swap in enumerate(swaps) if name is None or name in swap.specs]
        if not found:
            return None
        undone, *later = swaps[found[-1] :]
        del swaps[found[-1] :]
        checkpoint = undone.before
        for swap in later:  # Other agents' later swaps stand, as if made at this checkpoint.
            swaps.append(replace(swap, before=checkpoint))
            checkpoint = swap.applied_to(checkpoint)
        return checkpoint, undone
