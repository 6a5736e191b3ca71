"""The three road maps of Traffic Junction, and the routes through them."""

from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

import numpy as np

type Path = list[complex]
"""Cells as row + column × i, so that a turn is a product."""

_RIGHT, _LEFT = -1j, 1j


class Level(NamedTuple):
    size: int
    roads: tuple[int, ...]
    """The first of each road's rows, and of its columns. It has two, unless it is one-way."""
    cars: int
    arrival_rate: float
    horizon: int
    is_one_way: bool = False


LEVELS = {
    "easy": Level(7, (3,), 5, 0.3, 20, is_one_way=True),
    "medium": Level(14, (6,), 10, 0.2, 40),
    "hard": Level(18, (4, 12), 20, 0.05, 60),
}


class Routes(NamedTuple):
    """Those of one entry follow each other, and every entry has as many."""

    cells: np.ndarray
    """[route, place, 2]: rows and columns, and -1 beyond a route's end."""
    lengths: np.ndarray
    entries: int


@cache
def routes(name: str) -> Routes:
    level = LEVELS[name]
    turns = 0 if level.is_one_way else 2
    entries = list(_entries(level))
    paths = [path for cell, way in entries for path in _drive(level, [cell], way, turns)]
    lengths = np.array([*map(len, paths)])
    cells = np.full((len(paths), lengths.max() + 1, 2), -1)
    for own, path in zip(cells, paths, strict=True):
        own[: len(path)] = [(cell.real, cell.imag) for cell in path]
    return Routes(cells, lengths, len(entries))


def _entries(level: Level) -> Iterator[tuple[complex, complex]]:
    """Each with its direction. Cars keep to the right."""
    last, lane = level.size - 1, 0 if level.is_one_way else 1
    yield from ((complex(0, road), 1) for road in level.roads)
    yield from ((complex(road + lane, 0), 1j) for road in level.roads)
    if not level.is_one_way:
        yield from ((complex(last, road + 1), -1) for road in level.roads)
        yield from ((complex(road, last), -1j) for road in level.roads)


def _drive(level: Level, path: Path, way: complex, turns: int) -> Iterator[Path]:
    """Every way on, with a choice at each of the next `turns` junctions."""
    ahead = path[-1] + way
    if not all(0 <= x < level.size for x in (ahead.real, ahead.imag)):
        yield path
    elif turns and all({x, x - 1} & {*level.roads} for x in (ahead.real, ahead.imag)):
        across = [ahead, ahead + way]
        yield from _drive(level, [*path, *across], way, turns - 1)
        yield from _drive(level, [*path, ahead], way * _RIGHT, turns - 1)
        yield from _drive(level, [*path, *across, across[1] + way * _LEFT], way * _LEFT, turns - 1)
    else:
        yield from _drive(level, [*path, ahead], way, turns)
