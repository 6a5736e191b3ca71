"""Networks as users would write them. They are apart from `toys`, which then needs no torch."""

import torch
from gymnasium import spaces
from torch import nn


class CabinetNet(nn.Module):
    def __init__(self, observation_space, action_space):
        super().__init__()
        self.place = nn.Embedding(5, action_space.n)

    def forward(self, x):
        assert isinstance(x, dict)
        assert (x["picture"].shape[1:], x["picture"].dtype) == ((20, 24, 3), torch.float32)
        assert (x["dials"].shape[1:], x["pair"][0].min() >= 1) == ((2,), True)
        return self.place(x["pair"][0])


class Linear(nn.Module):
    extra = 0

    def __init__(self, observation_space, action_space):
        super().__init__()
        self.layer = nn.Linear(spaces.flatdim(observation_space), action_space.n + self.extra)

    def forward(self, x):
        return self.layer((torch.cat(x, dim=1) if isinstance(x, tuple) else x).flatten(1) / 100)


class TooWide(Linear):
    extra = 1


class Forgetful(nn.Module):
    def __init__(self, observation_space, action_space):
        super().__init__()
        self.layer = nn.GRUCell(observation_space.shape[0], action_space.n)

    def forward(self, x):
        return self.layer(x)


class Hoarding(nn.Linear):
    calls = 0

    def __init__(self, observation_space, action_space):
        super().__init__(observation_space.shape[0], action_space.n)

    def forward(self, x):
        self.calls += 1
        return super().forward(x) + self.calls
