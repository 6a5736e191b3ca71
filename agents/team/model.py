"""The settings that controllers and trainer share, and the network that they describe."""

from typing import Literal

import torch
from pydantic import Field, PositiveInt

from ...broker.mistakes import BadInput, suggest
from ...envs.combat import Rules
from ...nets.comm import Attention, Comm, CommNet, Concat, Silence
from ...nets.team import TeamNet
from ..links import LinkSettings
from ..loading import find_class
from ..settings import Section
from .senses import Flat, Grid

COMMS = {"attention": Attention, "commnet": CommNet, "none": Silence, "concat": Concat}


class Model(Section):
    comm: str = "attention"
    """One of `COMMS`, or a subclass of `Comm` as `module:Class`."""
    senses: Literal["grid", "flat"] = "grid"
    encoder: list[PositiveInt] = Field(default=[128, 64], min_length=1)
    hidden: PositiveInt = 128
    heads: PositiveInt = 1
    keys: PositiveInt = 16
    """The size of a receiver and of a transmitter."""


class TeamSettings(Section):
    env: Rules = Rules()
    model: Model = Model()
    links: LinkSettings = LinkSettings()

    def network(self) -> TeamNet:
        model = self.model
        senses = (Grid if model.senses == "grid" else Flat)(self.env)
        kind, features = _comm_class(model.comm), model.encoder[-1] + senses.located
        comm = Attention(features, model.heads, model.keys) if kind is Attention else kind(features)
        delays = torch.from_numpy(self.links.table("delay", self.env.team))
        return TeamNet(senses, comm, model.encoder, model.hidden, delays)


def _comm_class(name: str) -> type[Comm]:
    if ":" not in name:
        if name not in COMMS:
            raise BadInput(f"{name} is not a model or a file.py:Class. {suggest(name, COMMS)}")
        return COMMS[name]
    return find_class(name, Comm)
