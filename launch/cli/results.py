"""The commands on stored runs and their policies."""

import textwrap
import time
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import click

from ...broker.errors import BadInput
from ..display.text import age, figure, gist, one_line, size
from ..storage import listing
from ..storage.folder import RunFolder
from . import completion
from .output import json_option, print_json, print_table

_RECORDED_GAMES = 100
_loss_option = click.option(
    "--loss", type=click.FloatRange(0, 1), metavar="P", help="The share of messages that is lost."
)
_delay_option = click.option(
    "--delay", type=click.IntRange(0, 100), metavar="K", help="How many steps a message takes."
)
_range_option = click.option(
    "--range", type=click.FloatRange(0), metavar="R", help="How far a message reaches."
)
_seed_option = click.option(
    "--seed", type=click.IntRange(min=0), default=0, metavar="N", help="Which games.  [default: 0]"
)
_actions_option = click.option(
    "--actions",
    type=click.Choice(["greedy", "sampled"]),
    help="How to act.  [default: as the policy was saved]",
)
_set_option = click.option(
    "--set", "sets", multiple=True, metavar="env.KEY=VALUE", help="Change the environment."
)


@click.command()
@click.argument(
    "folder", type=click.Path(exists=True, file_okay=False, path_type=Path), default="."
)
@json_option
def runs(folder: Path, as_json: bool) -> None:
    """List the runs under a folder, the newest last.

    FOLDER is this one unless you say. A run's age counts from its last change.
    """
    rows = [
        {"run": str(run.folder), "system": run.system, "status": run.status}
        | {
            "age_seconds": round(time.time() - run.changed, 1),
            "bytes": listing.bytes_in(run.folder),
        }
        | {"error": run.cause}
        for run in listing.runs_under(folder)
    ]
    if as_json:
        print_json(rows)
    elif rows:
        print_table(["RUN", "SYSTEM", "STATUS", "AGE", "SIZE", "CAUSE"], map(_listed, rows))
    else:
        click.echo("There is no run in this folder. Start one with: agentctl up")


def _listed(row: dict[str, Any]) -> list[str]:
    words = [figure(row[key]) for key in ("run", "system", "status")]
    cause = textwrap.shorten(one_line(gist(str(row["error"] or ""))), 100, placeholder=" …")
    return [*words, age(row["age_seconds"]), size(row["bytes"]), cause]


@click.command("eval")
@click.argument("run", shell_complete=completion.runs)
@click.option(
    "--games", type=click.IntRange(min=1), metavar="N", help="How many.  [default: the task's own]"
)
@_seed_option
@_loss_option
@_delay_option
@_range_option
@_actions_option
@_set_option
@click.option(
    "--messages",
    type=Path,
    metavar="FILE.npz",
    help=f"Save what was said and heard, in {_RECORDED_GAMES} games unless you say.",
)
@json_option
def evaluate(
    run: str, games: int | None, seed: int, as_json: bool, messages: Path | None, **changes: Any
) -> None:
    """Score a run's saved policies on fresh games.

    Agents that communicate have the links that they were trained with, unless you change them.

    This runs the code that RUN stores and names, so use only a folder that you trust.
    """
    if messages:
        games = games or _RECORDED_GAMES
        _save(_load(run, _names(run)[0], **changes).messages(games, seed), messages)
    scores = {name: _load(run, name, **changes).evaluate(games, seed) for name in _names(run)}
    if as_json:
        print_json(scores)
        return
    tables = {name: _split(score) for name, score in scores.items()}
    keys = list(dict.fromkeys(key for row, _ in tables.values() for key in row))
    rows = ([one_line(n), *(figure(row.get(k)) for k in keys)] for n, (row, _) in tables.items())
    print_table([one_line(title).upper() for title in ("policy", *keys)], rows)
    for name, (_, details) in tables.items():
        for key, values in details.items():
            listed = ", ".join(f"{one_line(k)} {figure(value)}" for k, value in values.items())
            click.echo(f"{one_line(name)} {one_line(key)}: {listed}")


def _save(arrays: dict[str, Any], path: Path) -> None:
    import numpy as np

    try:
        with path.open("wb") as file:
            np.savez_compressed(file, allow_pickle=False, **arrays)
    except OSError as error:
        raise BadInput(f"cannot write {path}: {error.strerror}") from None


def _split(score: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The single figures, which fit a table, and the dicts of them, which get a line each."""
    details = {key: value for key, value in score.items() if isinstance(value, dict)}
    row = {key: value for key, value in score.items() if key not in details}
    return row, {key: values for key, values in details.items() if values}


@click.command()
@click.argument("run", shell_complete=completion.runs)
@click.option("--policy", metavar="NAME", help="Whose policy.  [default: the first]")
@click.option(
    "--games", type=click.IntRange(1, 100), default=1, metavar="N", help="How many.  [default: 1]"
)
@_seed_option
@_loss_option
@_delay_option
@_range_option
@_actions_option
@_set_option
@click.option(
    "--fps",
    type=click.FloatRange(0.1, 50),
    default=5,
    metavar="N",
    help="Steps a second.  [default: 5]",
)
@click.option("--gif", type=Path, metavar="FILE", help="Write an animation instead.")
def watch(
    run: str,
    policy: str | None,
    games: int,
    seed: int,
    fps: float,
    gif: Path | None,
    **changes: Any,
) -> None:
    """Play a saved policy in the terminal.

    This runs the code that RUN stores and names, so use only a folder that you trust.
    """
    from .watch import play, write_gif

    player = _load(run, name := policy or _names(run)[0], **changes)
    scenes = (
        scene._replace(title=f"policy {name}" + f", game {game + 1} of {games}" * (games > 1))
        for game in range(games)
        for scene in player.scenes(seed + game)
    )
    if gif:
        click.echo(f"Wrote {write_gif(scenes, gif, fps)} frames to {one_line(gif)}")
    else:
        play(scenes, fps)


def _names(run: str) -> list[str]:
    from ...agents.rl.policies.saved import saved_policies

    return list(saved_policies(RunFolder.open(run).path))


def _load(run: str, name: str, actions: Any, sets: tuple[str, ...], **links: Any) -> Any:
    import torch

    from ...agents import load_policy
    from ...agents.runtime.closing import own_environments
    from ..config.options import assign, read_assignments

    tables: dict[str, Any] = {}
    for key, value in read_assignments(sets).items():
        if not key.startswith("env.") or key == "env.id":
            raise BadInput(f"cannot set {key}: only the keys of [env] can change, and not its id")
        assign(tables, key, value)
    click.get_current_context().with_resource(own_environments(ExitStack()))
    torch.set_num_threads(1)  # More would only spin, beside a live run.
    policy = load_policy(RunFolder.open(run).path, name, tables.get("env"))
    policy = policy.acting(actions) if actions else policy
    changed = {key: value for key, value in links.items() if value is not None}
    return policy.over(**changed) if changed else policy
