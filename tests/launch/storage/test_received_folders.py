"""A folder from someone else: looking at it runs none of its code, and stays inside it."""

import json
import shutil
import zipfile
from pathlib import Path

import pytest
from harness import STORED, agentctl

from agentctl.agents import load_policy
from agentctl.broker import decode, encode
from agentctl.launch import BadInput
from agentctl.launch.storage import sources

FORMAT_1 = STORED / "format-1"
TELLS = """
from pathlib import Path
from agentctl.agents import Agent

Path("ran").touch()

class Tells(Agent):
    def on_start(self):
        self.inform(self.name, 1)

    def on_inform(self, message):
        print("said")
        self.finish()
"""


def point_card_at(bundle):
    shutil.unpack_archive(FORMAT_1 / "pairs.zip", "run")
    path = Path("run/policies/explorer-1.json")
    card = json.loads(path.read_text())
    card["spec"] |= {"bundle": bundle, "target": "/tells.py:Tells"}
    path.write_text(json.dumps(card))
    Path("run/other").mkdir()
    Path("run/other/tells.py").write_text(TELLS)


def test_a_report_does_not_run_the_code_that_a_card_points_at():
    point_card_at(str(Path("run/other").absolute()))
    agentctl("report", "run")
    assert not Path("ran").exists()
    assert "optimum, 1823.6" in Path("run/curves.svg").read_text()


def test_logs_and_replay_run_no_stored_code_and_the_commands_that_do_say_so():
    Path("tells.py").write_text(TELLS)
    Path("fleet.toml").write_text('agents.a.class = "tells.py:Tells"')
    agentctl("up", "fleet.toml", "--record", "--out", "run")
    Path("ran").unlink()
    assert "said" in agentctl("logs", "--run", "run").stdout
    assert "replay 1 of 1" in agentctl("monitor", "--replay", "run", "--once").stdout
    assert not Path("ran").exists()
    Path("run/traffic.msgpack").rename("elsewhere")
    Path("run/traffic.msgpack").symlink_to("../elsewhere")
    assert "leads out of" in agentctl("monitor", "--replay", "run", code=2).stderr
    for command in ("eval", "watch", "resume"):
        assert "runs the code that RUN stores" in agentctl(command, "--help").stdout


@pytest.mark.parametrize("bundle", ["../other", "link"])
def test_a_policy_is_not_built_from_a_bundle_outside_the_stored_code(bundle):
    point_card_at(bundle)
    shutil.copytree("run/other", "elsewhere")
    Path("run/code").mkdir()
    Path("run/code/link").symlink_to("../../elsewhere")
    with pytest.raises(BadInput, match=r"not a path|leads out of"):
        load_policy("run", "explorer-1")
    assert not Path("ran").exists()


def test_a_checkpoint_cannot_name_an_agent_whose_log_would_be_elsewhere():
    shutil.unpack_archive(FORMAT_1 / "pairs.zip", "run")
    [path] = Path("run/checkpoints").glob("*.zip")
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    checkpoint = decode(members["cut"])
    checkpoint["specs"]["explorer-1"]["name"] = "../../escaped"
    with zipfile.ZipFile(path, "w") as archive:
        for name, data in (members | {"cut": encode(checkpoint)}).items():
            archive.writestr(name, data)
    assert "not a path" in agentctl("resume", "run", code=2).stderr
    assert not list(Path().glob("escaped*"))


def test_a_bundle_that_arrives_is_written_only_inside_its_folder():
    with pytest.raises(BadInput, match="leads out of"):
        sources.store({"../../escaped.py": b""}, Path("code"))
    assert not Path("escaped.py").exists()


def test_a_report_neither_reads_nor_writes_outside_its_folder():
    shutil.unpack_archive(FORMAT_1 / "sweeps/walker.zip")
    Path("private.toml").write_text('password = "hidden"')
    config = next(Path("study").glob("*/seed-1/config.toml"))
    config.unlink()
    for link in (config, *map(Path("study").joinpath, ["report.html", "results.csv", "final.png"])):
        link.symlink_to(Path("private.toml").absolute())
    assert "leads out of" in agentctl("report", "study").stdout
    assert Path("private.toml").read_text() == 'password = "hidden"'
    assert "hidden" not in Path("study/report.html").read_text()

    manifest = json.loads(Path("study/sweep.json").read_text())
    manifest["trials"][0]["folder"] = "../another"
    Path("study/sweep.json").write_text(json.dumps(manifest))
    assert "leads out of" in agentctl("report", "study", code=2).stderr
