"""Reading what an environment returns, and naming whatever does not fit its spaces.

Each function takes the values of many games at once, as that costs little more than one.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from functools import reduce
from typing import Any

import numpy as np
from gymnasium import spaces

from ..actions import Actions
from ..parts import Space, parts
from ..spaces import Observations

SEQUENCES = (tuple, list)  # A union in its place would be built anew at every step of every game.
_INFOS = (dict, *SEQUENCES, Mapping)


class Mismatch(ValueError):
    """The environment returned something that its interface or its spaces do not allow."""


def unpack(result: Any, method: str, *names: str) -> Sequence[Any]:
    """What `reset` or `step` returned, which must be one value for each of `names`."""
    is_tuple = isinstance(result, SEQUENCES)
    if is_tuple and len(result) == len(names) and isinstance(result[-1], _INFOS):
        return result
    found = f"({', '.join(type(x).__name__ for x in result)})" if is_tuple else _kind(result)
    raise Mismatch(
        f"{method} returned {found}, and must return {len(names)} values, ({', '.join(names)}), "
        "of which the last is a dict. Wrap an environment for the old Gym with shimmy"
    )


def flag(value: Any, key: str) -> bool:
    if type(value) is bool:
        return value
    if np.size(value) != 1 or np.ravel(value)[0] not in (0, 1):
        raise Mismatch(f"{key} is {value!r}, and must be true or false")
    return bool(np.ravel(value)[0])


def numbers(values: Any, shape: tuple[int, ...], key: str, dtype: Any = None) -> np.ndarray:
    """`values` has one entry of that `shape` for each game. Returns them as rows, all finite."""
    try:
        found = np.asarray(values)
    except ValueError:  # Their shapes differ. Each may still be right by itself.
        if len(values) == 1:
            raise Mismatch(f"{key} has parts of different shapes") from None
        return np.concatenate([numbers([value], shape, key, dtype) for value in values])
    if found.dtype.kind not in "biuf":
        raise Mismatch(f"{key} is {_kind(values[0])}, and must be numbers")
    if (own := found.shape[1:]) != shape and not _is_same_layout(own, shape):
        raise Mismatch(f"{key} has the shape {own}, and must have {shape}")
    found = found.reshape(len(found), -1).astype(dtype or found.dtype, copy=False)
    if found.dtype.kind == "f" and not np.isfinite(found).all():
        raise Mismatch(f"{key} holds {found[~np.isfinite(found)][0]}, and must be finite")
    return found


def rewards(values: Sequence[Any], key: str) -> np.ndarray:
    try:
        return numbers(values, (), key)[:, 0]
    except Mismatch as error:
        if (count := np.size(values[0])) == 1:
            raise
        raise Mismatch(
            f"{key} has {count} numbers, and must be one. Wrap it to sum them"
        ) from error


def rows(own: Observations, values: Any, key: str, is_stacked: bool = False) -> np.ndarray:
    """[games, width]. If `is_stacked`, `values` is one observation whose leaves are batches."""
    columns = list(_columns(own.space, values, key, own.dtype, is_stacked))
    return columns[0] if len(columns) == 1 else np.concatenate(columns, axis=1)


def allowed(own: Actions, masks: Sequence[Any], key: str) -> np.ndarray:
    """[games, each head's choices in turn], from masks in any form that `sample` takes."""
    if isinstance(own.space, spaces.Discrete):
        return _choices(masks, own.count, key)
    return np.array([_several(own, mask, key) for mask in masks])


def _columns(
    space: Any, values: Any, key: str, dtype: Any, is_stacked: bool
) -> Iterator[np.ndarray]:
    for name, part in parts(space).items():
        try:
            picked = values[name] if is_stacked else [value[name] for value in values]
        except LookupError, TypeError:
            raise Mismatch(f"{key} has no [{name!r}], though its space has") from None
        yield from _columns(part, picked, f"{key}[{name!r}]", dtype, is_stacked)
    if isinstance(space, spaces.Box) and space.dtype not in (np.uint8, np.bool_):
        yield numbers(values, space.shape, key, dtype)
    elif isinstance(space, spaces.Box | spaces.MultiBinary):
        found = numbers(values, space.shape, key)
        if found.dtype not in (np.uint8, np.bool_):
            _whole(found, 0, 256 if space.dtype == np.uint8 else 2, key, space)
        yield found.astype(dtype, copy=False)
    elif not parts(space):
        sizes = np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec).astype(int)
        start = np.ravel(space.start).astype(int)
        codes = (
            _whole(numbers(values, np.shape(space.start), key), start, start + sizes, key, space)
            - start
        )
        hot = np.zeros((len(codes), sizes.sum()), dtype)
        hot[np.arange(len(codes))[:, None], codes + sizes.cumsum() - sizes] = 1
        yield hot


def _whole(found: np.ndarray, least: Any, beyond: Any, key: str, space: Any) -> np.ndarray:
    whole = found.astype(int)
    if (wrong := (whole != found) | (whole < least) | (whole >= beyond)).any():
        raise Mismatch(f"{key} holds {found[wrong][0]:.6g}, which is outside {space}")
    return whole


def _choices(masks: Any, size: int, key: str) -> np.ndarray:
    """As in Gymnasium, a mask that forbids all leaves the first action."""
    found = numbers(masks, (size,), key)
    choices = (found if found.dtype == bool else _whole(found, 0, 2, key, "0 and 1")) > 0
    choices[:, 0] |= ~choices.any(axis=1)
    return choices


def _several(own: Actions, mask: Any, key: str) -> np.ndarray:
    """A flat array may also list the joint actions, or the parts' actions one after another."""
    is_flat = isinstance(mask, np.ndarray | list) and np.isscalar(mask[0])
    is_flat &= not (isinstance(own.space, spaces.MultiBinary) and len(mask) == len(own.sizes))
    if is_flat and len(own.sizes) > 1 and len(mask) == own.count == sum(own.sizes):
        raise Mismatch(
            f"{key} has {len(mask)} entries, which could be the joint actions or the parts of "
            f"{own.space} one after another. Give a tuple with a mask for each part"
        )
    if is_flat and len(mask) != sum(own.sizes):
        joint = _choices([mask], own.count, key)[0]
        return joint if own.is_joint else _by_part(joint.reshape(own.sizes), key)
    pieces = np.split(np.array(mask), np.cumsum(own.sizes)[:-1]) if is_flat else None
    each = zip(pieces or _pieces(own.space, mask, key), own.sizes, strict=True)
    choices = [_choices([[1] * n if piece is None else piece], n, key)[0] for piece, n in each]
    return _combined(choices).ravel() if own.is_joint else np.concatenate(choices)


def _combined(choices: list[np.ndarray]) -> np.ndarray:
    return reduce(np.logical_and.outer, choices)


def _by_part(joint: np.ndarray, key: str) -> np.ndarray:
    choices = [
        np.moveaxis(joint, a, 0).reshape(n, -1).any(axis=1) for a, n in enumerate(joint.shape)
    ]
    if (_combined(choices) != joint).any():
        raise Mismatch(
            f"{key} forbids a combination of choices that are each allowed, which separate heads "
            "cannot keep to. Give --set play.joint_actions=true"
        )
    return np.concatenate(choices)


def _pieces(space: Space, mask: Any, key: str) -> Iterator[Any]:
    """A mask or None for each discrete choice in the space."""
    if mask is None or isinstance(space, spaces.Box):
        yield from [None] * len(Actions(space, is_joint=False).sizes)
    elif isinstance(space, spaces.Discrete):
        yield mask
    elif isinstance(space, spaces.MultiBinary):  # 0 and 1 fix a bit, and 2 leaves it free.
        bits = _whole(numbers([mask], space.shape, key), 0, 3, key, "0, 1 and 2")
        yield from ([bit != 1, bit != 0] for bit in bits[0])
    else:
        own: Any = space
        for name, part in (parts(space) or {n: own[n] for n in range(len(own.nvec))}).items():
            try:
                piece = mask[name]
            except LookupError, TypeError:
                raise Mismatch(f"{key} has no [{name!r}], though {space} has") from None
            yield from _pieces(part, piece, f"{key}[{name!r}]")


def _is_same_layout(found: tuple[int, ...], wanted: tuple[int, ...]) -> bool:
    """Flattening and axes of length 1 do no harm. A transposed picture does."""
    own, other = ([n for n in shape if n != 1] for shape in (found, wanted))
    return math.prod(own) == math.prod(other) and (own == other or 1 in (len(own), len(other)))


def _kind(value: Any) -> str:
    return "None" if value is None else f"a {type(value).__name__}"
