"""Importing users' classes from the source that a run has stored."""

import importlib
import sys
import sysconfig
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from types import FrameType, ModuleType
from typing import Any

from ...broker.errors import BadInput, suggest
from . import given
from .bundles import Bundle

_OURS = tuple(f"{Path(__file__).parents[2] / name}/" for name in ("agents", "envs", "nets"))
_LAUNCH = f"{Path(__file__).parents[2] / 'launch'}/"
_NOT_THEIRS = (*_OURS, _LAUNCH, "<", sysconfig.get_path("stdlib"), sysconfig.get_path("purelib"))
_PETTINGZOO = (1, 28)


def use_bundle(folder: Path) -> None:
    """From now on its modules are imported afresh, in place of any from another bundle."""
    Bundle(folder).activate()


def find_class[Base](target: str, base: type[Base]) -> type[Base]:
    """`package.module:Class`, or `/path/file.py:Class` for a file of the bundle in use."""
    source, _, name = target.rpartition(":")
    if (found := given.classes.get(target)) is None:
        module = import_source(source)
        if (found := getattr(module, name, None)) is None:
            classes = [key for key, value in vars(module).items() if extends(value, base)]
            raise BadInput(f"{source} has no class {name}. {suggest(name, classes)}")
    if not extends(found, base):
        package = ".".join(base.__module__.split(".")[:2])
        raise BadInput(f"{name} must extend {package}.{base.__name__}")
    return found


def find(target: str) -> Any:
    """Anything that `package.module:name` names."""
    source, _, name = target.rpartition(":")
    module = import_source(source)
    if not hasattr(module, name):
        public = [key for key, value in vars(module).items() if callable(value) and key[0] != "_"]
        raise BadInput(f"{source} has no {name}. {suggest(name, public)}")
    return getattr(module, name)


def lazily(package: str, **modules: str) -> Callable[[str], Any]:
    """A package's `__getattr__`, which imports each name's module, and so torch, on first use."""

    def find(name: str) -> Any:
        if name not in modules:
            raise AttributeError(name)
        return getattr(importlib.import_module(f"{package}.{modules[name]}"), name)

    return find


@contextmanager
def trying(what: str) -> Iterator[None]:
    """Any exception becomes one line that says `what` failed, why, and where in a user's code."""
    try:
        yield
    except BadInput:
        raise
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        theirs = [f for f in frames if not f.filename.startswith(_NOT_THEIRS)]
        place = f" ({_shown(theirs[-1].filename)}, line {theirs[-1].lineno})" if theirs else ""
        is_ours = type(error) is ValueError and frames[-1].filename.startswith(_OURS)
        cause = str(error) if is_ours else f"{type(error).__name__}: {error}"
        raise BadInput(f"cannot {what}: {cause}{place}{_if_pettingzoo_is_old(error)}") from error


def place_in(frame: FrameType) -> str:
    """The line of a user's code that a stack is on or, if it has none, its innermost line."""
    frames = traceback.extract_stack(frame)
    hooks = [n for n, f in enumerate(frames) if f.filename == f"{_OURS[0]}runtime/runner.py"]
    frames = frames[hooks[0] if hooks else 0 :]
    last = ([f for f in frames if not f.filename.startswith(_NOT_THEIRS)] or frames)[-1]
    return f"{Path(last.filename).name}, line {last.lineno}, in {last.name}: {last.line}"


def _if_pettingzoo_is_old(error: Exception) -> str:
    """Its newer releases refuse Python 3.15, where pip silently takes an old one."""
    module = error.name if isinstance(error, ImportError) else None
    owner = getattr(error.obj, "__name__", None) if isinstance(error, AttributeError) else None
    if str(module or owner).partition(".")[0] != "pettingzoo":
        return ""
    from importlib.metadata import version

    found = version("pettingzoo")
    if tuple(map(int, found.split(".")[:2])) >= _PETTINGZOO:
        return ""
    return (
        f". It may need a newer PettingZoo than {found}, the last that installs on Python 3.15. "
        "Install agentctl on Python 3.14: make up PYTHON=python3.14"
    )


def _shown(file: str) -> str:
    return file.removeprefix(f"{Bundle.active.folder}/") if Bundle.active else file


def extends(value: object, base: type) -> bool:
    return isinstance(value, type) and issubclass(value, base) and value is not base


def import_source(source: str) -> ModuleType:
    with trying(f"import {source}"), _without_arguments():
        if Bundle.active and source.endswith(".py"):
            return Bundle.active.run_file(source)
        return importlib.import_module(source)


@contextmanager
def _without_arguments() -> Iterator[None]:
    """A module may parse flags as it is imported, and this program's are not meant for it."""
    arguments, sys.argv = sys.argv, sys.argv[:1]
    try:
        yield
    finally:
        sys.argv = arguments
