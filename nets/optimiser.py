"""Adam and RMSProp through torch's functional interface, and Muon for hidden layers.

The classes of `torch.optim` import the compiler when first used, which takes as long again as
importing torch, in every learner's process.
"""

from collections.abc import Iterable
from itertools import compress
from typing import Any, Literal

import torch
from torch import Tensor
from torch.optim.adam import adam
from torch.optim.rmsprop import rmsprop

type Method = Literal["adam", "rmsprop", "muon"]
_LEAST_HIDDEN = 32  # Narrower matrices are taken for output layers, which Muon does not suit.


class Optimiser:
    def __init__(
        self, parameters: Iterable[Tensor], method: Method, clip: float | None = None
    ) -> None:
        self.method, self._clip = method, clip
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
        if self._clip:
            norm = torch.nn.utils.get_total_norm(gradients)
            gradients = [g * (self._clip / norm).clamp(max=1) for g in gradients]
        means, squares, steps = self._moments.values()
        common: dict[str, Any] = {"lr": rate, "eps": 1e-8, "weight_decay": 0, "maximize": False}
        with torch.no_grad():
            if self.method == "muon":
                hidden = [p.ndim == 2 and min(p.shape) >= _LEAST_HIDDEN for p in parameters]
                for layer in compress(zip(parameters, gradients, means, strict=True), hidden):
                    _muon(*layer, rate)
                groups = (parameters, gradients, means, squares, steps)
                rest = [not is_hidden for is_hidden in hidden]
                parameters, gradients, means, squares, steps = (
                    list(compress(g, rest)) for g in groups
                )
            if self.method != "rmsprop":
                common |= {"beta1": 0.9, "beta2": 0.999, "amsgrad": False, "fused": True}
                adam(parameters, gradients, means, squares, [], steps, **common)
            else:
                common |= {"alpha": 0.9, "momentum": 0, "centered": False}
                rmsprop(parameters, gradients, squares, [], [], steps, **common)

    def has_moved(self, parameter: Tensor) -> bool:
        """Whether it has had any gradient. One that is frozen needs none."""
        moments = zip(
            self._parameters, self._moments["means"], self._moments["squares"], strict=True
        )
        return all(mean.any() or square.any() for own, mean, square in moments if own is parameter)

    def state_dict(self) -> dict[str, list[Tensor]]:
        return self._moments

    def load_state_dict(self, state: dict[str, list[Tensor]]) -> None:
        for key, moments in self._moments.items():
            for moment, saved in zip(moments, state[key], strict=True):
                moment.copy_(saved)


def _muon(weight: Tensor, gradient: Tensor, momentum: Tensor, rate: float) -> None:
    """Jordan et al., 2024: a step along the momentum with its singular values all brought near 1.

    It is scaled to be about as large as Adam's, so that the two share a rate.
    """
    x = gradient.lerp(momentum.lerp_(gradient, 0.05), 0.95)
    tall = x.shape[0] > x.shape[1]
    x = (x.T if tall else x) / (x.norm() + 1e-7)
    for _ in range(5):
        gram = x @ x.T
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    weight.sub_(x.T if tall else x, alpha=rate * 0.2 * max(weight.shape) ** 0.5)
