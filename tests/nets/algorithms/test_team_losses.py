"""The team learners' mathematics, against numbers worked out by hand or by torch."""

import math

import pytest
import torch
from torch import distributions, tensor

from agentctl.envs import Trajectory
from agentctl.envs.actions import Heads
from agentctl.nets import Distribution, PPOSettings
from agentctl.nets.algorithms.iql import q_loss
from agentctl.nets.algorithms.losses import FORBIDDEN
from agentctl.nets.algorithms.ppo import ppo_terms
from agentctl.nets.algorithms.qmix import monotonic_mix


def test_a_distribution_is_the_product_of_its_heads_and_ignores_what_a_member_lacks():
    outputs = tensor([1.0, 2, 0.5, FORBIDDEN, 0.3, FORBIDDEN, -1, FORBIDDEN])
    pi = Distribution(Heads(2, 2, 2), outputs)
    first, normal = (
        distributions.Categorical(logits=outputs[:2]),
        distributions.Normal(0.3, 1 / math.e),
    )
    expected = first.log_prob(tensor(1)) + normal.log_prob(tensor(0.7))
    torch.testing.assert_close(pi.log_probability(tensor([1, 0, 0.7, 123])), expected)
    torch.testing.assert_close(pi.entropy(), first.entropy() + normal.entropy())


def test_ppos_terms():
    """With γ = λ = 1/2, the returns are 1 + (1/2)(1/2 × 2 + 1/2 × 4) = 2.5 and 4."""
    steps = Trajectory(
        *(None, None, tensor([[[0], [1]]]), tensor([[[0.25], [0.25]]]).log()),
        *(tensor([[[1.0], [4]]]), tensor([[False, True]]), None, tensor([[True, True]]), None, {}),
    )
    pi, v = Distribution(Heads(1, 2, 0), torch.zeros(1, 2, 1, 2)), tensor([[[1.5], [2], [9]]])
    given = pi, v, torch.ones(1, 2, 1).bool(), steps, PPOSettings(gamma=0.5, lam=0.5)
    # The errors are 1 and 2, the advantages -1 and 1, and both ratios 2. Only the gain is clipped.
    expected = [2.5, (2 - 1.2) / 2, math.log(2), 0.5]
    assert [x.item() for x in ppo_terms(*given)] == pytest.approx(expected, rel=1e-4)
    gates = torch.zeros(1, 2, 1, requires_grad=True)
    ppo_terms(*given, gates_tm1=gates).policy_loss.backward()
    assert gates.grad.ravel().tolist() == pytest.approx([0.5, -0.5], rel=1e-4)
    # After a spread of 3.5 the running one is 2.5, so the advantages are a fifth as large.
    expected[1::2] = (2 - 1.2) / 10, 2.5
    assert [x.item() for x in ppo_terms(*given, 3.5, 0.5)] == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize(("lam", "targets"), [(0, [2, 6]), (0.5, [3, 6])])
def test_the_q_loss_keeps_the_value_of_a_truncated_game_and_skips_the_step_after(lam, targets):
    q_tm1, v_t, r_t = tensor([[0.0, 0, 50]]), tensor([[2.0, 8, 99]]), tensor([[1.0, 2, 7]])
    loss = q_loss(q_tm1, v_t, r_t, torch.full((1, 3), 0.5), tensor([[True, True, False]]), lam)
    assert loss.item() == pytest.approx(sum(target**2 for target in targets) / 2)


def test_qmixs_mix_takes_its_weights_without_their_signs():
    w1, b1, w2 = tensor([[1.0, -2], [-3, 0]]), tensor([0.0, -3]), tensor([-2.0, 1])
    mixed = monotonic_mix(tensor([1.0, 2]), w1, b1, w2, tensor([0.5]))
    assert mixed.item() == pytest.approx(2 * 7 + (math.exp(-1) - 1) + 0.5)
