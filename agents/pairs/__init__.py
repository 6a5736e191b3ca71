"""Explorer/Accumulator pairs that share their falls (Cárdenas Guilcapi, 2023)."""

from typing import TYPE_CHECKING, Any

from .accumulator import Accumulator

if TYPE_CHECKING:
    from .explorer import Explorer

__all__ = ["Accumulator", "Explorer"]


def __getattr__(name: str) -> Any:
    if name != "Explorer":
        raise AttributeError(name)
    from .explorer import Explorer  # Late, as it brings torch, which an accumulator does without.

    return Explorer
