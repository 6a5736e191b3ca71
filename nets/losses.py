"""The mathematics of Q-learning. B is the batch, and A the actions."""

from torch import Tensor


def chosen(q: Tensor, action: Tensor) -> Tensor:
    """The value of each row's action: [B, A] and [B] give [B]."""
    return q.gather(-1, action.unsqueeze(-1)).squeeze(-1)


def td_target(r_t: Tensor, discount_t: Tensor, q_t: Tensor) -> Tensor:
    """One-step target, [B]. `discount_t` is 0 at termination, but not at truncation."""
    return r_t + discount_t * q_t.amax(dim=-1)


def action_gap(q_tm1: Tensor, a_tm1: Tensor) -> Tensor:
    """How far the action taken is below the best, [B].

    Advantage learning takes a share of it off the target. That leaves the best action best, and
    widens its lead beyond the network's error.
    """
    return q_tm1.amax(dim=-1) - chosen(q_tm1, a_tm1)


def conservative_penalty(q_tm1: Tensor, a_tm1: Tensor) -> Tensor:
    """The term of conservative Q-learning, [B]. It lowers the actions that the data lacks."""
    return q_tm1.logsumexp(dim=-1) - chosen(q_tm1, a_tm1)
