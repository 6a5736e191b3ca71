"""Commands, topologies and the supervision of runs."""

from ..broker.client import Undelivered
from ..broker.errors import BadInput
from .api import Run, connect, up
from .storage.live import RunFailed

__all__ = ["BadInput", "Run", "RunFailed", "Undelivered", "connect", "up"]
