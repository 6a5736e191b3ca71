"""Games whose members' rewards oppose."""

import puzzles
import pytest
from harness import report, train

from agentctl.agents import load_policy
from agentctl.agents.rl import probes
from agentctl.launch import BadInput

DUEL = f"{puzzles.__file__}:Duel"
SMALL = {"model.hidden": 32, "model.encoder": [32], "play.games": 32, "play.rollout": 8}


def sides(name, **tables):
    tables = {
        "env": {"id": name} | tables.pop("env", {}),
        "play": {"joint_actions": False},
    } | tables
    return probes.team(tables)["play.sides"]


def test_rivals_are_found_and_each_side_learns_with_its_own_trainer_and_talk():
    agents = train("team", env=DUEL, steps=5000, set=SMALL)
    shown = [(agents[f"trainer-{n}"]["side"], agents[f"trainer-{n}"]["score"]) for n in (1, 2)]
    assert shown == [("red", 0), ("blue", 0)]
    assert agents["trainer-2"]["against_random"] == pytest.approx(0.5, abs=0.1)
    assert agents["controller-1"]["heard"] > 0 == agents["controller-3"]["heard"]

    seen, _ = puzzles.Duel().reset(seed=3)
    assert load_policy("run", "team")(seen) == seen
    assert load_policy("run", "blue")({"blue_0": 1}) == {"blue_0": 1}
    assert load_policy("run", "red")(seen).keys() == {"red_0", "red_1"}
    scores = report("eval", "run")
    assert scores["team"]["sides"] == {"red": 0, "blue": 0}
    assert scores["red"]["score"] == pytest.approx(0.5, abs=0.1)


@pytest.mark.parametrize("env", ["toys:Relay", "quirks:Twins", "quirks:Pair", "puzzles:Darts"])
def test_members_whose_rewards_do_not_oppose_are_one_side_whatever_their_names(env):
    assert sides(env) == {"team": ["*"]}


@pytest.mark.parametrize(
    ("tables", "complaint"),
    [
        ({"training": {"learner": "qmix"}}, "red_0 and blue_0 oppose, and qmix needs one reward"),
        ({"env": {"odd": True}}, "the sides are not clear. Name each with --side"),
        ({"play": {"sides": {"red": ["red*"]}}}, "blue_0 is on no side"),
        ({"play": {"sides": {"a": ["*"], "b": ["blue*"]}}}, "blue_0 is on the sides a and b"),
        ({"play": {"sides": {"a": ["rod_0"]}}}, "matches no member. Did you mean red_0"),
    ],
)
def test_sides_that_cannot_be_served_are_refused(tables, complaint):
    with pytest.raises(BadInput, match=complaint):
        sides("puzzles:Duel", **tables)


def test_agent_zero_refuses_rivals():
    with pytest.raises(BadInput, match="oppose, and Agent-0 needs one reward"):
        train("central", env=DUEL)


def test_sides_can_be_named():
    side = ["red=red_*", "rest=blue_0", "rest=odd"]
    agents = train("team", env=DUEL, side=side, learner="vdn", steps=1, set=SMALL | {"env.odd": 1})
    assert agents["trainer-2"]["side"] == "rest"
