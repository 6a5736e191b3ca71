"""What a member remembers from step to step of an episode."""

from typing import override

import torch
from torch import Tensor, nn

from ...envs.spaces import ALIVE, CLOCK


class Gru(nn.Module):
    """Its state is cleared when an episode begins, and while the member is not in the game."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.cell = nn.GRUCell(size, size)

    @override
    def forward(self, x: Tensor, view: Tensor, start: Tensor) -> Tensor:
        """The state after each row. Rows run over G games, T steps and n members, in that order,
        and `start` [G, n, size] is the state before the first step."""
        games, members, size = start.shape
        shape = games, len(x) // max(games * members, 1) or 1, members
        columns = x.float(), view[:, CLOCK, None] > 0, view[:, ALIVE, None] > 0
        by_step = (column.unflatten(0, shape).transpose(0, 1).flatten(1, 2) for column in columns)
        state, states = start.flatten(0, 1), []
        for x_t, goes_on_t, alive_t in zip(*by_step, strict=True):
            states.append(state := self.cell(x_t, state * goes_on_t) * alive_t)
        return torch.stack(states).unflatten(1, (games, members)).transpose(0, 1).reshape(-1, size)
