"""What a saved policy can do, and what `save_policy` writes."""

import hashlib
import io
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from ..broker.errors import BadInput

if TYPE_CHECKING:
    from ..envs.rendering import Scene

type Actions = Literal["greedy", "sampled"]


class Policy:
    """A bare network: called with one observation, it returns the action of highest value."""

    def __init__(self, net: Any) -> None:
        self.net = net

    def __call__(self, observation: Any, infos: Any = None) -> Any:
        batch = np.array(observation)[None]
        batch = batch.astype(np.float32) if batch.dtype.kind == "f" else batch
        return int(outputs(self.net, batch).argmax())

    def reset(self, seed: int | None = None) -> None:
        """A new episode begins. The `seed` is for sampled actions and lossy links."""

    def evaluate(self, games: int | None = None, seed: int = 0) -> dict[str, Any]:
        """The `score` over fresh `games`."""
        raise BadInput("this policy's agent has no task to score it on: override Agent.as_policy")

    def messages(self, games: int, seed: int = 0) -> dict[str, np.ndarray]:
        """What was seen, said, heard and done in the games that `evaluate` plays."""
        raise BadInput("this policy does not talk while it plays, so it has no messages")

    def optimum(self) -> float | None:
        """The best `score` that any policy can expect, where that is known."""
        return None

    def acting(self, actions: Actions) -> Policy:
        """The same policy, taking its best action or sampling one."""
        if actions != "greedy":
            raise BadInput("this policy cannot sample its actions: override Agent.as_policy")
        return self

    def as_saved(self, ways: list[Actions]) -> Policy:
        """`acting`, with the way that was saved with each of its networks."""
        return self.acting("sampled") if ways[0] == "sampled" else self

    def over(self, **links: Any) -> Policy:
        """The same policy over links with another `loss`, `delay` or `range`."""
        raise BadInput("this policy does not talk while it plays, so it has no links to change")

    def scenes(self, seed: int = 0) -> Iterator[Scene]:
        """One game, step by step."""
        raise BadInput("this policy's agent has no game to show: override Agent.as_policy")


def outputs(net: Any, observations: np.ndarray) -> np.ndarray:
    import torch

    batch = torch.from_numpy(observations).to(next(net.parameters()).device)
    with torch.inference_mode():
        return net(batch).cpu().numpy()


def export(net: Any) -> tuple[bytes, str]:
    """The weights as a torch file, and their SHA-256."""
    import torch

    weights = {key: value.detach().cpu() for key, value in net.state_dict().items()}
    digest, file = hashlib.sha256(), io.BytesIO()
    for key, value in weights.items():
        if value.isnan().any():
            raise FloatingPointError(f"{key} holds NaN, so the policy saved before it stands")
        digest.update(key.encode())
        digest.update(value.flatten().contiguous().view(torch.uint8).numpy().data)
    torch.save(weights, file)
    return file.getvalue(), digest.hexdigest()


def path_to(net: Any, agent: object) -> list[str] | None:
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
