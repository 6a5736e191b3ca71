"""A run's keys and port, and the file that invites another machine to it."""

import json
import socket
import time
from collections.abc import Callable
from contextlib import suppress
from ipaddress import IPv6Address
from pathlib import Path
from typing import Annotated, Any

import tomli_w
from pydantic import AfterValidator, Field
from zmq.utils import z85

from ...agents.settings import Section, parse
from ...broker.errors import BadInput
from ...broker.transport.curve import Invitation, Keys
from ..config.topology import MachineSettings, check_address
from ..storage.files import read_json, read_toml, replacing
from ..storage.folder import RunFolder

_WILDCARDS = {"0.0.0.0", "::", "*"}
_HEADING = b"# An invitation to an agentctl run. Keep it secret. Use it with: agentctl join FILE\n"


class _File(Section):
    address: Annotated[str, AfterValidator(check_address)]
    wait_seconds: float = Field(gt=0, le=86_400)


def open_port(folder: RunFolder, settings: MachineSettings) -> tuple[str, Keys, Invitation]:
    """The address to bind, the keys, and the invitation, which it also writes to the folder.

    The keys stay with the run, so an invitation still holds after `resume`.
    """
    # Slurm gives no address, and its nodes may use IPv4 or IPv6. ZeroMQ takes both on `::`.
    anywhere = "[::]:0" if socket.has_dualstack_ipv6() else ":0"
    anywhere = "127.0.0.1:0" if settings.hosts else anywhere
    typed, _, port = (settings.listen or anywhere).rpartition(":")
    family = socket.AF_INET6 if typed.startswith("[") else socket.AF_INET
    try:
        with socket.create_server((typed.strip("[]*"), int(port)), family=family) as trial:
            host, port = trial.getsockname()[:2]
    except OSError as error:
        raise BadInput(f"cannot listen on {settings.listen}: {error.strerror}") from None
    public = settings.advertise or (socket.gethostname() if host in _WILDCARDS else typed)
    public = with_port(public, port)
    if public.rpartition(":")[0].strip("[]") in {"", *_WILDCARDS}:
        raise BadInput(f"--advertise needs a name that other machines can reach, not {public}")
    if not folder.keys.exists():
        with replacing(folder.keys, durable=True, mode=0o600) as file:
            file.write(json.dumps(Keys.generate()).encode())
    keys = Keys(*read_json(folder.keys))
    invitation = Invitation(public, keys.run_public, *keys[2:], settings.wait_seconds)
    with replacing(folder.invite, mode=0o600) as file:
        file.write(_HEADING + tomli_w.dumps(invitation._asdict()).encode())
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}", keys, invitation


def with_port(address: str, port: int | str) -> str:
    """HOST:PORT, from either that or a HOST. An IPv6 address with no brackets is a HOST."""
    with suppress(ValueError):
        address = f"[{IPv6Address(address)}]"
    has_port = ":" in address and not address.endswith("]")
    return check_address(address if has_port else f"{address}:{port}")


def redirected(invitation: Invitation, address: str | None) -> Invitation:
    port = invitation.address.rpartition(":")[2]
    return invitation._replace(address=with_port(address, port)) if address else invitation


def wait_for_invitation(path: Path, seconds: float, say: Callable[[str], None]) -> None:
    """On a shared disk, `join` may be started before its run."""
    until = time.monotonic() + seconds
    if not _file(path).exists() and seconds:
        say(f"Waiting for the invitation {path} to be written.")
    while not _file(path).exists() and time.monotonic() < until:
        time.sleep(0.2)


def _file(path: Path) -> Path:
    return path / "invite" if path.is_dir() else path


def read_invitation(path: Path) -> Invitation:
    fields = read_toml(_file(path))
    try:
        # The keys are checked apart, so that no message shows one.
        keys: dict[str, Any] = {
            name: _key(name, fields.pop(name, None)) for name in Invitation._fields[1:4]
        }
        return Invitation(**dict(parse(_File, fields)), **keys)
    except BadInput as error:
        raise BadInput(f"{path} is not a whole invitation: {error}") from None


def _key(name: str, key: object) -> str:
    if not isinstance(key, str) or len(key) != 40 or not set(key.encode()) <= set(z85.Z85CHARS):
        raise BadInput(f"{name} is {'missing' if key is None else 'damaged'}")
    return key
