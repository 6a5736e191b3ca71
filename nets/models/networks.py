"""Q-networks. Each takes a batch of the environment's own observations and returns [B, A]."""

import math
from itertools import pairwise
from typing import override

import torch
from pydantic import BaseModel, Field, PositiveInt
from torch import Tensor, nn


class NetworkSettings(BaseModel, frozen=True, allow_inf_nan=False):
    """The `[network]` table of an explorer or of Agent-0."""

    net: str | None = None
    """A class of your own, as `module:Class`. The other settings then do nothing."""
    channels: list[PositiveInt] = []
    """One block of convolution, pooling and dropout for each, on images [row, col, channel]."""
    dropout: float = Field(default=0.0, ge=0, lt=1)
    """The share that each of those blocks drops."""
    strips: bool = False
    """Strip pooling, for images with no convolution."""
    hidden: list[PositiveInt] = [64, 64]
    """The widths of the dense layers."""
    standardise: bool = True
    """Centre and scale the input by the first minibatch. Otherwise it is divided by `divide_by`."""
    divide_by: float = Field(default=1.0, gt=0)
    """What the input is divided by, if it is not standardised."""
    he_uniform: bool = False
    """Start the weights by He's uniform rule."""
    frame_stacks: bool = False
    """In an external environment, a box of four axes is a stack of pictures."""


class Input(nn.Module):
    """Observations to floats of a size that suits a network.

    Centring takes out what all observations share, such as a picture's background, which would
    otherwise swamp the few inputs that differ.
    """

    mean: Tensor
    scale: Tensor
    fitted: Tensor

    def __init__(self, shape: tuple[int, ...], settings: NetworkSettings) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(shape))
        self.register_buffer("scale", torch.tensor(1 / settings.divide_by))
        self.register_buffer("fitted", torch.tensor(not settings.standardise))

    @override
    def forward(self, observation: Tensor) -> Tensor:
        x = observation.to(torch.float32, copy=True)
        if self.training and not self.fitted and (spread := (x - x.mean(0)).std()) > 0:
            self.mean.copy_(x.mean(0))
            self.scale.copy_(1 / spread)
            self.fitted.fill_(True)
        return x.sub_(self.mean).mul_(self.scale)


class OneHot(nn.Module):
    """Columns of whole numbers to their one-hot codes, side by side."""

    starts: Tensor

    def __init__(self, sizes: list[int]) -> None:
        super().__init__()
        self.width = sum(sizes)
        self.register_buffer("starts", torch.tensor([0, *sizes[:-1]]).cumsum(0))

    @override
    def forward(self, columns: Tensor) -> Tensor:
        codes = torch.zeros(len(columns), self.width, device=columns.device)
        return codes.scatter_(1, columns + self.starts, 1.0)


class StripPooling(nn.Module):
    """An image's pixels, and the sums along each of its rows and columns.

    Through those, what is learnt at one pixel carries over to others in line with it, at a small
    part of the cost of convolution.
    """

    adder: Tensor

    def __init__(self, columns: int, channels: int) -> None:
        super().__init__()
        # A product, since torch is slow to sum an axis that has only a few channels inside it.
        self.register_buffer("adder", torch.eye(channels).repeat(columns, 1), persistent=False)

    @override
    def forward(self, image: Tensor) -> Tensor:
        rows = image.flatten(2)
        return torch.cat([x.flatten(1) for x in (rows, rows.sum(dim=1), rows @ self.adder)], dim=1)


class ChannelsFirst(nn.Module):
    @override
    def forward(self, image: Tensor) -> Tensor:
        return image.permute(0, 3, 1, 2)  # In memory they stay last, where convolution is faster.


def build_network(
    shape: tuple[int, ...],
    outputs: int,
    settings: NetworkSettings,
    categories: list[int] | None = None,
) -> nn.Sequential:
    """With `categories`, the input is columns of whole numbers, each below its entry there."""
    layers: list[nn.Module] = [OneHot(categories) if categories else Input(shape, settings)]
    shape = (sum(categories),) if categories else shape
    if settings.channels:
        layers.append(ChannelsFirst())
        for before, after in pairwise([shape[-1], *settings.channels]):
            layers += [nn.Conv2d(before, after, 3, padding=1), nn.MaxPool2d(2, ceil_mode=True)]
            layers += [nn.ReLU(), nn.Dropout(settings.dropout)]  # The same after pooling, for less.
            shape = (*(math.ceil(side / 2) for side in shape[:2]), after)
    if settings.strips and len(shape) == 3 and not settings.channels:
        layers.append(StripPooling(*shape[1:]))
        shape = (math.prod(shape) + sum(shape[:2]) * shape[-1],)
    layers += [nn.Flatten(), *dense(math.prod(shape), *settings.hidden, outputs)[:-1]]
    for layer in layers if settings.he_uniform else ():
        if isinstance(layer, nn.Conv2d | nn.Linear):
            nn.init.kaiming_uniform_(layer.weight, nonlinearity="relu")
            nn.init.zeros_(layer.get_parameter("bias"))
    return nn.Sequential(*layers)


def dense(*sizes: int) -> list[nn.Module]:
    """With a ReLU after every layer."""
    return [layer for pair in pairwise(sizes) for layer in (nn.Linear(*pair), nn.ReLU())]


def mlp(*sizes: int) -> nn.Sequential:
    return nn.Sequential(*dense(*sizes))
