"""A learner's Q-network for a space of observations: the user's class, or one that fits."""

from collections import Counter
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from torch import nn

from ....broker.errors import BadInput
from ....envs.parts import Space
from ....nets import NetworkSettings
from ....nets.models.encoders import SpaceEncoder, take_rows
from ....nets.models.networks import dense
from ...runtime.class_checks import is_new_class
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
    if is_new_class.get() and (reason := _needs_state(net, rows)):
        raise BadInput(
            f"{target} {reason}, and nothing keeps its state for each game. Take the recurrent "
            "layer out, and for a team give --memory gru"
        )
    if not any(parameter.requires_grad for parameter in net.parameters()):
        raise BadInput(f"{target} has no parameters to train")
    return net


@torch.no_grad()
def _needs_state(net: nn.Module, rows: torch.Tensor) -> str | None:
    """A recurrent layer may still run along a sequence inside one observation."""
    steps: Counter[nn.Module] = Counter()

    def count(layer: nn.Module, inputs: tuple[Any, ...]) -> None:
        is_sequence = isinstance(layer, nn.RNNBase) and getattr(inputs[0], "ndim", 0) == 3
        length = inputs[0].shape[int(getattr(layer, "batch_first", 0))] if is_sequence else 1
        steps[layer] += length if isinstance(inputs[0], torch.Tensor) else 2

    layers = [layer for layer in net.modules() if isinstance(layer, nn.RNNBase | nn.RNNCellBase)]
    hooks = [layer.register_forward_pre_hook(count) for layer in layers]
    with torch.random.fork_rng(devices=[]):
        first = net(rows)
    for hook in hooks:
        hook.remove()
    if 1 in steps.values():
        return "runs a recurrent layer for one step"
    with torch.random.fork_rng(devices=[]):
        return None if net(rows).allclose(first, equal_nan=True) else "remembers its last call"
