import json
import re
from pathlib import Path

import numpy as np
import pytest
from harness import agentctl, fleet, one_agent, report, train
from PIL import Image

from agentctl.launch import BadInput
from agentctl.launch.study.grid import read_study
from agentctl.launch.study.logged import Logged
from agentctl.launch.study.report.across_tasks import improvement, interquartile_mean

NODE = """
class Node(Agent):
    def on_start(self):
        for n in range(1, 6):
            self.log(round=n, accuracy=n / 5, **{"../Val/loss": 1 / n, "../val/loss": {"a": n}})
            self.log(**{"../val/loss": n})
        self.finish()
"""


def words(svg):
    return re.findall(r"<!-- (.*) -->", Path(svg).read_text())


def test_every_logged_number_gets_a_curve_with_a_line_for_each_agent():
    train(one_agent(NODE, count=2))
    agentctl("report", "run")
    drawn = {path.stem for path in Path("run/curves").glob("*.png")}
    assert drawn == {"round", "accuracy", "_Val_loss", "_val_loss.a", "_val_loss-2"}
    assert {"one-1", "one-2", "round", "accuracy"} <= {*words("run/curves/accuracy.svg")}
    assert "seconds" in words("run/curves/_val_loss-2.svg")

    chosen = ["--x", "accuracy", "--y", "round", "--size", "3x2", "--pdf"]
    files = report("report", "run", *chosen)["files"]
    assert [f for f in files if "curves" in f] == [
        f"run/curves/round.{k}" for k in ("png", "svg", "pdf")
    ]
    with Image.open("run/curves/round.png") as image:
        assert image.size == (390, 260)
    assert "Did you mean accuracy?" in agentctl("report", "run", "--y", "acuracy", code=2).stderr
    apart = agentctl("report", "run", "--x", "round", "--y", "../val/loss", code=2)
    assert "never logged in one call" in apart.stderr


def test_a_report_with_nothing_to_draw_says_why():
    train(one_agent("class Mute(Agent):\n    def on_start(self): self.finish()"))
    assert "no agent has logged a number" in agentctl("report", "run").stdout


def test_a_counter_that_goes_back_is_no_axis():
    rows = [
        {"agent": "a", "wall_seconds": t, "step": t % 2, "epoch": t // 2, "loss": 1}
        for t in range(4)
    ]
    Path("metrics").write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    assert Logged(Path("metrics")).counter_for("loss") == "epoch"


def test_the_measures_across_tasks():
    assert interquartile_mean(np.array([0, 1, 2, 100.0]), np.array([-50, 3, 4, 5.0])) == 2.5
    ours, theirs = [np.array([2.0, 3]), np.array([1.0, 1])], [np.array([1.0, 2]), np.array([5.0])]
    assert improvement(*ours, *theirs) == (3.5 / 4 + 0) / 2


SCALED = """
class Scaled(Agent):
    class Settings(Section):
        env: dict
        skill: int = 0

    def on_start(self):
        size, skill = self.settings.env["size"], self.settings.skill
        self.log(steps=1, score=size * (skill + self.rng.random()))
        self.finish()
"""
STUDY = """
[sweep]
source = "fleet.toml"
seeds = 2
on = "inline"
vary.env.size = [1, 100]
vary.agents.one.settings.skill = [0, 1]

[labels]
"agents.one.settings.skill=1" = "{}"
"""


def test_methods_are_compared_across_tasks_under_their_labels():
    one_agent(f"from agentctl.agents import Section\n{SCALED}")
    for name in ("Mine", "Ours"):
        Path("study.toml").write_text(STUDY.format(name))
        done = agentctl("sweep", "study.toml", "--out", "study")
    assert "8 of 8 runs are done" in done.stdout
    [found] = report("report", "study", "--y", "score")["across_tasks"]
    [chance] = found["improvement"]
    assert (chance["method"], chance["mean"], chance["low"]) == ("Ours", 1, 1)
    assert found["interquartile_mean"]["Ours"]["mean"] > 0.5
    assert {"Ours", "env.size=1", "env.size=100"} <= {*words("study/curves.svg")}
    assert "Ours" in words("study/iqm.svg")


def test_a_label_for_nothing_is_refused():
    fleet(one="Echo")
    Path("study.toml").write_text(STUDY.replace("skill=1", "skill=2"))
    with pytest.raises(BadInput, match="skill=2 names nothing varied"):
        read_study("study.toml", {})
