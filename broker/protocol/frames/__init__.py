"""What processes send each other, as typed records. `docs/wire.md` describes the format."""

from .base import Frame, Row, pack, unpack

__all__ = ["Frame", "Row", "pack", "unpack"]
