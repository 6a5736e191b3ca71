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
