"""All that it takes to build one agent in a new process, and the building of it."""

import importlib
import linecache
import sys
import traceback
from importlib.util import decode_source
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel

from ..broker.mistakes import BadInput, suggest
from .settings import Section, check_keys, merge, parse

if TYPE_CHECKING:
    from .agent import Agent


class Spec(Section):
    name: str
    role: str
    """The name of its entry in the topology."""
    target: str
    """`/path/file.py:Class` or `package.module:Class`."""
    bundle: str | None = None
    """The folder under the run's `code/` that holds the user's source."""
    origins: dict[str, str] = {}  # noqa: RUF012
    """Where each file or package in the bundle was read from."""
    device: str | None = None
    threads: int = 1
    settings: dict[str, Any] = {}  # noqa: RUF012
    offered: dict[str, Any] = {}  # noqa: RUF012
    """Settings that the class takes if it declares them: shared sections, or a predecessor's."""

    @property
    def class_name(self) -> str:
        """The target without its folders."""
        return self.target.rpartition("/")[2]

    def load(self, code: Path) -> tuple[type["Agent"], BaseModel]:
        """Imports the class, from the stored source if it has any, and checks its settings."""
        from .agent import Agent

        source, _, name = self.target.rpartition(":")
        module = self._import(source, code)
        found = getattr(module, name, None)
        if found is None:
            classes = [key for key, value in vars(module).items() if _extends(value, Agent)]
            raise BadInput(f"{source} has no class {name}. {suggest(name, classes)}")
        if not _extends(found, Agent):
            raise BadInput(f"{self.class_name} must extend agentctl.agents.Agent")
        if not _extends(found.Settings, BaseModel):
            raise BadInput(f"{name}.Settings must extend pydantic.BaseModel")
        return found, self._check_settings(found.Settings)

    def _check_settings(self, model: type[BaseModel]) -> BaseModel:
        taken = {key: value for key, value in self.offered.items() if key in model.model_fields}
        prefix = f"agents.{self.role}.settings."
        check_keys(model, self.settings, prefix)
        return parse(model, merge(taken, self.settings), "" if taken else prefix)

    def _import(self, source: str, code: Path) -> ModuleType:
        bundle = code / (self.bundle or "")
        if self.bundle and str(bundle) not in sys.path:
            sys.path.insert(0, str(bundle))
        try:
            if source.endswith(".py"):
                return _run_file(bundle / Path(source).name, source)
            return importlib.import_module(source)
        except Exception as error:
            frames = traceback.extract_tb(error.__traceback__)
            places = [f" ({f.filename}, line {f.lineno})" for f in frames if f.name == "<module>"]
            cause = f"{type(error).__name__}: {error}{places[-1] if places else ''}"
            raise BadInput(f"cannot import {source}: {cause}") from error


def _extends(value: Any, base: type) -> bool:
    return isinstance(value, type) and issubclass(value, base) and value is not base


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
