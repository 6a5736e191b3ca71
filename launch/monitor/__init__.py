"""The monitor: one screen for a live run and for a recording."""

from .feed import LiveFeed
from .replay import Replay, read_recording
from .session import frame_as_json, show

__all__ = ["LiveFeed", "Replay", "frame_as_json", "read_recording", "show"]
