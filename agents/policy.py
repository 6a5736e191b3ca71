"""Saved policies: what `save_policy` writes, and how `load_policy` brings one back."""

import hashlib
import io
import json
import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ..broker.mistakes import BadInput, suggest
from .budget import Budget
from .desk import Desk
from .paths import inside
from .settings import parse
from .spec import Spec

if TYPE_CHECKING:
    from ..envs.scene import Scene
    from .agent import Agent


class Policy:
    """A bare network: called with one observation, it returns the action of highest value."""

    def __init__(self, net: Any) -> None:
        self.net = net

    def __call__(self, observation: Any) -> Any:
        return int(outputs(self.net, np.array(observation)[None]).argmax())

    def evaluate(self, games: int | None = None, seed: int = 0) -> dict[str, Any]:
        """The `score` over fresh `games`, with no exploration."""
        raise BadInput("this policy's agent has no task to score it on: override Agent.as_policy")

    def optimum(self) -> float | None:
        """The best `score` that any policy can expect, where that is known."""
        return None

    def over(self, **links: Any) -> Policy:
        """The same policy over links with another `loss` or `delay`."""
        raise BadInput("this policy does not talk while it plays, so it has no links to change")

    def scenes(self, seed: int = 0) -> Iterator[Scene]:
        """One game, step by step."""
        raise BadInput("this policy's agent has no game to show: override Agent.as_policy")


def outputs(net: Any, observations: np.ndarray) -> np.ndarray:
    import torch

    batch = torch.from_numpy(observations).to(next(net.parameters()).device)
    with torch.inference_mode():
        return net(batch.float() if batch.is_floating_point() else batch).cpu().numpy()


def tally(steps: Iterable[Any], games: int) -> list[float]:
    """The returns of a batch of games, each of which leaves the batch as it ends."""
    totals, returns = np.zeros(games), []
    for step in steps:
        totals += step.reward
        returns += totals[step.ended].tolist()
        totals = totals[~step.ended]
    return returns


def mean_return(returns: Sequence[float]) -> dict[str, Any]:
    error = float(np.std(returns) / np.sqrt(len(returns)))
    return {"score": float(np.mean(returns)), "games": len(returns), "standard_error": error}


def export(agent: Agent, net: Any) -> tuple[bytes, str, dict[str, Any]]:
    """The weights as a torch file, their SHA-256, and a card that says whose they are."""
    import torch

    weights = {key: value.detach().cpu() for key, value in net.state_dict().items()}
    digest, file = hashlib.sha256(), io.BytesIO()
    for key, value in weights.items():
        if value.isnan().any():
            raise FloatingPointError(f"{key} holds NaN, so the policy saved before it stands")
        digest.update(key.encode())
        digest.update(value.flatten().contiguous().view(torch.uint8).numpy().data)
    torch.save(weights, file)
    card = {"policy": agent.policy_name, "net": _path_to(net, agent), "names": agent.peers()}
    return file.getvalue(), digest.hexdigest(), card


def saved_policies(run: str | os.PathLike[str]) -> dict[str, list[Path]]:
    """The cards of each policy in a run folder."""
    found: dict[str, list[Path]] = {}
    for card in sorted(Path(run, "policies").glob("*.json"), key=lambda p: (len(p.name), p.name)):
        found.setdefault(_read_card(card)["policy"], []).append(card)
    if not found:
        raise BadInput(f"{run} holds no saved policy")
    return found


def load_policy(run: str | os.PathLike[str], name: str) -> Policy:
    """Rebuilds a policy on the CPU. That runs the `setup` of the agent's stored class."""
    policies = saved_policies(run)
    if name not in policies:
        raise BadInput(f"{run} has no policy named {name}. {suggest(name, policies)}")
    agents, nets = zip(*map(_revive, policies[name]), strict=True)
    return type(agents[0]).as_policy(list(agents), list(nets))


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


def _revive(path: Path) -> tuple[Agent, Any]:
    import torch

    card, run = _read_card(path), path.parent.parent
    spec, weights = card["spec"], inside(run, path.with_suffix(".pt").relative_to(run))
    if not card["net"]:
        raise BadInput(f"{spec.name} saved a network that is not its attribute: read {weights}")
    kind, settings = spec.load(run.resolve() / "code")
    agent = kind()
    agent.fixtures(name=spec.name, settings=settings, device="cpu", budget=Budget())
    agent.fixtures(rng=np.random.default_rng(0), _desk=Desk(spec.name, card["names"]))
    with torch.random.fork_rng(devices=[]):  # The caller's generator stays as it was.
        agent.setup()
    net: Any = agent
    for attribute in card["net"]:
        if (net := getattr(net, attribute, None)) is None:
            place = ".".join(card["net"])
            raise BadInput(f"the setup of {spec.name} does not make self.{place}: read {weights}")
    net.load_state_dict(torch.load(weights, weights_only=True))
    return agent, net.eval()


def _path_to(net: Any, agent: Agent) -> list[str] | None:
    """The attributes that lead from the agent to `net`, such as `learner.net`."""
    paths = [([key], value) for key, value in vars(agent).items()]
    paths += [
        ([*path, key], value)
        for path, holder in paths
        if hasattr(type(holder), "state_dict")
        for key, value in (
            getattr(holder, "__dict__", {}) | getattr(holder, "_modules", {})
        ).items()
    ]
    return next((path for path, value in paths if value is net), None)
