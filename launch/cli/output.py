"""The options and output that the subcommands share."""

import json
from collections.abc import Iterable, Sequence
from typing import Any

import click

from . import completion

json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON document.")
run_option = click.option(
    "--run",
    metavar="DIR",
    shell_complete=completion.live,
    help="The run's folder, if several are live.",
)


def print_json(value: Any) -> None:
    click.echo(json.dumps(value, indent=2))


def print_table(titles: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Plain columns that are never cut, so that `grep` and `awk` work on them."""
    lines = [titles, *rows]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for number, line in enumerate(lines):
        text = "  ".join(map(str.ljust, line, widths, strict=True)).rstrip()
        click.secho(text, bold=True if number == 0 else None)
