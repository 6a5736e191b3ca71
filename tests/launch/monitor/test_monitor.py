import contextlib
import os
import pty
import select
import signal
import subprocess

import pytest
from harness import COMMAND, EXAMPLES, agentctl, fleet, report, wait_until

from agentctl.launch import up
from agentctl.launch.monitor import Replay
from agentctl.launch.monitor.screen import draw
from agentctl.launch.monitor.view import View
from agentctl.launch.storage.folder import RunFolder

SMALL = {"COLUMNS": "80", "LINES": "24"}


def frame(*arguments):
    text = agentctl("monitor", "--once", *arguments, env=os.environ | SMALL).stdout
    assert len(text.splitlines()) <= 24
    assert max(map(len, text.splitlines())) <= 80
    return text


@contextlib.contextmanager
def terminal(*arguments):
    """Yields the process, and a function that types keys and waits for some text."""
    ours, theirs = pty.openpty()
    ends = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)

    def expect(text, keys=""):
        os.write(ours, keys.encode())
        shown = bytearray()

        def appeared():
            while select.select([ours], [], [], 0)[0]:
                shown.extend(os.read(ours, 1 << 16))
            return text in shown.decode(errors="replace")

        wait_until(appeared, repr(text), seconds=30)

    env = os.environ | SMALL | {"TERM": "xterm"}
    with subprocess.Popen([*COMMAND, *map(str, arguments)], env=env, **ends) as process:
        try:
            yield process, expect
        finally:
            process.kill()
            os.close(ours)
            os.close(theirs)


def test_one_frame_shows_agents_traffic_and_messages():
    with up(EXAMPLES / "counter.toml") as run:
        for number in range(3):
            run.publish("numbers", number)
        run.request("counter", "hello", conversation_id="talk-1")
        wait_until(lambda: run.status()["messages"].get("inform") == 4)
        text = frame()
        assert report("monitor")["traffic"]["performatives"] == {"inform": 4, "request": 1}
    for part in ("Counter", "count 3 ▁▅█", "(outside) → #numbers 3", "request latency", "talk-1"):
        assert part in text
    assert text.splitlines()[-1].endswith("[0, 1, 2]")


def test_64_agents_keep_their_full_names_on_a_small_screen():
    with up(
        fleet(
            accumulator={"class": "Keeper", "count": 32}, explorer={"class": "Keeper", "count": 32}
        )
    ) as run:
        words = frame().replace("●", " ").split()
        assert set(run.status()["agents"]) <= set(words)
        piped = {key: value for key, value in os.environ.items() if key not in SMALL}
        assert agentctl("monitor", "--once", env=piped).stdout.count("running") == 64


def test_markup_and_escape_codes_show_as_text():
    shown = [agentctl("up", fleet(shouter="Shouter"), "--seconds", 0.1).stdout]
    with up("fleet.toml") as run:
        wait_until(lambda: run.status()["messages"])
        shown.append(agentctl("monitor", "--once", env=os.environ | {"COLUMNS": "250"}).stdout)
        shown.append(agentctl("logs", "shouter").stdout)
    for text in shown:
        assert r"[bold red]loud[/] \x1b[2J" in text
        assert not {"\x1b", "\x07"} & set(text)


def test_keys_work_in_a_terminal_and_a_frozen_monitor_holds_up_nobody():
    with up(fleet(echo="Echo", keeper="Keeper")) as run, terminal("monitor") as (monitor, expect):
        run.request("echo", "needle")
        expect("needle")
        expect("performative = agree", "fagree\r")
        expect("(agree", "\r")
        monitor.send_signal(signal.SIGSTOP)
        for number in range(20_000):
            run.inform("keeper", number)
        assert run.request("keeper", "count").content == 20_000
        monitor.send_signal(signal.SIGCONT)
        expect("\x1b[?1049l", "q")
        assert monitor.wait() == 0
        assert run.request("echo", 1).content == 1


def test_up_draws_a_live_table_in_a_terminal():
    with terminal("up", "--pairs", 2, "--episodes", 100_000) as (launcher, expect):
        expect("learnt from others")
        launcher.send_signal(signal.SIGINT)
        expect("agentctl resume")
        assert launcher.wait() == 130


@pytest.fixture
def replay():
    report("up", EXAMPLES / "auction.toml", "--record", "--out", "run")
    with Replay(RunFolder.open("run")) as replay:
        yield replay


def test_a_replay_steps_both_ways_through_every_message(replay):
    view = View(paused=True)

    def press(*keys):
        for key in keys:
            if not view.press(key):
                replay.press(key, view.shows)
        return draw(replay.picture(view.paused), view, replay, 80, 24).plain

    first = press()
    assert "replay 1 of 13" in first
    assert "cfp 4  propose 1" in press(*["right"] * 4)
    assert press(*["left"] * 9) == first
    assert "accept-proposal 1" in press("f", *"accept*", "enter", "right")
    assert ":protocol fipa-contract-net" in press("enter")
    only = press("escape", "escape", "end", "a", *"slow*", "enter")
    assert ("slow-seller" in only, "seller-1" in only) == (True, False)
    nothing = press("escape", "a", *"nobody", "enter")
    assert "no agent matches agent = nobody" in nothing and "no recent message matches" in nothing
    assert "replay 13 of 13" in frame("--replay", "run")


@pytest.mark.parametrize(
    ("kind", "typed", "shown"),
    [
        ("agent", "explorer", [True, True, False]),
        ("agent", "Explorer-1", [True, False, False]),
        ("agent", "*-10", [False, True, False]),
        ("agent", "outside", [False, False, True]),
        ("agent", "#falls", [True, False, False]),
        ("topic", "#falls", [True, False, False]),
        ("topic", "talk", [False, True, False]),
    ],
)
def test_a_filter_takes_what_the_screen_shows(kind, typed, shown):
    links = [("explorer-1", "#falls"), ("explorer-10", "#talk/a"), ("(outside)", "accumulator-1")]
    assert [View(filters={kind: typed}).shows_link(*link) for link in links] == shown


def test_a_recording_goes_back_with_the_fleet():
    with up(fleet(keeper="Keeper"), out="run", record=True) as run:
        run.request("keeper", None)
        wait_until(lambda: run.status()["messages"])
        os.kill(run.status()["broker"]["pid"], signal.SIGKILL)
        run.request("keeper", None)
    with Replay(RunFolder.open("run")) as replay:
        assert len(replay) == 4
