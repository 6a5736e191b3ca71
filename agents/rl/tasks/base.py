"""The contract between a game and the roles. Its defaults suit any game, from its spaces alone."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from ....broker.errors import BadInput
from ....envs.api import EVALUATION_SEEDS, TRAINING_SEEDS, BatchedEnv, TimeStep
from ....envs.episodes import Episodes, Move, Trajectory
from ....envs.rendering import Scene, heeded, of_picture
from ....envs.spaces import Members
from ...source.loading import trying
from .survey import Survey, survey

if TYPE_CHECKING:
    from torch import nn

    from ....nets import NetworkSettings
    from ....nets.models.groups import GroupEncoder
    from ....nets.models.member_encoders import MemberEncoder


class Task:
    """A subclass writes `games`, and `read` and `write` for its saved policy."""

    has_masks = True
    is_deterministic: bool | None = None
    """Whether an action in a state always has the same outcome. Unless set, `survey` finds out."""
    has_falls = False
    """Each step's `info["fall"]` then marks them."""
    fall_rule: Any = None
    threshold: float | None = None
    """The score at which it counts as solved."""
    usual_games, evaluation_batch = 200, 2000
    cheap_batch = 32
    """So many games cost little more than one, unless the environment is a heavy one."""
    state_size = 0
    shaping: tuple[str, ...] = ()
    """The keys of `info` that `rewards` reads."""

    def __init__(self, name: str, members: Members) -> None:
        self.name, self.members = name, members
        self.notices: list[str] = []
        """Warnings that have yet to be shown to the user."""

    # Games

    def games(
        self, count: int, rng: np.random.Generator, seeds: tuple[int, int] = TRAINING_SEEDS
    ) -> BatchedEnv:
        """A new batch, which ends any earlier one. External games draw their seeds from `seeds`."""
        raise NotImplementedError

    def most_at_once(self, count: int) -> int:
        """How many of `count` games one process can hold."""
        return count

    def release(self) -> None:
        """Closes an environment that would keep another in this process from working."""

    def change_luck(self, games: BatchedEnv, luck: np.random.Generator) -> None:
        games.rng.bit_generator.state = luck.bit_generator.state

    @cached_property
    def survey(self) -> Survey:
        with trying("play the environment"):
            return survey(self)

    # Learning

    def reward_unit(
        self, gamma: float, rows: list[int] | None = None, is_own: bool = False
    ) -> float:
        """For the mean reward of those members or, if it `is_own`, for each one's."""
        from ....nets.algorithms.losses import reward_unit

        rewards = self.survey.rewards[:, rows or slice(None)]
        rewards = rewards if is_own else rewards.mean(axis=1)
        safe = rewards[~self.survey.fell]
        return reward_unit(safe if safe.any() else rewards, gamma)

    @cached_property
    def shows_clock(self) -> bool:
        """Whether an observed number counts the steps. Then a truncation is learnt as the end.

        Its last observation would never come up as a step's first, so nothing would train its
        value. That can drift above any reward, and teach the learner to wait for it.
        """
        before = self.survey.before
        seen, goes_on = before.observation.astype(float), before.clock[1:] > 0
        changes = np.diff(seen, axis=0)[goes_on]
        if len(changes) < 10:
            return False
        is_steady = np.isclose(changes, changes[0], rtol=1e-2, atol=0).all(axis=0)
        starts_alike = (seen[before.clock == 0] == seen[0]).all(axis=0)
        return bool((is_steady & starts_alike & (changes[0] != 0)).any())

    def rewards(self, trajectory: Trajectory, shaping: float) -> np.ndarray:
        """[G, T, N or 1], with that share of any reward that is there only to guide learning."""
        return trajectory.reward

    def group_rewards(self, step: TimeStep, size: int) -> np.ndarray:
        """[B, N]: what each member reports to the learner of its group of that `size`."""
        return np.repeat(step.reward.mean(axis=1, keepdims=True), len(self.members), axis=1)

    def network(
        self, settings: NetworkSettings, outputs: int, group: GroupEncoder | None = None
    ) -> nn.Module:
        """A Q-network for the lone member's observation, or for a `group`'s input."""
        from . import networks

        space, sample = self.members.spaces[0][0], self.survey.before.observation[:, 0]
        if group:
            views = self.members.views(self.survey.before)
            space, sample = group.space, group(views[: len(group.moves)])[0]
        if settings.net:
            return networks.users(settings.net, space, outputs, sample)
        return networks.fitting(space, outputs, sample, settings)

    def group_encoder(self, size: int, settings: Any) -> GroupEncoder:
        from ....nets.models.groups import GroupEncoder

        if (spaces := self.members.spaces) != spaces[:size] * (len(spaces) // size):
            raise BadInput(f"the groups of {self.name} would have different spaces: use `up team`")
        return GroupEncoder(self.members, size)

    def member_encoder(self, members: Members, settings: Any) -> MemberEncoder:
        from ....nets.models.member_encoders import KindEncoder

        return KindEncoder(members, self.state_size, settings.frame_stacks)

    # Scoring

    def evaluation_games(self, count: int | None, rng: np.random.Generator) -> Iterator[BatchedEnv]:
        size = self.most_at_once(self.evaluation_batch)
        for left in range(count or self.usual_games, 0, -size):
            yield self.games(min(left, size), rng, EVALUATION_SEEDS)

    def count(self, move: Move) -> Mapping[str, np.ndarray]:
        """What `score` needs summed over all steps."""
        return {"falls": move.after.info["fall"]} if self.has_falls else {}

    def shared_return(self, returns: np.ndarray) -> np.ndarray:
        """The members' returns or rewards [B, N] as one number for each game."""
        return returns.mean(axis=1)

    def scores(self, episodes: Episodes) -> np.ndarray:
        return self.shared_return(episodes.returns)

    def score(self, episodes: Episodes) -> dict[str, Any]:
        scores, returns = self.scores(episodes), episodes.returns.mean(axis=0)
        result = {"score": float(scores.mean()), "games": len(scores)}
        result["standard_error"] = float(scores.std() / np.sqrt(len(scores)))
        if self.has_falls:
            return result | {"falls": int(episodes.totals["falls"])}
        known = {key: x[np.isfinite(x)] for key, x in episodes.info.items()}
        return result | {
            "team_return": float(returns.sum()),
            "returns": dict(zip(map(str, self.members.names), returns.tolist(), strict=True)),
            "info": {key: float(x.mean()) for key, x in known.items() if len(x)},
            "episode_length": float(episodes.lengths.mean()),
        }

    def optimum(self) -> float | None:
        return None

    # A saved policy

    def read(self, observation: Any, infos: Any) -> TimeStep:
        """From what the environment itself shows."""
        raise NotImplementedError

    def write(self, actions: np.ndarray, observation: Any) -> Any:
        """Actions [B, N], as the environment itself takes them."""
        raise NotImplementedError

    def game_to_show(self, rng: np.random.Generator) -> BatchedEnv:
        return self.games(1, rng, EVALUATION_SEEDS)

    def scene(self, game: Any, step: TimeStep, total: float, attention: np.ndarray | None) -> Scene:
        """`total` is the return so far, and `attention` is [receiver, sender]."""
        drawn = game.render()
        scene = drawn if isinstance(drawn, Scene) else of_picture(drawn)
        names, notes = self.members.names, [f"step {step.clock[0]}", f"return {total:.4g}"]
        said = ((name, heeded(attention, row, names)) for row, name in enumerate(names))
        talk = [f"{name} {own}" for name, own in said if own and len(names) > 1]
        return scene._replace(notes=[*notes, *scene.notes, *talk])
