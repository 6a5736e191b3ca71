"""From one member's view to the features that a team's network starts from. Shapes: R rows."""

from collections.abc import Callable
from typing import override

import numpy as np
import torch
from torch import Tensor, nn

from ...envs.spaces import ALIVE, INDEX, Members
from .encoders import SpaceEncoder


class MemberEncoder(nn.Module):
    """Called with views [R, width], it returns [R, features]."""

    features: int
    outputs: int
    located = 0
    """How many of the last features are the member's position."""

    def __init__(self, members: Members, state_size: int) -> None:
        super().__init__()
        self.members, self.state_size = members, state_size

    def fit(self, sample: Callable[[], np.ndarray]) -> None:
        """Sets any scales that it has. `sample` gives views [N, steps, width] from random play."""

    def actions(self, outputs: Tensor, view: Tensor) -> Tensor:
        """The network's outputs [R, outputs] as one number for each action, [R, A]."""
        return outputs


class KindEncoder(MemberEncoder):
    """Members with the same spaces are of one kind. Each kind has its own encoder, and its own
    part of the features and the outputs. The rest of the network, and the talk, are shared."""

    kinds: Tensor
    one_hot: Tensor

    def __init__(self, members: Members, state_size: int, frame_stacks: bool) -> None:
        super().__init__(members, state_size)
        firsts = [members.spaces.index(own) for own in members.spaces]
        self._firsts = sorted(set(firsts))
        kinds = torch.tensor([self._firsts.index(first) for first in firsts])
        self.register_buffer("kinds", kinds, persistent=False)
        self.register_buffer("one_hot", torch.eye(len(members)), persistent=False)
        encoders = [SpaceEncoder(members.spaces[first][0], frame_stacks) for first in self._firsts]
        self.readers = nn.ModuleList(encoders)  # Stored weights have this name.
        self.outputs = len(encoders) * members.most_actions
        self.features = sum(encoder.features for encoder in encoders) + len(members)

    @override
    def fit(self, sample: Callable[[], np.ndarray]) -> None:
        views = sample()
        for kind, (encoder, first) in enumerate(zip(self.readers, self._firsts, strict=True)):
            own = views[self.kinds.numpy() == kind].reshape(-1, self.members.width)
            assert isinstance(encoder, SpaceEncoder)
            encoder.fit(self.members.observed(own[own[:, ALIVE] > 0], first))

    @override
    def forward(self, view: Tensor) -> Tensor:
        index = view[:, INDEX].long()
        each = zip(self.readers, self._firsts, strict=True)
        parts = [encoder(self.members.observed(view, first)) for encoder, first in each]
        if len(parts) > 1:
            parts = [part * (self.kinds[index, None] == kind) for kind, part in enumerate(parts)]
        return torch.cat([*parts, self.one_hot[index]], dim=1)

    @override
    def actions(self, outputs: Tensor, view: Tensor) -> Tensor:
        if len(self.readers) == 1:
            return outputs
        by_kind = outputs.unflatten(1, (len(self.readers), self.members.most_actions))
        return by_kind[torch.arange(len(view)), self.kinds[view[:, INDEX].long()]]
