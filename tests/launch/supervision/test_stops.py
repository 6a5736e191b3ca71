"""Long hooks, stuck hooks, and stops that lose no work or say how much."""

import os
import signal
import time
from pathlib import Path

import psutil
import pytest
from harness import (
    BLOCKERS,
    agentctl,
    checkpoint_number,
    events,
    fleet,
    metrics,
    report,
    start,
    summary,
    wait_until,
)

from agentctl.launch import RunFailed, connect, up
from agentctl.launch.config.plan import Plan
from agentctl.launch.running import foreground
from agentctl.launch.supervision import stop
from agentctl.launch.supervision.reporting import waits


def of(name):
    return f"{BLOCKERS}:{name}"


def detach(run=None, **classes):
    topology = fleet(run, **{name: of(kind) for name, kind in classes.items()})
    agentctl("up", topology, "--out", "run", "--detach")


def test_waiting_for_long_hooks_does_not_put_off_the_next_checkpoint():
    topology = fleet({"checkpoint_seconds": 0.1}, plodder={"class": of("Plodder"), "count": 2})
    with up(topology, out="run"):
        wait_until(lambda: checkpoint_number() >= 3)
    assert len(metrics()["plodder-1"]) <= 10


def test_down_waits_for_a_hook_and_says_which_line_it_is_on():
    detach(one="Epochs")
    Path("one-0").touch()
    wait_until(Path("waits-for-one-1").exists)
    with start("down") as down:
        notice = down.stderr.readline()
        assert "one has been handling the timer None for" in notice
        assert "blockers.py, line" in notice and "in wait_for" in notice
        assert "down --timeout 0" in notice
        since = time.monotonic()
        wait_until(lambda: time.monotonic() - since > 5.5)  # Longer than any short timeout.
        Path("one-1").touch()
        down.communicate()
    assert (down.returncode, summary()["agents"]["one"]["epoch"]) == (0, 2)
    agentctl("resume", "run", "--detach")
    wait_until(Path("waits-for-one-2").exists)
    assert "seconds of work are lost" in agentctl("down", "--timeout", 0, code=1).stderr
    assert metrics()["one"] == [{"epoch": 1}, {"epoch": 2}]


def test_ctrl_c_waits_for_on_stop():
    with start("up", fleet(one=of("SlowToStop")), "--out", "run") as launcher:
        wait_until(summary)
        launcher.send_signal(signal.SIGINT)
        assert "one has been in on_stop" in wait_until(lambda: events("wait"))[0]["text"]
        since = time.monotonic()
        wait_until(lambda: time.monotonic() - since > 6.5)  # Longer than any short timeout.
        Path("release").touch()
        launcher.communicate()
    assert (launcher.returncode, summary()["agents"]["one"]["stopped"]) == (130, True)


def test_ctrl_c_in_down_gives_up_on_on_stop_and_keeps_the_checkpoint():
    detach(one="SlowToStop")
    with start("down") as down:
        assert "in on_stop" in down.stderr.readline()
        down.send_signal(signal.SIGINT)
        assert "The checkpoint is whole" in down.stderr.read()
    assert (down.returncode, checkpoint_number()) == (1, 1)


def test_a_second_ctrl_c_ends_an_inline_hook():
    with start("up", fleet(one=of("Epochs")), "--on", "inline", "--out", "run") as launcher:
        wait_until(Path("waits-for-one-0").exists)
        wait_until(lambda: launcher.send_signal(signal.SIGINT) or launcher.poll() is not None)
    assert "one was interrupted at blockers.py" in summary()["error"]


def test_a_stuck_hook_is_named_and_a_fresh_swap_replaces_it_while_the_others_run_on():
    detach({"checkpoint_seconds": 0.1}, one="Epochs", two="Adder", ticker="Ticker")
    with connect() as run, start("send", "two", "--request", '"hang"') as asker:
        wait_until(lambda: len(events("wait")) == 2)
        text = agentctl("ps").stdout
        assert "one has been handling the timer None" in text and "blockers.py, line" in text
        assert "The last checkpoint is" in text
        assert run.status()["checkpoint_age"] > waits.STUCK_SECONDS - 1
        ticks = run.request("ticker", None).content
        with start("swap", "one", of("Ticker")) as waiting:
            assert "The swap waits for it" in waiting.stderr.readline()
            run.swap("one", of("Ticker"), fresh=True)
            assert "swap given up" in waiting.stderr.read()
        run.swap("two", of("Adder"), fresh=True)
        assert "two was stuck on it" in asker.communicate()[1]
        assert run.request("two", None).content == [0, 0]
        assert run.request("ticker", None).content > ticks
        wait_until(lambda: run.request("one", None).content > 1)  # It has the timer that was stuck.
        wait_until(lambda: run.status()["checkpoint_age"] < 1)
    agentctl("down")


def test_a_hook_that_holds_the_gil_is_named_and_its_message_goes_to_fixed_code():
    with up(fleet({"checkpoint_seconds": 0.1}, one=of("Adder")), out="run") as run:
        run.inform("one", "hang in C")
        run.flush()
        wait_until(lambda: "one has been in a hook" in agentctl("ps").stdout)
        run.swap("one", of("Lenient"), fresh=True)
        assert run.request("one", None).content == [1, 0]


def test_seconds_end_a_run_with_a_stuck_hook(monkeypatch):
    monkeypatch.setattr(stop, "HOOK_SECONDS", 2)
    topology = fleet(one=of("Epochs"), ticker=of("Ticker"))
    done, code = foreground.run_here(Plan.new(topology, "run", seconds=0.5))
    assert (code, done["agents"]["ticker"]["stopped"]) == (1, True)
    assert "one had been handling" in done["error"] and "work are lost" in done["error"]


def test_a_message_that_is_given_up_on_twice_is_set_aside():
    detach(one="Adder")
    agentctl("send", "one", "--inform", '"hang"', "--timeout", 1)
    for _ in range(2):
        wait_until(lambda: report("ps")["agents"]["one"]["hook"])
        agentctl("down", "--timeout", 0, code=1)
        agentctl("resume", "run", "--detach")
    assert report("send", "one", "--request", "null") == [0, 0]
    assert "stuck on it twice" in events("set-aside")[0]["text"]
    agentctl("down")


def test_an_agent_cannot_log_faster_than_the_launcher_writes():
    with up(fleet({"checkpoint_seconds": 0.1}, one=of("Chatterbox")), out="run") as run:
        launcher = psutil.Process(run.status()["launcher"]["pid"])
        wait_until(lambda: checkpoint_number() >= 2)
        launcher.suspend()
        seen = {}
        try:
            wait_until(
                lambda: (
                    time.monotonic() - seen.setdefault(Path("logged").read_text(), time.monotonic())
                    > 1
                ),
                seconds=20,
            )
        finally:
            launcher.resume()
    rows = Path("run/metrics.jsonl").read_text().count("\n")
    assert rows == int(Path("logged").read_text()) > 100_000


def test_recoveries_refill_once_the_run_has_gone_on_well():
    with up(
        fleet({"checkpoint_seconds": 0.02, "recoveries": 1}, one=of("Ticker")), out="run"
    ) as run:
        for kills in (1, 2, 3):
            ticks, number = run.request("one", None).content, checkpoint_number()
            wait_until(lambda: run.request("one", None).content > ticks + 20)  # noqa: B023
            wait_until(lambda: checkpoint_number() > number + 1)  # noqa: B023
            os.kill(run.status()["agents"]["one"]["pid"], signal.SIGKILL)
            wait_until(lambda: len(events("recovery")) == kills)  # noqa: B023
        run.request("one", None)


def test_reply_by_stands_still_while_the_run_is_down():
    detach(hasty="Hasty", late="Late")
    with connect() as run:
        run.inform("hasty", None)
        wait_until(lambda: run.status()["agents"]["hasty"]["metrics"])
        psutil.Process(run.status()["launcher"]["pid"]).terminate()
    since = time.monotonic()
    wait_until(lambda: time.monotonic() - since > 2 and summary()["status"] == "stopped")
    agentctl("resume", "run", "--detach")
    with connect() as run:
        run.inform("late", None)
        answer = wait_until(lambda: run.status()["agents"]["hasty"]["metrics"].get("answer"))
    agentctl("down")
    assert answer == "inform"


def test_a_checkpoint_waits_for_a_hook_after_which_the_state_can_be_saved():
    with up(fleet({"checkpoint_seconds": 0.01}, one=of("Juggler")), out="run") as run:
        wait_until(lambda: checkpoint_number() >= 3)
        run.swap("one", of("Juggler"))
    assert "error" not in summary()


def test_a_state_that_stays_unsavable_stops_the_run_with_its_path():
    failure = pytest.raises(RunFailed, match=r"self\.balls\['red'\] cannot be saved.*fixtures")
    with failure, up(fleet({"checkpoint_seconds": 0.01}, one=of("Juggler")), out="run") as run:
        run.inform("one", None)
        run.wait()
    assert summary()["agents"]["one"]["stopped"]
    assert "a later hook of one" in events("wait")[0]["text"]


def test_agents_that_can_never_be_saved_at_the_same_moment_stop_the_run_too():
    topology = fleet({"checkpoint_seconds": 0.5}, taker={"class": of("TurnTaker"), "count": 2})
    assert "self.hands cannot be saved" in agentctl("up", topology, code=1).stderr
