"""Agents that only put a load on the platform."""

import numpy as np

from agentctl.agents import Agent, Section
from agentctl.broker import Message


class Passer(Agent):
    """Each passes a number, less one, to the next in a ring. A request starts that many steps."""

    def setup(self) -> None:
        ring = self.peers("passer-*")
        self.fixtures(first=ring[0], next=ring[(ring.index(self.name) + 1) % len(ring)])

    def on_request(self, message: Message) -> None:
        self.asked = message
        self.inform(self.next, message.content)

    def on_inform(self, message: Message) -> None:
        if message.content is None:
            self.reply(self.asked, None)
        elif message.content > 1:
            self.inform(self.next, message.content - 1)
        else:
            self.inform(self.first, None)


class Hoarder(Agent):
    """Its state cannot be compressed."""

    def on_request(self, message: Message) -> None:
        if message.content:
            self.hoard = self.rng.integers(256, size=message.content, dtype=np.uint8)
        self.reply(message, len(self.hoard))


class Chatterer(Agent):
    class Settings(Section):
        messages: int = 0

    def on_start(self) -> None:
        self.after(0, self.settings.messages)

    def on_timer(self, content: int) -> None:
        for number in range(content, max(content - 1000, 0), -1):
            self.publish("chatter", {"number": number, "text": "x" * 40})
        self.log(steps=self.settings.messages - content, score=float(self.rng.random()))
        if content > 1000:
            self.after(0, content - 1000)
        else:
            self.finish()
