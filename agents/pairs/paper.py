"""Two things that only the paper does: its target for "stay", and its measure of accuracy."""

import numpy as np

from ...envs.border.game import STAY
from ...nets import DQN, Batch


def stay_transitions(batch: Batch, target: float | None) -> Batch:
    """For each fall in `batch`, a last transition that makes `target` the target of "stay"."""
    if target is None or not (count := int(batch["fell"].sum())):
        return {}
    falls = {key: column[batch["fell"]] for key, column in batch.items()}
    return falls | {"action": np.full(count, STAY), "reward": np.full(count, target)}


def accuracy(learner: DQN, batch: Batch, stay: Batch) -> float:
    """The share of a minibatch where the network's best action is the targets' best action."""
    q = learner.values(batch["observation"])
    targets = q.copy()
    targets[np.arange(len(q)), batch["action"]] = learner.targets(batch)[:, 0].cpu().numpy()
    if stay:
        targets[batch["fell"], STAY] = learner.targets(stay)[:, 0].cpu().numpy()
    return float((q.argmax(axis=1) == targets.argmax(axis=1)).mean())
