from itertools import product

import numpy as np
import pytest
from bench import Bench
from harness import agentctl, report
from PIL import Image

from agentctl.agents import load_policy
from agentctl.agents.rl.tasks import make_task
from agentctl.broker import Message, decode
from agentctl.envs import resource_v0
from agentctl.envs.resource.game import MOVES, Rules
from agentctl.launch.monitor import Replay
from agentctl.launch.storage.folder import RunFolder
from agentctl.nets.models.resource import InputSettings


def encoding(count, **settings):
    """The pieces of new games, and a function that encodes them as they then stand."""
    task = make_task(Rules(experiment=2), None)
    games = task.games(count, np.random.default_rng(0))
    encoder, none = task.group_encoder(2, InputSettings(**settings)), np.zeros(count, bool)
    games.reset(~none)
    return games.board, lambda: encoder(task.members.views(games.reset(none)))


def test_mirrored_and_turned_games_get_one_input_and_matching_moves():
    games, encode = encoding(500)
    moves = np.random.default_rng(0).integers(5, size=(500, 2))
    originals = [games.collectors, games.resources, games.observers]
    inputs, frame = encode()
    reached = games.collectors + MOVES[frame.real_moves(moves)]
    for rows, columns, transpose in product([False, True], repeat=3):

        def turn(cells):
            return np.where([rows, columns], 4 - cells, cells)[..., :: -1 if transpose else 1]  # noqa: B023

        games.collectors, games.resources, games.observers = map(turn, originals)
        turned_inputs, frame = encode()
        assert (turned_inputs == inputs).all()
        same = games.collectors + MOVES[frame.real_moves(moves)] == turn(reached)
        # A game that is its own mirror image leaves the direction of a move open.
        assert same.all(axis=(1, 2)).mean() > 0.98


@pytest.mark.parametrize(
    ("form", "expected"),
    [("raw", [0, 4, 2, 2, 1, 3, 4, 0, 5, 0]), ("scaled", [0, 1, 0.5, 0.5, 0.25, 0.75, 1, 0, 1, 0])],
)
def test_the_papers_inputs(form, expected):
    games, encode = encoding(1, form=form, symmetry=False)
    games.collectors[0], games.resources[0] = [(0, 4), (2, 2)], [(1, 3), (4, 0)]
    games.observers[0] = (1, 3)
    assert encode()[0].tolist() == [expected]


def test_a_truncated_game_is_remembered_with_its_last_state_and_not_as_terminal():
    options = {"preset": "paper", "set": ["env.horizon=1", "inputs.form=raw"]}
    world, leader = (Bench.of_system("resource", name, **options) for name in ("world", "agent-0"))

    def relay(requests):
        asked = [Message("request", r.receiver, "agent-0", r.content) for r in requests]
        answers = zip(requests, leader.deliver(*asked), strict=True)
        return [r.answer(r.receiver, "inform", a.content) for r, a in answers]

    first = world.start()
    start, actions = world.agent.games.board.collectors[0].copy(), relay(first)
    relay(world.deliver(*actions))
    stored = leader.agent.learner.replay.sample(1, np.random.default_rng(0))
    moved = np.clip(start + MOVES[[action.content[0] for action in actions]], 0, 4)
    assert stored["next"][0, :4].tolist() == moved.flatten().tolist()
    assert not stored["terminated"][0]


def test_agent_0_learns_and_its_policy_plays_the_pettingzoo_game():
    done = report("up", "resource", "--steps", 500_000, "--out", "run")
    assert list(done["agents"]) == ["agent-0", "collector-1", "collector-2", "world"]
    scored = report("eval", "run", "--games", 3000)["team"]
    assert (scored["score"] > 340, scored["games"]) == (True, 3000)
    assert min(scored["collections"].values()) > 0.4

    policy, env, total = load_policy("run", "team"), resource_v0.parallel_env(experiment=1), 0
    for seed in range(20):
        observations, _ = env.reset(seed=seed)
        while env.agents:
            observations, rewards, *_ = env.step(policy(observations))
            total += rewards["collector-1"]
    assert total / 20 > 320

    assert "step 50" in agentctl("watch", "run").stdout
    agentctl("watch", "run", "--gif", "game.gif")
    with Image.open("game.gif") as gif:
        assert gif.n_frames == 51


def test_every_action_travels_from_its_agent_0_through_its_collector_to_the_world():
    sets = ["env.collectors=4", "env.reward=contribution", "env.state=explicit", "play.games=64"]
    options = [word for setting in sets for word in ("--set", setting)]
    agentctl(
        "up",
        "central",
        "--experiment",
        3,
        "--groups",
        2,
        *options,
        "--steps",
        1280,
        "--record",
        "--out",
        "run",
    )
    with Replay(RunFolder.open("run")) as replay:
        replay.seek(len(replay))
        sent = {}
        for _, m in replay.picture(paused=True).tail:
            if m.performative == "inform":
                sent.setdefault((m.sender, m.receiver), []).append(decode(m.content).tolist())
    assert len(sent) == 8
    for leader, number in ((1, 1), (1, 2), (2, 3), (2, 4)):
        orders = sent[f"agent-0-{leader}", f"collector-{number}"]
        assert (orders, len(orders)) == (sent[f"collector-{number}", "world"], 21)
    assert len(report("eval", "run", "--games", 10)["team"]["collections"]) == 4


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["--set", "env.collectors=8"], "390,625 joint actions, and one Agent-0 can hold 15,625"),
        (["--groups", 3], "2 collectors do not split into 3"),
        (["--set", "env.reward=own"], "'shared' or 'contribution'"),
        (["--pairs", 2], "--pairs is not an option of resource"),
    ],
)
def test_what_cannot_run_is_refused(arguments, complaint):
    assert complaint in agentctl("up", "resource", *arguments, code=2).stderr
