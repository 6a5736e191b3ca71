"""FIPA's contract net: a buyer calls for proposals, and takes the cheapest that is in on time."""

import time

from pydantic import BaseModel

from agentctl.agents import Agent
from agentctl.broker import Message


class Buyer(Agent):
    class Settings(BaseModel):
        job: str = "paint the fence"
        deadline: float = 1.0

    def setup(self) -> None:
        self.bids: list[Message] = []
        self.open = True

    def on_start(self) -> None:
        due = time.time() + self.settings.deadline
        for seller in self.peers("*seller*"):
            self.send("cfp", seller, self.settings.job, protocol="fipa-contract-net", reply_by=due)
        self.after(self.settings.deadline)

    def on_reply(self, message: Message) -> None:
        if message.performative == "propose" and self.open:
            self.bids.append(message)
        elif message.performative == "propose":
            self.reply(message, "too late", "reject-proposal")
        elif message.performative == "inform":
            print(f"{message.sender} reports: {message.content}")

    def on_timer(self, content: None) -> None:
        self.open = False
        for rank, bid in enumerate(sorted(self.bids, key=lambda bid: bid.content)):
            if rank == 0:
                self.reply(bid, self.settings.job, "accept-proposal")
                self.log(winner=bid.sender, price=bid.content, bids=len(self.bids))
            else:
                self.reply(bid, "too dear", "reject-proposal")
        self.finish()


class Seller(Agent):
    class Settings(BaseModel):
        prices: tuple[int, int] = (50, 100)
        thinks_for: float = 0.0

    def on_message(self, message: Message) -> None:
        if message.performative == "cfp":
            self.after(self.settings.thinks_for, message)
        else:
            super().on_message(message)

    def on_timer(self, content: Message) -> None:
        price = int(self.rng.integers(*self.settings.prices))
        self.reply(content, price, "propose")
        self.log(price=price)

    def on_reply(self, message: Message) -> None:
        if message.performative == "accept-proposal":
            self.reply(message, f"done: {message.content}")
        else:
            print(f"rejected: {message.content}")
