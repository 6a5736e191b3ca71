"""`ask`, `background`, bad links, and testing agents from Python."""

import os
import signal
import subprocess
import sys
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import members
import pytest
from harness import EXAMPLES, agentctl, events, summary, wait_until
from members import Member

from agentctl.agents import Agent
from agentctl.agents.runtime.callbacks import Callbacks
from agentctl.agents.source.own_code import OwnCode
from agentctl.launch import BadInput, RunFailed, connect, up


@dataclass
class Order:
    size: int


def results(run, count=1):
    def found():
        own = run.request("asker", ["get", "results"]).content
        return own if len(own) >= count else None

    return wait_until(found)


def test_an_ask_ends_once_with_a_failure_for_the_late_and_the_unknown():
    with up({"asker": Member, "quick": Member, "slow": Member}, on="inline") as run:
        run.request("asker", ["poll", ["quick", "slow", "nobody"], ["hold"], 2])
        run.settle()
        run.request("quick", ["release"])
        [answers] = results(run)
        assert [(name, act) for name, (act, _) in answers.items()] == [
            *(("quick", "inform"), ("slow", "failure"), ("nobody", "failure"))
        ]
        run.request("slow", ["release"])
        run.request("asker", ["poll", [], None])
        assert results(run, 2)[1:] == [{}]
        assert run.agent("asker").replies == []


def test_what_is_pending_survives_a_swap_a_kill_and_a_resume():
    with up({"asker": Member, "one": Member, "two": Member}, "run") as run:
        run.request("asker", ["poll", ["one", "two"], ["hold"]])
        run.request("asker", ["work", 20, 1.5])
        run.request("one", ["release"])
        run.swap("asker", Member)
        os.kill(run.status()["agents"]["asker"]["pid"], signal.SIGKILL)
        wait_until(lambda: events("recovery"))
        run.settle()
    agentctl("resume", "run", "--detach")
    try:
        with connect("run") as run:
            assert sorted(results(run, 20)) == list(range(20))
            run.request("two", ["release"])
            assert results(run, 21)[20:] == [{"one": ("inform", "one"), "two": ("inform", "two")}]
    finally:
        agentctl("down")


def test_a_job_may_be_a_librarys_function_and_may_raise():
    with up({"asker": Member}, on="inline") as run:
        run.request("asker", ["work_oddly"])
        assert set(results(run, 2)) == {None, "ValueError('sleep length must be non-negative')"}


def test_a_saved_name_leads_only_to_what_the_agents_own_code_runs():
    callbacks = Callbacks(Member(), OwnCode(Member, None))
    assert callbacks.function("time.sleep") and callbacks.function("members:nap")
    others = ["time.time", "os.system", "os:system", "members:time.time", "self.spawn", "eval"]
    assert not any(map(callbacks.function, others))
    with pytest.raises(TypeError, match=r"cannot find .*lambda.* again by its name"):
        callbacks.name_of_function(lambda: None)


def test_the_fetcher_has_twenty_calls_under_way_while_it_answers():
    everyone = threading.Barrier(20)

    class Slow(BaseHTTPRequestHandler):
        def do_GET(self):
            everyone.wait(60)
            self.send_response(200)
            self.end_headers()
            self.wfile.write(self.path.encode())

    with ThreadingHTTPServer(("127.0.0.1", 0), Slow) as server:
        threading.Thread(target=server.serve_forever).start()
        settings = {"service": f"http://127.0.0.1:{server.server_port}"}
        fetcher = {"class": f"{EXAMPLES}/fetcher.py:Fetcher", "settings": settings}
        try:
            with up({"asker": Member, "fetcher": fetcher}) as run:
                for page in range(20):
                    run.request("asker", ["poll", ["fetcher"], page])
                pages = {own["fetcher"][1] for own in results(run, 20)}
        finally:
            server.shutdown()
    assert pages == {b"/%d" % page for page in range(20)}


def test_bad_links_lose_the_same_messages_for_a_seed_and_end_each_request():
    def play(out, **options):
        with up({"asker": Member, "other": Member}, out, loss=0.3, **options) as run:
            run.request("asker", ["tell", "other", list(range(500))])
            for _ in range(40):
                run.request("asker", ["poll", ["other"], ["who"]])
            run.settle()
            acts = sorted(own["other"][0] for own in results(run, 40))
            return run.request("other", ["get", "seen"]).content, acts

    seen, acts = play("run", on="inline")
    assert (seen, acts) == play("slow", set={"links.delay_seconds": 0.2})
    assert seen == sorted(set(seen)) != play("other", on="inline", seed=1)[0]
    assert len(seen) == pytest.approx(350, abs=40) and set(acts) == {"failure", "inform"}
    assert summary()["lost_messages"] == 500 - len(seen) + acts.count("failure")


def test_a_delayed_message_is_not_there_yet_and_outlasts_a_stop():
    with up({"asker": Member, "other": Member}, "run", set={"links.delay_seconds": 3}) as run:
        run.request("asker", ["tell", "other", [1]])
        assert run.request("other", ["get", "seen"]).content == []
    agentctl("resume", "run", "--detach")
    try:
        with connect("run") as run:
            run.settle()
            assert run.request("other", ["get", "seen"]).content == [1]
    finally:
        agentctl("down")


def test_classes_are_used_as_they_are(monkeypatch):
    class Shop(Agent):
        def on_inform(self, message):
            self.last = Order(message.content)
            self.background(members.nap, message.content, 60, then=self.keep)

        def keep(self, result):
            self.result = result

    monkeypatch.setattr(members, "nap", lambda number, _: -number)
    run = up({"shop": Shop, "seller": Member}, on="inline")
    try:
        assert run.send("inform", "shop", 3) is None
        assert isinstance(shop := run.agent("shop"), Shop) and shop.last == Order(3)
        assert wait_until(lambda: getattr(shop, "result", None)) == -3
        assert run.send("cfp", "seller", "a fence")[:4:3] == ("propose", 7)
        assert run.send("query-if", "seller", "anything") is None
        assert run.send("cfp", "shop").performative == "not-understood"
    finally:
        run.close()
    with pytest.raises(BadInput, match='give on="inline"'):
        up({"shop": Shop})


def test_settle_raises_what_an_agent_has_raised():
    with pytest.raises(RunFailed, match="it can never start"), up({"x": members.Doomed}) as run:
        run.settle()


def test_a_run_that_is_never_closed_ends_with_its_program():
    script = """
from agentctl.agents import Agent
from agentctl.launch import up

class Idle(Agent):
    pass

up({"idle": Idle}, "run", on="inline").settle()
"""
    subprocess.run([sys.executable, "-c", script], check=True, timeout=100)
    assert summary()["status"] == "stopped" and "error" not in summary()
