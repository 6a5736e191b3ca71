"""What stands between a `Comm` and the wire: a gate that learns, and a code of a few bits."""

from collections.abc import Callable
from typing import Any, override

import torch
from torch import Tensor, nn

from ...envs.links import MOST_LUCK


def straight_through(value: Tensor, surrogate: Tensor) -> Tensor:
    """Exactly `value`, with the gradient of `surrogate`."""
    return value.detach() + (surrogate - surrogate.detach())


class Gate(nn.Module):
    """Opens by chance in training, so that both speech and silence are tried."""

    def __init__(self, features: int) -> None:
        super().__init__()
        self.urge = nn.Linear(features, 1)
        nn.init.constant_(self.urge.bias, 2)  # Talk must first be of use.

    @override
    def forward(self, f: Tensor, luck: Tensor) -> tuple[Tensor, Tensor]:
        """The chance that it opens, and whether it does. Each is [R], as `luck` is."""
        chance = self.urge(f).float().sigmoid().squeeze(1)
        return chance, chance * (MOST_LUCK + 1) > luck


class Code(nn.Module):
    """From a message to bits, as -1 and 1, and back. One of as many numbers gives its signs."""

    def __init__(self, size: int, bits: int) -> None:
        super().__init__()
        self.write = nn.Identity() if size == bits else nn.Linear(size, bits, bias=False)
        self.read = nn.Identity() if size == bits else nn.Linear(bits, size)
        self._centres = size != bits

    @override
    def forward(self, message: Tensor) -> Tensor:
        # Features are mostly positive, so at first most bits would be the same for every message.
        x = self.write(message - message.mean(dim=1, keepdim=True) if self._centres else message)
        return straight_through((x > 0).to(x.dtype) * 2 - 1, x.tanh())


def as_if_heard(context: Tensor, unsent: Tensor, listen: Callable[[Tensor], Tensor]) -> Tensor:
    """`context`, with a gradient for the messages behind closed gates too.

    A receiver leaves out what it has not heard, so nothing would tell a gate to open again. They
    get the gradient that `listen` gives them, which hears every message.
    """
    alone = unsent.detach().requires_grad_()
    return _AsIfHeard.apply(context, unsent, (listen(alone), alone))  # pyright: ignore[reportReturnType]


class _AsIfHeard(torch.autograd.Function):
    @staticmethod
    @override
    def forward(ctx: Any, context: Tensor, unsent: Tensor, graph: tuple[Tensor, Tensor]) -> Tensor:
        ctx.graph = graph
        return context.view_as(context)

    @staticmethod
    @override
    def backward(ctx: Any, *gradients: Any) -> Any:
        context, alone = ctx.graph
        [unsent] = torch.autograd.grad(context, alone, gradients, materialize_grads=True)
        return gradients[0], unsent, None
