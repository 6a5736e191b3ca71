"""Acting for all the members of a game in one process, as evaluation and a saved policy do."""

from dataclasses import dataclass, replace
from typing import Any, Self, override

import numpy as np

from ....envs import TimeStep
from ....envs.episodes import Episodes
from ....nets.algorithms.exploration import SAMPLED_EPSILON, choose, epsilon_greedy
from ....nets.models.groups import GroupEncoder
from ...policy import outputs


class Memory:
    """What an actor carries from step to step of a batch of episodes."""

    def __init__(self, rng: np.random.Generator) -> None:
        self.rng, self.bytes_sent = rng, 0.0

    def keep(self, games: np.ndarray) -> None:
        """The other games have left the batch."""

    def attention(self) -> np.ndarray | None:
        """In the last step, [games, receiver, sender]."""
        return None

    def talk(self) -> dict[str, np.ndarray]:
        """What was said and heard in the last step, each [games, rounds, members, ...]."""
        return {}


@dataclass(frozen=True)
class Actor:
    """Chooses all members' actions from `nets`, greedily unless it `samples`.

    This base serves a lone member with a Q-network.
    """

    nets: list[Any]
    samples: bool = False

    def begin(self, rng: np.random.Generator) -> Memory:
        return Memory(rng)

    def act(self, step: TimeStep, memory: Any) -> np.ndarray:
        """[B, N]"""
        q = outputs(self.nets[0], step.observation[:, 0])
        return choose(q, step.mask[:, 0], self.samples * SAMPLED_EPSILON, memory.rng)[:, None]

    def over(self, **links: Any) -> Self | None:
        """The same actor with another `loss`, `delay` or `range` on every link, if it talks."""
        return None

    def acting(self, ways: list[bool]) -> Self:
        """The same actor, with whether each of its networks samples. One way may stand for all."""
        return replace(self, samples=ways[0])

    def score(self, episodes: Episodes, memories: list[Memory]) -> dict[str, Any]:
        """What it has to add to the task's own scores."""
        return {}

    def own(self, actions: Any) -> Any:
        """Of all members' actions, as the environment takes them, those that are its to give."""
        return actions


@dataclass(frozen=True, kw_only=True)
class GroupActor(Actor):
    """Each of the networks chooses the joint action of one group."""

    encoder: GroupEncoder

    @override
    def act(self, step: TimeStep, memory: Memory) -> np.ndarray:
        encoder, moves = self.encoder, []
        groups = np.split(encoder.members.views(step), len(self.nets))
        for net, views in zip(self.nets, groups, strict=True):
            inputs, arranged = encoder(views)
            q = outputs(net, inputs).sum(axis=1)
            moves.append(arranged.real_moves(encoder.best_moves(q, arranged.masks)))
        epsilon = self.samples * SAMPLED_EPSILON
        return epsilon_greedy(np.concatenate(moves, axis=1), step.mask, epsilon, memory.rng)
