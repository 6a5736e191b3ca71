"""The launcher's end of the control socket, which `ps`, `monitor`, `swap` and `down` use."""

import os
import threading
from collections import deque

from ...broker.protocol.frames import unpack
from ...broker.protocol.frames.control import (
    Answer,
    Change,
    Command,
    Done,
    Down,
    Refused,
    Status,
    Swap,
)
from ...broker.transport.sockets import RouterSocket
from .reporting.reporter import Reporter
from .stop import Stop


class Commands:
    def __init__(self, socket: RouterSocket, reporter: Reporter, stop: Stop) -> None:
        self.socket = socket
        self.swaps: deque[tuple[bytes, Swap]] = deque()
        """Who asked for what. Each stays until it has an answer, so a recovery tries it again."""
        self.changes: deque[tuple[bytes, Change]] = deque()
        self._reporter, self._stop = reporter, stop

    def answer(self) -> None:
        """Takes the commands that have come. One that changes the fleet is only queued."""
        while arrival := self.socket.receive(0):
            asker, parts = arrival
            try:
                command = Command.read(unpack(parts[0]))
            except ValueError as error:
                self.socket.send(asker, Refused(str(error)))
            else:
                self._obey(asker, command)

    def answer_swap(self, answer: Answer) -> None:
        self.socket.send(self.swaps.popleft()[0], answer)

    def answer_change(self, answer: Answer) -> None:
        self.socket.send(self.changes.popleft()[0], answer)

    def _obey(self, asker: bytes, command: Command) -> None:
        match command:
            case Status(since):
                traffic = self._reporter.recorder.traffic
                more = {} if since is None else {"traffic": traffic.report(since)}
                self.socket.send(asker, Done(self._reporter.status() | more))
            case Down(seconds):
                self._stop.ask(is_attended=True, seconds=seconds)
                # A run in a thread of a user's program ends long before that process does.
                is_own_process = threading.current_thread() is threading.main_thread()
                self.socket.send(asker, Done(os.getpid() if is_own_process else None))
            case Swap():
                self.swaps.append((asker, command))
            case Change():
                self.changes.append((asker, command))
