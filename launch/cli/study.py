"""`sweep` and `report`."""

import re
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ..display.text import one_line
from .output import json_option, print_json, print_table
from .start import running_options, topology_options
from .systems import SystemCommand, source_argument

if TYPE_CHECKING:
    from ..study.results import Part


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

    from ..study import grid, results, sweeping

    study = grid.read_study(source, options)
    is_whole = sweeping.sweep(study, out, part, jobs, Console(stderr=as_json))
    _tell(results.collect(out), as_json, [])
    if not as_json:
        click.echo(one_line(f"Draw the figures with: agentctl report {out}"))
    sys.exit(0 if is_whole else 1)


def _read_size(_context: Any, _option: Any, text: str | None) -> tuple[float, float] | None:
    if text is None:
        return None
    found = re.fullmatch(r"\s*(\d*\.?\d+)\s*[xX×,]\s*(\d*\.?\d+)\s*", text)
    width, height = map(float, found.groups()) if found else (0, 0)
    if not (1 <= width <= 50 and 1 <= height <= 50):
        raise click.BadParameter("give a width and a height from 1 to 50 inches, such as 3.3x2.4")
    return width, height


@click.command()
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path), metavar="DIR")
@click.option("--x", metavar="KEY", help="The curves' x axis.  [default: steps, round, … or time]")
@click.option("--y", "ys", multiple=True, metavar="KEY", help="Draw only these. Repeatable.")
@click.option("--size", callback=_read_size, metavar="WxH", help="Of every figure, in inches.")
@click.option("--pdf", is_flag=True, help="Write each figure as a PDF too.")
@json_option
def report(folder: Path, as_json: bool, **choices: Any) -> None:
    """Write the report of a run or a sweep.

    It puts report.html, results.csv and the figures into DIR, and runs no code from there. Every
    logged number gets a curve in DIR/curves.
    """
    from ..study import results
    from ..study.report.page import Choices, Report

    written = Report(parts := results.collect(folder), folder, Choices(**choices))
    written.write()
    _tell(parts, as_json, written.files)
    for note in written.notes:
        click.echo(one_line(note), err=as_json)
    if not as_json:
        figures = sum(file.suffix == ".png" for file in written.files)
        what = f"{figures} figure{'s' * (figures != 1)}"
        click.echo(one_line(f"Wrote report.html, results.csv and {what} into {folder}"))


def _tell(parts: list[Part], as_json: bool, files: list[Path]) -> None:
    from ..study.report import across_tasks, tables

    if as_json:
        print_json(tables.as_json(parts) | {"files": list(map(str, files))})
        return
    for part in parts:
        if part.name:
            click.secho(f"\n{one_line(part.name)}", fg="cyan")
        print_table(*tables.scores(part))
        for line in tables.incidents(part):
            click.echo(one_line(line))
        for table in tables.across_tasks(found) if (found := across_tasks.compare(part)) else ():
            click.echo()
            print_table(*table)
