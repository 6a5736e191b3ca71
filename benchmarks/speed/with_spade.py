"""SPADE: its own XMPP server in one process, and each agent in another."""

import asyncio
from typing import Any

import spade
from asynchronous import drive, sinks, wants_answer
from spade.behaviour import CyclicBehaviour
from spade.container import Container
from spade.message import Message
from work import WORKS, answer, rate


class Take(CyclicBehaviour):
    async def run(self) -> None:
        if (message := await self.receive(60)) and wants_answer(message.body):
            await self.send(Message(to="source@localhost", body="1"))


class Collect(CyclicBehaviour):
    answers: asyncio.Queue

    async def run(self) -> None:
        if message := await self.receive(60):
            self.answers.put_nowait(message)


async def start(name: str, behaviour: CyclicBehaviour) -> None:
    agent = spade.agent.Agent(f"{name}@localhost", "password")
    await agent.start(auto_register=True)
    agent.add_behaviour(behaviour)


async def stay(ready: Any, beginning: Any = None) -> None:
    if beginning:
        await beginning
    ready.release()
    await asyncio.Event().wait()


def server(_: int, ready: Any) -> None:
    spade.run(stay(ready), embedded_xmpp_server=True)


def serve(number: int, ready: Any) -> None:
    spade.run(stay(ready, start(f"sink{number}", Take())))


def measure(name: str) -> float:
    def send(sink: int, text: str) -> Any:
        return source.send(Message(to=f"sink{sink}@localhost", body=text))

    work = WORKS[name]
    return rate(lambda n: loop.run_until_complete(drive(send, source.answers, work, n)), work)


if __name__ == "__main__":
    with sinks(server, 1), sinks(serve, 8):
        loop, source = Container().loop, Collect()
        source.answers = asyncio.Queue()
        loop.run_until_complete(start("source", source))
        answer(measure)
