import os
import random
import subprocess

import pytest
from harness import COMMAND, agentctl, cast, fleet, metrics

from agentctl.launch import RunFailed, up


def test_a_unit_test_can_reach_the_agent_itself_and_swap_it():
    before = random.getstate()
    with up(fleet(keeper="Keeper"), on="inline") as run:
        run.inform("keeper", 1)
        run.publish("numbers", 2)
        assert run.request("keeper", None).content == run.agent("keeper").seen == [1, 2]
        assert run.status()["agents"]["keeper"]["pid"] == os.getpid()
        run.swap("keeper", cast("Reverser"))
        assert run.request("keeper", None).content == [2, 1]
    assert random.getstate() == before


def test_each_agent_keeps_its_own_global_generators():
    topology = fleet(dice={"class": "Dice", "count": 3})
    for place in ("inline", "local"):
        agentctl("up", topology, "--episodes", 5, "--on", place, "--out", place)
    assert metrics("inline") == metrics("local")


def test_an_exception_fails_the_run_with_its_traceback():
    failure = pytest.raises(RunFailed, match="ZeroDivisionError")
    with failure, up(fleet(crasher="Crasher"), on="inline") as run:
        run.wait()


def test_a_breakpoint_gets_the_terminal():
    command = [*COMMAND, "up", fleet(sleuth="Sleuth"), "--on", "inline"]
    done = subprocess.run(command, input="p clue * 2\nc\n", capture_output=True, text=True)
    assert (done.returncode, "(Pdb) 42" in done.stdout) == (0, True)


def test_down_returns_though_the_program_that_holds_the_run_goes_on():
    with up(fleet(keeper="Keeper"), on="inline"):
        assert " is stopped" in agentctl("down").stdout
