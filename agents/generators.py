"""An agent's random generators: its own, and the global ones of `random`, NumPy and torch."""

import random
import sys
from typing import Any

import numpy as np

from .state import restore


class Generators:
    """Seeds all of them from the run's seed and the agent's name."""

    def __init__(self, seed: int, name: str, device: str) -> None:
        own, shared = np.random.SeedSequence([seed, *name.encode()]).spawn(2)
        self.rng = np.random.default_rng(own)
        self._device = device
        for_python, for_numpy, for_torch = map(int, shared.generate_state(3))
        random.seed(for_python)
        np.random.seed(for_numpy)
        if torch := sys.modules.get("torch"):
            torch.manual_seed(for_torch)

    def state_dict(self) -> dict[str, Any]:
        return {"own": self.rng} | global_state(self._device)

    def load_state_dict(self, state: dict[str, Any]) -> None:
        restore(self.rng, state["own"])
        set_global_state(state, self._device)


def global_state(device: str) -> dict[str, Any]:
    state = {"python": random.getstate(), "numpy": np.random.get_state()}
    if torch := sys.modules.get("torch"):
        # As arrays, so that a successor with no use for torch need not import it.
        state["torch"] = torch.get_rng_state().numpy()
        if device != "cpu":
            state["cuda"] = torch.cuda.get_rng_state(device).numpy()
    return state


def set_global_state(state: dict[str, Any], device: str) -> None:
    random.setstate(state["python"])
    np.random.set_state(state["numpy"])
    if (torch := sys.modules.get("torch")) and "torch" in state:
        torch.set_rng_state(torch.from_numpy(state["torch"]))
        if device != "cpu" and "cuda" in state:
            torch.cuda.set_rng_state(torch.from_numpy(state["cuda"]), device)
