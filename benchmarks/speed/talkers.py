"""agentctl's agents for the messaging works."""

import time

from work import Work

from agentctl.agents import Agent
from agentctl.broker import Message


class Source(Agent):
    def on_request(self, message: Message) -> None:
        self.asked, (fields, self.count) = message, message.content
        self.fixtures(work=(work := Work(*fields)), content=work.content())
        self.sent, self.awaited = 0, self.count if work.in_flight else work.receivers
        self.began = time.perf_counter()
        self.sinks = self.peers("sink-*")
        for sink in self.sinks:
            self.inform(sink, work.share(self.count))
        if work.in_flight:
            for _ in range(work.in_flight):
                self.ask()
        else:
            self.after(0)

    def on_timer(self, content: None) -> None:
        burst = min(self.count - self.sent, 1 + 100_000 // self.work.size)
        work, sinks = self.work, self.sinks
        for n in range(self.sent, self.sent + burst):
            if work.record:
                self.inform(sinks[n % len(sinks)], work.content(n), conversation_id=f"deal-{n}")
            elif work.receivers > 1:
                self.publish("news", self.content)
            else:
                self.inform("sink-1", self.content)
        self.sent += burst
        if self.sent < self.count:
            self.after(0)

    def on_inform(self, message: Message) -> None:
        self.awaited -= 1
        if not self.awaited:
            self.reply(self.asked, time.perf_counter() - self.began)

    def on_reply(self, message: Message) -> None:
        self.ask()
        self.on_inform(message)

    def ask(self) -> None:
        if self.sent < self.count:
            self.sent += 1
            self.request("sink-1", self.content)


class Sink(Agent):
    def setup(self) -> None:
        self.subscribe("news")

    def on_inform(self, message: Message) -> None:
        if type(message.content) is int:
            self.left = message.content
            return
        self.left -= 1
        if not self.left:
            self.inform("source", None)

    def on_request(self, message: Message) -> None:
        self.reply(message, 1)
