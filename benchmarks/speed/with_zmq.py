"""Bare pyzmq and msgpack, through a Python ROUTER: two hops, and no guarantee at all."""

import multiprocessing
import tempfile
import time
from typing import Any

import msgpack
import numpy as np
import zmq
from work import WORKS, answer, rate, timed

MORE = int(zmq.SNDMORE)


def dial(endpoint: str, name: bytes) -> Any:
    socket = zmq.Context.instance().socket(zmq.DEALER)
    socket.routing_id, socket.linger = name, 0
    socket.connect(endpoint)
    return socket


def relay(endpoint: str) -> None:
    router = zmq.Context().socket(zmq.ROUTER)
    router.bind(endpoint)
    while router.recv() != b"sink":
        router.recv()
    router.send(b"source", MORE)
    router.send(router.recv())
    while True:
        router.send(b"sink" if router.recv() == b"source" else b"source", MORE)
        router.send(router.recv(copy=False), copy=False)


def sink(endpoint: str, is_array: bool) -> None:
    socket = dial(endpoint, b"sink")
    socket.send(b"")
    while True:
        content = msgpack.unpackb(socket.recv(copy=False).buffer if is_array else socket.recv())
        if is_array:
            np.frombuffer(content, np.float32)
        socket.send(msgpack.packb(1))


def measure(name: str) -> float:
    work, context = WORKS[name], multiprocessing.get_context("spawn")
    content, window = work.content(), work.in_flight or 2

    def send(count: int) -> None:
        for number in range(count + window):
            if number >= window:
                msgpack.unpackb(socket.recv())
            if number < count:
                socket.send(msgpack.packb(getattr(content, "data", content)), copy=work.size < 1e5)

    with (
        tempfile.TemporaryDirectory() as folder,
        dial(at := f"ipc://{folder}/s", b"source") as socket,
    ):
        jobs = [(relay, (at,)), (sink, (at, work.size > 200))]
        processes = [context.Process(target=job, args=args, daemon=True) for job, args in jobs]
        processes[0].start()
        socket.send(b"")
        time.sleep(1)  # The relay must know the source before the sink calls it.
        processes[1].start()
        socket.recv()
        found = rate(lambda count: timed(lambda: send(count)), work)
        for process in processes:
            process.kill()
    return found


if __name__ == "__main__":
    answer(measure)
