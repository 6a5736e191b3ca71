"""A discount that suits a task whose only reward comes as an episode ends.

With 0.99, a wasted step on a short way to the goal costs a hundredth of its reward. If that reward
varies more than this, as it does with the time taken, the greedy policy walks in circles.
"""

import numpy as np

from ...envs import TimeStep
from ..rl.tasks.survey import Survey

type Win = tuple[float, float]
"""An episode's final reward, and its length."""
NO_WIN: Win = (0.0, np.inf)
_LEAST, _MOST = 0.95, 0.99


def pays_only_at_the_end(survey: Survey) -> bool:
    goes_on = survey.before.clock[1:] > 0
    return not survey.reward[:-1][goes_on].any()


def best_win(so_far: Win, after: TimeStep) -> Win:
    """The episode that paid most, or the shortest of those, after one more step of the games."""
    reward = after.reward[:, 0]
    won = after.ended & (reward > 0)
    wins = zip(reward[won].tolist(), after.clock[won].tolist(), strict=True)
    return min([so_far, *wins], key=lambda win: (-win[0], win[1]))


def discount_for(win: Win) -> float:
    """It looks as far ahead as that episode lasted, within bounds."""
    return float(np.clip(1 - 1 / win[1], _LEAST, _MOST))
