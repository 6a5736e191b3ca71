"""The smallest useful agent: it remembers what it is told, and says so when asked."""

from agentctl.agents import Agent
from agentctl.broker import Message


class Counter(Agent):
    def setup(self) -> None:
        self.seen: list[int] = []
        self.subscribe("numbers")

    def on_inform(self, message: Message) -> None:
        self.seen.append(message.content)
        self.log(count=len(self.seen))

    def on_request(self, message: Message) -> None:
        self.reply(message, self.seen)
