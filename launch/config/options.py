"""From what the user typed, a preset or a file and some options, to a topology."""

import copy
import sys
import tomllib
from collections.abc import Iterable, Iterator, Mapping
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from ...agents import Budget
from ...agents.source.paths import inside
from ...broker.errors import BadInput, suggest
from ..storage.files import read_toml
from ..storage.folder import PathLike, RunFolder
from ..storage.sources import beside
from . import systems
from .presets import over_preset, read_preset
from .probe import probe
from .rules import check_combinations
from .topology import Topology, look_up

_MACHINES = ("listen", "advertise", "remote", "hosts", "ssh", "agentctl")
PLACES = {"on": "run.on"} | {name: f"machines.{name}" for name in _MACHINES}
_COMMON = {"seed": "seed", "record": "run.record", "tensorboard": "run.tensorboard", **PLACES}
_OF_ANY_OTHER = {"loss": "links.loss"}

type Source = PathLike | dict[str, dict[str, Any]]
"""A system, a topology file, or the entries of one."""
type Assignments = Iterable[str] | Mapping[str, Any]


def build_topology(
    source: Source,
    preset: str | None = None,
    set: Assignments = (),
    code: Iterable[PathLike] = (),
    device: str | None = None,
    **options: Any,
) -> tuple[Topology, Path]:
    """The topology, and the folder that its relative paths start from."""
    options, given = given_options(options), read_assignments(set)
    tables, home = _read_source(source, preset, "env" in options or "env.id" in given)
    source = name_of(source)
    if budget := {name: options.pop(name) for name in Budget._fields if name in options}:
        tables["budget"] = budget
    system = systems.named(tables.get("system"))
    own = {name: o.setting for name, o in system.options.items()} if system else _OF_ANY_OTHER
    keys = _COMMON | own
    for name, value in options.items():
        if name not in keys:
            raise BadInput(f"--{name} is not an option of {source}. {suggest(name, keys)}")
        is_lists = system and name in system.options and system.options[name].type == "lists"
        assign(tables, keys[name], _read_lists(name, value) if is_lists else value)
    cases = tables.pop("when", {}) if system else {}
    for key, value in given.items():
        _check_role(key, tables)
        assign(tables, key, _from_here(value) if key.endswith(".class") else value)
    for key, value in _that_hold(cases, tables):
        if key not in given and key not in map(keys.get, options):
            assign(tables, key, value)
    code = [
        *code,
        *(file for key in _keys_that_name_code() for file in _plug_in(tables, key, home)),
        *_weights_to_start_from(tables, home),
    ]
    if code and isinstance(listed := tables.get("code", []), list):
        tables["code"] = [*listed, *(str(Path(p).absolute()) for p in code)]
    check_combinations(tables)
    if _needs_probe(tables):
        paths = [home / path for path in tables.get("code", [])]
        owner = systems.system_of(tables)
        for key, value in probe(
            owner.probe if owner else systems.DEFAULT_PROBE, tables, paths
        ).items():
            assign(tables, key, value)
    try:
        topology = Topology.from_tables(tables)
    except BadInput as error:
        raise BadInput(f"{source}: {error}") from None
    return (on_device(topology, device) if device else topology), home


def name_of(source: Source) -> str:
    return "the topology" if isinstance(source, dict) else str(source)


def read_file(source: Source) -> dict[str, Any]:
    """A topology file's own tables. The name of a system has none."""
    if isinstance(source, dict):
        return {"agents": copy.deepcopy(source)}
    if systems.named(source):
        return {}
    path = Path(source)
    if not path.suffix and not path.exists():
        near = suggest(str(source), systems.names())
        raise BadInput(f"{source} is not a system or a file. {near}")
    return read_toml(path)


def preset_of(source: Source, option: str | None) -> str | None:
    return option or read_file(source).get("preset")


def given_options(options: dict[str, Any]) -> dict[str, Any]:
    given = {name: value for name, value in options.items() if value not in (None, (), [])}
    if isinstance(given.get("remote"), str):
        given["remote"] = [given["remote"]]
    return given


def read_value(text: str) -> Any:
    """As TOML, or else as text."""
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        return text.strip()


def on_device(topology: Topology, device: str) -> Topology:
    tables = topology.tables()
    learners = [entry for entry in tables["agents"].values() if "device" in entry]
    if not learners and device not in ("auto", "cpu"):
        raise BadInput(f'--device {device} applies to no agent: add device = "auto" to an entry')
    for entry in learners:
        entry["device"] = device
    return Topology.from_tables(tables)


def read_assignments(assignments: Assignments) -> dict[str, Any]:
    """Each `key=value`."""
    if isinstance(assignments, Mapping):
        return dict(assignments)  # pyright: ignore[reportReturnType]
    values = {}
    for assignment in assignments:
        key, equals, text = (part.strip() for part in assignment.partition("="))
        if not equals or not all(key.split(".")):
            raise BadInput(f"--set needs key=value, not {assignment!r}")
        values[key] = read_value(text)
    return values


def read_settings(assignments: Assignments) -> dict[str, Any]:
    """Each `key=value`, in the tables that its dots name."""
    tables: dict[str, Any] = {}
    for key, value in read_assignments(assignments).items():
        assign(tables, key, value)
    return tables


def assign(tables: dict[str, Any], key: str, value: Any) -> None:
    *path, last = key.split(".")
    for part in path:
        tables = tables.setdefault(part, {})
        if not isinstance(tables, dict):
            raise BadInput(f"cannot set {key}: {part} is not a table")
    tables[last] = value


def _read_source(
    source: Source, preset: str | None, is_external: bool
) -> tuple[dict[str, Any], Path]:
    if system := systems.named(source):
        return read_preset(system, preset, is_external), Path.cwd()
    path, own = Path("fleet" if isinstance(source, dict) else source), read_file(source)
    named, system = own.pop("preset", None), systems.system_of(own)
    if system and named != "none":
        is_external = is_external or bool(look_up(own, "env.id"))
        own = over_preset(own, read_preset(system, preset or named, is_external))
    elif preset is not None:
        raise BadInput(f"--preset applies to a built-in system, not to {name_of(source)}")
    name = "".join(c if c.isalnum() else "-" for c in path.stem)
    return {"system": name} | own, path.absolute().parent


def _that_hold(cases: dict[str, Any], tables: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    """The settings of each table `[when."key=glob"]` whose condition is met."""
    for condition, settings in cases.items():
        [(key, value)] = read_assignments([condition]).items()
        if fnmatchcase(str(look_up(tables, key)), str(value)):
            yield from settings.items()


def _check_role(key: str, tables: dict[str, Any]) -> None:
    """Setting a class adds an entry. Any other key must belong to one that exists."""
    section, role, *rest = [*key.split("."), ""]
    entries = tables.get("agents")
    known = not isinstance(entries, dict) or role in entries
    if section == "agents" and not known and rest[:1] != ["class"]:
        raise BadInput(
            f"cannot set {key}: there is no entry {role}. {suggest(role, entries or ())}"
        )


def _keys_that_name_code() -> list[str]:
    """Of every system, as a user's own topology may have subclasses of any role."""
    options = (option for system in systems.all_systems() for option in system.options.values())
    return sorted({option.setting for option in options if option.names_code})


def _plug_in(tables: dict[str, Any], key: str, home: Path) -> list[Path]:
    """The user's code that a setting names, to be stored. `file.py:name` becomes `file:name`."""
    if not isinstance(target := look_up(tables, key), str):
        return []
    file, colon, name = target.rpartition(":") if ":" in target else (target, "", "")
    if not file.endswith(".py"):
        return list(beside(home, [file])) if colon or key == "env.id" else []
    path = Path(file).absolute() if Path(file).is_file() else home / file
    if path.stem in sys.stdlib_module_names | {"gymnasium", "numpy", "pettingzoo", "torch"}:
        raise BadInput(f"{file} would hide Python's module {path.stem}: rename the file")
    assign(tables, key, f"{path.stem}{colon}{name}")
    return [path]


def _weights_to_start_from(tables: dict[str, Any], home: Path) -> list[Path]:
    """A run's own config.toml already lists its copies of them."""
    options = (option for system in systems.all_systems() for option in system.options.values())
    runs = {look_up(tables, option.setting) for option in options if option.names_run} - {None}
    if any(str(path).endswith(".pt") for path in tables.get("code", ())):
        return []
    files = []
    for run in map(str, runs):
        folder = RunFolder.open(run if Path(run).exists() else home / run)
        if not (found := sorted(folder.policies.glob("*.pt"))):
            raise BadInput(f"{run} holds no saved policy to start from")
        files += [inside(folder.path, file.relative_to(folder.path)) for file in found]
    return files


def _read_lists(option: str, value: Any) -> dict[str, list[str]]:
    """From words NAME=VALUE or, in Python, a dict."""
    if isinstance(value, Mapping):
        return {name: [own] if isinstance(own, str) else list(own) for name, own in value.items()}
    table: dict[str, list[str]] = {}
    for word in [value] if isinstance(value, str) else value:
        name, _, own = (part.strip() for part in word.partition("="))
        if not name or not own:
            raise BadInput(f"--{option} needs NAME=VALUE, not {word!r}")
        table.setdefault(name, []).append(own)
    return table


def _needs_probe(tables: dict[str, Any]) -> bool:
    """Whether a setting is missing that counts an entry, or that the system leaves to its probe."""
    entries, system = tables.get("agents"), systems.system_of(tables)
    counts = [look_up(e, "count") for e in entries.values()] if isinstance(entries, dict) else []
    keys = [count for count in counts if str(count).startswith("play.")]
    keys += system.probed if system and look_up(tables, "env.id") else ()
    return "env" in tables and not all(look_up(tables, key) for key in keys)


def _from_here(target: Any) -> Any:
    """A file typed on the command line is looked for in the current folder first."""
    file, _, name = str(target).rpartition(":")
    return f"{Path(file).absolute()}:{name}" if Path(file).is_file() else target
