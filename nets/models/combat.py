"""Encoders of a combat learner's view: as it is, or as a picture."""

from typing import override

import torch
from torch import Tensor, nn

from ...envs.combat.env import STATE_SIZE
from ...envs.combat.game import ATTACK, OWN, Rules
from ...envs.spaces import MASK, Members
from .member_encoders import MemberEncoder


class Flat(MemberEncoder):
    """Every number of the observation, scaled, and one output for each action."""

    scale: Tensor

    def __init__(self, members: Members, rules: Rules) -> None:
        super().__init__(members, STATE_SIZE)
        self.rules = rules
        self.features, self.outputs = rules.observation_size, rules.actions
        units, last = 2 * rules.team, rules.size - 1
        own = [last, last, rules.hp, rules.team, rules.horizon]
        greatest = torch.tensor(own + [rules.hp] * units + [rules.sight] * 2 * units)
        self.register_buffer("scale", 1 / greatest, persistent=False)

    @override
    def forward(self, view: Tensor) -> Tensor:
        return self.members.observed(view) * self.scale


class Grid(Flat):
    """What is in sight as a picture centred on the learner, and one attack for each direction.

    An enemy's number says nothing about it, so neither the input nor the output uses it.
    """

    located = 2

    def __init__(self, members: Members, rules: Rules) -> None:
        super().__init__(members, rules)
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
        moves = view[:, MASK + 1 : MASK + ATTACK]
        scaled = self.members.observed(view)[:, : len(OWN)] * self.scale[: len(OWN)]
        row, col, own_hp, _, clock = scaled.unbind(1)
        own = torch.stack([own_hp, clock, 4 * row - 2, 4 * col - 2], dim=1)
        return torch.cat([picture.flatten(1), count / 2, *means, moves, own], dim=1)

    @override
    def actions(self, outputs: Tensor, view: Tensor) -> Tensor:
        """Only rows with an enemy in reach can attack, and they are few."""
        rows = self.members.allowed(view)[:, ATTACK:].any(dim=1).nonzero().squeeze(1)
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
        units = self.members.observed(view)[:, len(OWN) :]
        return units.unflatten(1, (3, 2, self.rules.team)).unbind(1)

    def _cell(self, down: Tensor, right: Tensor) -> Tensor:
        return (down.long() + self.rules.sight) * self.side + right + self.rules.sight
