"""Whole runs, as processes, on a real GPU. `test_placement.py` checks what it can without one."""

import os
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
import torch
from harness import agentctl, events, fleet, report, summary, wait_until
from small_runs import CASES, LEARNERS

from agentctl.launch import connect, up
from agentctl.launch.config.plan import Plan

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


def kill(run, name):
    os.kill(run.status()["agents"][name]["pid"], signal.SIGKILL)
    wait_until(lambda: events("recovery"))
    run.request("directory", None)


def wait_for_traffic(run):
    def sent():
        return sum(run.status()["messages"].values())

    enough = sent() + 30
    wait_until(lambda: sent() > enough)


@contextmanager
def resumed(folder, device):
    agentctl("resume", folder, "--device", device, "--detach")
    try:
        with connect(folder) as run:
            yield run
    finally:
        agentctl("down", "--run", folder)


def steps_of(learner):
    return summary()["agents"][learner]["steps"]


@pytest.mark.parametrize("case", CASES)
def test_a_swap_a_kill_and_a_stop_change_no_weight_and_the_run_opens_without_a_gpu(
    case, monkeypatch
):
    system, settings, options = CASES[case]
    learner, options = LEARNERS.get(system, "trainer"), options | {"set": settings}
    with up(system, "run", device="cuda", seconds=3600, **options) as run:
        wait_for_traffic(run)
        specs = Plan.new(system, "unused", **options).checkpoint.specs
        for name in [name for name, spec in specs.items() if spec.device][-2:]:
            run.swap(name, specs[name].target)
        wait_for_traffic(run)
        kill(run, learner)
        wait_for_traffic(run)
    stopped = summary()["agents"][learner]
    steps = stopped["steps"] + 200
    disturbed = report("resume", "run", "--steps", steps)["agents"][learner]
    with up(system, "calm", device="auto", steps=steps, **options) as run:
        calm = run.wait()["agents"][learner]
    assert disturbed["device"] == calm["device"] == "cuda:0"
    assert disturbed["weights_sha256"] == calm["weights_sha256"] != stopped["weights_sha256"]

    with monkeypatch.context() as hidden:
        hidden.setenv("CUDA_VISIBLE_DEVICES", "")
        policy, *_ = report("eval", "run", "--games", 2)
        script = f"from agentctl.agents import load_policy; load_policy('run', {policy!r})"
        subprocess.run([sys.executable, "-c", script], check=True)
        off = report("resume", "run", "--device", "cpu", "--steps", steps_of(learner) + 50)
    back = report("resume", "run", "--device", "cuda", "--steps", steps_of(learner) + 50)
    off, back = (done["agents"][learner] for done in (off, back))
    assert (off["device"], back["device"]) == ("cpu", "cuda:0")
    assert disturbed["steps"] < off["steps"] < back["steps"]
    assert "Warning" not in agentctl("logs", "--run", "run").stdout


HOLDER = """
import torch
from torch import nn
from agentctl.agents import Agent

class Holder(Agent):
    def setup(self):
        self.net = nn.Sequential(nn.Linear(4, 8), nn.BatchNorm1d(8), nn.Dropout()).to(self.device)
        self.memory = nn.LSTM(8, 8).to(self.device)
        self.optimiser = torch.optim.Adam([*self.net.parameters(), *self.memory.parameters()])
        self.schedule = torch.optim.lr_scheduler.StepLR(self.optimiser, 1, 0.9)
        self.noise = torch.Generator(self.device).manual_seed(1)
        self.table = torch.zeros(2, 4, device=self.device)
        self.row = self.table[1]
        self.on_host = torch.zeros(1)
        self.head, self.losses = None, []

    def on_request(self, message):
        if self.head is None:
            self.head = nn.Linear(8, 1).to(self.device)
            self.head_optimiser = torch.optim.AdamW(self.head.parameters(), fused=True)
            self.late_noise = torch.Generator(self.device).manual_seed(2)
            self.halves = torch.ones(3, 4, dtype=torch.bfloat16, device=self.device).T
        self.row += torch.rand(4, generator=self.late_noise, device=self.device)
        x = torch.randn(6, 4, generator=self.noise, device=self.device) + self.table.sum(0)
        loss = self.head(self.memory(self.net(x + self.halves[:, 0]))[0]).square().mean()
        loss.backward()
        for optimiser in (self.optimiser, self.head_optimiser):
            optimiser.step()
            optimiser.zero_grad()
        self.schedule.step()
        self.on_host += 1
        self.losses.append(loss.detach())
        self.reply(message, [torch.stack(self.losses), self.on_host.numpy().tolist()])
"""


def test_a_users_tensors_networks_optimisers_and_generators_go_on_exactly(monkeypatch):
    def ask(run):
        losses, [count] = run.request("holder", None).content
        assert count == len(losses)
        return losses.tolist()

    def resume_and_ask(device):
        with resumed("run", device) as run:
            return ask(run)

    Path("holder.py").write_text(HOLDER)
    topology = fleet(holder={"class": "holder.py:Holder", "device": "cuda"})
    with up(topology, "calm") as run:
        *_, calm = (ask(run) for _ in range(6))
    with up(topology, "run") as run:
        ask(run)
        run.swap("holder", "holder.py:Holder")
        assert [ask(run), ask(run)] == [calm[:2], calm[:3]]
        run.swap("holder", "holder.py:Holder")
        kill(run, "holder")
        assert [ask(run), ask(run)] == [calm[:4], calm[:5]]
    assert resume_and_ask("cuda") == calm
    with monkeypatch.context() as hidden:
        hidden.setenv("CUDA_VISIBLE_DEVICES", "")
        assert resume_and_ask("cpu")[:-1] == calm
    assert "Warning" not in agentctl("logs", "--run", "run").stdout


DRAWER = """
import torch
from agentctl.agents import Agent

class Drawer(Agent):
    def setup(self):
        self.own = torch.Generator(self.device).manual_seed(1)
        self.on_host = torch.Generator().manual_seed(1)

    def on_request(self, message):
        generator = getattr(self, message.content, None)
        device = "cpu" if generator is self.on_host else self.device
        self.reply(message, torch.rand(3, generator=generator, device=device).tolist())
"""


@pytest.mark.parametrize("generator", ["own", "on_host", "global"])
def test_a_run_that_moves_from_the_cpu_to_a_gpu_draws_there_repeatably(generator):
    def resume_and_draw(folder):
        with resumed(folder, "cuda") as run:
            return run.request("drawer", generator).content

    Path("drawer.py").write_text(DRAWER)
    topology = fleet(drawer={"class": "drawer.py:Drawer", "device": "auto"})
    with up(topology, "run", device="cpu") as run:
        first = run.request("drawer", generator).content
    shutil.copytree("run", "copy")
    assert resume_and_draw("run") == resume_and_draw("copy") != first
