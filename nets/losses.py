"""The learners' mathematics.

Q-values are [B, H, A]: a batch, heads and actions. With actions [B], the heads share one joint
action, and the best has the greatest sum over the heads. With actions [B, H], each has its own.
"""

import torch
from torch import Tensor


def chosen(q: Tensor, action: Tensor) -> Tensor:
    """Each head's value of its action, [B, H]."""
    return q.gather(-1, action.view(len(q), -1, 1).expand(-1, q.shape[1], 1)).squeeze(-1)


def best_value(q: Tensor, joint: bool) -> Tensor:
    """Each head's value of the best action, [B, H]."""
    return chosen(q, q.sum(dim=1).argmax(dim=-1)) if joint and q.shape[1] > 1 else q.amax(dim=-1)


def td_target(r_t: Tensor, discount_t: Tensor, q_t: Tensor, joint: bool) -> Tensor:
    """One-step target, [B, H]. `discount_t` is 0 at termination, but not at truncation."""
    return r_t + discount_t * best_value(q_t, joint)


def action_gap(q_tm1: Tensor, a_tm1: Tensor) -> Tensor:
    """How far the action taken is below the best, [B, H].

    Advantage learning takes a share of it off the target. That leaves the best action best, and
    widens its lead beyond the network's error.
    """
    return best_value(q_tm1, joint=a_tm1.ndim == 1) - chosen(q_tm1, a_tm1)


def conservative_penalty(q_tm1: Tensor, a_tm1: Tensor) -> Tensor:
    """The term of conservative Q-learning, [B, H]. It lowers the actions that the data lacks."""
    return q_tm1.logsumexp(dim=-1) - chosen(q_tm1, a_tm1)


def lambda_returns(r_t: Tensor, discount_t: Tensor, v_t: Tensor, lam: float) -> Tensor:
    """The λ-return from each step. All are [B, T], and `v_t` is the value after the step."""
    returns, following = [], v_t[:, -1]
    immediate, carried = r_t + discount_t * (1 - lam) * v_t, discount_t * lam
    for t in reversed(range(r_t.shape[1])):
        returns.append(following := immediate[:, t] + carried[:, t] * following)
    return torch.stack(returns[::-1], dim=1)


def clipped_surrogate(ratio: Tensor, advantage: Tensor, clip: float) -> Tensor:
    """PPO's objective, which gains nothing from moving a probability by more than `clip`."""
    return torch.minimum(ratio * advantage, ratio.clamp(1 - clip, 1 + clip) * advantage)
