"""Two things that only the paper does: its target for "stay", and its measure of accuracy."""

import numpy as np

from ...envs.border import STAY
from ...nets import DQN, Batch
from .falls import to_batch, to_rows


def stay_transitions(batch: Batch, target: float | None) -> Batch:
    """For each fall in `batch`, a last transition that makes `target` the target of "stay"."""
    if target is None:
        return {}
    falls = to_rows(batch, batch["fell"])
    return to_batch([fall | {"action": STAY, "reward": target} for fall in falls])


def accuracy(learner: DQN, batch: Batch, stay: Batch) -> float:
    """The share of a minibatch where the network's best action is the targets' best action."""
    q = learner.values(batch["observation"])
    targets = q.copy()
    targets[np.arange(len(q)), batch["action"]] = learner.targets(batch)[:, 0].cpu().numpy()
    if stay:
        targets[batch["fell"], STAY] = learner.targets(stay)[:, 0].cpu().numpy()
    return float((q.argmax(axis=1) == targets.argmax(axis=1)).mean())
