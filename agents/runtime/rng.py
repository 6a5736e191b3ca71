"""An agent's random generators: its own, and the global ones of `random`, NumPy and torch."""

import importlib.util
import random
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any, ClassVar

import numpy as np

from ...broker.protocol.arrays import copy_rng


class Generators:
    """Seeds all of them from the run's seed and the agent's name.

    Torch is seeded when it is first imported, however late that is, after a call of `on_torch`.
    """

    def __init__(
        self, seed: int, name: str, device: str, on_torch: Callable[[], None] = lambda: None
    ) -> None:
        own, shared = np.random.SeedSequence([seed, *name.encode()]).spawn(2)
        self.rng = np.random.default_rng(own)
        self._device, self._on_torch = device, on_torch
        self._seeds = list(map(int, shared.generate_state(3)))
        self._globals: dict[str, Any] = {}
        self.install()

    def install(self) -> None:
        """Sets the global generators to the state that was last kept or loaded, or else seeds."""
        state = self._globals
        if state:
            random.setstate(state["python"])
            np.random.set_state(state["numpy"])
        else:
            random.seed(self._seeds[0])
            np.random.seed(self._seeds[1])
        _TorchImport.then(self._install_torch)

    def keep(self) -> None:
        """Takes the state of the global generators, for another agent to use them meanwhile."""
        self._globals |= global_state(self._device)

    def state_dict(self) -> dict[str, Any]:
        self.keep()
        return {"own": self.rng} | self._globals

    def load_state_dict(self, state: dict[str, Any]) -> None:
        copy_rng(self.rng, state.pop("own"))
        self._globals = state
        self.install()

    def _install_torch(self, torch: Any) -> None:
        self._on_torch()
        if "torch" in self._globals:
            _set_torch_state(torch, self._globals, self._device)
        else:
            torch.manual_seed(self._seeds[2])


class _TorchImport:
    """An entry of `sys.meta_path` that finds nothing itself, and acts once torch has loaded."""

    waiting: ClassVar[Callable[[Any], None] | None] = None

    @classmethod
    def then(cls, act: Callable[[Any], None]) -> None:
        if torch := sys.modules.get("torch"):
            act(torch)
            return
        cls.waiting = act
        if cls not in sys.meta_path:
            sys.meta_path.insert(0, cls)

    @classmethod
    def find_spec(cls, name: str, *_: Any) -> ModuleSpec | None:
        if name != "torch":
            return None
        sys.meta_path.remove(cls)
        try:
            spec: Any = importlib.util.find_spec(name)
        finally:
            sys.meta_path.insert(0, cls)  # The caller may only be asking whether it exists.

        def load_then_act(module: ModuleType) -> None:
            load(module)
            if cls.waiting:
                cls.waiting(module)

        if spec:
            load, spec.loader.exec_module = spec.loader.exec_module, load_then_act
        return spec


def global_state(device: str) -> dict[str, Any]:
    state = {"python": random.getstate(), "numpy": np.random.get_state()}
    if torch := sys.modules.get("torch"):
        # As arrays, so that a successor with no use for torch need not import it.
        state["torch"] = torch.get_rng_state().numpy()
        if device != "cpu":
            state["cuda"] = torch.cuda.get_rng_state(device).numpy()
    return state


def set_global_state(state: dict[str, Any], device: str) -> None:
    """Restores the calling program's global generators after an inline run."""
    _TorchImport.waiting = None
    random.setstate(state["python"])
    np.random.set_state(state["numpy"])
    if (torch := sys.modules.get("torch")) and "torch" in state:
        _set_torch_state(torch, state, device)


def _set_torch_state(torch: Any, state: dict[str, Any], device: str) -> None:
    torch.set_rng_state(torch.from_numpy(state["torch"]))
    if device != "cpu" and "cuda" in state:
        torch.cuda.set_rng_state(torch.from_numpy(state["cuda"]), device)
