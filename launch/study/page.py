"""Writing a report: the figures, `results.csv`, and a page that needs no other file."""

import base64
import io
import json
import re
import shlex
from collections.abc import Iterator
from html import escape
from pathlib import Path
from typing import Any

import tomli_w
from matplotlib.figure import Figure

from ...broker.errors import BadInput
from ..display.text import one_line, printable
from . import figures, tables
from .optimum import optimum
from .results import CONFIDENCE, Cell, Part

_HEAD = """<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<meta http-equiv="Content-Security-Policy"
 content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<style>
body { font: 15px/1.5 system-ui, sans-serif; color: #222; background: #fff; }
body { max-width: 64rem; margin: 2rem auto; padding: 0 1rem; }
h2 { margin-top: 2.5rem; border-bottom: 1px solid #ccc; }
img { display: block; max-width: 100%; margin: 1.5rem 0; }
table { display: block; overflow-x: auto; border-collapse: collapse; margin: 1rem 0; }
th, td { padding: .25rem .7rem; text-align: right; border-bottom: 1px solid #e4e4e4; }
td { font-variant-numeric: tabular-nums; white-space: nowrap; }
th:first-child, td:first-child { text-align: left; padding-left: 0; }
pre { background: #f5f5f5; padding: .8rem; overflow-x: auto; font-size: 13px; }
summary { cursor: pointer; } details { margin: .3rem 0; }
</style>"""
_METHOD = (
    f"Each figure is a mean over the seeds that finished, with its {CONFIDENCE:.0%} percentile "
    "bootstrap interval in brackets, as a band or as a bar. With few seeds that interval is too "
    "narrow, so grey ticks show each seed. A run's figure is the mean over its agents."
)


def write_report(parts: list[Part], folder: Path) -> list[Path]:
    """Returns the files."""
    title, drawn = _tag("title", name := folder.resolve().name), list[Path]()
    page, table = folder / "report.html", folder / "results.csv"
    try:
        with figures.style():
            body = [
                line for n, part in enumerate(parts, 1) for line in _part(part, n, folder, drawn)
            ]
        lines = [_HEAD, title, _tag("h1", name), _tag("p", _METHOD), *body, *_versions(parts)]
        _create(page, "\n".join(lines).encode() + b"\n")
        _create(table, tables.as_csv(parts).encode())
    except OSError as error:
        raise BadInput(f"cannot write into {folder}: {error.strerror}") from None
    return [page, table, *drawn]


def _part(part: Part, number: int, folder: Path, drawn: list[Path]) -> Iterator[str]:
    yield _tag("h2", part.name or "Results")
    yield _table(tables.scores(part))
    if incidents := tables.incidents(part):
        yield _tag("h3", "Failures, recoveries and swaps")
        yield f"<ul>{''.join(_tag('li', line) for line in incidents)}</ul>"
    configs = (result.config for cell in part.cells for result in cell.counted[:1])
    tasks = {json.dumps(config.get("env"), default=str): config for config in configs}
    optima = set(map(optimum, tasks.values()))
    prefix = f"{number}-{re.sub(r'[^A-Za-z0-9]+', '-', part.name)[:40]}-" if part.name else ""
    for name, caption, figure in figures.draw(part, optima.pop() if len(optima) == 1 else None):
        drawn += [folder / f"{prefix}{name}.png", folder / f"{prefix}{name}.svg"]
        _create(drawn[-2], _render(figure, "png"))
        _create(drawn[-1], svg := _render(figure, "svg", metadata={"Date": None}))
        data = base64.b64encode(svg).decode()
        yield f'<img alt="{escape(caption)}" src="data:image/svg+xml;base64,{data}">'
    if (over_links := tables.link_scores(part))[1]:
        yield _table(over_links)
    yield _tag("h3", "Traffic and settings")
    for cell in part.cells:
        yield f"<details>{_tag('summary', cell.label)}{''.join(_details(cell))}</details>"


def _details(cell: Cell) -> Iterator[str]:
    yield _table(tables.traffic(cell))
    if run := next((result for result in cell.results if result.config), None):
        seeds = ", ".join(str(result.summary["seed"]) for result in cell.results)
        yield _tag("p", f"Seeds: {seeds}. To repeat one, in this folder:")
        yield _tag("pre", f"agentctl up {shlex.quote(f'{run.name}/config.toml')} --seed N")
        yield f"<pre>{escape(printable(tomli_w.dumps(run.config)))}</pre>"


def _versions(parts: list[Part]) -> Iterator[str]:
    found = (result.summary.get("versions") for part in parts for result in part.results)
    lines = {", ".join(f"{name} {version}" for name, version in v.items()) for v in found if v}
    yield _tag("h2", "Versions")
    yield from (_tag("p", line) for line in sorted(lines))


def _create(path: Path, data: bytes) -> None:
    """A new file, since a link that came with the folder would lead a write elsewhere."""
    path.unlink(missing_ok=True)
    with path.open("xb") as file:
        file.write(data)


def _render(figure: Figure, kind: str, **options: Any) -> bytes:
    figure.savefig(file := io.BytesIO(), format=kind, **options)
    return file.getvalue()


def _table(table: tables.Table) -> str:
    rows = [("th", table[0]), *(("td", row) for row in table[1])]
    lines = (f"<tr>{''.join(_tag(kind, text) for text in row)}</tr>" for kind, row in rows)
    return f"<table>{''.join(lines)}</table>"


def _tag(kind: str, text: str) -> str:
    return f"<{kind}>{escape(one_line(text))}</{kind}>"
