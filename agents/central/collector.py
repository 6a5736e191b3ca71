"""One of the agents that Agent-0 decides for."""

from typing import override

from ...broker import Message
from ..rl.world import Player, content_of
from .groups import groups


class Collector(Player):
    """Tells its Agent-0 its state and reward, and carries out in the world what it is told."""

    @override
    def setup(self) -> None:
        super().setup()
        self.leader = next(leader for leader, group in groups(self).items() if self.name in group)

    @override
    def on_round(self) -> None:
        conversation = self.asked[self.worlds[0]].conversation_id
        self.request(self.leader, self.question(), conversation_id=conversation)

    @override
    def on_reply(self, message: Message) -> None:
        if self.asked and message.sender == self.leader:
            self.answer(content_of(message))
