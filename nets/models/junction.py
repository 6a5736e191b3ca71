"""The encoder of a car's view in Traffic Junction."""

from typing import override

import numpy as np
import torch
from torch import Tensor

from ...envs.junction.game import OWN, Rules
from ...envs.junction.roads import routes
from ...envs.spaces import Members
from .member_encoders import MemberEncoder

_CELLS = 3  # Its own, and the next two.


class CellsAhead(MemberEncoder):
    """A car's route and cell as the cells that it will come to, each a one-hot row and column."""

    table: Tensor

    def __init__(self, members: Members, rules: Rules) -> None:
        super().__init__(members, 0)
        cells, size = routes(rules.level).cells, rules.chosen.size
        codes = np.eye(size + 1, size, dtype=np.float32)[cells].reshape(*cells.shape[:2], -1)
        codes = np.pad(codes, ((0, 0), (0, _CELLS), (0, 0)))
        table = np.zeros((len(cells), size, size, _CELLS * 2 * size), np.float32)
        for route, place in np.argwhere(cells[..., 0] >= 0):
            table[route, *cells[route, place]] = codes[route, place : place + _CELLS].ravel()
        self.register_buffer("table", torch.from_numpy(table), persistent=False)
        self.features = table.shape[-1] + members.most_numbers - 3
        self.outputs = members.most_actions

    @override
    def forward(self, view: Tensor) -> Tensor:
        sizes = [OWN.index("route"), 3, self.members.most_numbers - len(OWN)]
        flags, where, counts = self.members.observed(view).split(sizes, dim=1)
        return torch.cat([self.table[where.long().unbind(1)], flags, counts / 2], dim=1)
