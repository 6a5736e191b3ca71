"""A picture of a fight, with who attends to whom."""

import numpy as np

from .. import rendering
from .game import CombatGames

_LEGEND = [
    rendering.Key("1", rendering.BLUE, "a member of the team"),
    rendering.Key("x3", rendering.ORANGE, "an enemy with 3 hit points"),
    rendering.Key("+", rendering.GREY, "in the team's sight"),
]


def show(
    games: CombatGames, attention: np.ndarray | None = None, ending: str = ""
) -> rendering.Scene:
    """The first game. `attention` is [receiver, sender]."""
    rules, alive, hp = games.rules, games.alive[:, 0], games.hp[:, 0]
    cells = [
        rendering.cell_of(cell) for cell in np.stack([games.row[:, 0], games.col[:, 0]], axis=1)
    ]
    rows, cols = np.indices((rules.size, rules.size))
    in_sight, pieces = np.zeros(rows.shape, bool), []
    ours, theirs = alive[: rules.team].sum(), alive[rules.team :].sum()
    notes = [f"step {games.clock[0]}: {ours} against {theirs}{f', {ending}' * bool(ending)}"]
    for unit in np.flatnonzero(alive):
        if unit >= rules.team:
            pieces.append(rendering.Piece(cells[unit], f"x{hp[unit]}", rendering.ORANGE))
            continue
        pieces.append(rendering.Piece(cells[unit], str(unit + 1), rendering.BLUE))
        in_sight |= (
            np.maximum(abs(rows - cells[unit][0]), abs(cols - cells[unit][1])) <= rules.sight
        )
    for unit in range(rules.team):
        state = f"hp {hp[unit]}  {rendering.heeded(attention, unit)}".strip()
        notes.append(f"{unit + 1}: {state if alive[unit] else 'fallen'}")
    ground = rendering.tint(rendering.floor(rules.size), rendering.BLUE, 0.12 * in_sight)
    arrows = rendering.arrows(attention, cells)
    marks = np.where(in_sight, "+", "·")
    return rendering.Scene(ground, pieces, notes, arrows, marks=marks, legend=_LEGEND)
