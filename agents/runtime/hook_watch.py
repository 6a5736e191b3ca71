"""A thread that tells the launcher when a hook runs long, and which line it is on."""

import sys
import threading
import time
from collections.abc import Callable

from ...broker.protocol.frames.agent import HookEnded, HookRunning
from ...broker.protocol.frames.mail import FromAgent
from ..source.loading import place_in
from .runner import Runner

LONG_SECONDS = 1.0
_STATE_SECONDS = 5.0  # By then `swap --fresh` may need the agent's timers and subscriptions.


class HookWatch:
    """The run loop calls `begin` and `end` around its hooks. It sleeps while the agent is idle.

    Whoever sends on the agent's socket must hold `lock`.
    """

    def __init__(self, send: Callable[[FromAgent], None]) -> None:
        self.lock = threading.RLock()
        self._send, self._hooks_thread = send, threading.get_ident()
        self._began = self._reported = 0.0
        self._last = (0.0, 0.0)
        self._has_run = False
        self._has_begun = threading.Event()

    @property
    def just_ended_seconds(self) -> float:
        """How long the last hook took, unless the agent has been idle since."""
        began, ended = self._last
        return ended - began if time.monotonic() - ended < 0.1 else 0.0

    def start(self, runner: Runner) -> None:
        threading.Thread(target=self._watch, args=(runner,), daemon=True).start()

    def begin(self) -> None:
        self._began = time.monotonic()
        if not self._has_run:
            self._has_run = True
            self._has_begun.set()

    def end(self) -> None:
        with self.lock:
            self._last, self._began = (self._began, time.monotonic()), 0.0
            if self._reported:
                self._reported = 0.0
                self._send(HookEnded())

    def _watch(self, runner: Runner) -> None:
        while True:
            self._has_begun.wait()
            self._has_begun.clear()
            self._has_run = False
            time.sleep(LONG_SECONDS / 2)
            while self._began:
                with self.lock:
                    if self._began and (seconds := time.monotonic() - self._began) > LONG_SECONDS:
                        self._send(self._report(runner, seconds))
                        self._reported = seconds
                time.sleep(LONG_SECONDS / 2)

    def _report(self, runner: Runner, seconds: float) -> HookRunning:
        place = place_in(sys._current_frames()[self._hooks_thread])
        state = runner.save_for_fresh_start() if self._reported < _STATE_SECONDS <= seconds else b""
        return HookRunning(seconds, runner.doing(), place, runner.outside_message(), state)
