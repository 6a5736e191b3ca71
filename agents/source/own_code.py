"""Finding the user's classes and functions by the names in messages and saved state."""

import importlib
import sys
from types import FunctionType, ModuleType
from typing import Any

from ...broker.protocol.records import in_module, module_name, trust_package
from .bundles import Bundle


class OwnCode:
    """The stored source, and the installed package that an agent's class comes from, if any."""

    def __init__(self, kind: type, bundle: Bundle | None) -> None:
        self.bundle = bundle
        self._found: dict[str, ModuleType] = {}
        modules = [base.__module__ for base in kind.__mro__ if hasattr(base, "on_inform")]
        self._mains = [sys.modules[name] for name in modules if name in sys.modules]
        self._packages = {name.partition(".")[0] for name in modules} - {"agentctl"}
        self._stored = bundle.names - sys.stdlib_module_names if bundle else set()
        for package in self._packages:
            trust_package(package)

    def owns(self, value: Any) -> bool:
        """Whether a class or a function was defined in this code."""
        package = str(getattr(value, "__module__", None)).partition(".")[0]
        return package in self._packages or package in self._stored

    def modules(self) -> list[ModuleType]:
        mains = [module for module in self._mains if not module.__name__.startswith("agentctl.")]
        return list(dict.fromkeys([*mains, *(self.bundle.modules() if self.bundle else ())]))

    def find(self, name: str, may_import: bool = False) -> Any:
        """What `module:qualified.name` names, or None.

        If that module is not here, another's class of that name will do, as after a swap from
        `v1.py` to `v2.py`.
        """
        module, _, qualified = name.partition(":")
        named = self._found.get(module) or self._module(module, may_import)
        if named:
            self._found[module] = named
        for place in [named] if named else self.modules():
            found = in_module(place, qualified)
            if isinstance(found, type | FunctionType) and self.owns(found):
                return found
        return None

    def _module(self, name: str, may_import: bool) -> ModuleType | None:
        for module in self.modules():
            if module_name(module.__name__) == name:
                return module
        if name.partition(".")[0] not in self._packages | self._stored:
            return None
        if name in sys.modules or not may_import or name.endswith("__main__"):
            return sys.modules.get(name)
        try:
            return importlib.import_module(name)
        except ModuleNotFoundError:
            return None
