"""Bringing back the policies that a run has saved."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ....broker.errors import BadInput, suggest
from ...agent import Agent, attach
from ...budget import Budget
from ...policy import Policy
from ...runtime.context import Context
from ...runtime.spec import Spec
from ...settings import merge, parse
from ...source.paths import inside


def saved_policies(run: str | os.PathLike[str]) -> dict[str, list[Path]]:
    """The cards of each policy in a run folder. A side's is also part of the whole team's."""
    found: dict[str, list[Path]] = {}
    for card in sorted(Path(run, "policies").glob("*.json"), key=lambda p: (len(p.name), p.name)):
        name = _read_card(card)["policy"]
        for own in name.split("/") if name.startswith("team/") else [name]:
            found.setdefault(own, []).append(card)
    if not found:
        raise BadInput(f"{run} holds no saved policy")
    return found


def load_policy(
    run: str | os.PathLike[str], name: str, env: Mapping[str, Any] | None = None
) -> Policy:
    """Rebuilds a policy on the CPU. That runs the `setup` of the agent's stored class.

    `env` has the settings of the environment that are to differ from the run's.
    """
    policies = saved_policies(run)
    if name not in policies:
        raise BadInput(f"{run} has no policy named {name}. {suggest(name, policies)}")
    cards = [_read_card(path) for path in policies[name]]
    revived = (_revive(*each, env or {}) for each in zip(policies[name], cards, strict=True))
    agents, nets = zip(*revived, strict=True)
    policy = type(agents[0]).as_policy(list(agents), list(nets))
    ways: list[Any] = [card.get("actions", "greedy") for card in cards]
    return policy.as_saved(ways) if "sampled" in ways else policy


def _read_card(path: Path) -> dict[str, Any]:
    run = path.parent.parent
    file = inside(run, path.relative_to(run))
    try:
        match card := json.loads(file.read_bytes()):
            case {"policy": str(), "net": list() | None, "names": list(), "spec": dict(spec)}:
                return card | {"spec": parse(Spec, spec, "spec.")}
        raise ValueError("it is not a policy's card")
    except (OSError, ValueError) as error:
        raise BadInput(f"{path} is damaged: {error}") from None


def _revive(path: Path, card: dict[str, Any], env: Mapping[str, Any]) -> tuple[Agent, Any]:
    import torch

    run = path.parent.parent
    spec, weights = card["spec"], inside(run, path.with_suffix(".pt").relative_to(run))
    if not card["net"]:
        raise BadInput(f"{spec.name} saved a network that is not its attribute: read {weights}")
    if env:
        spec = spec.model_copy(update={"settings": merge(spec.settings, {"env": dict(env)})})
    kind, settings = spec.load(run.resolve() / "code")
    agent = kind()
    context = Context(spec.name, card["names"])
    attach(agent, context, settings, "cpu", Budget(), np.random.default_rng(0))
    with torch.random.fork_rng(devices=[]):  # The caller's generator stays as it was.
        agent.setup()
    net: Any = agent
    for attribute in card["net"]:
        if (net := getattr(net, attribute, None)) is None:
            place = ".".join(card["net"])
            raise BadInput(f"the setup of {spec.name} does not make self.{place}: read {weights}")
    try:
        net.load_state_dict(torch.load(weights, weights_only=True))
    except RuntimeError as error:
        cause = "has other spaces than it was trained on" if env else f"does not fit {weights}"
        raise BadInput(f"{spec.name} now {cause}: {str(error).splitlines()[-1].strip()}") from None
    return agent, net.eval()
