"""Range, bits, gates and rounds: on the wire, and on games with known answers."""

import os
import signal

import comms
import numpy as np
import puzzles
import pytest
import torch
from harness import PROBED, agentctl, events, report, summary, train
from PIL import Image

from agentctl.agents import load_policy
from agentctl.envs import junction_v0
from agentctl.launch import BadInput, up
from agentctl.launch.monitor import read_recording
from agentctl.nets import Distribution

SMALL = {"model.hidden": 32, "model.encoder": [32], "evaluation.last_games": 2, "play.rollout": 4}
SECRET = {"env.length": 1, "env.ask": True}
ALL = {"range": 4, "bits": 5, "rounds": 2, "talk_cost": 0.01, "loss": 0.3, "burst": 2, "delay": 2}
CARS = SMALL | {"play.games": 16, "env.cars": 3, "env.arrival_rate": 0.8}


def learn(game, steps, set=(), members=2, **options):
    known = PROBED | {"play.members": members}
    settings = SMALL | known | {"evaluation.every": 10**6} | dict(set)
    agents = train("team", env=f"{puzzles.__file__}:{game}", steps=steps, set=settings, **options)
    return agents, load_policy("run", "team").acting("greedy").evaluate(400)


@pytest.mark.parametrize(
    ("options", "settings"),
    [
        (ALL | {"memory": "gru"}, {"links.between.2-1.delay": 1}),
        (ALL | {"comm": "tarmac", "memory": "gru"}, {"model.share_parameters": False}),
        ({"comm": "ic3net", "rounds": 3, "loss": 0.3}, {}),
        ({"comm": f"{comms.__file__}:Relay", "memory": "gru", "rounds": 2, "delay": 1}, {}),
    ],
    ids=["attention", "tarmac", "ic3net", "own"],
)
def test_the_wire_and_its_counts_agree_with_the_trainer(options, settings):
    """Two rollouts share their weights. Cars come and go in them."""
    settings = CARS | settings | {"play.rollout": 12}
    agents = train("junction", steps=384, record=True, set=settings, **options)
    messages, net = [m for _, m in read_recording("run")], load_policy("run", "team").net
    net.load_state_dict(next(m for m in messages if m.topic == "weights").content["weights"])
    rollouts, heard = [m.content for m in messages if m.receiver == "trainer"], 0
    for rollout in rollouts:
        frames, memory = (torch.from_numpy(rollout[key]) for key in ("frames", "memory"))
        decision = net.unroll(frames, memory)
        pi, alive = Distribution(net.heads, decision.outputs[:, :-1]), decision.alive[:, :-1]
        trainers = pi.log_probability(torch.from_numpy(rollout["action"]))
        wire = torch.from_numpy(rollout["log_probability"])
        torch.testing.assert_close(wire[alive], trainers[alive], atol=1e-5, rtol=1e-5)
        for t in range(12 + (rollout is rollouts[-1])):
            step = net.unroll(frames[:, t : t + net.history + 1], memory)
            others = sum(own.heard[:, -1, 0, 1:].sum(dim=1) for own in step.talk)
            heard, memory = heard + others[step.alive[:, 0, 0]].sum(), step.memory
    assert len(rollouts) == 2
    assert agents["controller-1"]["heard"] == heard > 0

    talk = [m.content for m in messages if m.topic == "talk/controller-1"]
    assert len(talk) == 25 * options["rounds"]
    bits = options.get("bits") or 32 * net.message_size
    sizes = [-(-bits * said["sent"].sum() // 8) for said in talk]
    assert [said["messages"].nbytes for said in talk] == sizes
    assert agents["controller-1"]["bytes_sent"] == sum(sizes)


def test_a_kill_changes_no_weight_with_every_option():
    settings = CARS | {"run.checkpoint_seconds": 0.1}
    options = ALL | {"comm": "ic3net", "memory": "gru", "steps": 1500, "set": settings}
    train("junction", out="inline", **options)
    with up("junction", out="run", **options) as run:
        pid = run.status()["agents"]["controller-2"]["pid"]
        while run.request("world", None).content["steps"] < 600:
            pass
        os.kill(pid, signal.SIGKILL)
        run.wait()
    assert events("recovery")
    calm, killed = (summary(run)["agents"] for run in ("inline", "run"))
    assert calm["trainer"]["weights_sha256"] == killed["trainer"]["weights_sha256"]
    assert calm["controller-2"]["heard"] == killed["controller-2"]["heard"]


@pytest.mark.parametrize(
    "options",
    [{"bits": 1}, {"comm": "ic3net"}, {"comm": "tarmac"}, {"comm": f"{comms.__file__}:Choosy"}],
    ids=["one bit", "ic3net", "tarmac", "own gate"],
)
def test_a_secret_is_passed_on(options):
    _, result = learn("Riddle", 8000, SECRET, **options)
    assert result["score"] == 1
    assert "bits" not in options or result["bytes_per_step"] == 2 / 8


def test_a_straight_through_gate_learns_even_while_it_is_closed():
    agents, _ = learn("Riddle", 1000, SECRET, comm=f"{comms.__file__}:Shy")
    assert agents["controller-1"]["bytes_sent"] == 0
    assert load_policy("run", "team").net.comm.urge.bias != comms.Shy.first_urge


@pytest.mark.parametrize(
    ("cost", "steps", "score", "most_bytes"), [(0.03, 16_000, 1, 1.25), (5, 6000, 0.5, 0)]
)
def test_a_team_speaks_only_when_that_is_worth_its_cost(cost, steps, score, most_bytes):
    """Only the first of the three has anything to tell."""
    _, result = learn("Chain", steps, members=3, bits=8, talk_cost=cost)
    assert result["score"] == pytest.approx(score, abs=0.08 * (score < 1))
    assert result["bytes_per_step"] <= most_bytes


@pytest.mark.parametrize(("rounds", "score"), [(1, 0.5), (2, 1)])
def test_news_from_out_of_range_takes_a_second_round(rounds, score):
    agents, result = learn("Chain", 8000, members=3, range=1, rounds=rounds)
    assert result["score"] == pytest.approx(score, abs=0.08 * (score < 1))
    assert 2 * agents["controller-1"]["heard"] == agents["controller-2"]["heard"]
    assert agents["controller-1"]["lost"] == 0
    assert load_policy("run", "team").over(range=0.5).evaluate(400)["score"] < 0.6


def test_a_comms_own_loss_is_descended_and_its_idle_layer_is_named():
    options = {"comm": f"{comms.__file__}:Relay", "memory": "gru", "rounds": 2}
    agents, _ = learn("Riddle", 3000, **options)
    assert agents["trainer"]["comm_loss"] < 2
    assert load_policy("run", "team").net.comm.target > 0.02
    [notice] = events("notice")
    assert "has reached comm.idle.weight, comm.idle.bias in" in notice["text"]


def test_cars_learn_to_cross_and_can_be_played_watched_and_listened_to():
    train("junction", steps=80_000, set={"evaluation.last_games": 2})
    result = report("eval", "run", "--games", 200, "--messages", "talk.npz")["team"]
    assert result["score"] > 0.6 and result["arrived"] > 5
    with np.load("talk.npz") as talk:
        alive, heard = talk["alive"], talk["heard"][:, 0]
        assert talk["step"].tolist() == [*range(20)] * 200
        assert (heard == alive[:, None] & alive[..., None]).all()
        np.testing.assert_allclose(talk["attention"][:, 0].sum(axis=2), alive, atol=1e-5)
        assert talk["message"][talk["sent"]].nbytes / 4000 == result["bytes_per_step"]
        assert talk["reward"].sum() / 200 == pytest.approx(result["team_return"])
    assert report("eval", "run", "--games", 200, "--range", 0)["team"]["score"] < 0.5

    policy, env, successes = load_policy("run", "team"), junction_v0.parallel_env(), 0
    for seed in range(40):
        seen, _ = env.reset(seed=seed)
        policy.reset()
        while env.agents:
            seen, *_, infos = env.step(policy(seen))
        successes += infos["controller-1"]["success"]
    assert successes > 20
    assert "attends to" in agentctl("watch", "run", "--fps", 50).stdout
    agentctl("watch", "run", "--gif", "cars.gif")
    with Image.open("cars.gif") as gif:
        assert gif.n_frames > 15


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"range": 1, "set": {"env.has_positions": False}}, 'give each an info\\["position"\\]'),
        ({"comm": "concat", "bits": 4}, "--bits is for messages that are learnt"),
        ({"comm": "none", "rounds": 2}, "--rounds is for messages that are learnt"),
        ({"learner": "iql", "talk_cost": 1}, "For --talk-cost, use mappo or ippo"),
        ({"comm": f"{comms.__file__}:Relay"}, "has `remember`, which needs --memory gru"),
        ({"rounds": 8}, "links.rounds"),
    ],
)
def test_talk_that_cannot_be_served_is_refused(options, complaint):
    with pytest.raises(BadInput, match=complaint):
        learn("Chain", 1, members=3, **options)
