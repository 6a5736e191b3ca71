"""Run folders and temporary folders that are cleaned, renamed, damaged, read-only or full."""

import json
import os
import shlex
import shutil
import subprocess
from pathlib import Path

import psutil
import pytest
from harness import (
    COMMAND,
    agentctl,
    cast,
    checkpoint_number,
    events,
    fleet,
    marked_processes,
    report,
    start,
    summary,
    wait_until,
)

from agentctl.launch import connect, up
from agentctl.launch.storage.folder import RunFolder

can_mount = pytest.mark.skipif(
    os.geteuid() != 0 or not shutil.which("unshare"), reason="needs root, to mount a small disk"
)

LATE_IMPORTER = """
from agentctl.agents import Agent

class Summer(Agent):
    def setup(self):
        self.seen = []

    def on_inform(self, message):
        self.seen.append(message.content)
        self.log(latest=message.content)

    def on_request(self, message):
        from neighbour import total
        self.reply(message, total(self.seen))
"""


def clean_tmpdir():
    for private in Path(os.environ["TMPDIR"]).glob("agentctl-*"):
        private.rename(elsewhere := private.with_name("cleaned"))  # All at once.
        shutil.rmtree(elsewhere)


def resumed(run="run"):
    """What the keeper holds after `resume`."""
    agentctl("resume", run, "--detach")
    seen = report("send", "keeper", "--request", "null")
    agentctl("down")
    return seen


def stopped_keeper():
    with up(fleet(keeper="Keeper"), out="run") as run:
        run.inform("keeper", 1)


def test_a_run_stays_within_reach_when_tmpdir_is_cleaned():
    agentctl("up", fleet(keeper="Keeper"), "--out", "run", "--detach")
    clean_tmpdir()
    Path("run/sockets.json").unlink()
    agentctl("send", "keeper", "--inform", 1, "--run", "run", "--timeout", 30)
    with connect() as run:
        broker = psutil.Process(run.status()["broker"]["pid"])
        clean_tmpdir()
        broker.kill()
        wait_until(lambda: events("recovery"))
        assert run.request("keeper", None, timeout=30).content == [1]
    private = Path(RunFolder("run").endpoint("control").removeprefix("ipc://")).parent
    assert private.stat().st_mode & 0o777 == 0o700
    clean_tmpdir()
    agentctl("down")
    assert resumed() == [1]


def test_a_joined_machine_can_still_start_agents_when_its_tmpdir_is_cleaned():
    remote = {"listen": "127.0.0.1:0", "remote": "keeper"}
    with up(fleet(keeper="Keeper"), out="run", **remote) as run:
        join = start("join", "run/invite")
        run.inform("keeper", 1)
        assert run.request("keeper", None).content == [1]
        clean_tmpdir()
        run.swap("keeper", cast("Reverser"))
        assert run.request("keeper", None).content == [1]
    assert join.communicate(timeout=30)[1] == ""


@pytest.mark.parametrize("on", ["local", "inline"])
def test_a_run_goes_on_in_its_folder_when_that_is_renamed(on):
    Path("summer.py").write_text(LATE_IMPORTER)
    Path("neighbour.py").write_text("total = sum")
    topology = fleet({"checkpoint_seconds": 0.1, "tensorboard": True}, keeper="summer.py:Summer")
    Path("old").mkdir()
    agentctl("up", topology, "--out", "old/run", "--on", on, "--detach")
    with connect() as run:
        run.inform("keeper", 1)
        wait_until(lambda: checkpoint_number("old/run"))
        Path("old").rename("new")
        run.inform("keeper", 2)
        wait_until(lambda: events("folder", "new/run"))
        run.inform("keeper", 4)
        assert run.request("keeper", None).content == 7
    assert "new/run is stopped" in agentctl("down").stdout
    assert not Path("old").exists()
    assert summary("new/run")["agents"]["keeper"]["latest"] == 4
    assert Path(*Path("new/run/tensorboard").iterdir()).read_bytes().count(b"latest/keeper") == 3
    assert resumed("new/run") == 7


def test_a_run_whose_folder_is_deleted_ends_and_says_so():
    launcher = start("up", fleet(keeper="Keeper"), "--out", "run")
    wait_until(summary)
    wait_until(lambda: shutil.rmtree("run", ignore_errors=True) or not Path("run").exists())
    told = launcher.communicate(timeout=30)[1]
    assert (launcher.returncode, "was deleted" in told, "Traceback" in told) == (1, True, False)
    assert not marked_processes()


@pytest.mark.parametrize("damage", [b"", bytes(300), b'{"events": [1]}'])
def test_resume_needs_no_summary_logs_or_policies(damage):
    stopped_keeper()
    Path("run/summary.json").write_bytes(damage)
    for name in ("logs", "policies"):
        shutil.rmtree(Path("run", name))
    assert "Nothing has been printed" in agentctl("logs", "--run", "run").stderr
    assert resumed() == [1]
    assert "summary.json was damaged" in events("resume")[0]["text"]


@pytest.mark.parametrize(("zeroed", "kept"), [(slice(None), [1]), (slice(-5, None), [1, 2])])
def test_resume_takes_what_is_whole_of_a_damaged_journal(zeroed, kept):
    stopped_keeper()
    agentctl("resume", "run", "--detach")
    with connect() as run:
        run.inform("keeper", 2)
        run.inform("keeper", 3)
        launcher = psutil.Process(run.status()["launcher"]["pid"])
    launcher.kill()
    wait_until(lambda: not marked_processes())
    [journal] = Path("run/checkpoints").glob("*.journal")
    assert journal.stat().st_mode & 0o077 == 0  # It is as private as a checkpoint.
    data = bytearray(journal.read_bytes())
    data[zeroed] = bytes(len(data[zeroed]))
    journal.write_bytes(data)
    assert resumed() == kept
    assert journal.name in events("disk")[0]["text"]


def on_a_small_disk(script):
    """Runs a shell script with `disk/` mounted, where no other process sees it."""
    Path("disk").mkdir()
    prelude = f'mount -t tmpfs -o size=2m none disk\nagentctl() {{ {shlex.join(COMMAND)} "$@"; }}\n'
    command = ["unshare", "--mount", "sh", "-c", prelude + script]
    return subprocess.run(command, capture_output=True, text=True, timeout=120)


@can_mount
def test_a_read_only_folder_is_refused_by_name():
    stopped_keeper()
    done = on_a_small_disk("""
        cp -r run disk && mount -o remount,ro disk
        agentctl resume disk/run; echo $?
        agentctl resume disk/run --detach; echo $?
        agentctl report disk/run; echo $?
    """)
    assert done.stdout.split()[:2] == ["2", "2"]
    assert done.stderr.count("Error: cannot write to disk/run") >= 2
    assert "Traceback" not in done.stderr


@can_mount
def test_a_full_disk_still_gets_the_summary_of_the_end():
    done = on_a_small_disk(f"""
        agentctl up {fleet(keeper="Keeper")} --out disk/run --detach
        cat /dev/zero >disk/filler
        agentctl down; echo $? >code
        cp disk/run/summary.json .
    """)
    ended = json.loads(Path("summary.json").read_text())
    assert (ended["status"], Path("code").read_text()) == ("failed", "1\n"), done.stderr
    assert ended["error"] in done.stderr
