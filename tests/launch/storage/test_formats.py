"""Run folders that earlier releases wrote. Add one for each new format, and change none."""

import shutil
from pathlib import Path

import pytest
from harness import STORED, agentctl, report, summary

from agentctl.agents import load_policy
from agentctl.launch import connect

FOLDERS = sorted(STORED.glob("format-*/*.zip"))
STOPPED = sorted(STORED.glob("format-*/stopped/*.zip"))
USERS = STORED / "format-1" / "users" / "killed.zip"


@pytest.mark.parametrize("archive", FOLDERS, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_a_stored_run_can_be_scored_reported_and_resumed(archive):
    shutil.unpack_archive(archive, "run")
    [(name, before)] = [(k, v) for k, v in summary()["agents"].items() if "weights_sha256" in v]
    assert load_policy("run", name if "explorer" in name else "team").evaluate(5)["games"] == 5
    assert report("report", "run")["runs"][0]["score"] == before["score"]
    assert report("resume", "run")["agents"][name]["weights_sha256"] == before["weights_sha256"]
    after = report("resume", "run", "--steps", 2 * before["steps"])["agents"][name]
    assert after["steps"] >= 2 * before["steps"]
    assert after["weights_sha256"] != before["weights_sha256"]


@pytest.mark.parametrize("archive", STOPPED, ids=lambda path: path.stem)
def test_a_run_that_was_stopped_with_messages_under_way_goes_on(archive):
    shutil.unpack_archive(archive, "run")
    [(name, before)] = [(k, v) for k, v in summary()["agents"].items() if "weights_sha256" in v]
    policy = load_policy("run", name if "explorer" in name else "team")
    assert policy.evaluate(3)["games"] == 3
    after = report("resume", "run", "--episodes", before["episodes"] + 20, "--on", "inline")
    assert after["status"] == "finished"
    assert after["agents"][name]["episodes"] >= before["episodes"] + 20
    assert not after["agents"].get("world", {}).get("restarted_games")


def go_on_with_users_run(numbers):
    """It had been sent 0 to 3, the last after its checkpoint. Returns what its agents then hold."""
    agentctl("resume", "run", "--detach")
    with connect() as run:
        for number in numbers:
            run.publish("numbers", number)
        run.publish("given-up", 1000)
        return [run.request(name, None).content for name in ("mine", "chooser")]


# What the release that wrote it gave for 0 to 5, undisturbed.
AFTER_SIX = [[[-3.608, -2.1686], {0: 6, 1: 9}, [121, 131, 193, 243, 8, 36], 94], [0, 1, 2, 3, 4, 5]]


def test_users_agents_of_format_1_are_read_without_change_and_migrated_by_resume():
    shutil.unpack_archive(USERS, "run")
    assert load_policy("run", "mine")([0.0, 1.0]) in (0, 1)
    assert "numbers" in agentctl("monitor", "--replay", "run", "--once").stdout
    assert report("report", "run")["runs"][0]["score"] == 2
    assert Path("run/format").read_text() == "1\n"
    go_on_with_users_run([4])
    agentctl("down")
    assert Path("run/format").read_text() == "2\n"
    assert go_on_with_users_run([5]) == AFTER_SIX
    agentctl("down")


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs Linux")
@pytest.mark.parametrize("format_was_raised", [False, True])
def test_a_migration_that_is_cut_short_leaves_the_old_folder_whole(format_was_raised):
    shutil.unpack_archive(USERS, "run")
    old = Path("run/checkpoints/000001.zip").read_bytes()
    Path("run/checkpoints/.000002.zip.draft").symlink_to("/dev/full")
    go_on_with_users_run([4])
    agentctl("down", code=1)
    assert Path("run/format").read_text() == "1\n"
    assert Path("run/checkpoints/000001.zip").read_bytes() == old
    if format_was_raised:  # As a kill would leave it, just before the new checkpoint has its name.
        Path("run/format").write_text("2\n")
    assert go_on_with_users_run([5]) == AFTER_SIX
    agentctl("down")
