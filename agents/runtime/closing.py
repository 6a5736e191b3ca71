"""Closing users' environments when the process or the command that made them ends."""

import traceback
from contextlib import ExitStack
from contextvars import ContextVar
from typing import Any

_owner: ContextVar[ExitStack] = ContextVar("owner")


def own_environments(owner: ExitStack) -> ExitStack:
    """`owner` will close each environment that this thread makes from now on.

    Closing one as it is collected would be unsafe: one that quits pygame breaks all the others.
    """
    _owner.set(owner)
    return owner


def close_at_end(env: Any) -> None:
    if (owner := _owner.get(None)) and hasattr(env, "close"):
        owner.callback(_close, env)


def _close(env: Any) -> None:
    try:
        env.close()
    except Exception:  # The results are in by now, and they stand.
        traceback.print_exc()
