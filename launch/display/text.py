"""Users' text and numbers, made safe and short for a terminal."""

import re
from typing import Any

# Control characters, and those that reorder text. Rich markup is kept out by using `Text`.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: object) -> str:
    """Escape codes become visible. Newlines and tabs stay."""
    return _UNSAFE.sub(lambda match: ascii(match[0])[1:-1], str(text))


def one_line(text: object) -> str:
    return printable(text).replace("\n", "\\n").replace("\t", " ")


def gist(text: str) -> str:
    """Of a traceback, who failed and the exception."""
    first, *rest = text.strip().splitlines() or [""]
    return " ".join([first, *rest[-1:]])


def figure(value: Any, style: str = "") -> str:
    """A metric, in the format `style` where that fits it."""
    if value is None:
        return "–"
    if isinstance(value, dict):
        return " ".join(f"{one_line(key)} {figure(item, style)}" for key, item in value.items())
    if type(value) not in (int, float):
        return one_line(value)
    try:
        return format(value, style or ("," if type(value) is int else ".5g"))
    except ValueError:
        return str(value)


def size(count: float) -> str:
    for unit in ("B", "kB", "MB"):
        if count < 999.5:
            return f"{count:.0f} {unit}"
        count /= 1000
    return f"{count:.1f} GB"


def age(seconds: float) -> str:
    for unit, length in (("d", 86_400), ("h", 3600), ("min", 60)):
        if seconds >= length:
            return f"{seconds // length:.0f} {unit}"
    return f"{max(seconds, 0):.0f} s"


def clock(seconds: float) -> str:
    minutes, seconds = divmod(int(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}".removeprefix("0:")
