"""What a team achieved in the resource game."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from .game import ResourceGames

type Team = Callable[[ResourceGames], np.ndarray]
"""From games to actions [B, M]."""


def score(team: Team, batches: Iterable[ResourceGames]) -> dict[str, Any]:
    """Plays every game to its end.

    A resource is well watched if collecting it alone would lose points.
    """
    returns, collections, appeared, taken, names = [], np.zeros(1), 0, 0, []
    for games in batches:
        rules, names = games.rules, games.rules.names
        total, playing, new = np.zeros(len(games.clock)), games.clock == 0, games.present.copy()
        while playing.any():
            watched = (rules.pay(1, games.watchers()) < 0) & games.present & playing[:, None]
            step = games.step(team(games))
            total += step.reward * playing
            collections = collections + step.collections[playing].sum(axis=0)
            appeared += int((watched & new).sum())
            taken += int((watched & step.collected).sum())
            playing, new = playing & ~step.ended, step.collected
        returns.append(total)
    returns = np.concatenate(returns)
    shares = collections / max(collections.sum(), 1)
    return {
        "score": float(returns.mean()),
        "games": len(returns),
        "standard_error": float(returns.std() / np.sqrt(len(returns))),
        "watched_collected": taken / appeared if appeared else None,
        "least_share": float(shares.min()) if collections.any() else None,
        "collections": dict(zip(names, shares.round(4).tolist(), strict=True)),
    }
