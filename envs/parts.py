"""Walking through Gymnasium's nested spaces."""

from typing import Any

from gymnasium import spaces

type Space = spaces.Space[Any]


def parts(space: Space) -> dict[Any, Space]:
    """Of a `Dict` or a `Tuple`, by key or place. Any other space has none."""
    if isinstance(space, spaces.Dict):
        return dict(space.spaces)
    return dict(enumerate(space)) if isinstance(space, spaces.Tuple) else {}


def leaves(space: Space) -> list[Space]:
    return [leaf for part in parts(space).values() for leaf in leaves(part)] or [space]
