"""Commands, topologies and the supervision of runs."""

from ..broker.client import Undelivered
from ..broker.mistakes import BadInput
from .api import Run, connect, up
from .live import RunFailed

__all__ = ["BadInput", "Run", "RunFailed", "Undelivered", "connect", "up"]
