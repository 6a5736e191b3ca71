"""The commands that change who is in a live run."""

from functools import cached_property
from pathlib import Path
from typing import Any, override

import click

from ...broker.errors import BadInput
from ...broker.protocol.frames import control
from ..display.text import one_line
from ..running.control import Control
from ..storage.live import find_live
from . import completion
from .operate import notices
from .output import json_option, print_json, run_option


@click.command()
@click.argument("name")
@click.argument("target", metavar="FILE.py:CLASS")
@click.option("--set", "sets", multiple=True, metavar="KEY=VALUE", help="A setting of the class.")
@click.option("--device", metavar="auto|cpu|cuda[:K]", help="For an agent that uses torch.")
@click.option(
    "--on-failure",
    type=click.Choice(["rewind", "restart", "leave"]),
    help="If it fails: all go back, it alone does, or it is gone.  [default: rewind]",
)
@click.option("--host", metavar="NAME", help="Pin it to that machine, as `ps` names it.")
@run_option
@json_option
def add(
    name: str, target: str, sets: tuple[str, ...], run: str | None, as_json: bool, **options: Any
) -> None:
    """Start another agent while the run goes on.

    One named like worker-9 takes what it is not given from the entry `worker`.
    """
    _change(control.Add(name, target, str(Path.cwd()), sets, options), run, as_json)


@click.command()
@click.argument("agent", shell_complete=completion.agents)
@run_option
@json_option
def remove(agent: str, run: str | None, as_json: bool) -> None:
    """Stop an agent for good, while the others go on.

    AGENT is a name or a glob. The requests that it has not answered end in a failure.
    """
    _change(control.Remove(agent), run, as_json)


class _Scale(click.Command):
    """Reads the systems' declarations only when it is used."""

    @override
    def get_params(self, ctx: click.Context) -> list[click.Parameter]:
        return [*self._declared, *super().get_params(ctx)]

    @cached_property
    def _declared(self) -> list[click.Option]:
        from ..config.systems import all_systems

        scales = (pair for system in all_systems() for pair in system.scales.items())
        fixed: Any = {"type": click.IntRange(min=1), "metavar": "N"}
        return [click.Option([f"--{name}"], help=own.help, **fixed) for name, own in scales]


@click.command(cls=_Scale)
@click.argument("entries", nargs=-1, metavar="[ENTRY=N]...")
@run_option
@json_option
def scale(entries: tuple[str, ...], run: str | None, as_json: bool, **declared: int | None) -> None:
    """Change how many agents of a kind a live run has.

    ENTRY is a table of your topology, as in: agentctl scale worker=8
    """
    counts = {name: count for name, count in declared.items() if count}
    for entry, _, count in (word.partition("=") for word in entries):
        if not count.isdecimal():
            raise BadInput(f"give a number, as in {entry}=3")
        counts[entry] = int(count)
    if not counts:
        raise BadInput(f"give ENTRY=N{''.join(f' or --{name} N' for name in declared)}")
    _change(control.Scale(counts), run, as_json)


def _change(command: control.Change, run: str | None, as_json: bool) -> None:
    with Control(folder := find_live(run)) as launcher:
        done = launcher.ask(command, meanwhile=notices(folder, " waits for "))
    if as_json:
        print_json(done)
        return
    said = [f"{key.title()} {', '.join(done[key])}." for key in ("added", "removed") if done[key]]
    pause = f"The fleet paused {done['pause_seconds'] * 1000:.0f} ms."
    click.echo(one_line(" ".join([*said, pause]) if said else "There are that many already."))
