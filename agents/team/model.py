"""The settings that controllers and trainer share, and the network that they describe."""

from typing import Literal

import numpy as np
import torch
from gymnasium import spaces
from pydantic import Field, PositiveInt
from torch import nn

from ...broker.errors import BadInput, suggest
from ...nets.models.communication import Attention, Comm, CommNet, Concat, IC3Net, Silence, TarMAC
from ...nets.models.member import Layers
from ...nets.models.member_encoders import MemberEncoder
from ...nets.models.team import TeamNet
from ..rl.sides import Side
from ..rl.tasks import Task, networks
from ..settings import Section
from ..source.loading import find_class, trying
from .world import WorldSettings

COMMS = {"attention": Attention, "commnet": CommNet, "tarmac": TarMAC, "ic3net": IC3Net}
COMMS |= {"none": Silence, "concat": Concat}


class Model(Section):
    comm: str = "attention"
    """`attention`, `commnet`, `tarmac`, `ic3net`, `none`, `concat` or `file.py:Class`."""
    net: str | None = None
    """A class of your own, as `module:Class`, in place of the encoder."""
    senses: Literal["grid", "flat"] = "grid"
    """How combat's observations are encoded."""
    frame_stacks: bool = False
    """In an external environment, a box of four axes is a stack of pictures."""
    encoder: list[PositiveInt] = Field(default=[128, 64], min_length=1)
    """The widths of the layers before the talk."""
    hidden: PositiveInt = 128
    """The width of the layer after it."""
    heads: PositiveInt = 1
    """Of `attention`."""
    keys: PositiveInt = 16
    """The size of a receiver and of a transmitter."""
    linear_keys: bool = False
    """They are linear maps of the features, with a scaled product, and not small networks."""
    memory: Literal["none", "gru"] = "none"
    """What a member remembers within an episode."""
    share_parameters: bool = True
    """A side's members all use one network. Otherwise each has its own."""
    first_log_std: float = -0.5
    """Of continuous actions, whose range counts as -1 to 1."""


class TeamSettings(WorldSettings):
    model: Model = Model()

    def network(self, task: Task, side: Side) -> TeamNet:
        model = self.model
        inputs = task.member_encoder(side.members, model)
        with trying(f"build the model {model.comm}"):
            count = 1 if model.share_parameters else len(side.rows)
            net = TeamNet(inputs, [self._layers(inputs) for _ in range(count)], side.rows)
        net.set_delays(torch.from_numpy(self.links.table("delay", len(task.members))))
        return net

    def _layers(self, inputs: MemberEncoder) -> Layers:
        model, links = self.model, self.links
        kind, has_memory = _comm_class(model.comm), model.memory != "none"
        remembered = model.encoder[-1] * (kind.recurrent and has_memory)
        features = remembered + model.encoder[-1] + inputs.located
        if kind is Attention:
            comm = Attention(features, model.heads, model.keys, model.linear_keys)
        else:
            comm = kind(features)
        comm.memory_size = remembered
        self._check(comm)
        sizes = model.encoder, model.hidden, has_memory, self._own_encoder(inputs, comm)
        has_gate = comm.gated or links.talk_cost is not None
        return Layers(comm, *sizes, model.first_log_std, links.rounds, links.bits, has_gate)

    def _check(self, comm: Comm) -> None:
        name, links = self.model.comm, self.links
        given = {"bits": links.bits, "rounds": links.rounds > 1}
        given["talk-cost"] = links.talk_cost is not None
        if (comm.raw or comm.silent) and (option := next(filter(given.get, given), None)):
            raise BadInput(f"--{option} is for messages that are learnt, and {name} has none")
        if type(comm).remember is not Comm.remember and not comm.memory_size:
            raise BadInput(
                f"{name} has `remember`, which needs --memory gru and `recurrent = True`"
            )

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
