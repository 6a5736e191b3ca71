"""The description of a run, as a topology file holds it."""

import re
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    ConfigDict,
    Field,
    PositiveFloat,
    PositiveInt,
    field_validator,
    model_validator,
)

from ...agents import Budget, Section
from ...agents.runtime.spec import OnFailure
from ...agents.settings import parse
from ...broker.errors import BadInput, suggest
from ...broker.protocol.envelopes import check_name
from .systems import title_of

MAX_AGENTS = 1000


def look_up(tables: Any, key: str) -> Any:
    """The value at a dotted key, or None."""
    for part in key.split("."):
        tables = tables.get(part) if isinstance(tables, dict) else None
    return tables


def check_target(target: str) -> str:
    if not re.fullmatch(r"(.+\.py|[\w.]+):\w+", target):
        raise BadInput("a class is named as file.py:Class or package.module:Class")
    return target


def check_device(device: str) -> str:
    if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", device):
        raise BadInput("a device is auto, cpu, cuda or cuda:K")
    return device


def check_address(address: str) -> str:
    found = re.fullmatch(r"(\[[\da-fA-F:.]+\]|[\w.-]*|\*):(\d{1,5})", address)
    if not found or int(found[2]) > 65535:
        raise BadInput("an address is HOST:PORT, such as 10.0.0.5:7700")
    return address


def _check_host(name: str) -> str:
    if not re.fullmatch(r"\w[\w.@:%/\[\]-]{0,63}", name):
        raise BadInput("a host is a name or USER@NAME, as ssh takes it")
    return name


def matching(names: Iterable[str], globs: Sequence[str]) -> list[str]:
    return [name for name in names if any(fnmatchcase(name, glob) for glob in globs)]


class Entry(Section):
    """One `[agents.NAME]` table."""

    target: Annotated[str, AfterValidator(check_target)] = Field(alias="class")
    """`file.py:Class`, relative to the topology, or `package.module:Class`."""
    count: int | str = 1
    """A number, or the key of a setting that holds it, or of a table with so many entries."""
    numbered: bool = False
    """Whether a lone agent is `NAME-1` too."""
    device: Annotated[str, AfterValidator(check_device)] | None = None
    """`auto`, `cpu`, `cuda` or `cuda:K`. Only an agent that uses torch needs one."""
    threads: PositiveInt = 1
    """How many torch may use."""
    on_failure: OnFailure | None = None
    """Unless set, the whole fleet goes back."""
    pinned: bool | None = None
    """It is never started on another machine than its first."""
    settings: dict[str, Any] = Field(default_factory=dict)
    """The values for the class's `Settings`."""

    def for_spec(self) -> dict[str, Any]:
        wanted = {"device", "threads", "on_failure", "pinned", "settings"}
        return self.model_dump(mode="json", include=wanted, exclude_none=True)


class Links(Section):
    """The `[links]` table, if no agent's `Settings` reads it."""

    loss: float = Field(default=0.0, ge=0, le=1)
    """The share of the messages between two agents that is lost."""
    delay_seconds: float = Field(default=0.0, ge=0, le=3600)
    """How long each of those messages takes."""


class Limits(Section):
    """The `[budget]` table."""

    episodes: PositiveInt | None = None
    """For each learner, rounded up to a whole round. Give one of the three at most."""
    steps: PositiveInt | None = None
    """For each learner, rounded up to a whole round."""
    seconds: PositiveFloat | None = None
    """The time that the agents get."""

    @model_validator(mode="after")
    def _one_at_most(self) -> Self:
        if len(self.model_dump(exclude_none=True)) > 1:
            raise ValueError("give only one of episodes, steps and seconds")
        return self


class Supervision(Section):
    """The `[run]` table."""

    checkpoint_seconds: PositiveFloat = 10.0
    """The least time between checkpoints."""
    recoveries: int = Field(3, ge=0)
    """How many times in a row the fleet goes back before the run fails."""
    frozen_seconds: PositiveFloat = 10.0
    """How long a process may stay stopped before it counts as lost."""
    probation_seconds: float = Field(60.0, ge=0)
    """How long after a swap a failure brings the old class back."""
    mailbox_bytes: int = Field(16 << 20, ge=1024)
    """When a mailbox's senders are paused. It always takes two messages."""
    record: bool = False
    """Keep every message, for `monitor --replay`."""
    tensorboard: bool = False
    """Write event files too."""
    on: Literal["local", "inline", "slurm"] = "local"
    """As processes, all in one process, or as a Slurm job."""
    must_finish: bool = False
    """Going idle before an agent finishes is a failure. The agents keep to `seconds` themselves."""


class MachineSettings(Section):
    """The `[machines]` table."""

    listen: Annotated[str, AfterValidator(check_address)] | None = None
    """The HOST:PORT where other machines may join."""
    advertise: str | None = None
    """The HOST or HOST:PORT at which other machines reach `listen`."""
    remote: list[str] = Field(default_factory=list)
    """Globs of the agents that run on joined machines."""
    count: PositiveInt = 1
    """The run starts once this many have joined, and every remote agent has a place."""
    wait_seconds: float = Field(30.0, ge=2, le=86_400)
    """How long a machine may be silent before it counts as lost."""
    hosts: list[Annotated[str, AfterValidator(_check_host)]] | None = None
    """Where to start `join` through ssh. With no `listen`, the link goes through ssh too."""
    ssh: str | None = None
    """A command in place of `ssh`, with any options."""
    agentctl: str | None = None
    """The program on the hosts, if it is not found by that name."""

    @property
    def globs(self) -> list[str]:
        return self.remote or (["*"] if self.hosts else [])

    @field_validator("hosts", mode="before")
    @classmethod
    def _split(cls, hosts: Any) -> Any:
        if isinstance(hosts, str):
            hosts = [name.strip() for name in hosts.split(",") if name.strip()]
        if isinstance(hosts, list) and len({*map(str, hosts)}) < max(len(hosts), 1):
            raise ValueError("name each host once, as in a,b")
        return hosts


class Topology(Section):
    """Any other table is a shared section, offered to each agent whose `Settings` names it."""

    model_config = ConfigDict(extra="allow")

    system: str = Field("fleet", pattern=r"^[\w.-]+$")
    """A built-in system to build on. Otherwise it is the file's name."""
    preset: Literal["none"] = "none"
    """`default` or `paper` in your file. A run's own lists every setting, so it says `none`."""
    seed: int = Field(0, ge=0, lt=2**63)
    """Seeds every agent's generators."""
    code: list[str] = Field(default_factory=list)
    """Packages to store with the run."""
    budget: Limits = Limits()
    run: Supervision = Supervision()  # pyright: ignore[reportCallIssue]
    machines: MachineSettings = MachineSettings()  # pyright: ignore[reportCallIssue]
    slurm: dict[str, Any] = Field(default_factory=dict)
    """Options of `sbatch`, with `_` for `-`."""
    columns: dict[str, tuple[str, str]] = Field(default_factory=dict)
    """For each metric that the table shows, its title and its format."""
    agents: dict[str, Entry]

    @classmethod
    def from_tables(cls, tables: dict[str, Any]) -> Topology:
        for key, value in tables.items():
            if key not in cls.model_fields and not isinstance(value, dict):
                raise BadInput(f"{key} is not a setting. {suggest(key, cls.model_fields)}")
        entries = tables.get("agents")
        if not entries or not isinstance(entries, dict):
            found = ", ".join(f"[{key}]" for key in tables if key != "system") or "nothing"
            raise BadInput(f"there is no [agents.NAME] table: found {found}")
        for role, entry in entries.items():
            if not isinstance(entry, dict):
                raise BadInput(f"agents.{role} must be a table, such as [agents.NAME]")
            parse(Entry, entry, f"agents.{role}.")
        topology = parse(cls, tables)
        topology.remote()
        return topology

    @property
    def title(self) -> str:
        return title_of({"system": self.system} | self.shared)

    @property
    def shared(self) -> dict[str, Any]:
        return self.model_extra or {}

    @property
    def limits(self) -> Budget:
        return Budget(**self.budget.model_dump())

    def tables(self) -> dict[str, Any]:
        return self.model_dump(by_alias=True, exclude_none=True)

    def roles(self) -> dict[str, str]:
        """The name of every agent, and the entry that it comes from."""
        roles: dict[str, str] = {}
        for role, entry in self.agents.items():
            count = self._count(f"agents.{role}.count", entry.count)
            if len(roles) + count > MAX_AGENTS:
                raise BadInput(f"a run has at most {MAX_AGENTS:,} agents")
            numbered = entry.numbered or count > 1
            for name in (f"{role}-{n + 1}" if numbered else role for n in range(count)):
                if check_name(name) in roles:
                    raise BadInput(f"two agents are named {name}")
                roles[name] = role
        return roles

    def remote(self) -> list[str]:
        """The agents that run on joined machines."""
        names, machines = list(self.roles()), self.machines
        if (machines.ssh or machines.agentctl) and not machines.hosts:
            raise BadInput("--ssh and --agentctl are for --hosts")
        if machines.hosts and self.run.on != "local":
            raise BadInput(f"--on {self.run.on} chooses where the agents run, so drop --hosts")
        if machines.hosts and machines.advertise and not machines.listen:
            raise BadInput("--advertise needs --listen, as the link otherwise goes through ssh")
        if self.run.on == "slurm":
            return names
        if machines.remote and self.run.on == "inline":
            raise BadInput("--on inline keeps every agent in one process, so drop --remote")
        if not machines.hosts and bool(machines.remote) != bool(machines.listen):
            raise BadInput("--listen HOST:PORT and --remote GLOB go together")
        for glob in machines.remote:
            if not matching(names, [glob]):
                raise BadInput(f"--remote {glob} matches no agent. {suggest(glob, names)}")
        return matching(names, machines.globs)

    def links(self, declared: Iterable[str]) -> Links:
        """Those that the broker simulates. `declared` are the keys of the agents' `Settings`."""
        return parse(Links, {} if "links" in declared else self.shared.get("links", {}), "links.")

    def _count(self, key: str, count: Any) -> int:
        if isinstance(count, str):
            if (found := look_up(self.tables(), count)) is None:
                raise BadInput(f"{key} = {count!r}: give a number, unquoted, or the key of one")
            key, count = count, len(found) if isinstance(found, dict) else found
        if type(count) is not int or count < 1:
            raise BadInput(f"{key} = {count!r}: it must be a whole number, 1 or more")
        return count
