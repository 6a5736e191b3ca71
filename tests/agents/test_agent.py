import json
from collections import defaultdict, deque

import numpy as np
import pytest
import torch
from bench import Bench

from agentctl.agents import Agent
from agentctl.broker import Message


class Diarist(Agent):
    def setup(self):
        self.calls = []

    def on_inform(self, message):
        self.calls.append(("inform", message.content))

    def on_reply(self, message):
        self.calls.append(("reply", message.content))

    def on_timer(self, content):
        self.calls.append(("timer", content))


def test_each_kind_of_message_reaches_its_hook():
    bench = Bench(Diarist)
    asked = bench.agent.send("cfp", "other", 0)
    told = bench.agent.inform("other", 0)
    bench.deliver()
    sent = bench.deliver(
        Message("inform", "other", "agent", 1),
        asked.answer("other", "propose", 2),
        told.answer("other", "inform", 3),
        Message("query-if", "other", "agent", 4, reply_with="q"),
    )
    assert bench.agent.calls == [("inform", 1), ("reply", 2), ("reply", 3)]
    assert [(m.performative, m.in_reply_to) for m in sent] == [("not-understood", "q")]


def test_two_plain_agents_do_not_misunderstand_each_other_for_ever():
    [answer] = Bench(Agent).deliver(Message("cfp", "other", "agent"))
    assert Bench(Agent, "other").deliver(answer) == []


def test_a_timer_queues_behind_mail_and_can_be_cancelled():
    bench = Bench(Diarist)
    content = [1]
    bench.agent.after(0, content)
    content.append(2)
    bench.agent.cancel(bench.agent.after(0, "never"))
    bench.deliver(Message("inform", "other", "agent", "first"))
    assert bench.agent.calls == [("inform", "first"), ("timer", [1])]


def test_finish_cancels_timers_but_mail_is_still_handled():
    bench = Bench(Diarist)
    bench.agent.after(0, "never")
    bench.agent.finish()
    bench.deliver(Message("inform", "other", "agent", 1))
    assert bench.agent.calls == [("inform", 1)]


def test_setup_may_not_send():
    class Hasty(Agent):
        def setup(self):
            self.inform("other", 1)

    with pytest.raises(RuntimeError, match=r"setup cannot send.*on_start"):
        Bench(Hasty)


def test_peers_come_in_name_order():
    bench = Bench(Agent, names=["x-10", "agent", "x-2", "x-1"])
    assert bench.agent.peers("x-*") == ["x-1", "x-2", "x-10"]


def test_log_takes_numpy_and_torch_numbers_and_writes_strict_json():
    bench = Bench(Agent)
    bench.agent.log(a=np.float32(0.5), b=torch.tensor(2), c=float("nan"), d=np.arange(2))
    bench.deliver()
    assert json.loads(bench.reports[0][1]) == {"a": 0.5, "b": 2, "c": None, "d": [0, 1]}


class Beginner(Agent):
    def setup(self):
        self.nets = {"heads": [torch.nn.Linear(1, 1)]}
        self.scale = torch.ones(1, requires_grad=True)
        self.optimiser = torch.optim.SGD([self.scale], 0.1, momentum=0.9)
        self.table = defaultdict(lambda: defaultdict(float))
        self._memory = deque(maxlen=2)
        self.purse, self.marks = 100, bytearray()
        self.same_rng = self.rng
        self.fixtures(lock=object())

    def step(self):
        self.optimiser.zero_grad()
        self.nets["heads"][0](self.scale * torch.rand(1)).backward()
        self.optimiser.step()
        self.table["state"][self.purse] += self.same_rng.random() + self.rng.random()
        self._memory.append(self.scale.item())
        self.purse -= 1
        self.marks.append(self.purse)
        return dict(self.table["state"]), list(self._memory), list(self.marks)


def test_a_beginners_attributes_all_survive():
    old = Bench(Beginner)
    old.agent.step()
    saved = b"".join(old.runner.save())
    expected = [old.agent.step() for _ in range(3)]
    new = Bench(Beginner, "another-seed")
    new.runner.restore(saved, fresh=False)
    assert [new.agent.step() for _ in range(3)] == expected
