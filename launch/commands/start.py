"""`up` and `resume`."""

import contextlib
import sys
from collections.abc import Callable
from typing import Any

import click

from ..folder import RunFolder, read_json
from ..text import printable
from . import delay_option, json_option, loss_option, print_json

_COUNT = click.IntRange(min=1)


def _shared_options(command: Callable[..., None]) -> Callable[..., None]:
    options = [
        click.option("--episodes", type=_COUNT, metavar="N", help="Budget for each learner."),
        click.option("--steps", type=_COUNT, metavar="N", help="Budget for each learner."),
        click.option(
            "--seconds",
            type=click.FloatRange(0, min_open=True),
            metavar="S",
            help="Budget of time.",
        ),
        click.option("--device", metavar="auto|cpu|cuda[:K]", help="Where the learners run."),
        click.option("--detach", is_flag=True, help="Return once every agent is ready."),
        json_option,
    ]
    for option in reversed(options):
        command = option(command)
    return command


@click.command()
@click.argument("source", default="pairs", metavar="[SYSTEM|FILE.toml]")
@click.option("--pairs", type=_COUNT, metavar="N", help="pairs: how many.  [default: 3]")
@click.option(
    "--share",
    type=click.Choice(["none", "self", "peers", "falls", "all"], case_sensitive=False),
    help="pairs: whose falls an explorer knows.  [default: falls]",
)
@click.option(
    "--experiment", type=click.IntRange(1, 3), metavar="1|2|3", help="resource: which. [default: 1]"
)
@click.option(
    "--groups", type=_COUNT, metavar="K", help="resource: how many Agent-0s. [default: 1]"
)
@click.option(
    "--comm",
    metavar="MODEL",
    help="combat: attention, commnet, none, concat or FILE.py:CLASS.  [default: attention]",
)
@click.option("--spawn", metavar="blocks|scatter", help="combat: the start.  [default: blocks]")
@loss_option
@delay_option
@click.option("--burst", type=click.FloatRange(1), metavar="N", help="The mean length of a loss.")
@click.option("--preset", metavar="default|paper", help="The recipe of a built-in system.")
@click.option("--seed", type=click.IntRange(min=0), metavar="N", help="[default: 0]")
@click.option("--set", multiple=True, metavar="KEY=VALUE", help="Change a setting. Repeatable.")
@click.option("--code", multiple=True, metavar="DIR", help="A package to store with the run.")
@click.option(
    "--record", is_flag=True, default=None, help="Keep the traffic, for monitor --replay."
)
@click.option("--out", metavar="DIR", help="The run folder.  [default: runs/SYSTEM-TIME]")
@_shared_options
def up(detach: bool, as_json: bool, **options: Any) -> None:
    """Start a built-in system or a topology file.

    \b
      agentctl up --pairs 3                 Explorer/Accumulator pairs
      agentctl up resource --experiment 2   Agent-0 and its collectors
      agentctl up combat --comm attention   a team that talks
      agentctl up fleet.toml                your own agents

    With no budget, the system's own rule ends the run.
    """
    _launch("new", options, detach, as_json)


@click.command()
@click.argument("run")
@_shared_options
def resume(detach: bool, as_json: bool, **options: Any) -> None:
    """Go on from a run's last checkpoint.

    A budget is the new total. Source files that have changed are read again.
    """
    _launch("resume", options, detach, as_json)


def _launch(call: str, options: dict[str, Any], detach: bool, as_json: bool) -> None:
    if detach:
        _detach(call, options, as_json)
        return
    from rich.console import Console

    from ..plan import Plan
    from ..progress import Progress
    from ..supervisor import Supervisor

    plan = getattr(Plan, call)(**options)
    progress = Progress(plan, Console(stderr=as_json))
    supervisor = Supervisor(plan, progress.begin, progress.tick)
    try:
        summary = supervisor.run()
    finally:
        progress.end()
    error = summary.get("error")
    with contextlib.suppress(OSError):  # The terminal may be gone.
        if error:
            click.echo(f"Error: {printable(error)}", err=True)
        progress.summarise(summary)
        if as_json:
            print_json(summary)
    sys.exit(1 if error else 130 if supervisor.interrupted else 0)


def _detach(call: str, options: dict[str, Any], as_json: bool) -> None:
    from .. import background

    launcher, path, notes = background.start(call, options, tethered=False)
    launcher.returncode = 0  # It is meant to outlive this process, so `Popen` need not warn.
    folder = RunFolder(path)
    for note in notes:
        click.echo(printable(note), err=True)
    if as_json:
        print_json(read_json(folder.summary))
    else:
        click.echo(f"{folder} is up. Next: agentctl monitor, ps, logs, send, swap or down")
