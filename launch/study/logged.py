"""Every number that a run's agents have logged, as curves of one key against another."""

import json
from array import array
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from ...broker.errors import BadInput

TIME = "wall_seconds"
_COUNTERS = ("steps", "step", "round", "rounds", "epoch", "epochs", "iteration", "iterations")
_COUNTERS += ("episodes", "episode", "updates", "update", "generation")

type Curve = np.ndarray
"""[x and y, points]"""


class Logged:
    """A number inside a dict has the key `outer.inner`."""

    def __init__(self, path: Path | None = None) -> None:
        # By key and agent: the line of each value in the file, and then the value.
        self._found: dict[str, dict[str, array[float]]] = defaultdict(dict)
        for line, row in enumerate(_rows(path) if path else ()):
            agent = row["agent"]
            for key, value in _numbers(row):
                if (own := self._found[key].get(agent)) is None:
                    own = self._found[key][agent] = array("d")
                own.extend((line, value))

    @property
    def keys(self) -> list[str]:
        return list(self._found)

    def curves(self, x: str, y: str) -> dict[str, Curve]:
        """By agent, from the rows that have both keys."""
        xs, ys, curves = self._found.get(x, {}), self._found.get(y, {}), {}
        for agent in filter(xs.__contains__, ys):
            (x_lines, x_values), (y_lines, y_values) = (
                np.frombuffer(own[agent]).reshape(-1, 2).T for own in (xs, ys)
            )
            both, in_x, in_y = np.intersect1d(x_lines, y_lines, True, return_indices=True)
            if len(both):
                curves[agent] = np.stack([x_values[in_x], y_values[in_y]])
        return curves

    def mean_curve(self, x: str, y: str) -> Curve:
        """Over the agents."""
        if not (curves := self.curves(x, y)):
            return np.zeros((2, 0))
        grid, values = on_one_grid(list(curves.values()))
        return np.stack([grid, values.mean(axis=0)])

    def counter_for(self, y: str) -> str:
        """What to draw a key against: a counter such as `steps` that is beside it, or the time."""
        named = {key.lower(): key for key in self._found if key != y}
        for x in (named[name] for name in _COUNTERS if name in named):
            curves = self.curves(x, y)
            if curves.keys() == self._found.get(y, {}).keys() and all(
                (np.diff(curve[0]) >= 0).all() for curve in curves.values()
            ):
                return x
        return TIME


def is_counter(key: str) -> bool:
    return key.lower() in _COUNTERS


def _numbers(row: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, float]]:
    for key, value in row.items():
        if type(value) in (int, float) and abs(value) < 1e300:
            yield prefix + key, value
        elif type(value) is dict:
            yield from _numbers(value, f"{prefix}{key}.")


def on_one_grid(curves: list[Curve], most: int = 400) -> tuple[np.ndarray, np.ndarray]:
    """The x that every curve covers, and each curve's y there, [curves, points]."""
    curves = [curve[:, curve[0].argsort(kind="stable")] for curve in curves]
    grid = np.unique(np.concatenate([curve[0] for curve in curves]))
    first, last = max(curve[0, 0] for curve in curves), min(curve[0, -1] for curve in curves)
    grid = grid[(grid >= min(first, last)) & (grid <= last)]
    grid = grid[np.unique(np.linspace(0, len(grid) - 1, most).round().astype(int))]
    return grid, np.stack([np.interp(grid, *curve) for curve in curves])


def _rows(path: Path) -> Iterator[dict[str, Any]]:
    with suppress(FileNotFoundError), path.open("rb") as lines:
        for line in lines:
            if line.endswith(b"\n") and line.strip():  # A live run's last may be partial.
                try:
                    row = json.loads(line)
                except ValueError as error:
                    raise BadInput(f"{path} is damaged: {error}") from None
                if type(row) is not dict or type(row.get("agent")) is not str:
                    raise BadInput(f"{path} is damaged: a row names no agent")
                yield row
