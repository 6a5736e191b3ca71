"""Every system and learner keeps to CUDA's rules on where tensors are. No GPU is needed."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import pretend_gpu
import pytest
import torch
from harness import fleet, wait_until
from small_runs import CASES, LEARNERS

from agentctl.launch import connect
from agentctl.launch.config.plan import Plan
from agentctl.launch.supervision.supervisor import Supervisor


@pytest.fixture(autouse=True)
def gpu(monkeypatch):
    pretend_gpu.install(monkeypatch)
    yield
    torch._C._set_deterministic_algorithms(False)


@contextmanager
def running(plan):
    """Yields a function that waits for a learner's updates, and says where its weights are."""
    ready = threading.Event()
    supervisor = Supervisor(plan, on_ready=ready.set)

    def run():
        try:
            with pretend_gpu.Placement():
                return supervisor.run()
        finally:
            ready.set()

    def learns_on_gpu(name):
        learner = supervisor.site.processes.agent(name).learner
        enough = learner.updates + 2
        wait_until(lambda: learner.updates >= enough or ending.done())
        return {pretend_gpu.is_on_gpu(weight) for weight in learner.net.parameters()}

    with ThreadPoolExecutor(1) as pool:
        ending = pool.submit(run)
        try:
            ready.wait()
            yield learns_on_gpu
        finally:
            supervisor.stop()
            summary = ending.result()
            assert summary["status"] == "stopped", summary.get("error")
            assert {event["kind"] for event in summary["events"]} <= {"swap"}


@pytest.mark.parametrize("case", CASES)
def test_a_run_learns_is_swapped_and_resumes_on_a_gpu_and_off_it(case):
    system, settings, options = CASES[case]
    learner = LEARNERS.get(system, "trainer")
    plan = Plan.new(system, "run", on="inline", device="cuda", set=settings, **options)
    classes = {s.name: s.target for s in plan.checkpoint.specs.values() if s.device}
    with running(plan) as learns_on_gpu, connect("run") as run:
        assert learns_on_gpu(learner) == {True}
        for name, target in classes.items():
            run.swap(name, target)
        assert learns_on_gpu(learner) == {True}
    for device in ("cpu", "cuda"):
        with running(Plan.resume("run", device)) as learns_on_gpu:
            assert learns_on_gpu(learner) == {device == "cuda"}


TRACER = """
import torch
from agentctl.agents import Agent

class Tracer(Agent):
    def setup(self):
        self.traces = []

    def on_request(self, message):
        self.traces.append(torch.ones(2, device=self.device))
        self.reply(message, torch.stack(self.traces).sum(0).tolist())
"""


def test_a_tensor_that_a_hook_made_comes_back_on_the_agents_device():
    Path("tracer.py").write_text(TRACER)
    topology = fleet(tracer={"class": "tracer.py:Tracer", "device": "cuda"})
    with running(Plan.new(topology, "run", on="inline")), connect("run") as run:
        assert run.request("tracer", None).content == [1, 1]
        run.swap("tracer", "tracer.py:Tracer")
        assert run.request("tracer", None).content == [2, 2]
    for count, device in enumerate(("cuda", "cpu"), 3):
        with running(Plan.resume("run", device)), connect("run") as run:
            assert run.request("tracer", None).content == [count, count]


COUNTER = """
import torch
from agentctl.agents import Agent

class Counter(Agent):
    def on_start(self):
        self.net = torch.nn.Linear(1, 1).to(self.device)
        self.optimiser = torch.optim.SGD(self.net.parameters())
        self.optimiser.state[self.net.bias]["seen"] = torch.tensor([2**24 + 1])

    def on_request(self, message):
        seen = self.optimiser.state[self.net.bias]["seen"]
        self.reply(message, [seen.item(), seen.is_cuda])
"""


def test_an_optimiser_that_a_hook_made_keeps_its_counts_when_it_moves_to_a_gpu():
    Path("counter.py").write_text(COUNTER)
    topology = fleet(counter={"class": "counter.py:Counter", "device": "auto"})
    with running(Plan.new(topology, "run", on="inline", device="cpu")), connect("run") as run:
        assert run.request("counter", None).content == [2**24 + 1, False]
    with running(Plan.resume("run", "cuda")), connect("run") as run:
        assert run.request("counter", None).content == [2**24 + 1, True]


@pytest.mark.parametrize(
    "mistake",
    [
        lambda there, here: there + here,
        lambda there, here: there[:1].numpy(),
        lambda there, here: here[there.long()],
        lambda there, here: torch.cat([there * 2, here]),
        lambda there, here: torch.nn.Linear(2, 2).to("cuda")(here),
    ],
)
def test_the_pretend_gpu_refuses_what_cuda_does(mistake):
    with pretend_gpu.Placement(), pytest.raises((RuntimeError, TypeError), match="cuda:0"):
        mistake(torch.zeros(2, device="cuda"), torch.zeros(2))
