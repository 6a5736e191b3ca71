"""The protocol and the `paper` preset, point by point."""

import numpy as np
import pytest
import torch
from bench import Bench

from agentctl.agents.pairs.falls import to_batch
from agentctl.agents.pairs.paper import stay_transitions
from agentctl.broker import Message
from agentctl.envs.border.game import STAY, Border, Rules

UP = 1
PROGRESS = {"episodes": 0, "steps": 0, "seconds": 0.0, "held": -1}


def fall(col):
    """Stepping up from the top of the ring."""
    games = Border(1, None, Rules(), np.array([[2, col]]))
    observation = games.reset(np.ones(1, bool)).observation[0, 0]
    following = games.step(np.array([[UP]])).observation[0, 0]
    outcome = {"reward": -1600.0, "terminated": True, "next": following, "fell": True}
    return {"observation": observation, "action": UP, **outcome}


def columns(falls):
    return [int(f["observation"][2, :, 1].argmax()) for f in falls]


def told(explorer, number, *cols):
    content = {"round": number, "falls": list(map(fall, cols)), "progress": PROGRESS}
    return Message("inform", f"explorer-{explorer}", None, content, "falls")


def asked(known, number):
    content = {"known": known, "round": number}
    return Message("request", "explorer-1", "accumulator-1", content, reply_with="r")


def play_round(bench, *ffol):
    """Answers the explorer's request, and returns its inform and its next request."""
    agent = bench.agent
    request = bench.sent[-1] if bench.sent else bench.start()[0]
    answer = {"falls": list(ffol), "known": agent.cursor + len(ffol), "round": agent.round}
    return bench.deliver(request.answer("accumulator-1", "inform", answer | {"slowest": PROGRESS}))


def explorer(preset="paper", **options):
    return Bench.of_system("pairs", "explorer-1", preset=preset, **options)


@pytest.fixture
def accumulator():
    return Bench.of_system("pairs", "accumulator-1", preset="paper")


def test_an_accumulator_keeps_only_the_others_falls_once_each_in_name_order(accumulator):
    early = accumulator.deliver(told(3, 1, 7, 5), asked(0, 1), told(1, 1, 4))
    [reply] = accumulator.deliver(told(2, 1, 5, 6))
    assert early == []
    assert columns(reply.content["falls"]) == [5, 6, 7]


def test_the_answer_is_fol_minus_kol(accumulator):
    accumulator.deliver(told(1, 1), told(2, 1, 5, 6), told(3, 1))
    [reply] = accumulator.deliver(told(1, 2), told(2, 2, 6, 8), told(3, 2, 9), asked(2, 2))
    assert (columns(reply.content["falls"]), reply.content["known"]) == ([8, 9], 4)


@pytest.mark.parametrize("content", [None, {"known": -1}, {"known": 0, "round": "x"}, [1]])
def test_a_strangers_odd_message_does_not_end_the_run(accumulator, content):
    stranger = [Message(act, "someone", "accumulator-1", content) for act in ("inform", "request")]
    assert [m.performative for m in accumulator.deliver(*stranger)] == ["not-understood"]


def test_the_request_names_the_kol_by_a_cursor():
    inform, request = play_round(explorer(), fall(5), fall(6))
    assert inform.topic == "falls"
    assert (request.receiver, request.content) == ("accumulator-1", {"known": 2, "round": 1})


def test_ffol_joins_the_kol_the_replay_and_that_episodes_minibatches(monkeypatch):
    bench = explorer()
    agent, sizes = bench.agent, []
    while not agent.learner.updates_due:
        play_round(bench)
    minibatch = agent.minibatch

    def measured(ffol):
        sizes.append(len((batch := minibatch(ffol))["action"]))
        return batch

    monkeypatch.setattr(agent, "minibatch", measured)
    steps, stored = agent.steps, len(agent.learner.replay)
    play_round(bench, fall(5), fall(6), fall(7))
    assert sizes == [64 + 3] * (agent.steps - steps)
    assert len(agent.learner.replay) == stored + 3 + agent.steps - steps
    assert columns(agent.kol.transitions) == [5, 6, 7]
    sizes.clear()
    play_round(bench)
    assert set(sizes) == {64}


def test_the_target_of_stay_is_1600_where_the_flag_is_set():
    agent = explorer().agent
    batch = to_batch([fall(5), fall(6) | {"fell": False, "terminated": False, "reward": 100.0}])
    stay = stay_transitions(batch, agent.settings.falls.stay_target)
    assert (stay["action"].tolist(), agent.learner.targets(stay)[:, 0].tolist()) == ([STAY], [1600])
    assert (stay["observation"] == batch["observation"][:1]).all()
    best_next = agent.learner.values(batch["next"])[1].max()
    assert agent.learner.targets(batch)[:, 0].tolist() == pytest.approx(
        [-1600, 100 + 0.95 * best_next]
    )


def test_the_network_learns_to_stay_where_it_fell():
    bench = explorer()
    for _ in range(12):
        play_round(bench, *map(fall, range(3, 18)))
    q = bench.agent.learner.values(fall(5)["observation"][None])[0]
    assert (q.argmax(), q.argmin()) == (STAY, UP)


def test_it_does_not_explore_in_a_state_of_the_kol():
    agent = explorer().agent
    agent.kol.extend([fall(5)])
    known, unknown = (np.repeat(fall(col)["observation"][None], 200, axis=0) for col in (5, 6))
    legal = np.ones((200, 9), bool)
    assert set(agent.act(known, legal)) == {agent.learner.values(known[:1]).argmax()}
    assert len(set(agent.act(unknown, legal))) == 9


def test_the_papers_schedules_and_network():
    bench = explorer()
    learner, copied = bench.agent.learner, []
    for episode in range(1, 16):
        play_round(bench)
        if learner.updates > 1 and torch.equal(learner.net[-1].bias, learner.target[-1].bias):
            copied.append(episode)
    assert copied == [5, 10, 15]
    assert learner.updates == bench.agent.steps - 63
    assert bench.agent.settings.epsilon.after(45_000) == pytest.approx(0.9998**45_000)
    block = ["Conv2d", "MaxPool2d", "ReLU", "Dropout"]
    layers = [type(layer).__name__ for layer in learner.net][2:]
    assert layers == [*block, *block, "Flatten", "Linear", "ReLU", "Linear"]
    assert learner.optimiser.method == "rmsprop"


def test_the_shield_overrules_any_exploration(monkeypatch):
    agent = explorer("default").agent
    agent.kol.extend([fall(5)])
    monkeypatch.setattr(agent, "explore", lambda q, allowed: np.full(len(q), UP))
    observations = np.stack([fall(5)["observation"], fall(6)["observation"]])
    actions = agent.act(observations, np.ones((2, 9), bool))
    assert (actions == UP).tolist() == [False, True]


def test_a_repeated_fall_is_counted(monkeypatch):
    agent = explorer("default", set=["falls.shield=false", "play.games=2"]).agent
    agent.kol.extend([fall(5)])
    monkeypatch.setattr(agent, "explore", lambda q, allowed: np.full(len(q), UP))
    games = Border(2, None, Rules(), np.array([[2, 5], [2, 6]]))
    monkeypatch.setattr(agent.task, "games", lambda *_: games)
    agent._play({})
    assert (agent.counts["falls"], agent.counts["repeated_falls"]) == (2, 1)


@pytest.mark.parametrize(
    ("share", "knows_own", "tells"),
    [
        ("none", False, set()),
        ("self", True, set()),
        ("peers", False, {True}),
        ("falls", True, {True}),
        ("all", True, {True, False}),
    ],
)
def test_share_decides_who_keeps_which_fall(share, knows_own, tells):
    bench = explorer("default", share=share, set=["play.games=40", "learner.updates_per_step=1"])
    inform, _ = play_round(bench)
    assert bench.agent.counts["falls"] > 0
    assert bool(len(bench.agent.kol)) == knows_own
    assert {transition["fell"] for transition in inform.content["falls"]} == tells


def test_a_bad_link_loses_or_delays_falls_but_never_a_round():
    links = ["links.between.2-1.loss=1", "links.between.3-1.delay=1"]
    bench = Bench.of_system("pairs", "accumulator-1", set=links)
    [first] = bench.deliver(told(1, 1), told(2, 1, 5), told(3, 1, 6), asked(0, 1))
    [second] = bench.deliver(told(1, 2), told(2, 2, 7), told(3, 2, 8), asked(0, 2))
    assert (columns(first.content["falls"]), columns(second.content["falls"])) == ([], [6])
    assert bench.agent.lost == 2
