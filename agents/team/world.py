"""The process that holds the fights."""

from typing import Annotated, Any, override

import numpy as np
from pydantic import PositiveInt

from ...broker.errors import BadInput
from ...envs.adapters.matches import Matches
from ...envs.combat.game import CombatGames, Rules
from ..rl.arena import open_arena
from ..rl.external import External, unless_named
from ..rl.links import LinkSettings
from ..rl.world import Host, Play
from ..settings import Section
from ..source.loading import trying

SUMMARY = 8


class Rollouts(Play):
    rollout: PositiveInt = 16
    """How many steps the trainer gets at a time."""


class WorldSettings(Section):
    env: Annotated[External | Rules, unless_named(Rules)] = Rules()
    play: Rollouts = Rollouts()
    links: LinkSettings = LinkSettings()

    @property
    def members(self) -> int:
        return (self.play.members or 1) if isinstance(self.env, External) else self.env.team


class World(Host):
    """Gives each controller its own view, steps on their actions, and tells the trainer all.

    Controllers play one rollout behind the trainer, so both work at once. The lag is fixed, so it
    does not matter which of them is faster.
    """

    Settings = WorldSettings
    settings: WorldSettings

    @override
    def setup(self) -> None:
        super().setup()
        env, play, members = self.settings.env, self.settings.play, self.settings.members
        self.players = self.peers("controller-*")
        if len(self.players) != members:
            raise BadInput("set the number of controllers with --set env.team=N")
        if isinstance(env, External):
            with trying(f"play {env.id}"):
                self.games = open_arena(env, play).matches(play.games, self.rng)
        else:
            self.games = CombatGames(env, play.games, self.rng)
        self.views = self.games.observe()
        # Frames before the first step, for a delay to reach back to. Nobody is alive in them.
        self.memory = int(self.settings.links.table("delay", members).max())
        nothing = np.zeros((play.games, members, self.views.shape[2] + members), self.views.dtype)
        self.frames = [nothing] * self.memory
        self.moves: list[dict[str, np.ndarray]] = []

    @override
    def on_start(self) -> None:
        self._ask()

    @override
    def take_answers(self, answers: list[Any]) -> bool:
        delivered = np.stack([answer["delivered"] for answer in answers])
        self.frames.append(np.concatenate([self.views, delivered], axis=2).swapaxes(0, 1))
        if len(self.moves) < self.settings.play.rollout:
            return False
        rollout = {
            key: np.stack([move[key] for move in self.moves], axis=1) for key in self.moves[0]
        }
        rollout["frames"] = np.stack(self.frames, axis=1)
        rollout["summary"] = np.concatenate([rollout["summary"], summarise(self.games)[:, None]], 1)
        self.inform("trainer", rollout)
        self.frames, self.moves = self.frames[-1 - self.memory :], []
        return True

    @override
    def play(self, answers: list[Any]) -> None:
        move = {
            key: np.stack([a[key] for a in answers], 1) for key in ("action", "log_probability")
        }
        move["summary"] = summarise(self.games)
        step = self.games.step(move["action"].T)
        if isinstance(self.games, CombatGames):
            move |= {"hits": step.hits.astype(np.float32), "terminated": step.ended}
            self.games.reset(step.ended)
        self.moves.append(step._asdict() | move)
        self.views = self.games.observe()
        self.count(step.ended)
        self._ask()

    def _ask(self) -> None:
        # The weights change one step into a rollout, as that step completes the one before.
        version = max((self.round - 1) // self.settings.play.rollout - 1, 0)
        self.ask([{"view": view, "version": version} for view in self.views])


def summarise(games: CombatGames | Matches) -> np.ndarray:
    """The whole game in a few numbers, [B, SUMMARY], for the critic. No controller sees it."""
    if isinstance(games, Matches):
        return np.zeros((len(games), SUMMARY), np.float32)
    rules, us, them = games.rules, games.learners, games.enemies
    both = games.alive & games.alive[:, None]
    numbers = [games.clock / rules.horizon]
    for side in (us, them):
        numbers += [games.alive[side].mean(axis=0), games.hp[side].mean(axis=0) / rules.hp]
    for pair in ((us, us), (them, them), (us, them)):
        total = (games.distance[pair] * both[pair]).sum(axis=(0, 1), dtype=np.int32)
        numbers.append(total / np.maximum(both[pair].sum(axis=(0, 1)), 1) / rules.size * 3)
    return np.stack(numbers, axis=1, dtype=np.float32)
