"""The run loop's rules: which hook is next, what to post, and how to save and restore."""

import time
from collections import deque
from collections.abc import Callable, Iterator
from compression import zstd
from typing import Any

from pydantic import BaseModel

from ..broker import CodecError, Message, decode
from ..broker.codec import encode_in_pieces
from ..broker.mistakes import BadInput
from ..broker.wire import SINGLE, WINDOW, Frame, chunks, singly, with_content
from .agent import Agent
from .budget import Budget
from .desk import Desk
from .generators import Generators
from .state import find_unsavable

_HANDFUL = 32  # So many envelopes leave at once, so that their receivers work while this one does.


class Runner:
    """Runs one agent. Its frames leave through `send`; it holds no socket of its own."""

    def __init__(
        self,
        agent: Agent,
        settings: BaseModel,
        desk: Desk,
        generators: Generators,
        device: str,
        budget: Budget,
        send: Callable[..., Any],
    ) -> None:
        self.agent, self.desk = agent, desk
        self.held = True
        self._generators, self._send = generators, send
        # Envelopes, trains that decode as they are read, and timers that are due.
        self._queue: deque[Message | Iterator[Message] | int] = deque()
        self._handled = 0
        self._uncredited = 0
        self._standing: Frame = ()
        desk.when_full = lambda: self.flush(in_hook=True)
        agent.fixtures(name=desk.name, settings=settings, device=device, budget=budget)
        agent.fixtures(rng=generators.rng, _desk=desk)
        agent.setup()
        desk.closed_in = None

    @property
    def may_run(self) -> bool:
        return not self.held and self._uncredited < WINDOW

    @property
    def has_work(self) -> bool:
        return bool(self._queue) and self.may_run

    @property
    def has_caught_up(self) -> bool:
        """It has handled all its mail. The answers should not wait for a timer's long work."""
        return bool(self._handled) and not self._queue

    def take_mail(self, mail: list[Message]) -> None:
        for envelope in mail:
            if type(envelope[3]) in SINGLE:
                self._queue.append(envelope)
            else:
                self._queue.append(iter(singly(with_content(envelope, map(decode, envelope[3])))))

    def take_credit(self, size: int) -> None:
        self._uncredited -= size

    def go(self, occasion: str | None, run_seconds: float) -> None:
        """Lets hooks run. The `occasion` is "start", "resume", "resume-finished" or None."""
        self.held = False
        self.desk.started = time.monotonic() - run_seconds
        if occasion == "start":
            self.agent.on_start()
        elif occasion == "resume" or (occasion == "resume-finished" and self.desk.finished):
            self.desk.finished = False
            self.agent.on_resume()

    def work(self, seconds: float) -> None:
        """Runs the waiting hooks, then the timers now due, until `seconds` have passed."""
        desk, queue, now = self.desk, self._queue, time.monotonic()
        queue += desk.take_due(now)
        until = now + seconds
        while queue and self._uncredited < WINDOW:
            item = queue.popleft()
            if isinstance(item, Message):
                self._dispatch(item)
                self._handled += 1
            elif not isinstance(item, int):
                self._ride(item, until)
            elif timer := desk.timers.pop(item, None):
                self.agent.on_timer(decode(timer[1]))
            if len(desk.outbox) >= _HANDFUL:
                self.flush()
            if time.monotonic() > until:
                break

    def flush(self, in_hook: bool = False) -> None:
        """Posts the outbox. The same frame reports what was handled, so the two never part."""
        desk = self.desk
        if desk.reports:
            self._send("reports", desk.reports)
            desk.reports = []
        standing = (in_hook or bool(desk.timers), desk.finished, desk.subscriptions())
        if desk.outbox or self._handled or standing != self._standing:
            self._uncredited += desk.outbox_size
            topics = None if standing[2:] == self._standing[2:] else standing[2]
            self._send("post", desk.take_mail(), self._handled, *standing[:2], topics)
            self._handled, self._standing = 0, standing

    def stop(self) -> None:
        self.desk.closed_in = "on_stop"
        self.agent.on_stop()
        self.flush()

    def save(self) -> Iterator[bytes]:
        """The state, compressed, in chunks. No hook may run until the last has been taken."""
        own = self.agent.state_dict()
        state = {"agent": own, "desk": self.desk.state_dict()}
        try:
            pieces = encode_in_pieces(state | {"generators": self._generators.state_dict()})
        except CodecError as error:
            key = find_unsavable(own)
            raise BadInput(
                f"{f'the attribute {key!r}' if key else 'its state'} cannot be saved: {error}. "
                "Give it a state_dict, or override the agent's state_dict and load_state_dict"
            ) from None
        return _compressed(pieces)

    def restore(self, saved: bytes | bytearray, fresh: bool) -> None:
        """A `fresh` agent takes over timers and subscriptions, but keeps what `setup` made."""
        state = decode(zstd.decompress(saved))
        self.desk.load_state_dict(state["desk"])
        if not fresh:
            self.agent.load_state_dict(state["agent"])
        self._generators.load_state_dict(state["generators"])

    def _ride(self, train: Iterator[Message], until: float) -> None:
        for message in train:
            self.agent.on_inform(message)
            self._handled += 1
            if self._uncredited >= WINDOW or time.monotonic() > until:
                self._queue.appendleft(train)
                return

    def _dispatch(self, envelope: Message) -> None:
        agent = self.agent
        try:
            message = with_content(envelope, decode(envelope.content))
        except CodecError as error:  # Only an outside client can send such bytes.
            agent.reply(envelope, str(error), "not-understood")
            return
        if message.in_reply_to is not None:
            agent.on_reply(message)
        elif message.performative == "inform":
            agent.on_inform(message)
        elif message.performative == "request":
            agent.on_request(message)
        else:
            agent.on_message(message)


def _compressed(pieces: list[Any]) -> Iterator[bytes]:
    compressor = zstd.ZstdCompressor(level=1)
    for piece in pieces:
        yield from filter(None, map(compressor.compress, chunks(memoryview(piece))))
    yield compressor.flush()
