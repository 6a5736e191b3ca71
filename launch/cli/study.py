"""`sweep` and `report`."""

import sys
from pathlib import Path
from typing import Any

import click

from ..display.text import one_line
from .output import json_option, print_json, print_table
from .start import running_options, topology_options
from .systems import SystemCommand, source_argument


@click.command(cls=SystemCommand)
@source_argument
@click.option(
    "--seeds", type=click.IntRange(1), metavar="N", help="From --seed, or 1. [default: 5]"
)
@click.option(
    "--vary", multiple=True, metavar="KEY=A,B", help="An option or a setting. Repeatable."
)
@click.option("--eval-loss", metavar="P,Q", help="Also score each policy at these losses.")
@click.option("--eval-delay", metavar="K,L", help="Also score each policy at these delays.")
@click.option("--reach", type=float, metavar="SCORE", help="Report the steps to this score.")
@click.option("--part", multiple=True, metavar="NAME", help="Run only these parts of a study file.")
@click.option("--jobs", type=click.IntRange(1), metavar="N", help="Runs at once.  [default: fit]")
@click.option("--out", type=Path, required=True, metavar="DIR", help="The sweep's folder.")
@topology_options
@running_options
def sweep(
    source: str, out: Path, part: tuple[str, ...], jobs: int | None, as_json: bool, **options: Any
) -> None:
    """Run every combination of some settings, with several seeds.

    \b
      {examples}
      agentctl sweep STUDY.toml --out results

    The same command again skips the runs that have finished, and resumes the others. It is
    refused if your topology file or your code has changed.
    """
    from rich.console import Console

    from ..study import grid, sweeping

    study = grid.read_study(source, options)
    is_whole = sweeping.sweep(study, out, part, jobs, Console(stderr=as_json))
    _tell(out, as_json, write=False)
    if not as_json:
        click.echo(one_line(f"Draw the figures with: agentctl report {out}"))
    sys.exit(0 if is_whole else 1)


@click.command()
@click.argument("folder", type=Path, metavar="DIR")
@json_option
def report(folder: Path, as_json: bool) -> None:
    """Write the report of a run or a sweep.

    It puts report.html, results.csv and the figures into DIR, and runs no code from there.
    """
    _tell(folder, as_json, write=True)


def _tell(folder: Path, as_json: bool, write: bool) -> None:
    from ..study import results, tables

    parts = results.collect(folder)
    files = []
    if write:
        from ..study.page import write_report

        files = write_report(parts, folder)
    if as_json:
        print_json(tables.as_json(parts) | {"files": list(map(str, files))})
        return
    for part in parts:
        if part.name:
            click.secho(f"\n{one_line(part.name)}", fg="cyan")
        print_table(*tables.scores(part))
        for line in tables.incidents(part):
            click.echo(one_line(line))
    if write:
        click.echo(one_line(f"Wrote report.html, results.csv and the figures into {folder}"))
