"""`agentctl/Border-v0`: the Gymnasium interface to the border task."""

from typing import Any, override

import gymnasium
import numpy as np

from .game import FAR, NEAR, Border, Rules, distance


class BorderEnv(gymnasium.Env[np.ndarray, Any]):
    metadata = {"render_modes": ["rgb_array"], "render_fps": 6}  # noqa: RUF012

    def __init__(self, zone: int = 9, render_mode: str | None = None) -> None:
        self._rules = Rules(zone=zone)
        self._game = Border(1, self.np_random, self._rules)
        self._image: np.ndarray | None = None
        self._playing = False
        self.observation_space, self.action_space = self._game.members.spaces[0]
        self.render_mode = render_mode

    @override
    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        start = np.array([options["start"]]) if options and "start" in options else None
        if start is not None and (
            start.shape != (1, 2) or start.dtype.kind not in "iu" or distance(start) < 0
        ):
            raise ValueError(f"start must be (row, col), each from {NEAR} to {FAR}, not {start[0]}")
        self._game = Border(1, self.np_random, self._rules, start)
        image = self._game.reset(np.ones(1, bool)).observation[0, 0]
        self._image, self._playing = image.copy(), True
        return image, {}

    @override
    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        if not self._playing:
            raise gymnasium.error.ResetNeeded("the episode is over: call reset() before step()")
        if not self.action_space.contains(action):
            raise ValueError(f"an action is a whole number from 0 to 8, not {action!r}")
        step = self._game.step(np.array([[action]]))
        image, fell = step.observation[0, 0], step.terminated.item()
        self._image, self._playing = image.copy(), not step.ended.item()
        return image, step.reward.item(), fell, step.truncated.item(), {"fall": fell}

    @override
    def render(self) -> np.ndarray | None:  # pyright: ignore[reportIncompatibleMethodOverride]
        return self._image if self.render_mode == "rgb_array" else None
