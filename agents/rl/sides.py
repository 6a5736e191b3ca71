"""The sides of a game. Each has its own network, trainer and talk."""

from fnmatch import fnmatchcase
from typing import NamedTuple

import numpy as np

from ...broker.errors import BadInput, suggest
from ...envs.episodes import Trajectory
from ...envs.spaces import INDEX, Members

WHOLE_TEAM = "team"
type Globs = dict[str, list[str]]
"""For each side, its members' names or globs of them."""


class Side(NamedTuple):
    name: str
    rows: list[int]
    """Its members' places in the game."""
    members: Members
    is_everyone: bool

    def frames(self, frames: np.ndarray) -> np.ndarray:
        """The game's frames [..., N, width + N], as if only this side played."""
        if self.is_everyone:
            return frames
        width = self.members.width
        own = frames[..., self.rows, :][..., [*range(width), *(width + row for row in self.rows)]]
        own[..., INDEX] = np.arange(len(self.rows))
        return own

    def trajectory(self, whole: Trajectory) -> Trajectory:
        if self.is_everyone:
            return whole
        names = "action", "log_probability", "reward"
        own = {name: getattr(whole, name)[:, :, self.rows] for name in names}
        return whole._replace(
            frames=self.frames(whole.frames), memory=whole.memory[:, self.rows], **own
        )


def split(members: Members, globs: Globs) -> list[Side]:
    """With no `globs`, all are one side."""
    names = list(map(str, members.names))
    rows = {side: _matching(names, side, own) for side, own in globs.items()}
    for row, name in enumerate(names) if rows else ():
        if len(found := [side for side in rows if row in rows[side]]) != 1:
            where = f"the sides {' and '.join(found)}" if found else "no side"
            raise BadInput(f"{name} is on {where}. Give each member one, with --side NAME=GLOB")
    if len(rows) < 2:
        return [Side(next(iter(rows), WHOLE_TEAM), list(range(len(names))), members, True)]
    if WHOLE_TEAM in rows:
        raise BadInput(f"{WHOLE_TEAM} is the policy of all sides, so give that side another name")
    return [Side(side, own, members.part(own), False) for side, own in rows.items()]


def _matching(names: list[str], side: str, globs: list[str]) -> list[int]:
    rows = set[int]()
    for glob in globs:
        found = [row for row, name in enumerate(names) if name == glob or fnmatchcase(name, glob)]
        if not found:
            raise BadInput(f"--side {side}={glob} matches no member. {suggest(glob, names)}")
        rows.update(found)
    return sorted(rows)
