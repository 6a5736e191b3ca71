"""Mistakes in an agent that used to pass in silence."""

import threading

import pytest
from bench import Bench
from harness import agentctl, metrics, one_agent, report

from agentctl.agents import Agent
from agentctl.agents.runtime.class_checks import check_class
from agentctl.launch import BadInput


def agent_with(body):
    names = {"Agent": Agent, "__name__": "mine"}
    exec("class Mine(Agent):\n    " + body.replace("\n", "\n    "), names)
    return names["Mine"]


@pytest.mark.parametrize(
    ("body", "complaint"),
    [
        ("async def on_inform(self, m): pass", "Mine.on_inform is async.*plain def"),
        ("def on_start(self): yield", "has a yield"),
        ("def on_infrom(self, m): pass", "Did you mean on_inform"),
        ("def setUp(self): pass", "Did you mean setup"),
        ("def on_propose(self, m): pass", "from on_message or on_reply"),
        ("def on_timer(self, c): self.log = []", "sets log, which hides.*my_log"),
        ("def __init__(self): self.name = 'Bob'", "sets name"),
        ("name = 'Bob'", "sets name"),
        ("peers = []", "sets peers"),
        ("def setup(self): self.rng = None", "run's seed"),
    ],
)
def test_a_class_is_refused_with_the_remedy(body, complaint):
    with pytest.raises(BadInput, match=complaint):
        check_class(agent_with(body))


@pytest.mark.parametrize(
    "body",
    [
        "def setup(self): self.ask = self.spawn = self.leave = self.background = 5",
        "def on_step(self): pass\ndef on_timer(self, c): self.on_step()",
        "def on_cfp(self, m): pass\n"
        "def on_message(self, m): getattr(self, f'on_{m.performative}')(m)",
        "def on_cfp(self, m): pass\nHANDLERS = {'cfp': on_cfp}",
        "def on_inform(self, m): pass\ndef on_inform2(self, m): pass",
        "def log(self, **metrics): pass\ndef step(self): pass\ndef reset(self): pass",
        "def setup(self): self.on_inform = print",
    ],
)
def test_a_class_with_other_names_is_accepted(body):
    assert check_class(agent_with(body)) is None


@pytest.mark.parametrize("line", ["self.log = []", "setattr(self, 'log', [])"])
def test_the_refusal_comes_before_any_hook_runs(line):
    topology = one_agent(f"""
        class Mine(Agent):
            def setup(self):
                {line}
    """)
    assert "hides Agent's own log" in agentctl("up", topology, code=2).stderr


@pytest.mark.parametrize("call", ["inform", "request", "publish", "after"])
def test_a_send_from_another_thread_raises(call):
    bench, errors = Bench(Agent), []
    bench.agent.inform("other", 0)

    def send():
        try:
            getattr(bench.agent, call)(1 if call == "after" else "other", 1)
        except RuntimeError as error:
            errors.append(str(error))

    (thread := threading.Thread(target=send)).start()
    thread.join()
    assert "only a hook's own thread" in errors[0]
    assert [message.content for message in bench.deliver()] == [0]


def test_a_metric_named_like_a_fact_is_kept_beside_it():
    topology = one_agent("""
        class Mine(Agent):
            def on_start(self):
                self.log(host="h", device="d", agent="a", wall_seconds=-1, **{"class": "c"})
                self.finish()
    """)
    one = report("up", topology, "--out", "run")["agents"]["one"]
    assert [one[f"logged_{key}"] for key in ("host", "device", "class", "agent")] == list("hdca")
    assert (one["device"], one["class"]) == ("cpu", "mine.py:Mine")
    [row] = metrics()["one"]
    assert (row["host"], row["logged_agent"], row["logged_wall_seconds"]) == ("h", "a", -1)


def test_a_topic_that_was_given_up_leaves_nothing_behind():
    class Worker(Agent):
        def setup(self):
            self.subscribe("from setup")

    bench = Bench(Worker)
    size = len(b"".join(bench.runner.save()))
    bench.agent.unsubscribe("from setup")
    for job in range(2000):
        bench.agent.subscribe(f"job-{job}")
        bench.deliver()
        bench.agent.unsubscribe(f"job-{job}")
    state = b"".join(bench.runner.save())
    assert len(state) < size + 100
    (new := Bench(Worker)).runner.restore(state, fresh=False)
    assert not new.runner.context.topics
