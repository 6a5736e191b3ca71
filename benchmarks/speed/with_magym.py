"""ma-gym's Combat, with random actions."""

import gym
import numpy as np
from work import answer, timed

gym.envs.registry.env_specs.clear()  # ma-gym wraps each of these on import, in a way that is gone.

from ma_gym.envs.combat import Combat  # noqa: E402


def combat(_: str) -> float:
    env, actions = Combat(), np.random.default_rng(0).integers(10, size=(2000, 5)).tolist()

    def play() -> None:
        env.reset()
        for action in actions:
            if all(env.step(action)[2]):
                env.reset()

    return len(actions) / timed(play)


if __name__ == "__main__":
    answer(combat)
