"""Remembering what a frozen network made of each observation."""

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

MOST_BYTES = 16 << 20
_LEAST_BATCH = 8  # Fewer rows get another kernel, which rounds otherwise than for a minibatch.


class Memo:
    """Its owner clears it whenever the network changes.

    It is saved with the learner, as the last bits of an output may depend on the batch around it.
    """

    def __init__(self) -> None:
        self.clear()

    def clear(self) -> None:
        self._rows: dict[bytes, int] = {}
        self._outputs = torch.zeros(0)

    def recall(self, observations: np.ndarray, compute: Callable[[np.ndarray], Tensor]) -> Tensor:
        """What `compute` gives, which is called only on the observations that are new."""
        keys = [observation.tobytes() for observation in observations]
        if len(self._rows) * len(keys[0]) + self._outputs.nbytes > MOST_BYTES:
            self.clear()
        if new := {key: place for place, key in enumerate(keys) if key not in self._rows}:
            places = np.resize(list(new.values()), max(len(new), _LEAST_BATCH))
            self._outputs = torch.cat([self._outputs, compute(observations[places])[: len(new)]])
            self._rows.update(zip(new, itertools.count(len(self._rows))))
        rows = np.array([self._rows[key] for key in keys])
        return self._outputs.index_select(0, torch.from_numpy(rows))

    def state_dict(self) -> dict[str, Any]:
        return {"keys": list(self._rows), "outputs": self._outputs}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._rows = dict(zip(state["keys"], itertools.count()))
        self._outputs = state["outputs"]
