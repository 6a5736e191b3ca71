"""One moment of a grid game, described so that a terminal and an image can both draw it."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

type Colour = tuple[int, int, int]
type Cell = tuple[int, int]

# From the palette of Okabe and Ito, which colour-blind readers can tell apart.
BLUE, ORANGE, GREEN, RED = (86, 180, 233), (230, 159, 0), (0, 158, 115), (213, 94, 0)
GREY, WHITE, FLOOR = (150, 150, 150), (255, 255, 255), (34, 36, 42)
_NOTICEABLE = 0.1  # Of a receiver's attention.


class Piece(NamedTuple):
    cell: Cell
    label: str
    """One or two characters."""
    colour: Colour


class Arrow(NamedTuple):
    start: Cell
    end: Cell
    weight: float
    """From 0 to 1. A terminal shows no arrows, so the notes must say the same."""


class Key(NamedTuple):
    """A line of a legend."""

    label: str
    colour: Colour
    meaning: str


class Scene(NamedTuple):
    ground: np.ndarray
    """[row, col, rgb]"""
    pieces: Sequence[Piece]
    """Later ones lie on top."""
    notes: Sequence[str]
    arrows: Sequence[Arrow] = ()
    is_picture: bool = False
    """The ground is pixels, to be scaled to fit, and not cells."""
    marks: np.ndarray | None = None
    """[row, col]: a character for each cell, which says what the ground's colour says."""
    legend: Sequence[Key] = ()
    title: str = ""


def of_picture(picture: Any, *notes: str) -> Scene:
    """From what an external environment renders: colour or grey, in bytes or from 0 to 1."""
    if np.ndim(picture) not in (2, 3):
        raise ValueError(f"render() gave a {type(picture).__name__}, and not an array of pixels")
    picture = np.atleast_3d(picture)
    picture = picture * 255 if picture.dtype.kind in "fb" and picture.max() <= 1 else picture
    channels = [0, 1, 2] if picture.shape[2] >= 3 else [0, 0, 0]
    pixels = np.ascontiguousarray(picture[..., channels], np.uint8)
    return Scene(pixels, (), notes, is_picture=True)


def arrows(attention: np.ndarray | None, cells: Sequence[Cell]) -> list[Arrow]:
    """From each receiver to those that it attends to. `attention` is [receiver, sender]."""
    if attention is None:
        return []
    pairs = np.argwhere(attention >= _NOTICEABLE).tolist()
    found = (Arrow(cells[a], cells[b], float(attention[a, b])) for a, b in pairs)
    return [arrow for arrow in found if arrow.start != arrow.end]


def heeded(attention: np.ndarray | None, receiver: int, names: Sequence[Any] = ()) -> str:
    """In words, whom it attends to most. With no `names`, members are numbered from 1."""
    weights = np.zeros(0) if attention is None else attention[receiver]
    most = np.argsort(-weights, kind="stable")[:3].tolist()
    senders = [sender for sender in most if weights[sender] >= _NOTICEABLE]
    called = ["self" if s == receiver else names[s] if names else s + 1 for s in senders]
    shares = (f"{name} ({weights[s]:.0%})" for name, s in zip(called, senders, strict=True))
    return f"attends to {', '.join(shares)}" if senders else ""


def floor(size: int) -> np.ndarray:
    """A faint chequerboard."""
    light = np.indices((size, size)).sum(axis=0) % 2
    return (np.array(FLOOR) + 7 * light[..., None]).astype(np.uint8)


def tint(ground: np.ndarray, colour: Colour, strength: np.ndarray) -> np.ndarray:
    """Blends each cell toward `colour` by its `strength` [row, col], from 0 to 1."""
    return (ground + (np.array(colour) - ground) * strength[..., None]).astype(np.uint8)


def cell_of(position: np.ndarray) -> Cell:
    return int(position[0]), int(position[1])
