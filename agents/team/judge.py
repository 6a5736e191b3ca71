"""A whole team in one process, greedy, over simulated links."""

import copy
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from ...envs.combat import CombatGames, Rules, Step
from ...envs.combat_scene import show
from ...envs.scene import Scene
from ...nets.team import Decision
from ..links import LinkSettings, Losses
from ..policy import Policy, outputs

_AT_ONCE = 2000


class CombatPolicy(Policy):
    """Called with `{controller: observation}`, it returns `{controller: action}`.

    A call has perfect links. `evaluate` and `scenes` have the run's, unless changed by `over`.
    """

    def __init__(self, net: Any, rules: Rules, links: LinkSettings) -> None:
        super().__init__(net)
        self.rules, self.links = rules, links

    def __call__(self, observation: dict[str, Any]) -> dict[str, int]:
        names, delivered = self.rules.names, np.ones(self.rules.team)
        parts = [(observation[n]["observation"], observation[n]["action_mask"]) for n in names]
        frame = np.array([np.concatenate([*part, delivered]) for part in parts], np.int16)
        net = self.over(delay=0).net if self.net.memory else self.net
        return dict(zip(names, outputs(net, frame[None, None])[0].argmax(1).tolist(), strict=True))

    def over(self, **links: Any) -> "CombatPolicy":
        """The same team, with the `loss` or the `delay` of every link replaced."""
        between = {
            k: v.model_copy(update=dict.fromkeys(links)) for k, v in self.links.between.items()
        }
        settings = LinkSettings.model_validate(
            self.links.model_dump() | links | {"between": between}
        )
        net = copy.deepcopy(self.net)
        net.delays.copy_(torch.from_numpy(settings.table("delay", self.rules.team)))
        return CombatPolicy(net, self.rules, settings)

    def evaluate(self, games: int | None = None, seed: int = 0) -> dict[str, Any]:
        games, rng, wins = games or 2000, np.random.default_rng(seed), 0
        for left in range(games, 0, -_AT_ONCE):
            batch = CombatGames(self.rules, min(left, _AT_ONCE), rng)
            wins += sum(int(step.won.sum()) for _, step in self.fight(batch))
        score = wins / games
        return {
            "score": score,
            "games": games,
            "standard_error": math.sqrt(score * (1 - score) / games),
        }

    def scenes(self, seed: int = 0) -> Iterator[Scene]:
        game = CombatGames(self.rules, 1, np.random.default_rng(seed))
        before = copy.deepcopy(game)
        for decision, step in self.fight(game):
            yield show(before, self.attention(decision)[0])
            before = copy.deepcopy(game)
            if step.ended[0]:
                yield show(game, ending="won" if step.won[0] else "lost")

    def fight(self, games: CombatGames) -> Iterator[tuple[Decision, Step]]:
        """Plays every game to its end. Those that have ended leave `games` before the next step."""
        losses = Losses(self.links, self.rules.team, slice(None), games.rng.spawn(1)[0])
        device, frames = self.net.delays.device, []
        while len(games.clock):
            views = games.observe().swapaxes(0, 1)
            frame = np.concatenate([views, losses.draw(len(views))], axis=2)
            frames = [*(frames or [np.zeros_like(frame)] * (self.net.memory + 1))[1:], frame]
            with torch.inference_mode():
                decision = self.net.rehearse(torch.from_numpy(np.stack(frames, 1)).to(device))
                actions = decision.outputs[:, 0].argmax(dim=2).cpu().numpy()
            step = games.step(actions.T)
            yield decision, step
            if step.ended.any():
                games.keep(~step.ended)
                losses.keep(~step.ended)
                frames = [frame[~step.ended] for frame in frames]

    def attention(self, decision: Decision) -> np.ndarray:
        """[games, receiver, sender], averaged over the heads."""
        with torch.inference_mode():
            weights = self.net.comm.attention(*decision.hearing).mean(dim=1)
            cyclic = (
                (weights.unflatten(0, (-1, self.rules.team)) * decision.alive[:, 0, :, None])
                .cpu()
                .numpy()
            )
        return np.stack([np.roll(cyclic[:, i], i, axis=1) for i in range(self.rules.team)], axis=1)
