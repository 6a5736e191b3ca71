"""`agentctl/Border-v0`: the Gymnasium interface to the border task."""

from typing import Any, override

import gymnasium
import numpy as np

from .game import FAR, NEAR, Border, distance


class BorderEnv(gymnasium.Env[np.ndarray, Any]):
    metadata = {"render_modes": ["rgb_array"], "render_fps": 6}  # noqa: RUF012

    def __init__(self, zone: int = 9, render_mode: str | None = None) -> None:
        self._game = Border(zone)
        self._image: np.ndarray | None = None
        self._playing = False
        self.observation_space = self._game.observation_space
        self.action_space = self._game.action_space
        self.render_mode = render_mode

    @override
    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        if options and "start" in options:
            starts = np.array([options["start"]])
            if starts.shape != (1, 2) or starts.dtype.kind not in "iu" or distance(starts) < 0:
                raise ValueError(
                    f"start must be (row, col), each from {NEAR} to {FAR}, not {options['start']}"
                )
        else:
            starts = self._game.sample_starts(1, self.np_random)
        image = self._game.reset(starts.astype(int))[0]
        self._image, self._playing = image.copy(), True
        return image, {}

    @override
    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        if not self._playing:
            raise gymnasium.error.ResetNeeded("the episode is over: call reset() before step()")
        if not self.action_space.contains(action):
            raise ValueError(f"an action is a whole number from 0 to 8, not {action!r}")
        image, reward, fell, truncated = (x[0] for x in self._game.step(np.array([action])))
        self._image, self._playing = image.copy(), not (fell or truncated)
        return image, float(reward), bool(fell), bool(truncated), {"fall": bool(fell)}

    @override
    def render(self) -> np.ndarray | None:  # pyright: ignore[reportIncompatibleMethodOverride]
        return self._image if self.render_mode == "rgb_array" else None
