"""Agents for the tests to run."""

import atexit
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from pydantic import BaseModel

from agentctl.agents import Agent
from agentctl.broker.protocol.envelopes import CHUNK
from agentctl.broker.transport.sockets import Link


class Keeper(Agent):
    def setup(self):
        self.seen = []
        self.subscribe("numbers")

    def on_inform(self, message):
        self.seen.append(message.content)

    def on_request(self, message):
        self.reply(message, len(self.seen) if message.content == "count" else self.seen)


class Reverser(Keeper):
    class Settings(BaseModel):
        last: int = 100

    def on_request(self, message):
        self.reply(message, self.seen[::-1][: self.settings.last])


class FailsInSetup(Keeper):
    def setup(self):
        raise OSError("no room at the inn")


class RefusesState(Keeper):
    def load_state_dict(self, state):
        raise ValueError("it has 9 actions, and I expect 4")


class FailsLater(Keeper):
    def on_inform(self, message):
        raise KeyError("not ready for this")


class Streamer(Agent):
    """Counts up, by turns directly and by publication, as far as it has been allowed."""

    def setup(self):
        self.next = self.limit = 0

    def on_inform(self, message):
        self.limit = message.content
        self.after(0)

    def on_timer(self, content):
        if self.next < self.limit:
            if self.next % 3:
                self.publish("numbers", self.next)
            else:
                self.inform("keeper", self.next)
            self.next += 1
            self.after(0)


class Echo(Agent):
    def on_request(self, message):
        self.reply(message, None, "agree")
        self.reply(message, message.content)


class Relay(Agent):
    """Asks `echo` for each item at once, and answers with what came back."""

    def on_request(self, message):
        self.asked, self.echoes = message, []
        for item in message.content:
            self.request("echo", item)

    def on_reply(self, message):
        if message.performative == "inform":
            self.echoes.append(message.content)
        if len(self.echoes) == len(self.asked.content):
            self.reply(self.asked, self.echoes)


class Patient(Agent):
    """Never answers a request. An inform makes it subscribe, and start a timer that recurs."""

    def setup(self):
        self.waiting = []

    def on_request(self, message):
        self.waiting.append(message)
        self.log(waiting=len(self.waiting))

    def on_inform(self, message):
        self.subscribe("late")
        self.on_timer(message.content)
        self.log(timers=True)

    def on_timer(self, content):
        self.after(0.05, content)


class Successor(Patient):
    """Answers on a timer that it never starts, with that timer's content and the last inform's."""

    heard = None

    def on_inform(self, message):
        self.heard = message.content

    def on_timer(self, content):
        super().on_timer(content)
        while self.waiting:
            self.reply(self.waiting.pop(), [content, self.heard])


class Asker(Agent):
    class Settings(BaseModel):
        to: str = "patient"
        within: float | None = None
        waits: bool = True

    def on_start(self):
        within = self.settings.within
        self.request(self.settings.to, "?", reply_by=within and time.time() + within)
        if not self.settings.waits:
            self.finish()

    def on_reply(self, message):
        self.log(performative=message.performative, content=message.content)
        self.finish()


class Dice(Agent):
    """Logs draws from every generator, one round at a time, until its budget is spent."""

    def setup(self):
        self.round = 0

    def on_start(self):
        self.after(0)

    on_resume = on_start

    def on_timer(self, content):
        if self.budget.is_spent(episodes=self.round):
            return self.finish()
        self.round += 1
        self.log(round=self.round, draws=[self.rng.random(), random.random(), np.random.rand()])
        return self.after(0.005)


class Crasher(Agent):
    def on_start(self):
        self.log(alive=True)
        self.divide()

    def divide(self):
        return 1 / 0


class Unsavable(Agent):
    def setup(self):
        self.notebook = sys.stdout


class Flood(Agent):
    class Settings(BaseModel):
        to: str = "sink"

    def setup(self):
        self.sent = 0

    def on_start(self):
        self.after(0)

    def on_timer(self, content):
        self.inform(self.settings.to, bytes(50_000))
        self.sent += 1
        if self.sent < 2000:
            self.after(0)


class Sink(Agent):
    """Stalls on its first message until the file `go` exists."""

    def setup(self):
        self.got = 0

    def on_inform(self, message):
        while not Path("go").exists():
            time.sleep(0.01)
        self.got += 1
        if self.got == 2000:
            self.log(got=self.got)
            self.finish()


class Doubler(Agent):
    def on_start(self):
        self.on_inform(None)

    def on_inform(self, message):
        other = next(name for name in self.peers() if name != self.name)
        for _ in range(2):
            self.inform(other, bytes(20_000))


class Thinker(Agent):
    """Holds the interpreter lock, in one call, for as long as it is asked."""

    def on_request(self, message):
        import ctypes

        ctypes.PyDLL(None).sleep(message.content)
        self.reply(message, os.getpid())


class Stubborn(Agent):
    """Starts a child, ignores SIGTERM, and never returns from a hook."""

    def on_start(self):
        signal.signal(signal.SIGTERM, lambda *_: print("asked to terminate"))
        subprocess.Popen(["sleep", "600"])
        Path("stubborn").touch()
        while True:
            time.sleep(1)


class Shouter(Agent):
    def on_start(self):
        nasty = "[bold red]loud[/] \x1b[2J\x1b]0;title\x07"
        print(nasty)
        self.log(**{nasty: nasty})
        self.publish(nasty, nasty, conversation_id=nasty)


class Modules(Agent):
    def on_request(self, message):
        self.reply(message, message.content in sys.modules)


class Hoarder(Keeper):
    def setup(self):
        super().setup()
        self.hoard = self.rng.integers(256, size=10_000_000, dtype=np.uint8)


class Trickler(Keeper):
    """Once the file `slow` exists, its state takes longer to arrive than a stop would wait."""

    def setup(self):
        super().setup()
        self.hoard = self.rng.integers(256, size=8 * CHUNK, dtype=np.uint8)
        send = Link.send

        def slowly(link, frame):
            time.sleep(0.8 if frame[0] == "state" and Path("slow").exists() else 0)
            return send(link, frame)

        Link.send = slowly


class Fitter(Agent):
    """A beginner's torch agent, which says nothing about its state."""

    def setup(self):
        import torch

        self.net = torch.nn.Sequential(torch.nn.Linear(2, 3), torch.nn.Dropout(0.2))
        self.optimiser = torch.optim.Adam(self.net.parameters())
        self.round = 0

    def on_start(self):
        self.after(0)

    on_resume = on_start

    def on_timer(self, content):
        import torch

        self.optimiser.zero_grad()
        self.net(torch.randn(8, 2)).square().mean().backward()
        self.optimiser.step()
        self.round += 1
        if self.budget.is_spent(episodes=self.round):
            self.save_policy(self.net)
            self.finish()
        else:
            self.after(0)


class Noticer(Keeper):
    def on_start(self):
        self.started = True

    def state_dict(self):
        if hasattr(self, "started"):
            Path("asked-to-save").touch()
        return super().state_dict()


class Forger(Agent):
    def on_start(self):
        vars(self)["name"] = "keeper"
        self.inform("keeper", "forged")


class Tally(Agent):
    def on_start(self):
        self.ticks = 0
        self.after(0)

    def on_timer(self, content):
        self.ticks += 1
        self.log(ticks=self.ticks, pid=os.getpid())
        self.after(0.1)

    def on_request(self, message):
        self.on_timer(None)
        self.reply(message, self.ticks)


class Sleuth(Agent):
    def on_start(self):
        clue = 21
        breakpoint()
        self.log(clue=clue)
        self.finish()


class Climber(Agent):
    """Logs a score that rises with its steps."""

    class Settings(BaseModel):
        slope: int = 1
        note: str = ""

    def on_start(self):
        self.steps = 0
        self.after(0)

    def on_timer(self, content):
        if self.settings.note == "fail":
            raise RuntimeError("as asked")
        self.steps += 1
        score = self.settings.slope * self.steps + self.rng.random()
        self.log(steps=self.steps, score=score, note=self.settings.note)
        self.finish() if self.budget.is_spent(steps=self.steps) else self.after(0.01)


class Leaver(Agent):
    def on_start(self):
        for _ in range(1000):
            self.inform("sink", bytes(5000))
        self.finish()


class Quitter(Agent):
    def on_inform(self, message):
        self.finish()


class Diarist(Agent):
    """Leaves its tidying to the interpreter, as a script may."""

    def on_start(self):
        Diarist.diary = Path("diary").open("w")  # noqa: SIM115
        Diarist.scratch = tempfile.TemporaryDirectory(prefix="scratch", dir=".")
        self.diary.write("began")
        atexit.register(self.diary.write, " and ended")
        self.finish()


class Tallier(Keeper):
    def on_stop(self):
        self.log(got=len(self.seen))
