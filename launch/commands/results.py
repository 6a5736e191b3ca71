"""The commands on saved policies."""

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
