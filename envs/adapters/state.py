"""An environment's `state()`, which central critics and mixers read."""

from typing import Any

import numpy as np

from .interfaces import Single

MAX_NUMBERS = 20_000  # Beyond that it is a picture, and too large for a dense layer.


def read_state(env: Any) -> Any:
    return (env if hasattr(env, "state") else env.unwrapped).state()


def find_state(env: Any, interface: Single) -> tuple[tuple[int, ...], str | None]:
    """Its shape, which is (0,) if the observations are to be read instead, and any notice."""
    seen = interface.reset(env, 0).observations
    try:
        state = np.asarray(read_state(env), np.float32)
    except AttributeError, NotImplementedError:
        return (0,), None
    except Exception as error:
        is_method = callable(getattr(getattr(env, "unwrapped", env), "state", None))
        return (0,), f"gave no array of numbers ({error})" if is_method else None
    if state.size > MAX_NUMBERS:
        return (0,), f"has {state.size:,} numbers, and the limit is {MAX_NUMBERS:,}"
    arrays = [np.ravel(own) for own in seen if isinstance(own, np.ndarray)]
    is_no_news = arrays and np.array_equal(np.concatenate(arrays, dtype=np.float32), state.ravel())
    return (0,) if is_no_news else state.shape, None
