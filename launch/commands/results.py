"""The commands on saved policies."""

from itertools import chain
from pathlib import Path

import click

from ..folder import RunFolder
from ..text import figure, one_line
from . import json_option, print_json, print_table


@click.command("eval")
@click.argument("run")
@click.option("--games", type=click.IntRange(min=1), metavar="N", help="[default: the task's own]")
@click.option("--seed", type=click.IntRange(min=0), default=0, metavar="N", help="[default: 0]")
@json_option
def evaluate(run: str, games: int | None, seed: int, as_json: bool) -> None:
    """Score a run's saved policies, with no exploration."""
    from ...agents.policy import load_policy, saved_policies

    RunFolder.open(run)
    scores = {name: load_policy(run, name).evaluate(games, seed) for name in saved_policies(run)}
    if as_json:
        print_json(scores)
        return
    keys = list(dict.fromkeys(key for row in scores.values() for key in row))
    rows = (
        [one_line(name), *(figure(row.get(key)) for key in keys)] for name, row in scores.items()
    )
    print_table([one_line(title).upper() for title in ("policy", *keys)], rows)


@click.command()
@click.argument("run")
@click.option("--policy", metavar="NAME", help="Whose policy.  [default: the first]")
@click.option("--games", type=click.IntRange(1, 100), default=1, metavar="N", help="[default: 1]")
@click.option("--seed", type=click.IntRange(min=0), default=0, metavar="N", help="[default: 0]")
@click.option("--fps", type=click.FloatRange(0.1, 50), default=5, metavar="N", help="[default: 5]")
@click.option("--gif", type=Path, metavar="FILE", help="Write an animation instead.")
def watch(
    run: str, policy: str | None, games: int, seed: int, fps: float, gif: Path | None
) -> None:
    """Play a saved policy in the terminal."""
    from ...agents.policy import load_policy, saved_policies
    from ..watch import play, write_gif

    RunFolder.open(run)
    player = load_policy(run, policy or next(iter(saved_policies(run))))
    scenes = chain.from_iterable(player.scenes(seed + game) for game in range(games))
    if gif:
        click.echo(f"Wrote {write_gif(scenes, gif, fps)} frames to {one_line(gif)}")
    else:
        play(scenes, fps)
