import copy

import numpy as np
import pytest
import torch

from agentctl.broker import decode, encode
from agentctl.nets import DQN, DQNSettings, NetworkSettings, Replay, build_network, join
from agentctl.nets.algorithms.losses import lambda_returns, td_target
from agentctl.nets.optimiser import Optimiser

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.skipif("not torch.cuda.is_available()"))]


def corridor_learner(device="cpu", seed=0, **settings):
    """Three cells. Action 1 moves right and pays 1 on leaving the last; action 0 stays."""
    torch.manual_seed(seed)
    settings = DQNSettings(
        **{"gamma": 0.5, "rate": 1e-2, "batch": 6, "copy_every_updates": 10} | settings
    )
    learner = DQN(build_network((3,), 2, NetworkSettings(hidden=[16])), settings, device)
    cell, action = np.repeat([0, 1, 2], 2), np.tile([0, 1], 3)
    left = cell + action == 3
    batch = {"observation": np.eye(3)[cell], "action": action, "reward": left * 1.0}
    batch |= {"terminated": left, "next": np.eye(3)[np.minimum(cell + action, 2)]}
    learner.replay.add(batch)
    return learner, batch


@pytest.mark.parametrize("device", DEVICES)
def test_it_learns_the_exact_values(device):
    learner, batch = corridor_learner(device)
    for _ in range(500):
        learner.update(batch)
    exact = [[0.125, 0.25], [0.25, 0.5], [0.5, 1]]
    np.testing.assert_allclose(learner.values(np.eye(3)), exact, atol=0.01)


@pytest.mark.parametrize("copies", [{}, {"soft_copy": 0.1}, {"copy_every_episodes": 3}])
def test_remembered_targets_are_the_target_networks_own(copies):
    plain, batch = corridor_learner(**copies)
    remembering, _ = corridor_learner(remember_targets=True, **copies)
    rng = np.random.default_rng(0)
    for _ in range(35):
        some = plain.sample(rng)
        for learner in (plain, remembering):
            learner.update(some)
            learner.count_episodes(1)
        torch.testing.assert_close(remembering.targets(batch), plain.targets(batch))


@pytest.mark.parametrize("device", DEVICES)
def test_a_replay_on_a_device_teaches_the_same_and_is_saved_as_one_on_the_host(device):
    (held, batch), (hosted, _) = corridor_learner(device), corridor_learner(device)
    held.replay, hosted.replay = Replay(15, device=device), Replay(15)
    for learner in (held, hosted):
        rng = np.random.default_rng(0)
        for _ in range(4):
            learner.replay.add(batch)
            learner.update(join(learner.sample(rng), batch))
    assert held.sample(rng)["next"].device.type == device
    assert encode(held.state_dict()) == encode(hosted.state_dict())
    held.load_state_dict(decode(encode(hosted.state_dict())))
    assert encode(held.state_dict()) == encode(hosted.state_dict())


def test_dropout_acts_in_an_update_and_nowhere_else():
    net = torch.nn.Sequential(torch.nn.Linear(3, 2), torch.nn.Dropout(1.0))
    learner, batch = DQN(net, DQNSettings(copy_every_updates=1), "cpu"), corridor_learner()[1]
    batch |= {key: batch[key].astype(np.float32) for key in ("observation", "next")}
    before = learner.values(batch["observation"])
    learner.update(batch)
    assert before.all()
    np.testing.assert_array_equal(learner.values(batch["observation"]), before)


def test_advantage_learning_widens_the_gap_and_keeps_the_best_value():
    learner, batch = corridor_learner(advantage=0.5)
    for _ in range(600):
        learner.update(batch)
    np.testing.assert_allclose(learner.values(np.eye(3)), [[0, 0.25], [0, 0.5], [0, 1]], atol=0.02)


def test_conservatism_lowers_an_action_that_was_never_tried():
    values = []
    for conservatism in (0, 0.5):
        learner, batch = corridor_learner(conservatism=conservatism)
        for _ in range(200):
            learner.update({key: column[1::2] for key, column in batch.items()})
        values.append(learner.values(np.eye(3))[:2, 0])
    assert (values[1] < values[0] - 1).all()


@pytest.mark.parametrize("device", DEVICES)
def test_a_restored_learner_goes_on_exactly(device):
    def train(learner):
        rng = np.random.default_rng(0)
        return [learner.update(learner.sample(rng)) for _ in range(15)]

    first, _ = corridor_learner(device, centre_rewards=True, rate_halves_after=5)
    second, _ = corridor_learner(device, 1, centre_rewards=True, rate_halves_after=5)
    train(first)
    second.load_state_dict(decode(encode(first.state_dict())))
    assert train(first) == train(second)


def test_divergence_is_an_error():
    learner, batch = corridor_learner()
    with pytest.raises(FloatingPointError, match="diverged"):
        learner.update(batch | {"reward": batch["reward"] * np.nan})


@pytest.mark.parametrize(
    ("method", "reference"),
    [("adam", torch.optim.Adam), ("rmsprop", lambda p, lr: torch.optim.RMSprop(p, lr, alpha=0.9))],
)
def test_the_optimiser_matches_torchs_classes(method, reference):
    torch.manual_seed(0)
    ours = build_network((5, 5, 3), 2, NetworkSettings(channels=[4], standardise=False))
    theirs, images = copy.deepcopy(ours), torch.rand(8, 5, 5, 3)
    optimiser = Optimiser(ours.parameters(), method)
    their_optimiser = reference(theirs.parameters(), 0.01)
    for _ in range(3):
        optimiser.descend(ours(images).square().sum(), 0.01)
        their_optimiser.zero_grad()
        theirs(images).square().sum().backward()
        their_optimiser.step()
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())


@pytest.mark.parametrize(
    ("capacity", "kept"), [(4, {4, 5, 6, 7}), (2, {6, 7}), (9, {3, 4, 5, 6, 7})]
)
def test_replay_keeps_the_latest_whatever_its_new_capacity(capacity, kept):
    old, new = Replay(4), Replay(capacity)
    old.add({"action": np.arange(7)})
    new.load_state_dict(old.state_dict())
    new.add({"action": np.array([7])})
    assert set(new.sample(200, np.random.default_rng(0))["action"]) == kept


def test_heads_share_the_best_joint_action_or_each_take_their_own():
    q_t, r_t = torch.tensor([[[1.0, 0.0], [0.0, 3.0]]]), torch.tensor([[10.0, 20.0]])
    assert td_target(r_t, torch.tensor(1.0), q_t, joint=True).tolist() == [[10, 23]]
    assert td_target(r_t, torch.tensor(1.0), q_t, joint=False).tolist() == [[11, 23]]


def test_lambda_returns_stop_at_a_termination():
    r_t, discount_t, v_t = torch.tensor([[[1.0, 2, 3]], [[0.5, 0, 0.5]], [[4, 8, 16]]])
    assert lambda_returns(r_t, discount_t, v_t, 0.5).tolist() == [[1 + 0.5 * (2 + 1), 2, 3 + 8]]


def test_muon_takes_an_even_step_along_a_lopsided_gradient():
    torch.manual_seed(0)
    weight, gradient = torch.zeros(64, 32, requires_grad=True), torch.randn(64, 32)
    gradient[:, 0] *= 20
    Optimiser([weight, bias := torch.zeros(1, requires_grad=True)], "muon").descend(
        (weight * gradient).sum() + bias.sum(), 1.0
    )
    sizes = torch.linalg.svdvals(weight.detach())
    assert sizes.max() / sizes.min() < 2
    assert (weight * gradient).sum() < 0 > bias


@pytest.mark.parametrize("settings", [{}, {"double": True}, {"advantage": 0.5}])
def test_the_value_of_a_forbidden_action_stays_out_of_the_target(settings):
    learner, batch = corridor_learner(**settings)
    batch = {key: column[batch["action"] == 0] for key, column in batch.items()}
    batch |= dict.fromkeys(["allowed", "next_allowed"], np.array([[True, False]] * 3))
    before = learner.targets(batch)
    for net in (learner.net, learner.target):
        net[-1].bias.data[1] = 1000
    torch.testing.assert_close(learner.targets(batch), before)


def test_weights_that_have_diverged_are_never_saved():
    learner, _ = corridor_learner()
    weight = next(learner.net.parameters())
    learner.descend((weight - weight.detach()).sqrt().sum())  # The loss is 0, and its slope is not.
    with pytest.raises(FloatingPointError, match="diverged"):
        learner.state_dict()


def test_a_replay_of_large_observations_stays_within_its_bytes():
    replay = Replay(1000, most_bytes=10_080)
    for action in range(25):
        replay.add({"action": np.array([action]), "observation": np.zeros((1, 1000), np.uint8)})
    assert sorted(replay.state_dict()["columns"]["action"]) == list(range(15, 25))
