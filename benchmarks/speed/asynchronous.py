"""What the two asyncio platforms share: a source's loop, and a process for each sink."""

import asyncio
import base64
import json
import multiprocessing
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import psutil
from work import Bid, Work


def to_text(content: Any) -> str:
    """Both carry text."""
    return content if isinstance(content, str) else "=" + base64.b64encode(content).decode()


def wants_answer(text: str) -> bool:
    """Reads a message. Its first character says whether to answer it."""
    if text[1] == "=":
        np.frombuffer(base64.b64decode(text[2:]), np.float32)
    elif text[1] == "[":
        _, kind, fields = json.loads(text[1:])
        if kind == "dataclass":
            Bid(**fields)
    return text[0] == "?"


async def drive(
    send: Callable[[int, str], Awaitable[Any]], answers: asyncio.Queue, work: Work, count: int
) -> float:
    began, content, open_requests = time.perf_counter(), work.content(), 0
    for number in range(count):
        asks = bool(work.in_flight) or number >= count - (work.receivers if work.record else 1)
        if open_requests == work.in_flight > 0:
            await answers.get()
            open_requests -= 1
        if work.record:
            content = json.dumps(
                [f"deal-{number}", work.record, work.content(number)], default=vars
            )
        for sink in [number % work.receivers] if work.record else range(work.receivers):
            await send(sink, "!?"[asks] + to_text(content))
            open_requests += asks
    for _ in range(open_requests):
        await answers.get()
    return time.perf_counter() - began


@contextmanager
def sinks(serve: Callable[[int, Any], None], count: int) -> Iterator[None]:
    context = multiprocessing.get_context("spawn")
    ready = context.Semaphore(0)
    processes = [context.Process(target=serve, args=(n, ready)) for n in range(count)]
    try:
        for process in processes:  # In turn, as SPADE's server fails registrations that overlap.
            process.start()
            if not ready.acquire(timeout=60):
                raise TimeoutError("a sink did not start")
        yield
    finally:
        for process in filter(lambda process: process.pid, processes):
            for child in psutil.Process(process.pid).children(recursive=True):
                child.kill()
            process.kill()
