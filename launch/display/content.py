"""A message's content for people and for JSON."""

import base64
import math
import reprlib
from collections import deque
from collections.abc import Mapping
from datetime import date, time
from typing import Any, override

from ...broker import CodecError, Message
from ...broker.protocol.arrays import join_array
from ...broker.protocol.codec import decoding
from ...broker.protocol.records import Record
from .text import size

_OUTLINE_ABOVE = 12  # An array with more elements shows as its type and shape.


class _Outline(str):
    @override
    def __repr__(self) -> str:
        return str(self)


def _outline_array(parts: list[Any]) -> Any:
    import numpy as np

    if math.prod(parts[1]) <= _OUTLINE_ABOVE:
        return join_array(parts).tolist()
    kind = np.dtype(parts[0]).name if isinstance(parts[0], str) else "records"
    return _Outline(f"{kind}{parts[1]}")


# It never builds a tensor, as that would import torch.
_outline = decoding(
    {
        1: _outline_array,
        2: _outline_array,
        3: lambda parts: _Outline(f"tensor {parts[0]}{parts[1]}"),
        10: lambda _: _Outline("torch.Generator"),
    }
)
_brief = reprlib.Repr()
_brief.maxdict = _brief.maxlist = _brief.maxtuple = 8
_brief.maxstring = _brief.maxother = 200


def outline(content: bytes | int) -> Any:
    """An envelope's content with large arrays left out. A number is the size of one not kept."""
    if isinstance(content, int):
        return _Outline(f"<{size(content)}>")
    try:
        return _outline(content)
    except CodecError:
        return _Outline(f"<{size(len(content))} that do not decode>")


def brief(content: bytes | int) -> str:
    try:
        return _brief.repr(outline(content))
    except ValueError:  # An integer too long to print.
        return "…"


def jsonable(value: Any) -> Any:
    """Arrays and sets become lists, bytes base64, and a number that is not finite null."""
    if isinstance(value, Message):
        value = value._asdict()
    elif isinstance(value, Record):
        value = vars(value)
    elif isinstance(value, date | time):
        value = value.isoformat()
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): jsonable(item) for key, item in value.items()}
    if isinstance(value, list | tuple | set | frozenset | deque):
        return list(map(jsonable, value))
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return value if isinstance(value, str | int | float | None) else str(value)
