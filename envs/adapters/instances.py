"""Making an environment's instances, and finding out how they behave together."""

import random
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ..api import TRAINING_SEEDS
from .horizon import Horizon
from .interfaces import FallRule, Parallel, Single, Tuples
from .pool import EARLIER, Pool

_TRIAL_STEPS, _TRIAL_GAMES = 50, 3
_open = Counter[str]()  # This process's instances of each environment.


class Traits(NamedTuple):
    is_alone: bool
    """A second instance in the process fails, or disturbs the first."""
    is_repeatable: bool
    earlier: int
    """How many episodes before it a game depends on."""


class Instances:
    """They are kept for the next batch, as making one can take seconds."""

    def __init__(
        self,
        name: str,
        make: Callable[[], Any],
        first: Any,
        horizon: Horizon,
        is_fall: FallRule | None = None,
        joint_actions: bool = True,
    ) -> None:
        self._name, self._make, self._horizon, self._envs = name, make, horizon, [first]
        _open[name] += 1
        kind = Parallel if hasattr(first, "possible_agents") else Tuples.fits(first) and Tuples
        self.interface = (kind or Single)(first, is_fall, joint_actions)

    @staticmethod
    def are_open(name: str) -> bool:
        return _open[name] > 0

    def pool(self, games: int, rng: np.random.Generator, seeds: tuple[int, int]) -> Pool:
        """It takes the place of any earlier one."""
        if self.traits.is_alone and _open[self._name] > len(self._envs):
            raise ValueError("it allows one instance in a process, so give --on local")
        self._add(games)
        earlier = self.traits.earlier if self.traits.is_repeatable else None
        return self._pool(self._envs[:games], rng, seeds, earlier)

    def close(self) -> None:
        _open[self._name] -= len(self._envs)
        with ExitStack() as closing:
            while self._envs:
                closing.callback(getattr(self._envs.pop(), "close", lambda: None))

    @cached_property
    def traits(self) -> Traits:
        """From playing the same short games again: after others, and beside a second instance."""
        earlier = 0 if (repeats := self._repeats(0)) else EARLIER
        repeats = repeats or self._repeats(earlier)
        try:
            self._add(2)
            is_disturbed = self._is_disturbed(earlier, nullcontext) and repeats
            if is_disturbed and not earlier and not self._is_disturbed(EARLIER, nullcontext):
                earlier, is_disturbed = EARLIER, False  # It was the games before, after all.
            # Instances that only share a global generator can still play side by side.
            is_alone = is_disturbed and self._is_disturbed(earlier, _generators_kept)
        except Exception:
            is_alone, is_disturbed = True, False
        if is_alone and len(self._envs) > 1:
            self.close()
        is_repeatable = repeats and (is_alone or not is_disturbed)
        return Traits(is_alone, is_repeatable, earlier)

    def _repeats(self, earlier: int) -> bool:
        """It also tries right after resets with the same seed, where old state shows most."""
        first = self._trial(earlier)
        for resets in (1, 2):
            for _ in range(resets):
                self._pool(self._envs[:1], np.random.default_rng(0)).reset(np.ones(1, bool))
            if self._trial(earlier) != first:
                return False
        return True

    def _is_disturbed(self, earlier: int, beside: Callable[[], Any]) -> bool:
        return self._trial(earlier) != self._trial(earlier, beside)

    def _add(self, games: int) -> None:
        while len(self._envs) < games:
            self._envs.append(self._make())
            _open[self._name] += 1

    def _pool(
        self,
        envs: list[Any],
        rng: np.random.Generator,
        seeds: tuple[int, int] = TRAINING_SEEDS,
        earlier: int | None = 0,
    ) -> Pool:
        return Pool(self._name, envs, self.interface, self._horizon, rng, seeds, earlier)

    def _trial(self, earlier: int, beside: Callable[[], Any] | None = None) -> list[bytes]:
        """What the first instance shows. A second takes a step between, inside `beside`."""
        other, shown = self._walk(1, 0), []
        with _generators_kept():
            for step in self._walk(0, earlier):
                shown.append(step)
                if beside:
                    with beside():
                        next(other, None)
        return shown

    def _walk(self, instance: int, earlier: int) -> Iterator[bytes]:
        rng, left = np.random.default_rng(instance), _TRIAL_STEPS
        game = self._pool([self._envs[instance]], rng, earlier=earlier)
        for _ in range(_TRIAL_GAMES):
            step = game.reset(np.ones(1, bool))
            while left and not step.ended[0]:
                yield step.observation.tobytes()
                step, left = game.step(game.members.heads.random(step.mask, rng)), left - 1
                yield b"".join(x.tobytes() for x in (step.reward, step.ended))
            if not left:
                return


@contextmanager
def _generators_kept() -> Iterator[None]:
    """Puts the global generators back as they were."""
    python, numpy, torch = random.getstate(), np.random.get_state(), sys.modules.get("torch")
    try:
        with torch.random.fork_rng(devices=[]) if torch else nullcontext():
            yield
    finally:
        random.setstate(python)
        np.random.set_state(numpy)
