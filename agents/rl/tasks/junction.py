"""Traffic Junction, whose score is the share of episodes with no collision."""

from typing import TYPE_CHECKING, Any, override

import numpy as np

from ....envs import TimeStep
from ....envs.episodes import Episodes, Trajectory
from ....envs.junction.game import CRASH, OWN, Junction
from ....envs.junction.render import show
from ....envs.rendering import Scene
from ....envs.spaces import CLOCK, Members
from .built_in import BuiltInTask

if TYPE_CHECKING:
    from ....nets.models.member_encoders import MemberEncoder


class JunctionTask(BuiltInTask):
    batch, usual_games = Junction, 2000

    @override
    def reward_unit(self, gamma: float, rows: Any = None, is_own: bool = False) -> float:
        return -CRASH

    @override
    def rewards(self, trajectory: Trajectory, shaping: float) -> np.ndarray:
        """A new car's first reward is not for the action of the car that has just left its slot."""
        steps = trajectory.reward.shape[1]
        return trajectory.reward * (trajectory.frames[:, -steps:, :, CLOCK] > 0)

    @override
    def member_encoder(self, members: Members, settings: Any) -> MemberEncoder:
        from ....nets.models.junction import CellsAhead

        return CellsAhead(members, self.rules)

    @override
    def scores(self, episodes: Episodes) -> np.ndarray:
        return episodes.info["success"]

    @override
    def score(self, episodes: Episodes) -> dict[str, Any]:
        """Cars that park also succeed, so the arrivals stand beside the score."""
        return super().score(episodes) | {"arrived": float(episodes.info["arrived"].mean())}

    @override
    def read(self, observation: Any, infos: Any) -> TimeStep:
        rows = np.array([[observation[name] for name in self.members.names]], np.uint8)
        has_car, is_new = (rows[..., OWN.index(key)] > 0 for key in ("has_car", "is_new"))
        position = rows[..., OWN.index("row") : len(OWN)]
        step = TimeStep(rows, alive=has_car, position=position, age=has_car & ~is_new)
        return step.filled(self.members.most_actions)

    @override
    def scene(self, game: Any, step: TimeStep, total: float, attention: np.ndarray | None) -> Scene:
        return show(game, attention)
