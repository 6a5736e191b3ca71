"""FIPA's contract net: a buyer calls for proposals, and takes the cheapest that is in on time."""

from pydantic import BaseModel

from agentctl.agents import Agent
from agentctl.broker import Message


class Buyer(Agent):
    class Settings(BaseModel):
        job: str = "paint the fence"
        deadline: float = 1.0

    def on_start(self) -> None:
        how = {"performative": "cfp", "protocol": "fipa-contract-net"}
        sellers, job = self.peers(service="painting"), self.settings.job
        self.ask(sellers, job, then=self.choose, within=self.settings.deadline, **how)

    def choose(self, answers: dict[str, Message]) -> None:
        bids = [answer for answer in answers.values() if answer.performative == "propose"]
        best, *others = sorted(bids, key=lambda bid: bid.content)
        self.reply(best, self.settings.job, "accept-proposal")
        for bid in others:
            self.reply(bid, "too dear", "reject-proposal")
        self.log(winner=best.sender, price=best.content, bids=len(bids))
        self.finish()


class Seller(Agent):
    class Settings(BaseModel):
        prices: tuple[int, int] = (50, 100)
        thinks_for: float = 0.0

    def setup(self) -> None:
        self.advertise("painting")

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
