"""A sweep's folder holds one experiment, whatever happens to its sources and its runs."""

import json
import os
import shutil
from pathlib import Path

import pytest
from click.testing import CliRunner
from harness import STORED, agentctl, fleet, report, start, summary, wait_until

from agentctl.launch.cli.main import main
from agentctl.launch.config import presets

# Of its four runs, two have finished, one was stopped and one has not begun.
WALKER = STORED / "format-1/sweeps/walker.zip"
SWEEP = ["sweep", "fleet.toml", "--vary", "agents.walker.settings.stride=1,2", "--out", "study"]
EDITS = [
    ("fleet.toml", "lr = 0.5", "lr = 0.7", "agents.walker.settings.lr was 0.5, and is now 0.7"),
    ("fleet.toml", "lr = 0.5", "", "agents.walker.settings.lr was 0.5"),
    ("walker.py", "self.rng.random()", "0", "walker.py has changed"),
]


@pytest.fixture
def stored():
    shutil.unpack_archive(WALKER)


def sweep_here(*arguments):
    """In this process, which is quicker and sees what a test has patched."""
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    return result.exit_code, result.output


def edit(file, old, new):
    before = Path(file).read_text()
    assert old in before
    Path(file).write_text(before.replace(old, new))
    return before


def contents():
    return {path: path.read_bytes() for path in Path("study").rglob("*") if path.is_file()}


def assert_edits_are_refused():
    before = contents()
    for file, old, new, complaint in EDITS:
        text = edit(file, old, new)
        code, output = sweep_here(*SWEEP, "--seeds", 3)
        assert code == 2 and complaint in output
        Path(file).write_text(text)
    assert contents() == before


def test_a_stored_sweep_is_reported_and_goes_on_but_never_with_other_sources(stored):
    statuses = [run["status"] for run in report("report", "study")["runs"]]
    assert statuses == ["finished", "stopped", "finished", "not started"]
    assert_edits_are_refused()

    edit("fleet.toml", "[agents.walker]", "# A remark.\n[slurm]\ntime = 5\n[agents.walker]")
    one, two = (cell["estimates"]["score"] for cell in report(*SWEEP, "--seeds", 2)["settings"])
    assert (one["seeds"], two["seeds"], two["mean"] - one["mean"]) == (2, 2, pytest.approx(5))
    assert json.loads(Path("study/sweep.json").read_text())["format"] == 2
    assert_edits_are_refused()


def test_an_edit_while_a_sweep_runs_reaches_none_of_its_runs(stored):
    shutil.rmtree("study")
    with start(*SWEEP, "--seeds", 1, "--jobs", 1, "--json") as sweep:
        wait_until(lambda: list(Path("study").glob("*/*/checkpoints/*.zip")))
        edit("fleet.toml", "lr = 0.5", "lr = 100")
        edit("walker.py", "self.rng.random()", "1000")
        runs = json.loads(sweep.communicate()[0])["runs"]
    assert [int(run["score"]) for run in runs] == [5, 10]


def test_a_release_with_other_defaults_is_no_change_and_the_report_names_them(monkeypatch):
    Path("mine.toml").write_text('system = "pairs"\n[network]\nhidden = [2]\n')
    arguments = ["sweep", "mine.toml", "--pairs", 1, "--episodes", 1, "--out", "study"]
    assert sweep_here(*arguments, "--seeds", 1)[0] == 0
    read = presets.read_toml
    monkeypatch.setattr(presets, "read_toml", lambda path: read(path) | {"goal": {"share": 0.5}})
    code, output = sweep_here(*arguments, "--seeds", 2)
    assert code == 0 and "its seeds were run with different goal.share" in output
    edit("mine.toml", "[2]", "[3]")
    assert "network.hidden was [2], and is now [3]" in sweep_here(*arguments, "--seeds", 2)[1]


def test_damaged_runs_fail_alone(stored):
    [stopped] = Path("study").glob("*stride=1*/seed-2")
    [checkpoint] = stopped.glob("checkpoints/*.zip")
    checkpoint.write_bytes(b"cut short")
    stopped.with_name("seed-1").joinpath("config.toml").write_text("[")
    output = agentctl(*SWEEP, "--seeds", 2, code=1).stdout
    assert f"{checkpoint} is damaged" in output and f"delete {stopped}" in output
    statuses = [run["status"] for run in report("report", "study")["runs"]]
    assert statuses == ["damaged", "stopped", "finished", "finished"]
    assert checkpoint.read_bytes() == b"cut short"


NOTE_SLOTS = """
from agentctl.agents.runtime import device

def choose(wanted, slot, *more):
    with open("slots", "a") as file:
        print(slot, file=file)
    return real("cpu", slot, *more)

real, device.choose = device.choose, choose
"""


def test_runs_in_progress_take_different_gpus_and_hand_them_on():
    Path("site").mkdir()
    Path("site/sitecustomize.py").write_text(NOTE_SLOTS)
    environment = os.environ | {"PYTHONPATH": str(Path("site").absolute())}
    topology = fleet({"on": "inline"}, a={"class": "Climber", "device": "auto", "count": 2})
    arguments = ["--seeds", 3, "--jobs", 2, "--steps", 1, "--out", "study"]
    agentctl("sweep", topology, *arguments, env=environment)
    slots = Path("slots").read_text().split()
    assert slots[:4] == ["0", "1", "2", "3"] and slots[4:] in (["0", "1"], ["2", "3"])
    assert all(summary(run)["status"] == "finished" for run in Path("study").glob("*/seed-*"))
