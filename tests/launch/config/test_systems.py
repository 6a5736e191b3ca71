"""A system is one folder of `agents/`, which the launcher finds by looking."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from harness import ROOT, agentctl, summary

from agentctl.launch.config import rules, systems
from agentctl.launch.config.options import build_topology
from agentctl.launch.study.report.optimum import optimum

WALK = {
    "__init__.py": """
from agentctl.agents import Agent, Section

class Walker(Agent):
    class Settings(Section):
        env: dict

    def on_start(self):
        self.log(steps=1, score=self.settings.env["stride"])
        self.finish()

def optimum(config):
    return 10 * config["env"]["stride"]
""",
    "system.toml": """
name = "stroll"
aliases = ["walk"]
summary = "a lone walker"
examples.up = "stroll --stride 2"
learner = "agentctl.agents.walk:Walker"
optimum = "agentctl.agents.walk:optimum"
options.stride = { setting = "env.stride", type = "int", min = 1, help = "how far." }
unused = [{ keys = ["env.wind"], when = { "env.stride" = "1" }, reason = "at {env.stride}" }]
units.distance = "metres"
""",
    "default.toml": """
agents.walker.class = "agentctl.agents.walk:Walker"
columns.score = ["distance", ".1f"]
env.stride = 1
""",
}


def write_folder(folder, files):
    folder.mkdir()
    for name, text in files.items():
        (folder / name).write_text(text)


def test_the_launcher_names_no_system_and_no_game():
    games = {path.parent.name for path in ROOT.glob("envs/*/game.py")}
    names = {*systems.names(), *(system.folder.name for system in systems.all_systems()), *games}
    assert names >= {"pairs", "central", "combat", "border"}
    not_css = "(?!-bottom|-collapse)"
    name = re.compile(rf"\b_?({'|'.join(names)})(?![a-z]){not_css}", re.IGNORECASE)
    lines = (line for path in ROOT.glob("launch/**/*.py") for line in path.read_text().split("\n"))
    assert list(filter(name.search, lines)) == []


def test_a_new_folder_is_a_system_with_options_rules_and_a_report(monkeypatch):
    for package in ("agents", "broker", "envs", "launch", "nets"):
        shutil.copytree(ROOT / package, Path("site/agentctl", package))
    write_folder(Path("site/agentctl/agents/walk"), WALK)
    monkeypatch.setenv("PYTHONPATH", str(Path("site").absolute()), prepend=os.pathsep)
    shown = " ".join(agentctl("up", "--help").stdout.split())
    assert "agentctl up stroll --stride 2 a lone walker" in shown
    assert re.search(r"Options of stroll\S*: --stride [A-Z ]+ how far", shown)
    assert "not an option of pairs" in agentctl("up", "--stride", 2, code=2).stderr
    assert "wind has no effect at 1" in agentctl("up", "walk", "--set", "env.wind=1", code=2).stderr
    assert "distance 3.0" in agentctl("up", "walk", "--stride", 3, "--out", "run").stdout
    assert summary()["system"] == "stroll"
    agentctl("report", "run")
    figure = Path("run/curves.svg").read_text()
    assert "optimum, 30.0" in figure and "distance (metres)" in figure


@pytest.mark.parametrize(("name", "unused"), [("combat", "model.heads"), ("arcade", "env.bonus")])
def test_two_systems_with_one_learner_each_keep_their_own_rules(monkeypatch, name, unused):
    combat = systems.named("combat")
    arcade = combat._replace(name="arcade", aliases=(), unused=[systems.Rule("", ["env.bonus"])])
    monkeypatch.setattr(systems, "all_systems", lambda: [arcade, combat])
    found = rules.without_effect(build_topology(name, comm="none")[0].tables())
    assert found.keys() & {"model.heads", "env.bonus"} == {unused}


def test_an_optimum_is_found_without_torch_and_only_for_a_built_in_learner():
    script = """
import sys
from agentctl.launch.config.options import build_topology
from agentctl.launch.study.report.optimum import optimum
assert optimum(build_topology("pairs")[0].tables()) > 0
assert optimum(build_topology("resource", set=["env.size=4"])[0].tables()) > 0
assert "torch" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)
    own = build_topology("pairs", set=["agents.explorer.class=mine:Explorer"])[0]
    assert optimum(own.tables()) is None
