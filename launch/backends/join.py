"""`agentctl join`: this machine starts the processes that a run's launcher asks for."""

import json
import os
import shutil
import signal
import sys
import threading
import time
from collections.abc import Callable, Sequence
from math import inf
from pathlib import Path
from typing import Any

from ...agents.runtime.job import AgentJob
from ...agents.runtime.spec import Spec
from ...broker.errors import BadInput
from ...broker.protocol.envelopes import REMOTE_PREFIX
from ...broker.protocol.frames import machine as frames
from ...broker.transport.curve import KEY_REFUSED, PIECE, CurveClient, Invitation
from ...broker.transport.open_files import allow_open_files
from ..storage import sources
from ..storage.live import RunFailed, private_folder, restore_private_folder
from .processes import EXIT_SECONDS, HOST, Process, Processes

DIAL_SECONDS = 7  # After this long with no connection, the run is taken to have gone.
HEARTBEAT_SECONDS = 1.0
TICK = 0.2


class JoinedMachine:
    """Each connection is to one broker. When it breaks, all that was started for it is killed."""

    def __init__(
        self,
        invitation: Invitation,
        agents: Sequence[str] = (),
        device: str | None = None,
        say: Callable[[str], None] = print,
        host: str = HOST,
        wait_seconds: float = DIAL_SECONDS,
    ) -> None:
        """It waits that long for a run that is not there yet."""
        self._signals: list[int] = []
        self._wait_seconds, self._is_leaving, self._has_said_so = wait_seconds, False, False
        self.is_abandoned = False
        """Set it, from any thread, to end at once."""
        self._invitation, self._device, self._say = invitation, device, say
        self._hello = frames.Hello({"protocol": frames.PROTOCOL, "host": host, "agents": agents})
        self._address = REMOTE_PREFIX + os.urandom(8).hex().encode()
        self._running: list[Process] = []
        self._logs_sent: dict[str, int] = {}
        self._bundles: dict[str, dict[str, bytes]] = {}
        self._reported: list[Any] = []
        self._heartbeat_due = 0.0

    def serve(self, pass_on: Sequence[int] = ()) -> bool:
        """Returns whether the run goes on without it. Raises if that rejects it, or has gone.

        The signals `pass_on` go to the launcher, and end nothing here.
        """
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, self._ask_to_leave)
        for number in pass_on:
            signal.signal(number, lambda number, _: self._signals.append(number))
        with private_folder() as self._home:
            allow_open_files(0)  # The agents inherit the raised limit.
            self._processes = Processes(self._home, lambda: self._home / "servers.log", pass_on)
            try:
                self._connect()
            finally:
                self._processes.close()
        return self._is_leaving

    def _ask_to_leave(self, *_: object) -> None:
        """Its agents move elsewhere first, unless it is told twice."""
        if self._is_leaving or not self._running:
            raise KeyboardInterrupt
        self._is_leaving = True

    def _connect(self) -> None:
        give_up, was_in, has_waited = time.monotonic() + self._wait_seconds, False, False
        cause = "nothing answers there. Is the name right, and the port open?"
        while True:
            with CurveClient(self._invitation, self._address) as self._link:
                if (failure := self._serve_connection(give_up)) is None:
                    return
                cause = failure or cause
                if failure == KEY_REFUSED or self._is_leaving:
                    give_up = 0
                if self._link.answered:
                    self._processes.end_all(0)
                    self._running = []
                    give_up, was_in = give_up and time.monotonic() + DIAL_SECONDS, True
            if time.monotonic() > give_up or self.is_abandoned:
                where = self._invitation.address
                what = f"the run at {where} has gone" if was_in else f"cannot join {where}"
                raise RunFailed(f"{what}: {cause}")
            if not (was_in or has_waited):
                self._say(f"Waiting for the run, as {cause}")
                has_waited = True
            time.sleep(0.05 if was_in else 0.5)

    def _serve_connection(self, give_up: float) -> str | None:
        """Serves one connection. Returns what broke it, if known, or None if the run has ended."""
        link = self._link
        link.send(self._hello)
        while True:
            self._processes.wait([link, link.events], TICK)
            while row := link.receive(0):
                if isinstance(order := frames.ToMachine.read(row), frames.Bye):
                    return self._leave(order.refusal)
                self._obey(order)
            if failure := link.failure(0):
                return failure
            if self.is_abandoned or (not link.answered and time.monotonic() > give_up):
                return ""
            if self._is_leaving and not self._has_said_so:
                self._say("Handing the agents back. To end them at once, press Ctrl-C again.")
                link.send(frames.Leaving())
                self._has_said_so = True
            self._report()

    def _obey(self, order: frames.ToMachine) -> None:
        restore_private_folder(self._home)
        match order:
            case frames.Code(files):
                self._bundles[sources.store(files, self._home / "code")] = files
            case frames.Start(server, name, job):
                self._start(server, name, AgentJob.read(job))
            case frames.Kill(address):
                for process in self._running:
                    if process.address == address:
                        process.kill()

    def _start(self, server: str, name: str, job: AgentJob) -> None:
        spec = Spec(**job.spec)
        self._restore_bundle(spec.bundle)
        if not self._log(name).exists():
            self._logs_sent[name] = 0
        job = job.replace(
            broker=self._invitation,
            spec=job.spec | {"device": spec.device and (self._device or spec.device)},
            code=str(self._home / "code"),
        )
        process = Process(name, job.address, server)
        self._running.append(self._processes.start(process, job, self._log(name)))
        self._say(f"Running {name} as {spec.class_name}")

    def _restore_bundle(self, name: str | None) -> None:
        """A cleaner of `TMPDIR` may have removed any of its files."""
        files, code = self._bundles.get(name or "", {}), self._home / "code"
        if not all((code / f"{name}/{file}").exists() for file in files):
            shutil.rmtree(code / f"{name}", ignore_errors=True)
            sources.store(files, code)

    def _leave(self, refusal: str | None) -> None:
        self._processes.end_all(0 if refusal or self._is_leaving else EXIT_SECONDS)
        self._heartbeat_due = 0
        self._report()
        self._link.send(frames.Gone())
        self._link.close(linger=1)
        if refusal:
            raise BadInput(f"the run turned this machine away: {refusal}")

    def _report(self) -> None:
        """Logs go first, so that the launcher has a process's output when it hears of its exit."""
        self._processes.update()
        self._send_logs()
        while self._signals:
            self._link.send(frames.Signal(self._signals.pop()))
        started = [p for p in self._running if p.pid or p.exit_code is not None]
        states = [(p.address, p.pid or 0, bool(p.frozen_since), p.exit_code) for p in started]
        if states != self._reported or time.monotonic() > self._heartbeat_due:
            usages = zip(states, (process.usage() for process in started), strict=True)
            rows = [frames.ProcessState(*state, *usage) for state, usage in usages]
            self._link.send(frames.Heartbeat(self._processes.cpu_seconds(), rows))
            self._reported, self._heartbeat_due = states, time.monotonic() + HEARTBEAT_SECONDS
            self._running = [p for p in self._running if p.exit_code is None]

    def _send_logs(self) -> None:
        for name, sent in self._logs_sent.items():
            if (log := self._log(name)).exists() and log.stat().st_size > sent:
                with log.open("rb") as file:
                    file.seek(sent)
                    while data := file.read(PIECE):
                        self._link.send(frames.Log(name, data))
                    self._logs_sent[name] = file.tell()

    def _log(self, name: str) -> Path:
        return self._home / f"agent-{name}.log"


def serve_attached() -> None:
    """For `--hosts`. The first line of input is the invitation, and its end is the launcher's."""

    def wait_for_end() -> None:
        while os.read(0, 4096):
            pass
        machine.is_abandoned = True

    fields, host = json.loads(sys.stdin.readline())
    machine = JoinedMachine(Invitation(*fields), say=lambda _: None, host=host, wait_seconds=inf)
    threading.Thread(target=wait_for_end, daemon=True).start()
    machine.serve()
