"""Encoders of a member's view: combat's, plain or as a picture, and an external game's."""

from typing import override

import numpy as np
import torch
from torch import Tensor, nn

from ...envs.adapters.roster import ALIVE, CLOCK, INDEX, Roster
from ...envs.combat.game import ATTACK, OWN, Rules
from ...nets.models.encoders import Reader
from ...nets.models.team import Senses


class Flat(Senses):
    """Every number of the observation, scaled, and one output for each action."""

    scale: Tensor

    def __init__(self, rules: Rules) -> None:
        super().__init__()
        self.rules, self.width = rules, rules.observation_size + rules.actions
        self.features, self.outputs = rules.observation_size, rules.actions
        units, last = 2 * rules.team, rules.size - 1
        own = [last, last, rules.hp, rules.team, rules.horizon]
        greatest = torch.tensor(own + [rules.hp] * units + [rules.sight] * 2 * units)
        self.register_buffer("scale", 1 / greatest, persistent=False)

    @override
    def forward(self, view: Tensor) -> Tensor:
        return view[:, : len(self.scale)] * self.scale

    @override
    def allowed(self, view: Tensor) -> Tensor:
        return view[..., -self.rules.actions :] > 0

    @override
    def alive(self, view: Tensor) -> Tensor:
        return view[..., OWN.index("hp")] > 0

    @override
    def clock(self, view: Tensor) -> Tensor:
        return view[..., OWN.index("clock")]

    @override
    def index(self, view: Tensor) -> Tensor:
        return view[..., OWN.index("index")].long()


class Grid(Flat):
    """What is in sight as a picture centred on the learner, and one attack for each direction.

    An enemy's number says nothing about it, so neither the input nor the output uses it.
    """

    located = 2

    def __init__(self, rules: Rules) -> None:
        super().__init__(rules)
        self.side = 2 * rules.sight + 1
        self.features = 4 * self.side**2 + 6 + 4 + 2 + self.located
        self.outputs = ATTACK + self.side**2
        self.worth = nn.Parameter(torch.zeros(rules.hp + 1, rules.team + 1))
        """A term for attacking an enemy, by its hit points and the allies that can hit it."""

    @override
    def forward(self, view: Tensor) -> Tensor:
        rules, (hp, down, right) = self.rules, self._units(view)
        seen, cell = (hp > 0).float(), self._cell(down, right)
        # [R, side, channel, cell]: who stands there, and their hit points.
        marks = torch.stack([seen, hp / rules.hp], dim=2)
        picture = marks.new_zeros(len(view), 2, 2, self.side**2)
        picture.scatter_add_(3, cell.unsqueeze(2).expand_as(marks), marks)
        count = seen.sum(dim=2)
        means = [offset.sum(dim=2) / count.clamp(min=1) for offset in (down, right)]
        moves = view[:, 1 - rules.actions : ATTACK - rules.actions]
        row, col, own_hp, _, clock = (view[:, : len(OWN)] * self.scale[: len(OWN)]).unbind(1)
        own = torch.stack([own_hp, clock, 4 * row - 2, 4 * col - 2], dim=1)
        return torch.cat([picture.flatten(1), count / 2, *means, moves, own], dim=1)

    @override
    def actions(self, outputs: Tensor, view: Tensor) -> Tensor:
        """Only rows with an enemy in reach can attack, and they are few."""
        rows = self.allowed(view)[:, ATTACK:].any(dim=1).nonzero().squeeze(1)
        hp, down, right = self._units(view[rows])
        gaps = ((x[:, 1, :, None] - x[:, 0, None]).abs() for x in (down, right))
        allies = ((torch.maximum(*gaps) <= self.rules.reach) & (hp[:, 0, None] > 0)).sum(dim=2)
        aimed = outputs[rows].gather(1, ATTACK + self._cell(down, right)[:, 1])
        worth = self.worth.flatten().gather(
            0, (hp[:, 1].long() * self.worth.shape[1] + allies).flatten()
        )
        attacks = outputs.new_zeros(len(view), self.rules.team)
        attacks = attacks.index_put((rows,), aimed + worth.view_as(aimed))
        return torch.cat([outputs[:, :ATTACK], attacks], dim=1)

    def _units(self, view: Tensor) -> tuple[Tensor, ...]:
        """Hit points, rows away and columns away, each [R, side, unit]."""
        units = view[:, len(OWN) : self.rules.observation_size]
        return units.unflatten(1, (3, 2, self.rules.team)).unbind(1)

    def _cell(self, down: Tensor, right: Tensor) -> Tensor:
        return (down.long() + self.rules.sight) * self.side + right + self.rules.sight


class Mixed(Senses):
    """Members with the same spaces are of one kind. Each kind has its own reader, and its own
    part of the features and the outputs. The rest of the network, and the talk, are shared."""

    kinds: Tensor

    def __init__(self, roster: Roster) -> None:
        super().__init__()
        spaces = roster.spaces
        firsts = [spaces.index(own) for own in spaces]
        self._roster, self._firsts = roster, sorted(set(firsts))
        kinds = torch.tensor([self._firsts.index(first) for first in firsts])
        self.register_buffer("kinds", kinds, persistent=False)
        readers = [Reader(spaces[first][0]) for first in self._firsts]
        self.readers = nn.ModuleList(readers)
        self.width, self.outputs = roster.width, len(readers) * roster.most_actions
        self.features = sum(reader.features for reader in readers) + len(spaces)

    def fit(self, views: np.ndarray) -> None:
        """`views` is [members, steps, width], from random play."""
        for kind, (reader, first) in enumerate(zip(self.readers, self._firsts, strict=True)):
            own = views[self.kinds.numpy() == kind].reshape(-1, self.width)
            assert isinstance(reader, Reader)
            reader.fit(self._roster.observed(own[own[:, ALIVE] > 0], first))

    @override
    def forward(self, view: Tensor) -> Tensor:
        index = self.index(view)
        parts = [
            reader(self._roster.observed(view, first)) * (self.kinds[index, None] == kind)
            for kind, (reader, first) in enumerate(zip(self.readers, self._firsts, strict=True))
        ]
        return torch.cat([*parts, nn.functional.one_hot(index, len(self.kinds))], dim=1).float()

    @override
    def actions(self, outputs: Tensor, view: Tensor) -> Tensor:
        by_kind = outputs.unflatten(1, (len(self.readers), self._roster.most_actions))
        return by_kind[torch.arange(len(view)), self.kinds[self.index(view)]]

    @override
    def allowed(self, view: Tensor) -> Tensor:
        return self._roster.allowed(view)

    @override
    def alive(self, view: Tensor) -> Tensor:
        return view[..., ALIVE] > 0

    @override
    def clock(self, view: Tensor) -> Tensor:
        return view[..., CLOCK]

    @override
    def index(self, view: Tensor) -> Tensor:
        return view[..., INDEX].long()
