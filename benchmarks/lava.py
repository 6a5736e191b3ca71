"""MiniGrid terminates at the goal too, but only there does it pay."""

from typing import Any


def in_lava(observation: Any, reward: float, terminated: bool, *_: Any) -> bool:
    return terminated and reward <= 0
