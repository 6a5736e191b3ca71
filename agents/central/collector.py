"""The hands of Agent-0."""

from typing import override

from ...broker import Message
from ..agent import Agent
from ..rl.world import content_of
from .groups import groups


class Collector(Agent):
    """Tells its Agent-0 its state and reward, and carries out in the world what it is told."""

    @override
    def setup(self) -> None:
        self.leader = next(leader for leader, group in groups(self).items() if self.name in group)
        self.asked: Message | None = None

    @override
    def on_request(self, message: Message) -> None:
        if message.sender != "world":
            self.reply(message, f"{self.name} acts only for the world", "refuse")
            return
        self.asked = message._replace(content=None)
        self.request(self.leader, message.content, conversation_id=message.conversation_id)

    @override
    def on_reply(self, message: Message) -> None:
        if self.asked and message.sender == self.leader:
            self.reply(self.asked, content_of(message))
            self.asked = None
