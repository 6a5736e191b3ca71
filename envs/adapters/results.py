"""Writing what single games have returned into the `TimeStep` of their batch."""

import math
from contextlib import suppress
from itertools import compress
from typing import Any

import numpy as np

from ..api import TimeStep
from . import check
from .interfaces import Result, Single

_AXES = 3


def blank(interface: Single, games: int) -> TimeStep:
    members = interface.members
    observation = np.zeros((games, len(members), members.most_numbers), members.dtype)
    state = np.zeros((games, math.prod(interface.state_shape)), np.float32)
    return TimeStep(observation, state=state).filled(members.most_actions)


def read(interface: Single, results: list[Result], step: TimeStep, rows: np.ndarray) -> None:
    """Checks the results, and writes them into those `rows` of `step`."""
    members = interface.members
    for m, (observed, acted) in enumerate(zip(members.observations, members.actions, strict=True)):
        if results and len(results[0].rewards):
            rewards = [result.rewards[m] for result in results]
            step.reward[:, m][rows] = check.rewards(rewards, interface.key("reward", m))
        there, places = results, rows
        if any(result.observations[m] is None for result in results):
            is_there = [x.observations[m] is not None or _must_see(x) for x in results]
            there, places, gone = (
                [*compress(results, is_there)],
                rows[is_there],
                rows[~np.array(is_there)],
            )
            step.observation[gone, m], step.alive[gone, m] = 0, False
            step.mask[gone, m] = members.heads.mask(None)
        if not there:
            continue
        seen, key = [result.observations[m] for result in there], interface.key("observation", m)
        step.observation[:, m, : observed.width][places] = check.rows(observed, seen, key)
        step.alive[:, m][places], step.mask[:, m][places] = True, members.masks[m]
        masks = [_mask_in(own, result.infos[m]) for own, result in zip(seen, there, strict=True)]
        if (given := [n for n, mask in enumerate(masks) if mask is not None]) and acted.sizes:
            key = interface.key("action_mask", m)
            allowed = check.allowed(acted, [masks[n] for n in given], key)
            step.mask[places[given, None], m, members.heads.columns(acted)] = allowed


def positions(results: list[Result], known: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """The `known` ones [B, N, P], with each `info["position"]` of those `rows`.

    Only a range needs them, and refuses a NaN. So that is what any other value becomes.
    """
    if not known.shape[2] and not (results and any("position" in x for x in results[0].infos)):
        return known
    found = known.copy() if known.shape[2] else np.full((*known.shape[:2], _AXES), np.nan)
    found[rows] = np.nan
    for row, result in zip(rows, results, strict=True):
        for member, info in enumerate(result.infos):
            with suppress(KeyError, IndexError, TypeError, ValueError):
                own = np.asarray(info["position"], float)
                is_everyones = own.ndim == 2 and len(own) == len(result.infos)
                own = (own[member] if is_everyones else own).ravel().tolist()
                found[row, member] = own + [0] * (_AXES - len(own))
    return found


def _must_see(result: Result) -> bool:
    """A game that goes on shows something to somebody."""
    return not result.terminated and all(own is None for own in result.observations)


def _mask_in(observation: Any, info: Any) -> Any:
    if isinstance(observation, dict) and "action_mask" in observation:
        return observation["action_mask"]
    return info.get("action_mask")
