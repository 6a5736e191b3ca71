"""Writes `settings.md` and `reference.md` from the code. A test fails while they are out of date.

Usage: python docs/make_reference.py
"""

import ast
import importlib
import inspect
import json
import pkgutil
import textwrap
from collections.abc import Iterator
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from agentctl.agents.rl.external import External
from agentctl.launch.config.presets import read_preset
from agentctl.launch.config.systems import System, all_systems
from agentctl.launch.config.topology import Entry, Links, Topology, look_up

HERE = Path(__file__).parent
PACKAGES = ["agents", "launch", "broker", "envs", "nets"]
MADE = "`python docs/make_reference.py` writes this page from the code."
SETTINGS = f"""# Settings

Give a setting as `--set KEY=VALUE`, or in a [topology file](topologies.md). A run's `config.toml`
lists the values that it used. A dash means that the key is not set, or that `up` chooses its value.
{MADE}
"""
REFERENCE = f"""# Python reference

The public names of each package. The other pages show a few more, such as the built-in roles.
A name that no page shows may move in a later release.
{MADE}
"""

type Setting = tuple[str, FieldInfo, str]
"""Its key, its field and its description."""


def pages() -> dict[str, str]:
    return {"settings.md": "\n".join(_settings()), "reference.md": "\n".join(_reference())}


def _settings() -> Iterator[str]:
    yield from (SETTINGS, "## Every run\n", "| Key | Default | Meaning |\n| --- | --- | --- |")
    own = [*_fields(Topology, ""), *_fields(Entry, "agents.NAME."), *_fields(Links, "links.")]
    for key, field, text in own:
        yield f"| `{key}` | {_value(_default(field))} | {text} |"
    for system in all_systems():
        yield f"\n## {' and '.join(f'`{name}`' for name in (system.name, *system.aliases))}\n"
        yield from _table(system)
    yield ""


def _table(system: System) -> Iterator[str]:
    takes_env = "env" in system.options
    presets = [read_preset(system, None, is_own) for is_own in (False, True)[: 1 + takes_env]]
    titles = ["Key", "Default", *["With `--env`"] * takes_env, "Meaning"]
    yield f"| {' | '.join(titles)} |\n|{' --- |' * len(titles)}"
    rows: dict[str, str] = {}
    for entry in presets[0]["agents"].values():
        model = pkgutil.resolve_name(entry["class"]).Settings
        for key, field, text in _fields(model, "", presets[0]["env"], takes_env):
            values = [look_up(preset, key) for preset in presets]
            values = [_default(field) if value is None else value for value in values]
            if takes_env and (key.startswith("env.") or key in [*system.probed, "play.stagger"]):
                values[1] = None
            rows.setdefault(key, f"| `{key}` | {' | '.join(map(_value, values))} | {text} |")
    yield from (rows[key] for key in sorted(rows, key=lambda key: key.partition(".")[0]))


def _fields(
    model: type[BaseModel], prefix: str, env: Any = None, takes_env: bool = False
) -> Iterator[Setting]:
    """Where `[env]` may hold one of several games, `env` is the preset's and tells which."""
    for name, field in model.model_fields.items():
        key, inner = prefix + (field.alias or name), list(_models(field.annotation))
        if key == "env":
            fitting = [
                own for own in inner if own is not External and env.keys() <= {*own.model_fields}
            ]
            inner = [External] * takes_env + fitting[:1]
        if not inner:
            yield key, field, _description(model, name) + _choices(field.annotation)
        elif get_origin(field.annotation) is not dict:
            yield from (setting for own in inner for setting in _fields(own, f"{key}."))
        elif model is not Topology:
            yield key, field, _description(model, name)


def _models(annotation: Any) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in get_args(annotation):
        yield from _models(argument)


def _choices(annotation: Any) -> str:
    annotation = getattr(annotation, "__value__", annotation)
    if get_origin(annotation) is not Literal:
        return "".join(map(_choices, get_args(annotation)))
    words = [f"`{choice}`" for choice in get_args(annotation)]
    return f" One of {', '.join(words)}." if len(words) > 1 else ""


def _default(field: FieldInfo) -> Any:
    return None if field.is_required() else field.get_default(call_default_factory=True)


def _value(value: Any) -> str:
    return "–" if value in (None, [], {}) else f"`{json.dumps(value)}`"


def _description(model: type, name: str) -> str:
    found = (_attributes(base).get(name) for base in model.__mro__ if _is_ours(base))
    if not (text := next(filter(None, found), None)):
        raise LookupError(f"the setting {model.__qualname__}.{name} needs a docstring")
    return text


def _reference() -> Iterator[str]:
    yield REFERENCE
    for package in (importlib.import_module(f"agentctl.{name}") for name in PACKAGES):
        yield f"## `{package.__name__}`\n\n{package.__doc__}\n"
        for name in sorted(package.__all__, key=str.casefold):
            found = getattr(package, name)
            if inspect.isclass(found):
                yield from _class(name, found)
            elif inspect.isfunction(found):
                yield f"### `{name}`\n\n`{_signature(_node(found))}`\n\n{_docstring(found)}\n"
            else:
                yield f"### `{name}`\n\n{', '.join(f'`{word}`' for word in sorted(found))}\n"


def _class(name: str, kind: type) -> Iterator[str]:
    """A base that is not public itself has its members listed here."""
    public = [base.__name__ for base in kind.__mro__[1:] if _is_public(base)]
    yield f"### `{name}`\n\n{_docstring(kind)}{f' It extends `{public[0]}`.' if public else ''}\n"
    members: dict[str, str] = {}
    for base in filter(_is_ours, kind.__mro__):
        if base is not kind and _is_public(base):
            break
        members = dict(_members(name, base)) | members
    yield from members.values()
    yield from [""] * bool(members)


def _members(owner: str, kind: type) -> Iterator[tuple[str, str]]:
    for node in _node(kind).body:
        if isinstance(node, ast.FunctionDef):
            marks = [ast.unparse(mark) for mark in node.decorator_list]
            is_hidden = node.name.startswith("_") and node.name not in ("__init__", "__call__")
            if not is_hidden and ("override" not in marks or ast.get_docstring(node)):
                shown = node.name if "property" in marks else _signature(node)
                shown = shown.replace("__init__", owner).removesuffix(" -> None")
                yield node.name, _item(shown, ast.get_docstring(node) or "")
    for name, text in _attributes(kind).items():
        if not name.startswith("_") and name != "model_config":
            yield name, _item(name, text)


def _item(shown: str, text: str) -> str:
    return f"- `{shown}`{': ' * bool(text)}{' '.join(text.split())}"


def _signature(node: Any) -> str:
    arguments = ast.unparse(node.args).removeprefix("self").removeprefix("cls").removeprefix(", ")
    return f"{node.name}({arguments}) -> {ast.unparse(node.returns)}"


def _docstring(found: Any) -> str:
    if not (text := ast.get_docstring(_node(found))):
        raise LookupError(f"{found.__qualname__} is public, so it needs a docstring")
    return text


@cache
def _attributes(kind: type) -> dict[str, str]:
    """Each annotated or described attribute, with the docstring that follows it."""
    found = {}
    for node, after in pairwise([*_node(kind).body, None]):
        text = " ".join(str(after.value.value).split()) if isinstance(after, ast.Expr) else ""
        if isinstance(node, ast.AnnAssign) or (isinstance(node, ast.Assign) and text):
            found[ast.unparse(getattr(node, "target", None) or node.targets[0])] = text
    return found


def _node(found: Any) -> Any:
    return ast.parse(textwrap.dedent(inspect.getsource(found))).body[0]


def _is_ours(kind: type) -> bool:
    return kind.__module__.startswith("agentctl.")


def _is_public(kind: type) -> bool:
    packages = (importlib.import_module(f"agentctl.{name}") for name in PACKAGES)
    return any(getattr(own, kind.__name__, None) is kind for own in packages)


if __name__ == "__main__":
    for name, text in pages().items():
        (HERE / name).write_text(text)
