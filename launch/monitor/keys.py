"""Single keys from the terminal."""

import os
import re
import select
import sys
import termios
import tty
from collections.abc import Iterator
from contextlib import contextmanager

_SEQUENCE = re.compile(r"\x1b[\[O][0-9;]*[A-Za-z~]|.", re.DOTALL)
_PLAIN = {"\r": "enter", "\n": "enter", "\t": "tab", "\x1b": "escape"}
_PLAIN |= {"\x7f": "backspace", "\b": "backspace"}
_ESCAPED = {"A": "up", "B": "down", "C": "right", "D": "left"}
_ESCAPED |= {"H": "home", "1~": "home", "F": "end", "4~": "end"}


@contextmanager
def unbuffered() -> Iterator[None]:
    before = termios.tcgetattr(sys.stdin)
    tty.setcbreak(sys.stdin)
    try:
        yield
    finally:
        termios.tcsetattr(sys.stdin, termios.TCSADRAIN, before)


def read_keys(timeout: float) -> list[str]:
    if not select.select([sys.stdin], [], [], timeout)[0]:
        return []
    typed = os.read(sys.stdin.fileno(), 1024).decode(errors="replace") or "q"
    return [
        _ESCAPED.get(key[2:], "unknown") if len(key) > 1 else _PLAIN.get(key) or key
        for key in _SEQUENCE.findall(typed)
    ]
