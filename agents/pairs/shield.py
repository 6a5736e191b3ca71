"""How far an explorer can trust a known fall, and so what it may do in that state."""

from typing import Any, Self

import numpy as np

from ..rl.tasks import Task
from .falls import Known, Transition, key_of

DARE = 0.25  # Where luck decides, exploration tries a risky action this much as often.
MOST_REMEMBERED = 100_000


class Shield:
    """A fall bars its action only if it is certain and pays less than any safe step has.

    Any other fall may be the best move there is, or the goal. It only steers exploration away.
    """

    def __init__(self, certain: bool, least_safe_reward: float, checks: bool = False) -> None:
        """If it `checks`, it stops being certain once an action has both fallen and not."""
        self.certain, self.least_safe_reward, self._checks = certain, least_safe_reward, checks
        self._survived: set[bytes] = set()

    @classmethod
    def for_task(cls, task: Task, certain: bool | None) -> Self:
        """Unless the user or the task says whether falls are `certain`, random play decides."""
        survey, certain = task.survey, task.is_deterministic if certain is None else certain
        safe = survey.reward[~survey.fell]
        least = float(safe.min()) if len(safe) else -np.inf
        return cls(not survey.has_chance if certain is None else certain, least, certain is None)

    def allowed(
        self, costs: np.ndarray, legal: np.ndarray, greedy: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """`costs` is the reward of each action's known fall, or NaN, [games, actions]."""
        open_to = np.arange(costs.shape[1]) == greedy[:, None]
        if self.certain:
            open_to &= costs >= self.least_safe_reward
        else:
            open_to |= rng.random((len(costs), 1)) < DARE
        allowed = legal & (np.isnan(costs) | open_to)
        return np.where(allowed.any(axis=1, keepdims=True), allowed, legal)

    def see_steps(self, batch: dict[str, np.ndarray], kol: Known) -> None:
        if not (self._checks and self.certain):
            return
        safe = ~batch["fell"]
        self.least_safe_reward = float(batch["reward"][safe].min(initial=self.least_safe_reward))
        for state, action in zip(batch["observation"][safe], batch["action"][safe], strict=True):
            self.certain &= action not in kol.rewards(state)
            if len(self._survived) < MOST_REMEMBERED:
                self._survived.add(_pair(state, action))

    def see_falls(self, falls: list[Transition]) -> None:
        if self._checks:
            self.certain &= self._survived.isdisjoint(
                _pair(fall["observation"], fall["action"]) for fall in falls if fall["fell"]
            )

    def state_dict(self) -> list[Any]:
        return [self.certain, self.least_safe_reward, self._survived]

    def load_state_dict(self, state: list[Any]) -> None:
        self.certain, self.least_safe_reward, self._survived = state


def _pair(observation: np.ndarray, action: Any) -> bytes:
    return key_of(observation)[:8] + int(action).to_bytes(2)
