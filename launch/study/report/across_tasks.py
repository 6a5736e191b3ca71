"""Comparing methods over several tasks, as Agarwal et al. (2021) advise.

A task is a value of the varied settings that choose the environment, and a method is one of the
others. Each task's scores are scaled so that its worst run has 0 and its best 1.
"""

from collections.abc import Callable
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from ..grid import label
from ..results import BOOTSTRAP, Cell, Estimate, Part

_MOST_METHODS = 8  # For every pair to be compared. With more, each is compared with the best.


class Comparison(NamedTuple):
    tasks: int
    interquartile_means: dict[str, Estimate]
    improvements: dict[tuple[str, str], Estimate]
    """The probability that a run of the first method beats one of the second, on a random task."""


def by_task(part: Part) -> dict[str, dict[str, Cell]]:
    """By task and then by method. It is empty unless there are several of each."""
    options = {k: o.setting for system in part.systems[::-1] for k, o in system.options.items()}
    tasks: dict[str, dict[str, Cell]] = {}
    for cell in part.cells:
        task = {k: v for k, v in cell.varied.items() if str(options.get(k, k)).startswith("env.")}
        method = {key: value for key, value in cell.varied.items() if key not in task}
        tasks.setdefault(label(task, part.labels), {})[label(method, part.labels)] = cell
    return tasks if len(tasks) > 1 and all(len(cells) > 1 for cells in tasks.values()) else {}


def compare(part: Part) -> Comparison | None:
    """Over the tasks on which every method has a score."""
    found = ({m: cell.values("score") for m, cell in own.items()} for own in by_task(part).values())
    tasks = [_scaled(scores) for scores in found if all(scores.values())]
    if len(tasks) < 2:
        return None
    scores = {m: [task[m] for task in tasks] for m in tasks[0] if all(m in task for task in tasks)}
    means = {method: _estimate(interquartile_mean, own) for method, own in scores.items()}
    ranked = sorted(means, key=lambda method: -means[method].mean)
    most = None if len(means) <= _MOST_METHODS else len(means) - 1
    compared = list(combinations(ranked, 2))[:most]
    chances = {(a, b): _estimate(improvement, scores[a] + scores[b]) for a, b in compared}
    return Comparison(len(tasks), means, chances)


def interquartile_mean(*tasks: np.ndarray, axis: int = -1) -> Any:
    """The mean of the middle half of all runs. Each task's are on its last axis."""
    from scipy import stats

    return stats.trim_mean(np.concatenate(tasks, axis=axis), 0.25, axis=axis)


def improvement(*tasks: np.ndarray, axis: int = -1) -> Any:
    """One method's runs on each task, and then the other's. A tie counts as half."""
    both = zip(tasks[: len(tasks) // 2], tasks[len(tasks) // 2 :], strict=True)
    leads = [np.sign(x[..., :, None] - y[..., None, :]).mean((axis - 1, axis)) for x, y in both]
    return (np.mean(leads, axis=0) + 1) / 2


def _scaled(scores: dict[str, list[float]]) -> dict[str, np.ndarray]:
    everyone = np.concatenate(list(scores.values()))
    low, span = everyone.min(), np.ptp(everyone) or 1
    return {method: (np.array(own) - low) / span for method, own in scores.items()}


def _estimate(statistic: Callable[..., Any], tasks: list[np.ndarray]) -> Estimate:
    """Each task's seeds are resampled apart, which is the stratified bootstrap."""
    from scipy import stats

    value, seeds = float(statistic(*tasks)), min(map(len, tasks))
    if seeds < 2:
        return Estimate(value, np.nan, np.nan, seeds)
    low, high = stats.bootstrap(tasks, statistic, axis=-1, **BOOTSTRAP).confidence_interval
    return Estimate(value, float(low), float(high), seeds)
