"""From rows made by Gymnasium's `flatten` to a network's features, whatever their space."""

from functools import partial
from typing import Any, override

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor, nn

from ...envs.parts import Space, leaves, parts
from ...envs.spaces import row_type

_LEAST_SIDE = 16  # A smaller picture is read as a vector.


class SpaceEncoder(nn.Module):
    """Pictures pass through convolutions. Numbers are standardised, and one-hot codes are kept."""

    mean: Tensor
    scale: Tensor

    def __init__(self, space: Space, frame_stacks: bool = False) -> None:
        """With `frame_stacks`, a box of four axes is several pictures, and not a vector."""
        super().__init__()
        self._leaves = leaves(space)
        self._widths = [spaces.flatdim(leaf) for leaf in self._leaves]
        self.parts = nn.ModuleList(_part(leaf, frame_stacks) for leaf in self._leaves)
        # Large numbers that differ little, such as times, are centred before they lose precision.
        dtype = torch.float64 if row_type(space) == np.float64 else torch.float32
        self.register_buffer("mean", torch.zeros(sum(self._widths), dtype=dtype))
        self.register_buffer("scale", torch.ones(sum(self._widths), dtype=dtype))
        self.features: int = self(self.mean[None]).shape[1]

    def fit(self, sample: np.ndarray) -> None:
        columns = (torch.tensor(sample).to(self.mean), self.mean, self.scale)
        pieces = zip(self._leaves, *(x.split(self._widths, -1) for x in columns), strict=True)
        for leaf, values, mean, scale in pieces:
            if isinstance(leaf, spaces.Box) and len(values):
                mean.copy_(values.mean(0))
                spread = (values - mean).square().mean(0).sqrt()
                overall = float(spread.square().mean().sqrt()) or 1.0
                # A number that random play hardly moves may move a lot in good play.
                alike = leaf.dtype == np.uint8 or len(leaf.shape) > 1
                scale.copy_(1 / spread.where((spread > 1e-6) & (not alike), overall))

    @override
    def forward(self, rows: Tensor) -> Tensor:
        x = (rows - self.mean).mul_(self.scale).float()
        if len(self._widths) == 1:
            return next(iter(self.parts))(x)
        pieces = zip(self.parts, x.split(self._widths, dim=1), strict=True)
        return torch.cat([part(piece) for part, piece in pieces], dim=1)


class Squash(nn.Module):
    """Leaves small numbers as they are, and keeps those far beyond the sample within bounds."""

    @override
    def forward(self, x: Tensor) -> Tensor:
        return x.clamp(-1e6, 1e6).asinh()


class Picture(nn.Module):
    """Convolutions over [row, col]. Channels may come before or after, and frames first."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        super().__init__()
        self._shape = (1, 1, *shape)[-4:]
        self._channels_last = self._shape[3] < self._shape[1]
        frames, *sides = self._shape
        channels = frames * sides.pop(2 if self._channels_last else 0)
        side, layers = max(shape), []
        if side > 128:
            layers.append(nn.AvgPool2d(stride := -(-side // 128), ceil_mode=True))
            side, sides = side // stride, [-(-own // stride) for own in sides]
        for width in (16, 32, 32, 32):
            if side > 6:
                stride = 4 if side >= 64 else 2
                # A side of a narrow picture that is down to one pixel is left as it is.
                each = [(2 * stride, stride, stride - 1) if own > 1 else (1, 1, 0) for own in sides]
                kernel, strides, padding = zip(*each, strict=True)
                layers += [nn.Conv2d(channels, width, kernel, strides, padding), nn.ReLU()]
                side, channels = side // stride, width
                sides = [max(own - 2, 0) // stride + 1 for own in sides]
        self.layers = nn.Sequential(*layers, nn.Flatten())

    @override
    def forward(self, rows: Tensor) -> Tensor:
        image = rows.unflatten(1, self._shape)
        return self.layers((image.movedim(4, 2) if self._channels_last else image).flatten(1, 2))


def take_rows(net: nn.Module, space: Space) -> nn.Module:
    """Lets a network for batches of `space` take rows. Its `state_dict` stays as it is."""
    net.register_forward_pre_hook(partial(_unflatten_input, space))
    return net


def unflatten(space: Space, rows: Tensor) -> Any:
    """Boxes as float32, discrete values as int64, and the space's own dicts and tuples of them."""
    if own := parts(space):
        widths = list(map(spaces.flatdim, own.values()))
        pieces = map(unflatten, own.values(), rows.split(widths, dim=1), strict=True)
        is_dict = isinstance(space, spaces.Dict)
        return dict(zip(own, pieces, strict=True)) if is_dict else tuple(pieces)
    if isinstance(space, spaces.Discrete):
        return rows.argmax(dim=1) + int(space.start)
    if isinstance(space, spaces.MultiDiscrete):
        codes = rows.split(space.nvec.ravel().tolist(), dim=1)
        values = torch.stack([code.argmax(dim=1) for code in codes], dim=1)
        return values.view(-1, *space.shape) + torch.as_tensor(space.start, device=rows.device)
    return rows.reshape(len(rows), *(space.shape or ())).float()


def _unflatten_input(space: Space, net: nn.Module, inputs: tuple[Any, ...]) -> tuple[Any, ...]:
    return (unflatten(space, inputs[0]),)


def _part(leaf: Space, frame_stacks: bool) -> nn.Module:
    if not isinstance(leaf, spaces.Box):
        return nn.Identity()
    is_picture = 2 <= len(leaf.shape) <= 3 + frame_stacks and sorted(leaf.shape)[-2] >= _LEAST_SIDE
    return Picture(leaf.shape) if is_picture else Squash()
