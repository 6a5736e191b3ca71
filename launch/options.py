"""From what the user typed, a preset or a file and some options, to a topology."""

import tomllib
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from .. import agents
from ..broker.mistakes import BadInput, suggest
from .folder import PathLike
from .topology import Topology, look_up

# For each built-in system: its package, and the setting that each of its own options stands for.
_LINKS = {name: f"links.{name}" for name in ("loss", "delay", "burst")}
SYSTEMS = {
    "pairs": ("pairs", {"pairs": "agents.explorer.count", "share": "falls.share", **_LINKS}),
    "resource": ("central", {"experiment": "env.experiment", "groups": "agents.agent-0.count"}),
    "combat": ("team", {"comm": "model.comm", "spawn": "env.spawn", **_LINKS}),
}
ALIASES = {"central": "resource", "team": "combat"}
_COMMON = {"seed": "seed", "record": "run.record"}
_BUDGETS = ("episodes", "steps", "seconds")

Assignments = Iterable[str] | Mapping[str, Any]


def build_topology(
    source: PathLike,
    preset: str | None = None,
    set: Assignments = (),
    code: Iterable[PathLike] = (),
    device: str | None = None,
    **options: Any,
) -> tuple[Topology, Path]:
    """The topology, and the folder that its relative paths start from."""
    tables, home = _read_source(str(source), preset)
    options = {name: value for name, value in options.items() if value is not None}
    if budget := {name: options.pop(name) for name in _BUDGETS if name in options}:
        tables["budget"] = budget
    keys = _COMMON | SYSTEMS.get(str(tables.get("system")), ("", {}))[1]
    for name, value in options.items():
        if name not in keys:
            raise BadInput(f"--{name} is not an option of {source}")
        assign(tables, keys[name], value)
    cases = tables.pop("when", {}) if ALIASES.get(str(source), source) in SYSTEMS else {}
    given = read_assignments(set)
    for key, value in given.items():
        _check_role(key, tables)
        assign(tables, key, _from_here(value) if key.endswith(".class") else value)
    for key, value in _that_hold(cases, tables):
        if key not in given:
            assign(tables, key, value)
    code = [*code, *_plug_in(tables.get("model"), "comm", home)]
    if code:
        tables["code"] = [*tables.get("code", []), *(str(Path(p).absolute()) for p in code)]
    try:
        topology = Topology.from_tables(tables)
    except BadInput as error:
        raise BadInput(f"{source}: {error}") from None
    return (on_device(topology, device) if device else topology), home


def on_device(topology: Topology, device: str) -> Topology:
    tables = topology.tables()
    learners = [entry for entry in tables["agents"].values() if "device" in entry]
    if not learners and device not in ("auto", "cpu"):
        raise BadInput(f'--device {device} applies to no agent: add device = "auto" to an entry')
    for entry in learners:
        entry["device"] = device
    return Topology.from_tables(tables)


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise BadInput(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise BadInput(f"{path} is not UTF-8 text: save it as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        raise BadInput(f"{path} is not valid TOML: {error}") from None


def read_assignments(assignments: Assignments) -> dict[str, Any]:
    """Each `key=value`. A value is read as TOML, or else taken as text."""
    if isinstance(assignments, Mapping):
        return dict(assignments)  # pyright: ignore[reportReturnType]
    values = {}
    for assignment in assignments:
        key, equals, text = (part.strip() for part in assignment.partition("="))
        if not equals or not all(key.split(".")):
            raise BadInput(f"--set needs key=value, not {assignment!r}")
        try:
            values[key] = tomllib.loads(f"value = {text}")["value"]
        except tomllib.TOMLDecodeError:
            values[key] = text
    return values


def assign(tables: dict[str, Any], key: str, value: Any) -> None:
    *path, last = key.split(".")
    for part in path:
        tables = tables.setdefault(part, {})
        if not isinstance(tables, dict):
            raise BadInput(f"cannot set {key}: {part} is not a table")
    tables[last] = value


def _read_source(source: str, preset: str | None) -> tuple[dict[str, Any], Path]:
    if system := SYSTEMS.get(ALIASES.get(source, source)):
        files = Path(agents.__file__).parent / system[0]
        presets = {path.stem: path for path in sorted(files.glob("*.toml"))}
        if preset is not None and preset not in presets:
            raise BadInput(f"{source} has no preset {preset}. {suggest(preset, presets)}")
        return read_toml(presets["default"]) | read_toml(presets[preset or "default"]), Path.cwd()
    path = Path(source)
    if not path.suffix and not path.exists():
        raise BadInput(
            f"{source} is not a system or a file. {suggest(source, [*SYSTEMS, *ALIASES])}"
        )
    if preset is not None:
        raise BadInput(f"--preset applies to a built-in system, not to {source}")
    name = "".join(c if c.isalnum() else "-" for c in path.stem)
    return {"system": name} | read_toml(path), path.absolute().parent


def _that_hold(cases: dict[str, Any], tables: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    """The settings of each table `[when."key=value"]` whose condition is met."""
    for condition, settings in cases.items():
        if all(
            look_up(tables, key) == value for key, value in read_assignments([condition]).items()
        ):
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


def _plug_in(section: Any, key: str, home: Path) -> list[Path]:
    """Turns a setting `file.py:Class` into `file:Class`, and returns the file, to be stored."""
    file, _, name = _from_here(
        str(section.get(key) if isinstance(section, dict) else "")
    ).rpartition(":")
    if not file.endswith(".py"):
        return []
    section[key] = f"{Path(file).stem}:{name}"
    return [home / file]


def _from_here(target: Any) -> Any:
    """A file typed on the command line is looked for in the current folder first."""
    file, _, name = str(target).rpartition(":")
    return f"{Path(file).absolute()}:{name}" if Path(file).is_file() else target
