"""The settings that controllers and trainer share, and the network that they describe."""

from typing import Literal

import numpy as np
import torch
from gymnasium import spaces
from pydantic import Field, PositiveInt
from torch import nn

from ...broker.errors import BadInput, suggest
from ...envs.adapters.matches import Arena
from ...envs.combat.game import Rules
from ...nets.models.communication import Attention, Comm, CommNet, Concat, Silence
from ...nets.models.team import Senses, TeamNet
from ..rl import q_networks
from ..rl.arena import open_arena
from ..rl.external import External
from ..settings import Section
from ..source.loading import find_class, trying
from .senses import Flat, Grid, Mixed
from .world import WorldSettings

COMMS = {"attention": Attention, "commnet": CommNet, "none": Silence, "concat": Concat}


class Model(Section):
    comm: str = "attention"
    """One of `COMMS`, or a subclass of `Comm` as `module:Class`."""
    net: str | None = None
    """A class of your own, as `module:Class`, in place of the encoder."""
    senses: Literal["grid", "flat"] = "grid"
    encoder: list[PositiveInt] = Field(default=[128, 64], min_length=1)
    hidden: PositiveInt = 128
    heads: PositiveInt = 1
    keys: PositiveInt = 16
    """The size of a receiver and of a transmitter."""


class TeamSettings(WorldSettings):
    model: Model = Model()

    def task(self) -> Arena | Rules:
        return open_arena(self.env, self.play) if isinstance(self.env, External) else self.env

    def senses(self, task: Arena | Rules) -> Senses:
        if isinstance(task, Arena):
            return Mixed(task.roster)
        return (Grid if self.model.senses == "grid" else Flat)(task)

    def network(self, senses: Senses) -> TeamNet:
        model = self.model
        kind, features = _comm_class(model.comm), model.encoder[-1] + senses.located
        delays = torch.from_numpy(self.links.table("delay", self.members))
        with trying(f"build the model {model.comm}"):
            is_attention = kind is Attention
            comm = Attention(features, model.heads, model.keys) if is_attention else kind(features)
            encoder = self._own_encoder(senses, comm)
            return TeamNet(senses, comm, model.encoder, model.hidden, delays, encoder)

    def _own_encoder(self, senses: Senses, comm: Comm) -> nn.Module | None:
        if not self.model.net:
            return None
        if comm.raw:
            raise BadInput(f"--net replaces each member's encoder, and {self.model.comm} has none")
        space = spaces.Box(-np.inf, np.inf, (senses.features,))
        sample = np.zeros((1, senses.features), np.float32)
        return q_networks.users(self.model.net, space, self.model.encoder[-1], sample)


def _comm_class(name: str) -> type[Comm]:
    if ":" not in name:
        if name not in COMMS:
            raise BadInput(f"{name} is not a model or a file.py:Class. {suggest(name, COMMS)}")
        return COMMS[name]
    return find_class(name, Comm)
