"""mango: a TCP container for each agent, with its JSON codec."""

import asyncio
from typing import Any

import mango
from asynchronous import drive, sinks, wants_answer
from work import WORKS, answer, rate

PORT = 5550


class Sink(mango.Agent):
    def handle_message(self, content: str, meta: dict[str, Any]) -> None:
        if wants_answer(content):
            self.schedule_instant_message(1, mango.sender_addr(meta))


class Source(mango.Agent):
    answers: asyncio.Queue

    def handle_message(self, content: int, meta: dict[str, Any]) -> None:
        self.answers.put_nowait(content)


async def start(agent: mango.Agent, port: int) -> Any:
    container = mango.create_tcp_container(("127.0.0.1", port))
    container.register(agent, "agent")
    await container.start()
    container.on_ready()
    return agent


def serve(number: int, ready: Any) -> None:
    loop = asyncio.new_event_loop()
    loop.run_until_complete(start(Sink(), PORT + 1 + number))
    ready.release()
    loop.run_forever()


def measure(name: str) -> float:
    def send(sink: int, text: str) -> Any:
        return source.send_message(text, mango.addr(("127.0.0.1", PORT + 1 + sink), "agent"))

    work = WORKS[name]
    return rate(lambda n: loop.run_until_complete(drive(send, source.answers, work, n)), work)


if __name__ == "__main__":
    asyncio.set_event_loop(loop := asyncio.new_event_loop())
    source = loop.run_until_complete(start(Source(), PORT))
    source.answers = asyncio.Queue()
    with sinks(serve, 8):
        answer(measure)
