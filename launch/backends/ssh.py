"""`--hosts`: a `join` on each machine, started and ended through the user's own ssh."""

import json
import secrets
import shlex
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, Self

from ...broker.errors import BadInput
from ...broker.transport.curve import Invitation
from ..config.topology import MachineSettings

_PORTS = range(20_000, 32_768)  # Below those that the system hands out.
_TRIES = 3
_NO_COMMAND = 127


class Host:
    """The invitation is the first line of the join's input. When that closes, the join ends."""

    def __init__(self, name: str, settings: MachineSettings, invitation: Invitation) -> None:
        self.name, self._settings, self._invitation = name, settings, invitation
        self._tries = 0
        self._start()

    def failure(self) -> str | None:
        """Why its ssh has ended, if it has."""
        if (code := self._ssh.poll()) is None:
            return None
        self._said.seek(0)
        said = "\n".join(self._said.read().decode(errors="replace").splitlines()[-10:])
        if "port forwarding failed" in said and self._tries < _TRIES:
            self.close()
            self._start()
            return None
        advice = "\nName the program there with --agentctl PATH" if code == _NO_COMMAND else ""
        return f"{self.name} ended with code {code}" + (f": {said}" if said else "") + advice

    def hang_up(self) -> None:
        with suppress(BrokenPipeError):
            self._ssh.stdin.close()

    def close(self) -> None:
        self.hang_up()
        with suppress(subprocess.TimeoutExpired):
            self._ssh.wait(3)
        self._ssh.kill()
        self._ssh.wait()
        self._said.close()

    def _start(self) -> None:
        settings, invitation, tunnel = self._settings, self._invitation, []
        if not settings.listen:
            there = f"127.0.0.1:{secrets.choice(_PORTS)}"
            tunnel = ["-o", "ExitOnForwardFailure=yes", "-R", f"{there}:{invitation.address}"]
            invitation = invitation._replace(address=there)
        command = [*shlex.split(settings.ssh or "ssh"), *tunnel, self.name]
        command.append(f"{_quoted(settings.agentctl or 'agentctl')} join --attached -")
        self._said, self._tries = tempfile.TemporaryFile(), self._tries + 1  # noqa: SIM115
        pipes: Any = {"stdin": subprocess.PIPE, "stdout": subprocess.DEVNULL, "stderr": self._said}
        try:  # In a session of its own, as Ctrl-C must leave the link up for the last checkpoint.
            self._ssh: Any = subprocess.Popen(command, **pipes, start_new_session=True)
        except OSError as error:
            self._said.close()
            raise BadInput(f"cannot run {command[0]}: {error.strerror}") from None
        with suppress(BrokenPipeError):
            self._ssh.stdin.write(json.dumps([invitation, self.name]).encode() + b"\n")
            self._ssh.stdin.flush()


class Hosts:
    def __init__(self) -> None:
        self._hosts: list[Host] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for host in self._hosts:
            host.hang_up()
        for host in self._hosts:
            host.close()

    def start_joins(self, settings: MachineSettings, invitation: Invitation) -> None:
        for name in settings.hosts or ():
            self._hosts.append(Host(name, settings, invitation))

    def failures(self) -> Iterator[tuple[str, str]]:
        """Each host that has ended since the last call, and why."""
        for host in list(self._hosts):
            if reason := host.failure():
                self._hosts.remove(host)
                host.close()
                yield host.name, reason


def _quoted(path: str) -> str:
    """For the shell there, which may still find the home folder."""
    return f"~/{shlex.quote(path[2:])}" if path.startswith("~/") else shlex.quote(path)
