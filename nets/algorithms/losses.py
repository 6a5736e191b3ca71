"""The learners' mathematics.

Q-values are [B, H, A]: a batch, heads and actions. With actions [B], the heads share one joint
action, and the best has the greatest sum over the heads. With actions [B, H], each has its own.
"""

import math

import numpy as np
import torch
from torch import Tensor

FORBIDDEN = -1e9  # The output for an action that is not allowed. Finite, so that 0 × it is 0.


def chosen(q: Tensor, action: Tensor) -> Tensor:
    """Each head's value of its action, [B, H]."""
    return q.gather(-1, action.view(len(q), -1, 1).expand(-1, q.shape[1], 1)).squeeze(-1)


def best_value(q: Tensor, joint: bool, chooser: Tensor | None = None) -> Tensor:
    """Each head's value of the best action, [B, H]: best by `chooser`'s values, if given."""
    chooser = q if chooser is None else chooser
    if joint and q.shape[1] > 1:
        return chosen(q, chooser.sum(dim=1).argmax(dim=-1))
    return q.amax(dim=-1) if chooser is q else chosen(q, chooser.argmax(dim=-1))


def td_target(
    r_t: Tensor, discount_t: Tensor, q_t: Tensor, joint: bool, chooser_t: Tensor | None = None
) -> Tensor:
    """One-step target, [B, H]. `discount_t` is 0 at termination, but not at truncation."""
    return r_t + discount_t * best_value(q_t, joint, chooser_t)


def action_gap(q_tm1: Tensor, a_tm1: Tensor) -> Tensor:
    """How far the action taken is below the best, [B, H].

    Advantage learning takes a share of it off the target. That leaves the best action best, and
    widens its lead beyond the network's error.
    """
    return best_value(q_tm1, joint=a_tm1.ndim == 1) - chosen(q_tm1, a_tm1)


def conservative_penalty(q_tm1: Tensor, a_tm1: Tensor) -> Tensor:
    """The term of conservative Q-learning, [B, H]. It lowers the actions that the data lacks."""
    return q_tm1.logsumexp(dim=-1) - chosen(q_tm1, a_tm1)


def reward_unit(rewards: np.ndarray, gamma: float) -> float:
    """A size of reward that makes a typical return of about 10, and no one reward above 1."""
    if not len(rewards):
        return 1.0
    horizon = 1 / max(1 - gamma, 1e-3)
    typical = math.hypot(rewards.mean() * horizon, rewards.std() * math.sqrt(horizon / 2))
    return max(typical / 10, float(np.abs(rewards).max())) or 1.0


def lambda_returns(r_t: Tensor, discount_t: Tensor, v_t: Tensor, lam: float) -> Tensor:
    """The λ-return from each step. All are [B, T, ...], and `v_t` is the value after the step."""
    returns, following = [], v_t[:, -1]
    immediate, carried = r_t + discount_t * (1 - lam) * v_t, discount_t * lam
    for t in reversed(range(r_t.shape[1])):
        returns.append(following := immediate[:, t] + carried[:, t] * following)
    return torch.stack(returns[::-1], dim=1)


def clipped_surrogate(ratio: Tensor, advantage: Tensor, clip: float) -> Tensor:
    """PPO's objective, which gains nothing from moving a probability by more than `clip`."""
    return torch.minimum(ratio * advantage, ratio.clamp(1 - clip, 1 + clip) * advantage)


def weighted_mean(x: Tensor, counts: Tensor) -> Tensor:
    """The mean of `x` where `counts` is true."""
    return (x * (counts / counts.sum().clamp(min=1))).sum()
