"""The three published games, with the encoders and the scores of their papers."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, override

import numpy as np

from ....envs import BatchedEnv, TimeStep
from ....envs.border import game as border
from ....envs.border.solver import optimal_return
from ....envs.combat.env import STATE_SIZE, CombatBatch
from ....envs.combat.game import OWN, WIN
from ....envs.combat.render import show
from ....envs.episodes import Episodes, Move, Trajectory
from ....envs.rendering import Scene
from ....envs.resource.env import ResourceBatch
from ....envs.resource.solver import known_optimum
from ....envs.spaces import Members
from .base import Task

if TYPE_CHECKING:
    from torch import nn

    from ....nets import NetworkSettings
    from ....nets.models.groups import GroupEncoder
    from ....nets.models.member_encoders import MemberEncoder


class BuiltInTask(Task):
    """A game that is made from its `Rules`. Its rewards are learnt from at their own scale."""

    batch: Any
    shows_clock = False  # pyright: ignore[reportAssignmentType]

    def __init__(self, rules: Any) -> None:
        self.rules = rules
        super().__init__("the game", self.games(0, np.random.default_rng(0)).members)

    @override
    def games(self, count: int, rng: np.random.Generator, seeds: Any = None) -> BatchedEnv:
        return self.batch(count, rng, self.rules)

    @override
    def reward_unit(self, gamma: float, rows: Any = None, is_own: bool = False) -> float:
        return 1.0

    @override
    def write(self, actions: np.ndarray, observation: Any) -> Any:
        return dict(zip(self.members.names, actions[0].tolist(), strict=True))


class BorderTask(BuiltInTask):
    batch, has_masks, is_deterministic, has_falls = border.Border, False, True, True

    @override
    def network(self, settings: NetworkSettings, outputs: int, group: Any = None) -> nn.Module:
        from ....nets import build_network

        if settings.net:
            return super().network(settings, outputs)
        return build_network((border.SIZE, border.SIZE, 3), outputs, settings)

    @override
    def evaluation_games(self, count: int | None, rng: np.random.Generator) -> Iterator[BatchedEnv]:
        """With no `count`, one game from every start."""
        if count:
            return super().evaluation_games(count, rng)
        starts = border.starts(self.rules.zone)
        return iter([border.Border(len(starts), rng, self.rules, starts)])

    @override
    def score(self, episodes: Episodes) -> dict[str, Any]:
        result = super().score(episodes)
        del result["standard_error"]  # From every start, the score is exact.
        return result | {"of_optimum": result["score"] / self.optimum()}

    @override
    def optimum(self) -> float:
        return optimal_return(self.rules.zone)

    @override
    def read(self, observation: Any, infos: Any) -> TimeStep:
        return TimeStep(np.array(observation)[None, None]).filled(self.members.most_actions)

    @override
    def write(self, actions: np.ndarray, observation: Any) -> int:
        return actions.item()


class ResourceTask(BuiltInTask):
    """The resource game. A resource counts as watched if collecting it alone would lose points."""

    batch, has_masks, usual_games = ResourceBatch, False, 10_000

    @override
    def group_rewards(self, step: TimeStep, size: int) -> np.ndarray:
        """Each collector's own part, its group's sum, or the team's."""
        size = {"contribution": 1, None: size, "shared": len(self.members)}[self.rules.reward]
        parts = step.info["contributions"].reshape(len(step.reward), -1, size)
        return np.repeat(parts.sum(axis=2, dtype=np.float32), size, axis=1)

    @override
    def group_encoder(self, size: int, settings: Any) -> GroupEncoder:
        from ....nets.models.resource import ResourceEncoder

        return ResourceEncoder(self.members, size, self.rules, settings)

    @override
    def network(self, settings: NetworkSettings, outputs: int, group: Any = None) -> nn.Module:
        from ....nets import build_network

        if settings.net:
            return super().network(settings, outputs, group)
        return build_network(group.space.shape, outputs, settings, group.categories)

    @override
    def count(self, move: Move) -> Mapping[str, np.ndarray]:
        before, after = move.before.info, move.after.info
        watched = self.rules.pay(1, before["watchers"]) < 0
        appeared, taken = (watched & x for x in (before["new"], after["collected"]))
        return {"collections": after["collections"], "appeared": appeared, "taken": taken}

    @override
    def shared_return(self, returns: np.ndarray) -> np.ndarray:
        return returns.sum(axis=1) if self.rules.reward == "contribution" else returns[:, 0]

    @override
    def score(self, episodes: Episodes) -> dict[str, Any]:
        collections, appeared = episodes.totals["collections"], episodes.totals["appeared"].sum()
        shares, taken = collections / max(collections.sum(), 1), episodes.totals["taken"].sum()
        return super().score(episodes) | {
            "watched_collected": float(taken / appeared) if appeared else None,
            "least_share": float(shares.min()) if collections.any() else None,
            "collections": dict(zip(self.members.names, shares.round(4).tolist(), strict=True)),
        }

    @override
    def optimum(self) -> float | None:
        return known_optimum(self.rules)

    @override
    def read(self, observation: Any, infos: Any) -> TimeStep:
        rows = np.array([[observation[name] for name in self.members.names]], np.int16)
        return TimeStep(rows).filled(self.members.most_actions)


class CombatTask(BuiltInTask):
    batch, usual_games, shaping = CombatBatch, 2000, ("hits", "won")
    state_size = STATE_SIZE

    @override
    def rewards(self, trajectory: Trajectory, shaping: float) -> np.ndarray:
        return (shaping * trajectory.info["hits"] + WIN * trajectory.info["won"])[..., None]

    @override
    def member_encoder(self, members: Members, settings: Any) -> MemberEncoder:
        from ....nets.models.combat import Flat, Grid

        return (Grid if settings.senses == "grid" else Flat)(members, self.rules)

    @override
    def scores(self, episodes: Episodes) -> np.ndarray:
        return episodes.info["won"]

    @override
    def score(self, episodes: Episodes) -> dict[str, Any]:
        return super().score(episodes._replace(info={"won": episodes.info["won"]}))

    @override
    def read(self, observation: Any, infos: Any) -> TimeStep:
        rows, mask = (
            np.array([[observation[name][key] for name in self.members.names]], self.rules.dtype)
            for key in ("observation", "action_mask")
        )
        alive, clock = rows[..., OWN.index("hp")] > 0, rows[:, 0, OWN.index("clock")]
        step = TimeStep(rows, mask=mask, alive=alive, clock=clock, position=rows[..., :2])
        return step.filled(mask.shape[2])

    @override
    def scene(self, game: Any, step: TimeStep, total: float, attention: np.ndarray | None) -> Scene:
        ending = ("won" if step.info["won"][0] else "lost") if step.ended[0] else ""
        return show(game.board, attention, ending)
