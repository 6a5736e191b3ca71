"""A whole team in one process, greedy, over simulated links."""

import copy
import math
from collections.abc import Iterator
from typing import Any, Self, override

import numpy as np
import torch

from ...envs.adapters.matches import Arena, Matches, Step
from ...envs.combat.game import CombatGames, Rules
from ...envs.combat.render import show
from ...envs.rendering import Scene
from ...nets.models.team import Decision
from ..policy import Policy, outputs
from ..rl import arena
from ..rl.links import LinkSettings, Losses

_AT_ONCE = 2000


class TalkingPolicy(Policy):
    """Called with `{member: observation}`, it returns `{member: action}`.

    A call has perfect links. `evaluate` and `scenes` have the run's, unless changed by `over`.
    """

    def __init__(self, net: Any, links: LinkSettings) -> None:
        super().__init__(net)
        self.links = links

    @override
    def over(self, **links: Any) -> Self:
        """The same team, with the `loss` or the `delay` of every link replaced."""
        between = {
            k: v.model_copy(update=dict.fromkeys(links)) for k, v in self.links.between.items()
        }
        other = copy.copy(self)
        other.links = self.links.model_copy(update=links | {"between": between})
        other.net = copy.deepcopy(self.net)
        other.net.delays.copy_(torch.from_numpy(other.links.table("delay", self.net.members)))
        return other

    def fight(self, games: Any) -> Iterator[tuple[Decision, Any]]:
        """Plays every game to its end. Those that have ended leave `games` before the next step."""
        losses = Losses(self.links, self.net.members, slice(None), games.rng.spawn(1)[0])
        device, frames = self.net.delays.device, []
        while len(games):
            views = games.observe().swapaxes(0, 1)
            frame = np.concatenate([views, losses.draw(len(views))], axis=2)
            frames = [*(frames or [np.zeros_like(frame)] * (self.net.memory + 1))[1:], frame]
            with torch.inference_mode():
                decision = self.net.unroll(torch.from_numpy(np.stack(frames, 1)).to(device))
                actions = decision.outputs[:, 0].argmax(dim=2).cpu().numpy()
            step = games.step(actions.T)
            yield decision, step
            if step.ended.any():
                games.keep(~step.ended)
                losses.keep(~step.ended)
                frames = [frame[~step.ended] for frame in frames]

    def _decide(self, views: np.ndarray) -> list[int]:
        frame = np.concatenate([views, np.ones((len(views), len(views)), bool)], axis=1)
        net = self.over(delay=0).net if self.net.memory else self.net
        return outputs(net, frame[None, None])[0].argmax(axis=1).tolist()


class CombatPolicy(TalkingPolicy):
    def __init__(self, net: Any, rules: Rules, links: LinkSettings) -> None:
        super().__init__(net, links)
        self.rules = rules

    @override
    def __call__(self, observation: dict[str, Any]) -> dict[str, int]:
        names = self.rules.names
        parts = [(observation[n]["observation"], observation[n]["action_mask"]) for n in names]
        views = np.array([np.concatenate(part) for part in parts], np.int16)
        return dict(zip(names, self._decide(views), strict=True))

    @override
    def evaluate(self, games: int | None = None, seed: int = 0) -> dict[str, Any]:
        games, rng, wins = games or 2000, np.random.default_rng(seed), 0
        for left in range(games, 0, -_AT_ONCE):
            batch = CombatGames(self.rules, min(left, _AT_ONCE), rng)
            wins += sum(int(step.won.sum()) for _, step in self.fight(batch))
        score = wins / games
        error = math.sqrt(score * (1 - score) / games)
        return {"score": score, "games": games, "standard_error": error}

    @override
    def scenes(self, seed: int = 0) -> Iterator[Scene]:
        game = CombatGames(self.rules, 1, np.random.default_rng(seed))
        before = copy.deepcopy(game)
        for decision, step in self.fight(game):
            yield show(before, self.attention(decision)[0])
            before = copy.deepcopy(game)
            if step.ended[0]:
                yield show(game, ending="won" if step.won[0] else "lost")

    def attention(self, decision: Decision) -> np.ndarray:
        """[games, receiver, sender], averaged over the heads."""
        with torch.inference_mode():
            weights = self.net.comm.attention(*decision.hearing).mean(dim=1)
            weights = weights.unflatten(0, (-1, self.rules.team)) * decision.alive[:, 0, :, None]
        cyclic = weights.cpu().numpy()
        return np.stack([np.roll(cyclic[:, i], i, axis=1) for i in range(self.rules.team)], axis=1)


class ArenaPolicy(TalkingPolicy):
    """For a user's environment, by its own names. Pass `infos` too, if the masks are in them."""

    def __init__(self, net: Any, games: Arena, links: LinkSettings) -> None:
        super().__init__(net, links)
        self._arena = games

    @override
    def __call__(self, observation: dict[Any, Any], infos: Any = None) -> dict[Any, Any]:
        roster = self._arena.roster
        return roster.orders(self._decide(roster.views(observation, infos or {}, 0)), observation)

    @override
    def evaluate(self, games: int | None = None, seed: int = 0) -> dict[str, Any]:
        return arena.score(self._arena, self._play, games or 200, seed)

    @override
    def scenes(self, seed: int = 0) -> Iterator[Scene]:
        return arena.scenes(self._arena, self._play, seed)

    def _play(self, games: Matches) -> Iterator[Step]:
        return (step for _, step in self.fight(games))


def team_policy(net: Any, task: Arena | Rules, links: LinkSettings) -> TalkingPolicy:
    if isinstance(task, Arena):
        return ArenaPolicy(net, task, links)
    return CombatPolicy(net, task, links)
