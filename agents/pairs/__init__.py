"""Explorer/Accumulator pairs that share their falls (Cárdenas Guilcapi, 2023)."""

from typing import TYPE_CHECKING

from ..source.loading import lazily
from .accumulator import Accumulator

if TYPE_CHECKING:
    from .explorer import Explorer

__all__ = ["Accumulator", "Explorer"]
__getattr__ = lazily(__name__, Explorer="explorer")
