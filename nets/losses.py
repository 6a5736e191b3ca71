"""The mathematics of Q-learning.

Values are [B, H, A]: a batch, heads and actions. Each head has a reward of its own, and the best
action is the one with the greatest sum over the heads.
"""

from torch import Tensor


def chosen(q: Tensor, action: Tensor) -> Tensor:
    """Each head's value of the actions [B], [B, H]."""
    return q.gather(-1, action.view(-1, 1, 1).expand(-1, q.shape[1], 1)).squeeze(-1)


def best_value(q: Tensor) -> Tensor:
    """Each head's value of the best action, [B, H]."""
    return q.amax(dim=-1) if q.shape[1] == 1 else chosen(q, q.sum(dim=1).argmax(dim=-1))


def td_target(r_t: Tensor, discount_t: Tensor, q_t: Tensor) -> Tensor:
    """One-step target, [B, H]. `discount_t` is 0 at termination, but not at truncation."""
    return r_t + discount_t * best_value(q_t)


def action_gap(q_tm1: Tensor, a_tm1: Tensor) -> Tensor:
    """How far the action taken is below the best, [B, H].

    Advantage learning takes a share of it off the target. That leaves the best action best, and
    widens its lead beyond the network's error.
    """
    return best_value(q_tm1) - chosen(q_tm1, a_tm1)


def conservative_penalty(q_tm1: Tensor, a_tm1: Tensor) -> Tensor:
    """The term of conservative Q-learning, [B, H]. It lowers the actions that the data lacks."""
    return q_tm1.logsumexp(dim=-1) - chosen(q_tm1, a_tm1)
