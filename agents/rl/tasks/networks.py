"""A learner's Q-network for a space of observations: the user's class, or one that fits."""

import numpy as np
import torch
from gymnasium import spaces
from torch import nn

from ....broker.errors import BadInput
from ....envs.spaces import Space
from ....nets import NetworkSettings
from ....nets.models.encoders import SpaceEncoder, take_rows
from ....nets.models.networks import dense
from ...source.loading import find_class, trying


def fitting(space: Space, outputs: int, sample: np.ndarray, settings: NetworkSettings) -> nn.Module:
    """`sample` is rows from random play."""
    encoder = SpaceEncoder(space, settings.frame_stacks)
    encoder.fit(sample)
    return nn.Sequential(encoder, *dense(encoder.features, *settings.hidden, outputs)[:-1])


def users(target: str, space: Space, outputs: int, sample: np.ndarray) -> nn.Module:
    """Builds it and tries it, so that a mismatch shows before the run starts."""
    kind, rows = find_class(target, nn.Module), torch.from_numpy(sample[[0, -1]])
    with trying(f"build {target} as {kind.__name__}(observation_space, action_space)"):
        net = take_rows(kind(space, spaces.Discrete(outputs)), space)
    with trying(f"run {target} on two observations of {space}"), torch.no_grad():
        q = net.eval()(rows)
    if (shape := list(getattr(q, "shape", ()))) != [2, outputs]:
        found = shape or f"a {type(q).__name__}"
        raise BadInput(f"{target} must return [2, {outputs}] for two observations, not {found}")
    if not any(parameter.requires_grad for parameter in net.parameters()):
        raise BadInput(f"{target} has no parameters to train")
    return net
