"""A picture of the junction."""

import numpy as np

from .. import rendering
from .game import BRAKE, Junction

_LEGEND = [
    rendering.Key("1", rendering.BLUE, "a car that drove"),
    rendering.Key("2", rendering.ORANGE, "a car that braked"),
    rendering.Key("X", rendering.RED, "a collision"),
]


def show(games: Junction, attention: np.ndarray | None = None) -> rendering.Scene:
    """The first game. `attention` is [receiver, sender]."""
    is_road = np.zeros((games.level.size,) * 2, bool)
    is_road[*games.routes.cells[games.routes.cells[..., 0] >= 0].T] = True
    ground = rendering.tint(rendering.floor(len(is_road)), rendering.GREY, 0.3 * is_road)
    cells = [*map(rendering.cell_of, games.routes.cells[games.route[0], games.place[0]])]
    cars = np.flatnonzero(games.has_car[0]).tolist()
    pieces = []
    for car in cars:
        if sum(cells[other] == cells[car] for other in cars) > 1:
            pieces.append(rendering.Piece(cells[car], "X", rendering.RED))
        else:
            has_braked = games.last_action[0, car] == BRAKE
            colour = rendering.ORANGE if has_braked else rendering.BLUE
            pieces.append(rendering.Piece(cells[car], str(car + 1), colour))
    outcome = "a collision" if games.has_crashed[0] else "no collision"
    notes = [f"step {games.clock[0]}: {games.arrived[0]} arrived, {outcome}"]
    for car in cars:
        action = "braked" if games.last_action[0, car] == BRAKE else "drove"
        notes.append(f"{car + 1}: {action}  {rendering.heeded(attention, car)}".strip())
    arrows, marks = rendering.arrows(attention, cells), np.where(is_road, "·", " ")
    return rendering.Scene(ground, pieces, notes, arrows, marks=marks, legend=_LEGEND)
