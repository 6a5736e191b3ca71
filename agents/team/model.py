"""The settings that controllers and trainer share, and the network that they describe."""

from typing import Literal

import numpy as np
import torch
from gymnasium import spaces
from pydantic import Field, PositiveInt
from torch import nn

from ...broker.errors import BadInput, suggest
from ...nets.models.communication import Attention, Comm, CommNet, Concat, Silence
from ...nets.models.members import MemberEncoder
from ...nets.models.team import TeamNet
from ..rl.tasks import networks
from ..settings import Section
from ..source.loading import find_class, trying
from .world import WorldSettings

COMMS = {"attention": Attention, "commnet": CommNet, "none": Silence, "concat": Concat}


class Model(Section):
    comm: str = "attention"
    """One of `COMMS`, or a subclass of `Comm` as `module:Class`."""
    net: str | None = None
    """A class of your own, as `module:Class`, in place of the encoder."""
    senses: Literal["grid", "flat"] = "grid"
    """How combat's observations are encoded."""
    frame_stacks: bool = False
    """In an external environment, a box of four axes is a stack of pictures."""
    encoder: list[PositiveInt] = Field(default=[128, 64], min_length=1)
    hidden: PositiveInt = 128
    heads: PositiveInt = 1
    keys: PositiveInt = 16
    """The size of a receiver and of a transmitter."""


class TeamSettings(WorldSettings):
    model: Model = Model()

    def network(self, inputs: MemberEncoder) -> TeamNet:
        model = self.model
        kind, features = _comm_class(model.comm), model.encoder[-1] + inputs.located
        delays = torch.from_numpy(self.links.table("delay", len(inputs.members)))
        with trying(f"build the model {model.comm}"):
            is_attention = kind is Attention
            comm = Attention(features, model.heads, model.keys) if is_attention else kind(features)
            encoder = self._own_encoder(inputs, comm)
            return TeamNet(inputs, comm, model.encoder, model.hidden, delays, encoder)

    def _own_encoder(self, inputs: MemberEncoder, comm: Comm) -> nn.Module | None:
        if not self.model.net:
            return None
        if comm.raw:
            raise BadInput(f"--net replaces each member's encoder, and {self.model.comm} has none")
        space = spaces.Box(-np.inf, np.inf, (inputs.features,))
        sample = np.zeros((1, inputs.features), np.float32)
        return networks.users(self.model.net, space, self.model.encoder[-1], sample)


def _comm_class(name: str) -> type[Comm]:
    if ":" not in name:
        if name not in COMMS:
            raise BadInput(f"{name} is not a model or a file.py:Class. {suggest(name, COMMS)}")
        return COMMS[name]
    return find_class(name, Comm)
