"""What the central learner and the team share when they play a user's PettingZoo environment."""

import itertools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ...broker.errors import BadInput
from ...envs import rendering
from ...envs.adapters.episodes import EVALUATION_SEEDS
from ...envs.adapters.matches import Arena, Matches, Step
from ..policy import mean_return, tally
from ..source.loading import trying
from .external import External
from .world import Play

GAMES_AT_ONCE = 32
type Player = Callable[[Matches], Iterator[Step]]
"""It plays every game to its end, and drops each from the batch as it ends."""


def open_arena(env: External, play: Play) -> Arena:
    with trying(f"use {env.id}"):
        arena = Arena(env.id, env.parallel, play.horizon)
    if play.members not in (None, count := len(arena.roster.names)):
        raise BadInput(f"play.members is {play.members}, but {env.id} has {count} agents")
    return arena


def survey(arena: Arena) -> tuple[np.ndarray, np.ndarray]:
    with trying(f"play {arena.name}"):
        return arena.survey()


def score(arena: Arena, player: Player, games: int, seed: int) -> dict[str, Any]:
    rng, returns = np.random.default_rng(seed), []
    for left in range(games, 0, -GAMES_AT_ONCE):
        count = min(left, GAMES_AT_ONCE)
        returns += tally(player(arena.matches(count, rng, EVALUATION_SEEDS)), count)
    return mean_return(returns)


def scenes(arena: Arena, player: Player, seed: int) -> Iterator[rendering.Scene]:
    with trying(f"draw {arena.name}"):
        game = arena.for_show().matches(1, np.random.default_rng(seed), EVALUATION_SEEDS)
    render, total = game.matches[0].env.render, 0.0
    for clock, step in enumerate(itertools.chain([None], player(game))):
        total += step.reward[0] if step else 0
        if not (step and step.terminated[0]):  # By then the next game has begun.
            with trying(f"draw {arena.name}"):
                yield rendering.of_picture(render(), f"step {clock}", f"return {total:.4g}")
