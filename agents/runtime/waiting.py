"""What an agent waits for, as data: the answers to its `ask`s, and its jobs in the background."""

import inspect
import threading
from collections import deque
from collections.abc import Callable
from typing import Any, NamedTuple

from ...broker import Message, encode
from ...broker.protocol.envelopes import with_content
from .callbacks import Callbacks

MOST_THREADS = 64


class Ask(NamedTuple):
    then: str
    asked: dict[str, str]
    """Each name, by the label that its answer will echo."""
    answers: dict[str, Message]
    """By label, as envelopes."""


class Job(NamedTuple):
    then: str
    function: str
    arguments: bytes


class Waiting:
    """A job is kept until its result has been handled, so it runs again in any new process."""

    def __init__(self, callbacks: Callbacks, decode: Callable[[Any], Any]) -> None:
        self.callbacks, self._decode = callbacks, decode
        self.asks: dict[str, Ask] = {}
        """By each label that is still unanswered."""
        self.jobs: dict[int, Job] = {}
        self.results: deque[tuple[int, Any]] = deque()
        self._unstarted: deque[tuple[int, Callable[..., Any], Any]] = deque()
        self._threads, self._lock = 0, threading.Lock()

    def expect(self, asked: dict[str, str], then: str) -> None:
        self.asks |= dict.fromkeys(asked, Ask(then, asked, {}))

    def take_answer(self, envelope: Message) -> None:
        """Calls the method once this is the last."""
        if not envelope.is_final_answer:
            return
        then, asked, answers = self.asks.pop(label := str(envelope.in_reply_to))
        answers[label] = with_content(envelope, bytes(envelope.content))
        if len(answers) == len(asked):
            found = ((name, answers[own]) for own, name in asked.items())
            self._call(then, {name: with_content(m, self._decode(m.content)) for name, m in found})

    def submit(self, number: int, then: str, function: Any, arguments: tuple[Any, ...]) -> None:
        self.jobs[number] = Job(then, self.callbacks.name_of_function(function), encode(arguments))
        self._unstarted.append((number, function, self._decode(self.jobs[number].arguments)))
        self.start_jobs()

    def call_with_nothing(self, number: int, then: str) -> None:
        """For an `ask` of nobody. As any other, it ends after the hook that made it."""
        self.jobs[number] = Job(then, "", b"")
        self.results.append((number, {}))

    def start_jobs(self) -> None:
        with self._lock:
            count = min(len(self._unstarted), MOST_THREADS - self._threads)
            self._threads += count
            first = [self._unstarted.popleft() for _ in range(count)]
        for job in first:  # They are daemons, as a stop does not wait for a job.
            threading.Thread(target=self._work, args=(job,), daemon=True).start()

    def finish_job(self, number: int, result: Any) -> None:
        self._call(self.jobs.pop(number).then, result)

    def abandon_jobs(self) -> None:
        self._unstarted.clear()

    def state_dict(self) -> dict[str, Any]:
        asks = {id(ask): ask for ask in list(self.asks.values())}.values()
        return {
            "asks": [*map(list, asks)],
            "jobs": {n: list(j) for n, j in self.jobs.copy().items()},
        }

    def load_state_dict(self, state: dict[str, Any], may_drop: bool) -> None:
        """With `may_drop`, it stops waiting where the class no longer has what that needs."""
        for ask in map(Ask._make, state["asks"]):
            if self._has(self.callbacks.method, ask.then, may_drop):
                self.asks |= dict.fromkeys(ask.asked.keys() - ask.answers.keys(), ask)
        for number, (then, name, arguments) in state["jobs"].items():
            if not self._has(self.callbacks.method, then, may_drop):
                continue
            if not name:
                self.call_with_nothing(number, then)
            elif function := self._has(self.callbacks.function, name, may_drop):
                self.jobs[number] = Job(then, name, arguments)
                self._unstarted.append((number, function, self._decode(arguments)))

    def _has(self, find: Callable[[str], Any], name: str, may_drop: bool) -> Any:
        if (found := find(name)) is None and not may_drop:
            raise ValueError(
                f"an ask or a job that is under way needs {name}, which this code does not have. "
                "Keep that, or begin with no state: swap --fresh"
            )
        return found

    def _call(self, name: str, value: Any) -> None:
        method = self.callbacks.method(name)
        assert method
        method(value)

    def _work(self, job: tuple[int, Callable[..., Any], Any] | None) -> None:
        while job:
            number, function, arguments = job
            try:
                result = function(*arguments)
                if inspect.iscoroutine(result):
                    import asyncio

                    result = asyncio.run(result)
            except BaseException as error:  # Whatever it is, `then` must be called.
                result = error
            self.results.append((number, result))
            with self._lock:
                job = self._unstarted.popleft() if self._unstarted else None
                self._threads -= job is None
