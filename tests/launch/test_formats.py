"""Run folders that earlier releases wrote. Add one for each new format, and change none."""

import shutil
from pathlib import Path

import pytest
from harness import report, summary

FOLDERS = sorted(Path(__file__).with_name("stored").glob("format-*/*.zip"))


@pytest.mark.parametrize("archive", FOLDERS, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_a_stored_run_can_be_scored_reported_and_resumed(archive):
    shutil.unpack_archive(archive, "run")
    [(name, before)] = [(k, v) for k, v in summary()["agents"].items() if "weights_sha256" in v]
    assert all(row["games"] == 5 for row in report("eval", "run", "--games", 5).values())
    assert report("report", "run")["runs"][0]["score"] == before["score"]
    assert report("resume", "run")["agents"][name]["weights_sha256"] == before["weights_sha256"]
    after = report("resume", "run", "--steps", 2 * before["steps"])["agents"][name]
    assert after["steps"] >= 2 * before["steps"]
    assert after["weights_sha256"] != before["weights_sha256"]
