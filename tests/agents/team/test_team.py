import comms
import numpy as np
import pytest
import torch
from bench import Bench
from harness import EXAMPLES, agentctl, report
from PIL import Image

from agentctl.agents import load_policy
from agentctl.broker import Message
from agentctl.envs import combat_v0
from agentctl.envs.combat.env import CombatBatch
from agentctl.envs.combat.game import Rules
from agentctl.envs.spaces import ALIVE
from agentctl.launch.monitor import read_recording
from agentctl.nets.algorithms.losses import FORBIDDEN

TINY = ["play.games=32", "play.rollout=8", "evaluation.last_games=20", "dqn.batch=32"]
GATED = f"{EXAMPLES}/gated.py:Gated"


def tiny(*arguments, settings=(), out="run", steps=512):
    options = [word for setting in (*TINY, *settings) for word in ("--set", setting)]
    return report("up", "combat", "--steps", steps, "--out", out, *options, *arguments)


@pytest.mark.parametrize(
    "arguments",
    [
        [],
        ["--loss", 0.4, "--burst", 3, "--delay", 2, "--set", "links.between.2-1.delay=0"],
        ["--comm", "concat", "--loss", 0.3],
        ["--comm", GATED, "--delay", 1],
        ["--memory", "gru", "--delay", 2, "--set", "model.share_parameters=false"],
    ],
    ids=["perfect", "bad links", "concat", "gated", "memory"],
)
def test_outputs_over_the_wire_equal_the_trainers(arguments):
    """Short fights, so that messages meet deaths and new episodes. Two rollouts share weights."""
    done = tiny(
        "--record", "--spawn", "scatter", *arguments, settings=["env.horizon=6", "env.hp=1"]
    )
    messages, net = [m for _, m in read_recording("run")], load_policy("run", "team").net
    net.load_state_dict(next(m for m in messages if m.topic == "weights").content["weights"])
    rollouts = [m.content for m in messages if m.receiver == "trainer"]
    for rollout in rollouts:
        decision = net.unroll(*(torch.from_numpy(rollout[key]) for key in ("frames", "memory")))
        alive = decision.alive[:, :-1]
        actions = torch.from_numpy(rollout["action"]).long().unsqueeze(3)
        trainers = decision.outputs[:, :-1].log_softmax(dim=3).gather(3, actions).squeeze(3)
        wire = torch.from_numpy(rollout["log_probability"])
        torch.testing.assert_close(wire[alive], trainers[alive], atol=1e-6, rtol=1e-6)
    assert (len(rollouts), alive.all()) == (2, False)
    assert (done["agents"]["controller-1"]["lost"] > 0) == ("--loss" in arguments)

    views = [
        m.content["view"] for m in messages if (m.sender, m.receiver) == ("world", "controller-1")
    ]
    talk = [m.content for m in messages if m.topic == "talk/controller-1"]
    assert len(views) == len(talk) == 17
    for view, said in zip(views, talk, strict=True):
        assert not said["sent"][view[:, ALIVE] == 0].any()
        assert len(said["messages"]) == said["sent"].sum()


def test_losing_everything_equals_a_muted_team():
    cut_off = tiny("--loss", 1, out="cut-off")["agents"]
    muted = tiny("--comm", f"{comms.__file__}:Muted", out="muted")["agents"]
    talking = tiny(out="talking")["agents"]
    weights = [agents["trainer"]["weights_sha256"] for agents in (cut_off, muted, talking)]
    assert weights[0] == weights[1] != weights[2]
    assert muted["controller-1"]["bytes_sent"] == 0 < cut_off["controller-1"]["bytes_sent"]


@pytest.mark.parametrize(("options", "matters"), [({}, True), ({"loss": 1}, False)])
def test_what_is_out_of_sight_reaches_a_controller_only_in_a_message(options, matters):
    def first_controllers_answer(far_enemy_col):
        games = CombatBatch(1, np.random.default_rng(0), Rules())
        games.reset(np.ones(1, bool))
        games.board.row[:, 0] = [0, 12, 14, 14, 14, 11, 7, 7, 7, 7]
        games.board.col[:, 0] = [0, 12, 0, 1, 2, far_enemy_col, 5, 6, 7, 8]
        views = games.members.views(games.reset(np.zeros(1, bool)))
        team = [Bench.of_system("combat", name, **options) for name in Rules().names]
        [weights] = Bench.of_system("combat", "trainer").start()
        talk = [
            bench.deliver(weights, Message("request", "world", "c", {"view": view, "version": 0}))[
                0
            ]
            for bench, view in zip(team, views, strict=True)
        ]
        return views[0].tolist(), team[0].deliver(*talk[1:])[0].content["log_probability"]

    (view, here), (same_view, there) = map(first_controllers_answer, (10, 13))
    assert view == same_view
    assert (here != there).item() == matters


@pytest.mark.parametrize("learner", ["ppo", "dqn"])
@pytest.mark.parametrize("comm", ["attention", "commnet", "none", "concat"])
def test_either_learner_trains_every_weight_of_every_model(learner, comm):
    settings = [*TINY, f"training.learner={learner}", "model.heads=2", "env.size=10", "env.hp=1"]
    options = {"comm": comm, "set": settings, "steps": 512, "delay": 1, "loss": 0.5}
    team = {name: Bench.of_system("combat", name, **options) for name in [*Rules().names, "world"]}
    team["trainer"] = Bench.of_system("combat", "trainer", **options)
    net = team["trainer"].agent.learner.net
    before = [parameter.clone() for parameter in net.parameters()]
    mail = team["trainer"].start() + team["world"].start()
    for message in mail:
        for name, bench in team.items():
            if name == message.receiver or message.topic in bench.runner.context.topics:
                mail += bench.deliver(message)
    assert team["trainer"].agent.steps == 512
    assert not any(map(torch.equal, before, net.parameters(), strict=True))

    frames = next(m for m in mail if m.receiver == "trainer").content["frames"]
    decision = net.unroll(torch.from_numpy(frames), torch.zeros(32, 5, 0))
    allowed = torch.from_numpy(net.senses.members.allowed(frames[:, 1:]))
    assert ((decision.outputs > FORBIDDEN) == allowed).all()
    assert decision.outputs.isfinite().all()


def test_the_team_learns_and_can_be_scored_played_and_watched():
    report("up", "team", "--steps", 300_000, "--out", "run", "--set", "evaluation.last_games=10")
    assert load_policy("run", "team").evaluate(500)["score"] > 0.4
    scores = [
        report("eval", "run", "--games", 100, *links)["team"]
        for links in (["--loss", 1], ["--delay", 9])
    ]
    assert scores[0] != scores[1]

    policy, env, wins = load_policy("run", "team"), combat_v0.parallel_env(), 0
    for seed in range(20):
        observations, _ = env.reset(seed=seed)
        while env.agents:
            observations, _, _, _, infos = env.step(policy(observations))
        wins += infos["controller-1"]["won"]
    assert wins >= 4

    assert "attends to" in agentctl("watch", "run").stdout
    agentctl("watch", "run", "--gif", "fight.gif")
    with Image.open("fight.gif") as gif:
        assert gif.n_frames > 3


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["--comm", "atention"], "Did you mean attention?"),
        (["--comm", f"{EXAMPLES}/counter.py:Counter"], "must extend agentctl.nets.Comm"),
        (["--spawn", "ring"], "'blocks' or 'scatter'"),
        (["--loss", 2], "--loss"),
    ],
)
def test_what_cannot_run_is_refused(arguments, complaint):
    assert complaint in agentctl("up", "combat", *arguments, code=2).stderr
