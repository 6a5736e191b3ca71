"""The built-in systems, as each folder of `agents/` declares its own in `system.toml`.

The command line reads them, so nothing here may import pydantic, NumPy or an agent.
"""

from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any, Literal, NamedTuple

from ..storage.files import read_toml

DECLARATION = "system.toml"
DEFAULT_PROBE = "agentctl.agents.rl.probes:members"
_AGENTS = Path(__file__).parents[2] / "agents"


class Option(NamedTuple):
    """An option of `up` and `sweep`, which stands for one setting."""

    setting: str
    help: str
    metavar: str | None = None
    type: Literal["text", "int", "float", "lists"] = "text"
    """`lists` is a table of lists, which each use of the option adds to with NAME=VALUE."""
    min: float | None = None
    max: float | None = None
    choices: Sequence[str] = ()
    names_code: bool = False
    """The value may name something in a user's file, which the run then stores."""
    names_run: bool = False
    """The value is another run's folder, whose weights the run then stores."""


class Rule(NamedTuple):
    """It applies if every setting in `when` matches, and none in `unless` does.

    `true` matches a value that is set and not empty, `false` any other, and text is a glob.
    """

    reason: str
    """`{key}` stands for the value of a setting."""
    keys: Sequence[str] = ()
    when: Mapping[str, bool | str] = {}
    unless: Mapping[str, bool | str] = {}


class LinkFigure(NamedTuple):
    """The score against one property of the links, such as their loss."""

    caption: str
    label: str
    is_share: bool = False
    is_logged: bool = False
    """Each run logs the property, so each setting is one point."""


class Scale(NamedTuple):
    """An option of `scale`, which gives each of these entries that many agents."""

    entries: Sequence[str]
    help: str
    unless: Sequence[str] = ()
    """Settings with which the number cannot change."""


class Communicating(NamedTuple):
    """The saved policy that a sweep can score over other links, in runs that have `section`."""

    policy: str
    section: str


class System(NamedTuple):
    folder: Path
    """It holds the presets. The roles that they name may be another folder's."""
    name: str
    summary: str
    learner: str
    """The class that `unused` and `optimum` hold for. A user's own may differ in both."""
    aliases: Sequence[str] = ()
    """The first is its name on a user's environment."""
    is_default: bool = False
    examples: Mapping[str, str] = {}
    """Arguments for the help of `up` and of `sweep`."""
    external_summary: str = ""
    """What it is under its first alias."""
    options: Mapping[str, Option] = {}
    defaults: Mapping[str, Any] = {}
    """The learner's own, for the keys in rules, as its class cannot be imported without torch."""
    unused: Sequence[Rule] = ()
    """When settings have no effect. A key gets the reason of the first rule that applies."""
    refused: Sequence[Rule] = ()
    optimum: str | None = None
    """`module:function`, from the tables of a run on the built-in game to its best score."""
    probe: str = DEFAULT_PROBE
    """`module:function`, from the tables of a run to the settings that its environment decides."""
    probed: Sequence[str] = ()
    """Settings that only the probe gives, besides those that count an entry."""
    scales: Mapping[str, Scale] = {}
    communicating: Communicating | None = None
    figures: Mapping[str, LinkFigure] = {}
    units: Mapping[str, str] = {}
    """For the axes of figures, by the title of a column."""

    @property
    def package(self) -> str:
        return f"agentctl.agents.{self.folder.name}"


@cache
def all_systems() -> list[System]:
    """The default one comes first."""
    found = map(_read, sorted(_AGENTS.glob(f"*/{DECLARATION}")))
    return sorted(found, key=lambda system: not system.is_default)


def default_name() -> str:
    return all_systems()[0].name


def names() -> dict[str, System]:
    return {name: system for system in all_systems() for name in (system.name, *system.aliases)}


def named(name: object) -> System | None:
    return names().get(str(name))


def system_of(tables: dict[str, Any]) -> System | None:
    """The system that a topology names or, failing that, takes a role from."""
    packages = {target.partition(":")[0] for target in _classes(tables)}
    owners = (system for system in all_systems() if system.package in packages)
    return named(tables.get("system")) or next(owners, None)


def title_of(tables: dict[str, Any]) -> str:
    """What to call a run. On a user's environment, a system is not named after its own game."""
    name, env = str(tables.get("system", "run")), tables.get("env")
    if (system := named(name)) and isinstance(env, dict) and "id" in env:
        return next(iter(system.aliases), name)
    return name


def nearest_first(tables: dict[str, Any]) -> list[System]:
    """All systems, beginning with the topology's own."""
    own = system_of(tables)
    return sorted(all_systems(), key=lambda system: system is not own)


def with_built_in_learner(tables: dict[str, Any]) -> list[System]:
    """One system for each built-in learner in a topology. Several may declare the same one."""
    by_learner = {system.learner: system for system in reversed(nearest_first(tables))}
    return [system for learner, system in by_learner.items() if learner in _classes(tables)]


def communicating_policy(tables: dict[str, Any]) -> str | None:
    declared = (system.communicating for system in nearest_first(tables))
    return next((found.policy for found in declared if found and found.section in tables), None)


def _classes(tables: dict[str, Any]) -> list[str]:
    entries = tables.get("agents")
    entries = entries.values() if isinstance(entries, dict) else ()
    return [str(entry.get("class")) for entry in entries if isinstance(entry, dict)]


def _read(path: Path) -> System:
    fields = read_toml(path)
    for name in fields.pop("include", ()):
        fields = _with_included(fields, read_toml(_AGENTS / f"{name}.toml"))
    for key, kind in (("options", Option), ("figures", LinkFigure), ("scales", Scale)):
        fields[key] = {name: kind(**table) for name, table in fields.get(key, {}).items()}
    for key in ("unused", "refused"):
        fields[key] = [Rule(**table) for table in fields.get(key, ())]
    if "communicating" in fields:
        fields["communicating"] = Communicating(**fields["communicating"])
    return System(path.parent, **fields)


def _with_included(own: Any, included: Any) -> Any:
    """Tables merge and lists join, with the system's own first. Its other values win."""
    if isinstance(own, dict):
        return own | {k: _with_included(own[k], v) if k in own else v for k, v in included.items()}
    return own + included if isinstance(own, list) else own
