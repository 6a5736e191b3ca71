"""Agents that join, leave and fail alone."""

import os
import signal
from pathlib import Path

import members
import psutil
import pytest
from harness import EXAMPLES, agentctl, events, fleet, report, summary, wait_until
from members import Doomed, Member, Streamer

from agentctl.launch import BadInput, connect, up

MEMBER = f"{members.__file__}:Member"


def call(run, name, *content):
    answer = run.request(name, content, timeout=60)
    assert answer.performative == "inform", answer.content
    return answer.content


def kill(run, name, kind):
    before = len(events(kind))
    os.kill(run.status()["agents"][name]["pid"], signal.SIGKILL)
    wait_until(lambda: len(events(kind)) > before)


def test_added_and_removed_agents_are_known_to_all_and_outlast_a_kill_and_a_resume():
    with up(fleet(one=MEMBER, two=MEMBER), out="run") as run:
        assert "Added three" in agentctl("add", "three", MEMBER, "--set", "service=paint").stdout
        run.inform("three", 1)
        call(run, "one", "poll", ["two"], ["hold"])
        assert "Removed two" in agentctl("remove", "tw*").stdout
        assert call(run, "one", "get", "results") == [{"two": ("failure", "two was removed")}]
        assert run.request("two", ["who"]).performative == "failure"
        kill(run, "one", "recovery")
        assert call(run, "one", "get", "news") == [[["three"], []], [[], ["two"]]]
        assert call(run, "three", "get", "news") == [[[], ["two"]]]
        assert call(run, "one", "who", "paint") == ["three"]
        assert run.request("directory", {"service": "paint"}).content == ["three"]
    agentctl("resume", "run", "--detach")
    try:
        with connect("run") as run:
            assert list(run.status()["agents"]) == call(run, "three", "who") == ["one", "three"]
            assert call(run, "three", "get", "seen") == [1]
    finally:
        agentctl("down")


@pytest.mark.parametrize("on", ["local", "inline"])
def test_an_agent_spawns_another_whose_mail_is_kept_and_which_can_leave(on):
    with up({"parent": {"class": Member, "settings": {"service": "paint"}}}, "run", on=on) as run:
        call(run, "parent", "breed", "child", {"service": "sand"})
        assert call(run, "child", "get", "seen") == ["welcome"]
        assert call(run, "child", "get", "first_peers") == ["parent"]
        assert call(run, "parent", "who", "sand") == ["child"]
        call(run, "parent", "poll", "child", ["hold"])
        call(run, "child", "leave")
        call(run, "parent", "breed", "parent", {})
        call(run, "parent", "breed", "odd", {"service": 5})
        run.settle()
        assert call(run, "parent", "get", "results") == [{"child": ("failure", "child has left")}]
        assert call(run, "parent", "get", "news") == [[["child"], []], [[], ["child"]]]
        reasons = " ".join(reason for _, reason in call(run, "parent", "get", "replies"))
        assert "already an agent named parent" in reasons and "service = 5" in reasons
    assert summary()["left"] == {"child": {"seen": 1}}


def test_churn_loses_and_doubles_nothing_among_those_who_stay():
    with up({"stayer": {"class": Streamer, "count": 2}}, "run") as run:
        for number in range(20):
            for name in ("stayer-1", "stayer-2"):
                run.inform(name, 200)
            run.add(f"guest-{number}", Member)
            if number:
                run.remove(f"guest-{number - 1}")
        run.settle()
        ways = [f"stayer-{n} {topic}" for n in (1, 2) for topic in ("numbers", None)]
        assert run.request("stayer-1", None).content == dict.fromkeys(ways, 4000)
        launcher = psutil.Process(run.status()["launcher"]["pid"])
        assert len(launcher.children(recursive=True)) == 5  # With the fork server and the broker.


def test_an_agent_that_restarts_goes_back_alone_and_its_requests_fail():
    agents = {"steady": Member, "frail": {"class": Member, "on_failure": "restart"}}
    with up(agents, "run", set={"run.checkpoint_seconds": 3600}) as run:
        run.inform("frail", "saved")
        call(run, "frail", "poll", ["steady"], ["hold"])
        run.add("witness", Member)  # That takes a checkpoint.
        call(run, "steady", "release")
        call(run, "steady", "tell", "frail", ["forgotten"])
        call(run, "steady", "poll", ["frail"], ["hold"])
        run.settle()
        pid = run.status()["agents"]["steady"]["pid"]
        kill(run, "frail", "restart")
        for _ in range(5):
            call(run, "steady", "tell", "frail", ["raise", "after"])
            run.settle()
        assert call(run, "frail", "get", "seen") == ["saved", "after"]
        assert call(run, "frail", "who") == ["frail", "steady", "witness"]
        [own] = call(run, "frail", "get", "results")
        assert own["steady"][0] == "failure"
        [theirs] = call(run, "steady", "get", "results")
        assert theirs == {"frail": ("failure", "frail was killed by SIGKILL")}
        assert call(run, "witness", "get", "news") == [[[], ["frail"]], [["frail"], []]] * 6
        assert run.status()["agents"]["steady"]["pid"] == pid
    assert [summary()["agents"][name]["restarts"] for name in agents] == [0, 6]
    assert "no longer repeats" in events("restart")[0]["text"]


def test_an_agent_that_may_leave_does_so_as_does_one_that_can_never_restart():
    agents = {"steady": Member, "frail": {"class": Member, "on_failure": "leave"}}
    with up(agents | {"doomed": {"class": Doomed, "on_failure": "restart"}}, "run") as run:
        answer = run.request("frail", ["get", "nothing"])
        assert answer.performative == "failure" and "AttributeError" in answer.content
        run.settle()
        assert call(run, "steady", "who") == ["steady"]
    assert any("doomed has left after 3 restarts" in event["text"] for event in events("leave"))


def test_a_swap_is_undone_without_undoing_a_later_add():
    Path("bad.py").write_text(
        "from agentctl.agents import Agent\n\nclass Bad(Agent):\n    on_inform = 0"
    )
    with up({"one": Member, "two": Member}, "run") as run:
        run.swap("one", "bad.py:Bad")
        run.add("three", Member)
        run.remove("two")
        run.inform("one", 1)
        wait_until(lambda: events("rollback"))
        assert call(run, "one", "who") == call(run, "three", "who") == ["one", "three"]


def test_changes_that_cannot_be_made_are_refused_and_change_nothing():
    with up({"worker": {"class": Member, "count": 2}}, "run") as run:
        for complaint, change in {
            "already an agent named worker-1": lambda: run.add("worker-1", Member),
            "cannot name an agent": lambda: run.add("../x", Member),
            "has no class Membr": lambda: run.add("x", MEMBER[:-2] + "r"),
            "servise is not a setting": lambda: run.add("x", Member, {"servise": 1}),
            "no machine of this run is named far": lambda: run.add("x", Member, host="far"),
            "would leave no agent": lambda: run.remove("*"),
            "no pairs to scale": lambda: run.scale(pairs=2),
        }.items():
            with pytest.raises(BadInput, match=complaint):
                change()
        assert report("scale", "worker=3")["added"] == ["worker-3"]
        assert call(run, "worker-1", "get", "news") == [[["worker-3"], []]]


def test_new_pairs_know_every_fall_before_their_first_step():
    with up(pairs=2, out="run", episodes=10**6, set={"play.games": 2}) as run:

        def tally(number):
            return run.request(f"explorer-{number}", None).content

        wait_until(lambda: tally(1)["falls"] > 3 < tally(2)["falls"])
        known = tally(1)["known_falls"]
        run.scale(pairs=3)
        run.scale(pairs=4)
        first = wait_until(lambda: (own := tally(4))["steps"] and own)
        assert first["falls_from_others"] >= known
        wait_until(lambda: tally(3)["episodes"] > 6)
        with pytest.raises(BadInput, match="Use: agentctl scale --pairs N"):
            run.remove("explorer-4")
        assert len(report("scale", "--pairs", 3)["removed"]) == 2
    steps = summary()["agents"]["explorer-3"]["steps"] + 200
    done = report("resume", "run", "--steps", steps)
    late = done["agents"]["explorer-3"]
    assert (done["status"], len(done["agents"]), late["repeated_falls"]) == ("finished", 6, 0)
    assert late["steps"] >= steps


def test_federated_learning_converges_while_its_participants_come_go_and_die():
    done = report("up", EXAMPLES / "federated.toml", "--out", "run")
    assert done["agents"]["unlucky"]["restarts"] == 1 < done["agents"]["unlucky"]["rounds"]
    coordinator = done["agents"]["coordinator"]
    assert coordinator["error"] < 0.05 and coordinator["restarts"] == done["recoveries"] == 0
    assert done["agents"]["latecomer"]["rounds"] > 0 and "visitor" in done["left"]
    assert done["lost_messages"] / sum(done["messages"].values()) == pytest.approx(0.18, abs=0.06)
