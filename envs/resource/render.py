"""A picture of a resource game."""

import numpy as np

from ..rendering import BLUE, GREEN, GREY, RED, Key, Piece, Scene, cell_of, floor, tint
from .game import ResourceGames

_LEGEND = [
    Key("1", BLUE, "a collector"),
    Key("$", GREEN, "a resource"),
    Key("o", GREY, "an observer"),
    Key("+", RED, "in an observer's sight"),
]


def show(games: ResourceGames) -> Scene:
    """The first game. The more observers see a cell, the redder it is."""
    size, observers = games.rules.size, games.observers[0]
    watched = games.rules.near(np.indices((size, size)).transpose(1, 2, 0), observers)
    ground = tint(floor(size), RED, np.minimum(watched * 0.13, 0.7))
    pieces = [Piece(cell_of(cell), "o", GREY) for cell in observers]
    pieces += [Piece(cell_of(cell), "$", GREEN) for cell in games.resources[0, games.present[0]]]
    pieces += [Piece(cell_of(cell), str(n), BLUE) for n, cell in enumerate(games.collectors[0], 1)]
    return Scene(ground, pieces, [], marks=np.where(watched > 0, "+", "·"), legend=_LEGEND)
