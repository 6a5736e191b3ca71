"""Importing users' classes from the source that a run has stored."""

import importlib
import linecache
import sys
import traceback
from importlib.util import decode_source
from pathlib import Path
from types import ModuleType
from typing import TypeVar

from ..broker.mistakes import BadInput, suggest

Base = TypeVar("Base")
_bundle: Path | None = None


def use_bundle(bundle: Path) -> None:
    """Makes its modules importable, in place of those of another run loaded into this process."""
    global _bundle
    if _bundle == bundle:
        return
    if _bundle:
        sys.path[:] = [path for path in sys.path if path != str(_bundle)]
        for name, module in list(sys.modules.items()):
            if str(vars(module).get("__file__")).startswith(f"{_bundle}/"):
                del sys.modules[name]
    _bundle = bundle
    sys.path.insert(0, str(bundle))


def find_class(target: str, base: type[Base]) -> type[Base]:
    """`package.module:Class`, or `/path/file.py:Class` for a file of the bundle in use."""
    source, _, name = target.rpartition(":")
    module = _import(source)
    if (found := getattr(module, name, None)) is None:
        classes = [key for key, value in vars(module).items() if extends(value, base)]
        raise BadInput(f"{source} has no class {name}. {suggest(name, classes)}")
    if not extends(found, base):
        package = ".".join(base.__module__.split(".")[:2])
        raise BadInput(f"{name} must extend {package}.{base.__name__}")
    return found


def extends(value: object, base: type) -> bool:
    return isinstance(value, type) and issubclass(value, base) and value is not base


def _import(source: str) -> ModuleType:
    try:
        if _bundle and source.endswith(".py"):
            return _run_file(_bundle / Path(source).name, source)
        return importlib.import_module(source)
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        places = [f" ({f.filename}, line {f.lineno})" for f in frames if f.name == "<module>"]
        cause = f"{type(error).__name__}: {error}{places[-1] if places else ''}"
        raise BadInput(f"cannot import {source}: {cause}") from error


def _run_file(stored: Path, original: str) -> ModuleType:
    """Runs the stored copy under the original's path, for tracebacks and `__file__`."""
    text = decode_source(stored.read_bytes())
    linecache.cache[original] = (len(text), None, text.splitlines(keepends=True), original)
    # A file named like a module that is already loaded, such as `signal.py`, must not replace it.
    module = ModuleType(stored.stem if stored.stem not in sys.modules else f"{stored.stem}_agents")
    module.__file__ = original
    sys.modules[module.__name__] = module
    exec(compile(text, original, "exec"), vars(module))
    return module
