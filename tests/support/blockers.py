"""Agents whose hooks take long, never end, or fail. Files in the test's folder release them."""

import ctypes
import os
import signal
import threading
import time
from pathlib import Path

from agentctl.agents import Agent


def wait_for(name):
    Path(f"waits-for-{name}").touch()
    while not Path(name).exists():
        time.sleep(0.01)


class Adder(Agent):
    """It changes its state before it can fail, and each kind of text fails in its own way."""

    def setup(self):
        self.seen, self.total, self.step = 0, 0, 1
        self.subscribe("numbers")

    def on_inform(self, message):
        self.seen += 1
        match message.content:
            case "segfault":
                ctypes.string_at(0)
            case "exit":
                os._exit(3)
            case "out of memory":
                os.kill(os.getpid(), signal.SIGKILL)
            case "hang":
                wait_for("release")
            case "hang in C":
                ctypes.PyDLL(None).sleep(600)
            case {"step": step}:
                self.step = step
                self.after(0.05)
            case {"pass on": content}:
                self.inform("other", content)
            case number:
                self.total += number

    def on_timer(self, content):
        self.total += self.step

    def on_request(self, message):
        if message.content is not None:
            self.on_inform(message)
        self.reply(message, [self.seen, self.total])


class Lenient(Adder):
    def on_inform(self, message):
        self.seen += 1


class Doomed(Adder):
    def on_start(self):
        self.after(0)

    def on_timer(self, content):
        if Path("doom").exists():
            raise KeyError("its own fault")
        self.after(0.02)


class Epochs(Agent):
    """Each epoch is one hook, which lasts until the file of that number exists."""

    def on_start(self):
        self.epoch = 0
        self.after(0)

    def on_timer(self, content):
        wait_for(f"{self.name}-{self.epoch}")
        self.epoch += 1
        self.log(epoch=self.epoch)
        self.after(0)


class Plodder(Agent):
    def on_start(self):
        self.after(self.rng.random())

    def on_timer(self, content):
        time.sleep(1.5)
        self.log(plods=True)
        self.after(0)


class Ticker(Agent):
    def setup(self):
        self.ticks = 0

    def on_start(self):
        self.after(0)

    def on_timer(self, content):
        self.ticks += 1
        self.after(0.01)

    def on_request(self, message):
        self.reply(message, self.ticks)

    def on_stop(self):
        self.log(stopped=True)


class SlowToStop(Ticker):
    def on_stop(self):
        wait_for("release")
        super().on_stop()


class Chatterbox(Agent):
    """Logs far faster than a launcher can write, within one hook and over many."""

    def on_start(self):
        self.rows = 0
        self.on_timer(100_000)

    def on_timer(self, content):
        for _ in range(content):
            self.rows += 1
            self.log(rows=self.rows)
        Path("logged").write_text(str(self.rows))
        self.after(0, 500)


class Hasty(Agent):
    """Asks `epochs`, whose answer must come within a second."""

    def on_inform(self, message):
        self.request("late", None, reply_by=time.time() + 1.5)
        self.log(asked=True)

    def on_reply(self, message):
        self.log(answer=message.performative)


class Late(Agent):
    def on_request(self, message):
        self.asked = message

    def on_inform(self, message):
        self.reply(self.asked, None)


class Juggler(Ticker):
    """Its state can be saved only after every seventh hook or, once it is told so, never."""

    for_good = False

    def on_timer(self, content):
        super().on_timer(content)
        self.balls = {"red": threading.Lock() if self.ticks % 7 or self.for_good else None}

    def on_inform(self, message):
        self.for_good = True


class TurnTaker(Agent):
    """Each of two that take turns can often be saved, but never when the other can."""

    def on_start(self):
        self.turns = 0
        if self.name == self.peers()[0]:
            self.inform(self.peers()[1], None)

    def on_inform(self, message):
        self.turns += 1
        free_at = 1 if self.name == self.peers()[0] else 4
        self.hands = None if self.turns % 6 == free_at else threading.Lock()
        self.inform(message.sender, None)
