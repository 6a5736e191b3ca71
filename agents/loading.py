"""Importing users' classes from the source that a run has stored."""

import importlib
import linecache
import sys
import sysconfig
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.util import decode_source
from pathlib import Path
from types import ModuleType
from typing import Any

from ..broker.mistakes import BadInput, suggest

_OURS = tuple(f"{Path(__file__).parents[1] / name}/" for name in ("agents", "envs", "nets"))
_NOT_THEIRS = (*_OURS, "<", sysconfig.get_path("stdlib"), sysconfig.get_path("purelib"))
_bundles: list[Path] = []  # The last is the one in use. There are several with `--on inline`.


def use_bundle(bundle: Path) -> None:
    """Makes its modules importable, in place of any of the same names from another bundle."""
    if _bundles[-1:] == [bundle]:
        return
    names, others = {path.stem for path in bundle.iterdir()}, tuple(f"{b}/" for b in _bundles)
    for name, module in list(sys.modules.items()):
        is_stored = name.partition(".")[0] in names and getattr(module, "__file__", None)
        if is_stored and str(module.__file__).startswith(others):
            del sys.modules[name]
    _bundles.append(bundle)
    sys.path[:] = [str(bundle), *(path for path in sys.path if path != str(bundle))]


def find_class[Base](target: str, base: type[Base]) -> type[Base]:
    """`package.module:Class`, or `/path/file.py:Class` for a file of the bundle in use."""
    source, _, name = target.rpartition(":")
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
    """A package's `__getattr__`, for names that bring torch or NumPy, which others do without."""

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
        raise BadInput(f"cannot {what}: {cause}{place}") from error


def _shown(file: str) -> str:
    stored = next((bundle for bundle in _bundles if file.startswith(f"{bundle}/")), None)
    return str(Path(file).relative_to(stored)) if stored else file


def extends(value: object, base: type) -> bool:
    return isinstance(value, type) and issubclass(value, base) and value is not base


def import_source(source: str) -> ModuleType:
    with trying(f"import {source}"):
        if _bundles and source.endswith(".py"):
            return _run_file(_bundles[-1] / Path(source).name, source)
        return importlib.import_module(source)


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
