"""A combat team with attentive communication (Choi, Lee and Zhang)."""

from typing import TYPE_CHECKING

from ..source.loading import lazily
from .world import World

if TYPE_CHECKING:
    from .controller import Controller
    from .trainer import Trainer

__all__ = ["Controller", "Trainer", "World"]
__getattr__ = lazily(__name__, Controller="controller", Trainer="trainer")
