"""Keeping the summary up to date, and telling the user what happens."""

import time
from collections.abc import Callable
from typing import Any

from ...backends.site import Site
from ...config.plan import Plan
from ...storage import checkpoints
from ...storage.recorder import Recorder
from ..fleet.fleet import Fleet
from . import waits
from .status import Gauge, describe, summarise

type OnTick = Callable[[Callable[[], dict[str, Any]]], None]
"""It is given a function that returns the status, as that is too costly to make for every tick."""


class Reporter:
    fleet: Fleet

    def __init__(
        self,
        plan: Plan,
        site: Site,
        recorder: Recorder,
        on_ready: Callable[[], None],
        on_tick: OnTick,
    ) -> None:
        self.recorder = recorder
        self.error: str | None = None
        self.is_announced = False
        """Whether the user has been told that the run is up. Until then it has no summary."""
        self.checkpoint_time = checkpoints.written_at(plan.folder.checkpoints)
        self._plan, self._site, self._on_ready, self._on_tick = plan, site, on_ready, on_tick
        self._gauge, self._summary_due = Gauge(), 0.0

    def announce(self, invitation: str | None = None) -> None:
        """Only the first call counts."""
        if self.is_announced:
            return
        self.is_announced = True
        self._plan.write_config()
        for note in self._plan.notes:
            self.note("resume", note)
        if invitation:
            self._plan.notes.append(invitation)
            self.note("invite", invitation)
        self.write_summary("running")
        self._on_ready()

    def note(self, kind: str, text: str, **details: Any) -> None:
        self.recorder.note(kind, text, **details)
        if self.is_announced:
            self.write_summary("running")

    def tick(self, purpose: str) -> None:
        for name, text in waits.notices(self.fleet, purpose):
            self.note("wait", text, agents=[name])
        self._on_tick(self.status)
        if self.recorder.changed and time.monotonic() >= self._summary_due:
            self.write_summary("running")

    def status(self) -> dict[str, Any]:
        status = describe(self._plan, self.fleet, self.recorder, self._gauge)
        return status | {"checkpoint_age": round(max(time.time() - self.checkpoint_time, 0), 1)}

    def write_summary(self, status: str) -> dict[str, Any]:
        summary = summarise(self._plan, self.fleet, self.recorder, status, self._site.cpu_seconds())
        summary |= {"error": self.error} if self.error else {}
        self._summary_due = time.monotonic() + 1
        self.recorder.write_summary(summary)
        return summary
