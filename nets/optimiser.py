"""Adam and RMSProp through torch's functional interface.

The classes of `torch.optim` import the compiler when first used, which takes as long again as
importing torch, in every learner's process.
"""

from collections.abc import Iterable
from typing import Any, Literal

import torch
from torch import Tensor
from torch.optim.adam import adam
from torch.optim.rmsprop import rmsprop

Method = Literal["adam", "rmsprop"]


class Optimiser:
    def __init__(self, parameters: Iterable[Tensor], method: Method) -> None:
        self.method = method
        self._parameters = [p for p in parameters if p.requires_grad]
        self._moments = {
            "means": [torch.zeros_like(p) for p in self._parameters],
            "squares": [torch.zeros_like(p) for p in self._parameters],
            "steps": [torch.zeros((), device=p.device) for p in self._parameters],
        }

    def descend(self, loss: Tensor, rate: float) -> None:
        parameters = self._parameters
        gradients = list(torch.autograd.grad(loss, parameters, materialize_grads=True))
        # The fused kernel pairs elements by their place in memory.
        gradients = [
            g if g.stride() == p.stride() else torch.empty_like(p).copy_(g)
            for p, g in zip(parameters, gradients, strict=True)
        ]
        means, squares, steps = self._moments.values()
        common: dict[str, Any] = {"lr": rate, "eps": 1e-8, "weight_decay": 0, "maximize": False}
        with torch.no_grad():
            if self.method == "adam":
                common |= {"beta1": 0.9, "beta2": 0.999, "amsgrad": False, "fused": True}
                adam(parameters, gradients, means, squares, [], steps, **common)
            else:
                common |= {"alpha": 0.9, "momentum": 0, "centered": False}
                rmsprop(parameters, gradients, squares, [], [], steps, **common)

    def state_dict(self) -> dict[str, list[Tensor]]:
        return self._moments

    def load_state_dict(self, state: dict[str, list[Tensor]]) -> None:
        for key, moments in self._moments.items():
            for moment, saved in zip(moments, state[key], strict=True):
                moment.copy_(saved)
