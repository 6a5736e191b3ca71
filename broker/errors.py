"""The error for a user's bad input. It lives in the lowest layer so that all may raise it."""

import difflib
from collections.abc import Iterable


class BadInput(ValueError):
    """A setting, file or class cannot be used. Commands show only its text, and exit with 2."""


def suggest(word: str, choices: Iterable[str]) -> str:
    """A sentence that names the nearest choice or, if none is near, all of them."""
    by_lower = {choice.lower(): choice for choice in choices}
    if near := difflib.get_close_matches(word.lower(), by_lower, n=1):
        return f"Did you mean {by_lower[near[0]]}?"
    return f"The choices are {', '.join(by_lower.values())}." if by_lower else "There are none."
