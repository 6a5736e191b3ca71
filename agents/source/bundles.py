"""The source that a run has stored, imported apart from any other version of it.

One process may hold several versions: inline agents do, and so does a program that loads the
policies of two runs. `sys.modules` has room for one at a time, so each activation swaps them.
"""

import builtins
import linecache
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import decode_source
from pathlib import Path
from types import ModuleType
from typing import Any, ClassVar

_plain_import = builtins.__import__


class Bundle:
    """One import of a folder of stored source. While it is active, imports find its modules."""

    active: ClassVar[Bundle | None] = None

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.names = {path.stem for path in folder.iterdir()} - {"__pycache__"}
        self._imported: set[str] = set()
        self._inactive_modules: dict[str, ModuleType] = {}

    def activate(self) -> None:
        if (before := Bundle.active) is self:
            return
        if before:
            before._deactivate()
        Bundle.active = self
        sys.modules.update(self._inactive_modules)
        sys.path.insert(0, str(self.folder))  # For the workers of `multiprocessing`.
        sys.meta_path.insert(sys.meta_path.index(PathFinder), self)

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        """Python's own search, which also marks the module as this bundle's."""
        if name.partition(".")[0] not in self.names:
            return None
        if spec := PathFinder.find_spec(name, path or [str(self.folder)]):
            spec.loader_state = self
            self._imported.add(name)
        return spec

    def modules(self) -> list[ModuleType]:
        """Those that have been imported so far."""
        self.activate()
        return [sys.modules[name] for name in sorted(self._imported) if name in sys.modules]

    def run_file(self, original: str) -> ModuleType:
        """Runs the stored copy under the original's path, for tracebacks and `__file__`."""
        stored = self.folder / Path(original).name
        text = decode_source(stored.read_bytes())
        linecache.cache[original] = (len(text), None, text.splitlines(keepends=True), original)
        # A file named like a module that is already loaded, such as `signal.py`, must not hide it.
        name = f"{stored.stem}_agents" if stored.stem in sys.modules else stored.stem
        module = sys.modules[name] = ModuleType(name)
        module.__file__, module.__spec__ = original, ModuleSpec(name, None, loader_state=self)
        self._imported.add(name)
        exec(compile(text, original, "exec"), vars(module))
        return module

    def _deactivate(self) -> None:
        self._inactive_modules = {n: sys.modules.pop(n) for n in self._imported if n in sys.modules}
        sys.path[:] = [path for path in sys.path if path != str(self.folder)]
        sys.meta_path[:] = [finder for finder in sys.meta_path if finder is not self]
        builtins.__import__ = _import_from_own_bundle


def _import_from_own_bundle(name: str, globals: Any = None, *more: Any, **named: Any) -> Any:
    """A lazy import, or one inside a function, may run long after its bundle was loaded."""
    spec = globals.get("__spec__") if isinstance(globals, dict) else None
    if isinstance(bundle := getattr(spec, "loader_state", None), Bundle):
        bundle.activate()
    return _plain_import(name, globals, *more, **named)
