"""A controller's talk as it crosses the wire: what it publishes, and what has come."""

from collections import deque
from typing import TypedDict

import numpy as np


class Talk(TypedDict):
    """One round of one member's, in all the games."""

    sent: np.ndarray
    """[games]"""
    messages: np.ndarray
    """A row for each that was sent or, with `links.bits`, all their bits in a row of bytes."""


def pack(sent: np.ndarray, rows: np.ndarray, bits: int | None) -> Talk:
    return {"sent": sent, "messages": np.packbits(rows > 0) if bits else rows}


def unpack(talk: Talk, games: np.ndarray, bits: int | None) -> np.ndarray:
    """The messages of those `games`, in each of which one was sent."""
    rows, wanted = talk["messages"], talk["sent"].cumsum()[games] - 1
    if not bits:
        return rows[wanted]
    rows = np.unpackbits(rows, count=bits * int(talk["sent"].sum())).reshape(-1, bits)
    return rows[wanted] * np.float32(2) - 1


def under_way(
    said: deque[Talk], rounds: int, games: int, size: int, bits: int | None
) -> np.ndarray:
    """What a member `said` in the steps that a delay spans, laid out as `TeamNet.carried` says."""
    assert said.maxlen is not None
    rows = np.zeros((said.maxlen, games, size + 1), np.float32)
    for own, talk in zip(rows[::-1], reversed(said), strict=False):
        sent = np.flatnonzero(talk["sent"])
        own[sent, :-1], own[sent, -1] = unpack(talk, sent, bits), 1
    return rows.reshape(-1, rounds, games, size + 1).transpose(2, 1, 0, 3).reshape(games, -1)
