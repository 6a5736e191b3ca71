"""osBrain: direct sockets over `ipc`, with PUSH/PULL, PUB/SUB and REQ/REP."""

import subprocess
import sys
import time
from typing import Any

import osbrain
import zmq
from work import WORKS, Work, answer, rate, timed


class Talker(osbrain.Agent):
    def on_init(self) -> None:
        self._context.setsockopt(zmq.SNDHWM, 0)  # Or PUB would drop most of a burst.

    def begin(self, count: int) -> None:
        self.left, self.ended = count, 0.0

    def take(self, *_: Any) -> None:
        self.left -= 1
        if not self.left:
            self.ended = time.time()

    def echo(self, message: Any) -> int:
        return 1

    def push_back(self, message: Any) -> None:
        self.send("back", 1)

    def go(self, fields: tuple[int, ...], count: int) -> float:
        work, began = Work(*fields), time.time()
        content = work.content()
        if work.record:
            outs = [f"out{n}" for n in range(work.receivers)]
            for n in range(count):
                self.send(outs[n % len(outs)], (f"deal-{n}", work.content(n)))
        elif work.in_flight == 1:
            for _ in range(count):
                self.send_recv("out", content)
            self.ended = time.time()
        else:
            self.content, self.unsent = content, count - (work.in_flight or count)
            for _ in range(work.in_flight or count):
                self.send("out", content)
        return began

    def take_answer(self, message: Any) -> None:
        if self.unsent:
            self.unsent -= 1
            self.send("out", self.content)
        self.take()


def talk(work: Work) -> float:
    source = osbrain.run_agent("source", base=Talker)
    sinks = [osbrain.run_agent(f"sink{n}", base=Talker) for n in range(work.receivers)]
    if work.record:
        for n, sink in enumerate(sinks):
            sink.connect(source.bind("PUSH", alias=f"out{n}"), handler="take")
    elif work.in_flight == 1:
        source.connect(sinks[0].bind("REP", handler="echo"), alias="out")
    else:
        address = source.bind("PUB" if work.receivers > 1 else "PUSH", alias="out")
        for sink in sinks:
            sink.connect(address, handler="push_back" if work.in_flight else "take")
        if work.in_flight:
            source.connect(sinks[0].bind("PUSH", alias="back"), handler="take_answer")
    time.sleep(0.2)  # For the subscriptions.

    def seconds_for(count: int) -> float:
        last = [source] if work.in_flight else sinks
        for agent in last:
            agent.begin(work.share(count))
        began = source.go(tuple(work), count)
        while not all(ends := [agent.get_attr("ended") for agent in last]):
            time.sleep(0.1)
        return max(ends) - began

    return rate(seconds_for, work)


def six_agents() -> float:
    script = """if True:
        import osbrain
        server = osbrain.run_nameserver()
        agents = [osbrain.run_agent(f"agent{n}") for n in range(6)]
        print("ready", flush=True)
        server.shutdown()
    """
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as process:
        seconds = timed(lambda: b"ready\n" in process.stdout)
        process.communicate()
    return seconds


def measure(name: str) -> float:
    if name == "six agents":
        return six_agents()
    server = osbrain.run_nameserver()
    try:
        return talk(WORKS[name])
    finally:
        server.shutdown()


if __name__ == "__main__":
    answer(measure)
