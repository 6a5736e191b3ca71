"""What an agent that learns for a team does besides learning: count, log, evaluate and save."""

from dataclasses import replace
from typing import Any, Literal, override

import numpy as np
from pydantic import Field, PositiveInt

from ...broker import Message
from ...nets import Algorithm
from ..agent import Agent
from ..policy import Policy
from ..settings import Section
from .policies.actors import Actor
from .policies.evaluation import TaskPolicy, evaluate
from .tasks import Task
from .world import announce

_EVALUATION_STEPS = 4000, 50_000  # The bounds of what an evaluation may take, unless it is told.
_ROWS = 5  # Of training metrics, from one evaluation to the next.


class Evaluation(Section):
    every: PositiveInt = 250_000
    """The steps from one evaluation to the next."""
    games: PositiveInt | None = None
    """In each evaluation. Unless set, 32, or fewer if they would outlast the training so far."""
    last_games: PositiveInt | None = None
    """In the evaluation that ends the run. Unless set, 200, with the same limit."""
    actions: Literal["greedy", "sampled", "best"] = "greedy"
    """`best` plays both ways, and scores by the one that did better on earlier games."""
    most_share: float | None = Field(default=None, gt=0)
    """An evaluation is put off until the last one's steps are this share of those trained since."""


class Learner[Own: Algorithm[Any]](Agent):
    """A subclass makes `task` and `learner`, then calls setup."""

    task: Task
    learner: Own

    @override
    def setup(self) -> None:
        self.episodes = self.steps = self.evaluated_at = self.logged_at = 0
        self.evaluation_seed = int(self.rng.integers(2**32, 2**63))
        self.evaluation_steps = 0.0
        self.samples = self.settings.evaluation.actions == "sampled"
        self.earned: np.ndarray | float = 0.0  # In each game's episode so far.
        self.sums: dict[str, np.ndarray] = {}  # Of each metric since the last row, with its count.
        self.shows_clock = self.task.shows_clock
        announce(self, self.task)

    def actor(self, nets: list[Any]) -> Actor:
        raise NotImplementedError

    def score(self, actor: Actor, games: int, seed: int, most_steps: float) -> dict[str, Any]:
        return evaluate(self.task, actor, games, seed, most_steps)

    @override
    def on_request(self, message: Message) -> None:
        self.reply(message, {"episodes": self.episodes, "steps": self.steps})

    @override
    def on_stop(self) -> None:
        evaluation = self.settings.evaluation
        self._save()
        if evaluation.actions == "best":
            self._try_both(self.evaluation_seed - 1)
        self._log(self._score(self.samples, is_last=True))
        self._save()

    @property
    @override
    def policy_name(self) -> str:
        return "team"

    @classmethod
    @override
    def as_policy(cls, agents: list[Any], nets: list[Any]) -> Policy:
        return TaskPolicy(agents[0].task, agents[0].actor(nets))

    def count(self, reward: np.ndarray, ended: np.ndarray) -> None:
        """For one step of the games. Both are [games]."""
        self.steps += len(ended)
        self.episodes += (count := int(ended.sum()))
        earned = self.earned + reward
        self._add("training_return", earned[ended].sum(), count)
        self.earned = earned * ~ended

    def after_learning(self, metrics: dict[str, float]) -> None:
        evaluation = self.settings.evaluation
        for key, value in metrics.items():
            self._add(key, value, 1)
        trained = self.steps - self.evaluated_at
        may_evaluate = self.evaluation_steps <= trained * (evaluation.most_share or np.inf)
        if may_evaluate and _has_passed(evaluation.every, self.evaluated_at, self.steps):
            self._evaluate()
        elif _has_passed(max(evaluation.every // _ROWS, 1), self.logged_at, self.steps):
            self._log({})

    def _evaluate(self) -> None:
        """The policy is saved first, so that a failure here cannot lose it."""
        self._save()
        self.evaluated_at, self.evaluation_steps, samples = self.steps, 0.0, self.samples
        if self.settings.evaluation.actions == "best":
            self._log(self._try_both(self.evaluation_seed)[samples])
        else:
            self._log(self._score(samples))

    def _try_both(self, seed: int) -> list[dict[str, Any]]:
        """Chooses how to act from now on. Sampling must lead by more than the error."""
        greedy, sampled = (self._score(samples, seed) for samples in (False, True))
        error = np.hypot(greedy["standard_error"], sampled["standard_error"])
        self.samples = bool(sampled["score"] - greedy["score"] > error)
        both = {"score_greedy": greedy["score"], "score_sampled": sampled["score"]}
        return [greedy | both, sampled | both]

    def _score(self, samples: bool, seed: int | None = None, is_last: bool = False) -> Any:
        settings, seed = self.settings.evaluation, (seed or self.evaluation_seed) + self.steps
        games, usual = (settings.last_games, 200) if is_last else (settings.games, 32)
        most = np.inf if games else np.clip(self.steps, *_EVALUATION_STEPS)
        actor = replace(self.actor([self.learner.policy]), samples=samples)
        result = self.score(actor, games or usual, seed, most)
        self.evaluation_steps += result["games"] * result["episode_length"]
        return result | {"actions": "sampled" if samples else "greedy"}

    def _save(self) -> None:
        self.save_policy(self.learner.policy, "sampled" if self.samples else "greedy")

    def _add(self, key: str, total: float, count: int) -> None:
        self.sums[key] = self.sums.get(key, 0) + np.array([total, count], float)

    def _log(self, result: dict[str, Any]) -> None:
        means = {key: total / count for key, (total, count) in self.sums.items() if count}
        self.log(episodes=self.episodes, steps=self.steps, **result, **means)
        self.sums, self.logged_at = {}, self.steps
        announce(self, self.task)


def _has_passed(every: int, before: int, now: int) -> bool:
    return now // every > before // every
