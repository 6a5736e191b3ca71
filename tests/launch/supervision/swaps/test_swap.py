import os
import signal
import threading
from pathlib import Path

import pytest
from harness import EXAMPLES, agentctl, cast, events, fleet, report, start, summary, wait_until

from agentctl.launch import connect, up

GREETER = """
from agentctl.agents import Agent
from lab import WORD

class Greeter(Agent):
    def on_request(self, message):
        self.reply(message, WORD + {!r})
"""


def test_100000_messages_cross_40_swaps_once_each_and_in_order():
    with up(fleet(streamer="Streamer", keeper="Keeper"), out="run") as run:
        for turn in range(1, 41):
            run.inform("streamer", turn * 2500)
            run.flush()
            run.swap(*(("keeper", cast("Keeper")) if turn % 2 else ("streamer", cast("Streamer"))))
        wait_until(lambda: run.request("keeper", "count").content >= 100_000)
        assert run.request("keeper", None).content == list(range(100_000))
    assert len(events("swap")) == 40


def test_an_outside_sender_loses_nothing_to_swaps_or_to_a_killed_broker():
    def disturb():
        with connect("run") as run:
            for turn in range(1, 21):
                wait_until(lambda: run.request("keeper", "count").content >= turn * 4000)  # noqa: B023
                if turn % 6 == 0:
                    os.kill(run.status()["broker"]["pid"], signal.SIGKILL)
                run.swap("keeper", cast("Keeper"))

    with up(fleet(keeper="Keeper"), out="run") as run:
        (thread := threading.Thread(target=disturb)).start()
        for number in range(100_000):
            run.publish("numbers", number) if number % 3 else run.inform("keeper", number)
        run.flush()
        thread.join()
        assert run.request("keeper", None).content == list(range(100_000))
    assert (len(events("swap")), summary()["recoveries"]) == (20, 3)


@pytest.mark.parametrize("fresh", [[], ["--fresh"]])
def test_timers_subscriptions_and_unanswered_requests_pass_on(fresh):
    with up(fleet(patient="Patient")) as run, start("send", "patient", "--request", 1) as asker:

        def logged():
            return run.status()["agents"]["patient"]["metrics"]

        wait_until(logged)
        run.inform("patient", "tick")
        wait_until(lambda: "timers" in logged())
        agentctl("swap", "patient", cast("Successor"), *fresh)
        assert asker.communicate()[0] == '["tick", null]\n'
        run.publish("late", "news")
        assert run.request("patient", 1, timeout=30).content == ["tick", "news"]


def test_a_glob_swaps_several_with_settings_and_fresh_drops_the_state():
    with up(fleet(keeper={"class": "Keeper", "count": 2})) as run:
        for number in range(3):
            run.publish("numbers", number)
        assert run.request("keeper-2", "count").content == 3
        done = report("swap", "keeper-*", cast("Reverser"), "--set", "last=2")
        assert done["agents"] == ["keeper-1", "keeper-2"]
        run.swap("keeper-1", cast("Reverser"))
        assert [run.request(name, None).content for name in done["agents"]] == [[2, 1], [2, 1]]
        agentctl("swap", "keeper-2", cast("Keeper"), "--fresh")
        assert run.request("keeper-2", None).content == []


def test_a_swap_reads_afresh_and_survives_recovery_and_resume():
    Path("lab").mkdir()
    Path("lab/__init__.py").write_text("WORD = 'hello '")
    Path("greeter.py").write_text(GREETER.format("one"))
    with up(fleet(greeter="greeter.py:Greeter"), out="run", code=["lab"]) as run:
        Path("lab/__init__.py").write_text("WORD = 'howdy '")
        Path("greeter.py").write_text(GREETER.format("two"))
        run.swap("greeter", "greeter.py:Greeter")
        Path("greeter.py").write_text("this is no longer Python")
        os.kill(run.status()["agents"]["greeter"]["pid"], signal.SIGKILL)
        assert run.request("greeter", None).content == "howdy two"
    assert "SyntaxError" in agentctl("resume", "run", code=2).stderr
    Path("greeter.py").unlink()
    Path("lab/__init__.py").write_text("WORD = 'hi '")
    assert "lab has changed" in agentctl("resume", "run", "--detach").stderr
    assert report("send", "greeter", "--request", 0) == "hi two"
    agentctl("down")


def test_the_old_class_goes_on_when_the_new_one_cannot_start():
    Path("broken.py").write_text("import no_such_module")
    refusals = [
        (["keeper", "broken.py:X"], 2, "No module named 'no_such_module'"),
        (["keeper", "absent.py:X"], 2, "does not exist"),
        (["keeper", "Keeper"], 2, "file.py:Class"),
        (["keper", cast("Keeper")], 2, "Did you mean keeper?"),
        (["keeper", cast("Reverser"), "--set", "lst=1"], 2, "last?"),
        (["keeper", cast("FailsInSetup")], 1, "no room at the inn"),
        (["keeper", cast("RefusesState")], 1, "I expect 4\nkeeper is still running"),
    ]
    with up(fleet(keeper="Keeper")) as run:
        pid = run.status()["agents"]["keeper"]["pid"]
        for number, (arguments, code, complaint) in enumerate(refusals):
            run.inform("keeper", number)
            assert complaint in agentctl("swap", *arguments, code=code).stderr
        assert run.request("keeper", None).content == list(range(len(refusals)))
        assert run.status()["agents"]["keeper"]["pid"] == pid


def test_a_class_that_raises_in_its_first_minute_is_undone_and_later_swaps_stand():
    with up(fleet({"checkpoint_seconds": 0.01}, keeper="Keeper", other="Keeper"), out="run") as run:
        run.publish("numbers", 1)
        assert run.request("keeper", None).content == [1]
        run.swap("keeper", cast("FailsLater"))
        run.inform("other", 2)
        run.flush()
        run.swap("other", cast("Reverser"))
        run.publish("numbers", 3)
        assert run.request("keeper", None).content == [1, 3]
        assert run.request("other", None).content == [3, 2, 1]
        for command in ("logs", "ps"):
            assert "KeyError: 'not ready for this'" in agentctl(command).stdout
    assert summary()["agents"]["keeper"]["class"] == "cast.py:Keeper"


def test_after_its_probation_a_class_that_raises_ends_the_run():
    topology = fleet({"probation_seconds": 0}, keeper="Keeper", streamer="Streamer")
    Path("doomed.py").write_text(
        "from agentctl.agents import Agent\n"
        "class Doomed(Agent):\n"
        "    def on_timer(self, content): raise KeyError"
    )
    with start("up", topology, "--out", "run") as launcher:
        wait_until(summary)
        agentctl("send", "streamer", "--inform", 10**9)
        agentctl("swap", "streamer", "doomed.py:Doomed")
        assert "KeyError" in launcher.communicate()[1]
    assert launcher.returncode == 1


def test_the_example_changes_how_explorers_explore_in_mid_run():
    with up("pairs", pairs=2, episodes=100_000, out="run") as run:

        def episodes():
            return run.status()["agents"]["explorer-1"]["metrics"].get("episodes", 0)

        before = wait_until(episodes)
        run.swap("explorer-*", f"{EXAMPLES}/boltzmann.py:Boltzmann", ["temperature=2"])
        wait_until(lambda: episodes() > before + 40)
    explorer = summary()["agents"]["explorer-1"]
    assert (explorer["class"], explorer["repeated_falls"]) == ("boltzmann.py:Boltzmann", 0)
    assert report("eval", "run")["explorer-1"]["score"] == explorer["score"]
