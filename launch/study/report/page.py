"""Writing a report: the figures, `results.csv`, and a page that needs no other file."""

import base64
import io
import itertools
import json
import re
import shlex
from collections.abc import Iterator, Sequence
from html import escape
from pathlib import Path
from typing import NamedTuple

import tomli_w
from matplotlib.figure import Figure

from ....broker.errors import BadInput
from ...display.text import one_line, printable
from ..results import CONFIDENCE, Cell, Part
from . import curves, figures, tables
from .across_tasks import compare
from .optimum import optimum
from .style import Drawing, Size, style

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
_ONE_RUN = "The table has each number's last value, as the mean over the agents that logged it."
_ACROSS_TASKS = (
    "Each task's scores are scaled so that its worst run has 0 and its best 1. The intervals "
    "resample the seeds within each task (Agarwal et al., 2021)."
)
_NO_NUMBERS = "There is no curve, as no agent has logged a number. Call self.log(loss=0.5) in one."
_CURVES = "curves"
_UNDATED = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}


class Choices(NamedTuple):
    x: str | None = None
    ys: Sequence[str] = ()
    size: Size | None = None
    pdf: bool = False


class Report:
    """`files` lists what `write` wrote, and `notes` says what it left out."""

    def __init__(self, parts: list[Part], folder: Path, choices: Choices) -> None:
        curves.check_keys(parts, choices.x, choices.ys)
        self._parts, self._folder, self._choices = parts, folder, choices
        self._names: set[str] = set()
        self.files = [folder / "report.html", folder / "results.csv"]
        self.notes: list[str] = []

    def write(self) -> None:
        title = _tag("title", name := self._folder.resolve().name)
        try:
            with style(self._choices.size):
                body = [line for own in enumerate(self._parts, 1) for line in self._part(*own)]
            lines = [_HEAD, title, _tag("h1", name), *body, *_versions(self._parts)]
            _create(self.files[0], "\n".join(lines).encode() + b"\n")
            _create(self.files[1], tables.as_csv(self._parts).encode())
        except OSError as error:
            raise BadInput(f"cannot write into {self._folder}: {error.strerror}") from None

    def _part(self, number: int, part: Part) -> Iterator[str]:
        size = self._choices.size
        prefix = f"{number}-{re.sub(r'[^A-Za-z0-9]+', '-', part.name)[:40]}-" if part.name else ""
        yield _tag("h2", part.name or "Results")
        yield _tag("p", _ONE_RUN if part.is_one_run else _METHOD)
        yield _table(tables.scores(part))
        if incidents := tables.incidents(part):
            yield _tag("h3", "Failures, recoveries and swaps")
            yield f"<ul>{''.join(_tag('li', line) for line in incidents)}</ul>"
        yield from (self._save(own, prefix) for own in figures.draw(part, _optimum(part), size))
        if (over_links := tables.link_scores(part))[1]:
            yield _table(over_links)
        if found := compare(part):
            yield _tag("h3", "Across tasks") + _tag("p", _ACROSS_TASKS)
            yield from map(_table, tables.across_tasks(found))
            yield from (self._save(own, prefix) for own in figures.draw_comparison(found, size))
        yield _tag("h3", "Logged numbers")
        yield from self._curves(part, f"{_CURVES}/{prefix}")
        yield _tag("h3", "Traffic and settings")
        for cell in part.cells:
            yield f"<details>{_tag('summary', cell.label)}{''.join(_details(cell))}</details>"

    def _curves(self, part: Part, prefix: str) -> Iterator[str]:
        x, ys, size, _ = self._choices
        chosen, most = list(curves.choose(part, x, ys)), curves.MOST_CURVES
        if not part.logged_keys or not (chosen or ys):
            has_none = not part.logged_keys or all(cell.counted for cell in part.cells)
            yield self._note(part, _NO_NUMBERS if has_none else "No run has finished to be drawn.")
        if len(chosen) > most:
            yield self._note(part, f"Drew {most} of {len(chosen)} curves. Name others with --y.")
        if chosen and not (folder := self._folder / _CURVES).is_dir(follow_symlinks=False):
            folder.unlink(missing_ok=True)
            folder.mkdir()
        for x, y in chosen[:most]:
            name = re.sub(r"[^\w.-]", "_", y).encode()[:120].decode(errors="ignore").lstrip(".")
            image = self._save(Drawing(name or "_", y, curves.draw(part, x, y, size)), prefix)
            is_open = " open" * (len(chosen) <= 4)
            yield f"<details{is_open}>{_tag('summary', y)}{image}</details>"

    def _note(self, part: Part, text: str) -> str:
        self.notes.append(f"{part.name}: {text}" if part.name else text)
        return _tag("p", text)

    def _save(self, drawing: Drawing, prefix: str) -> str:
        """Returns it for the page. Names that some disks would take for one are numbered."""
        first = prefix + drawing.name
        names = itertools.chain([first], (f"{first}-{n}" for n in itertools.count(2)))
        name = next(name for name in names if name.casefold() not in self._names)
        self._names.add(name.casefold())
        kinds = ["png", "svg", *["pdf"] * self._choices.pdf]
        rendered = {kind: _render(drawing.figure, kind) for kind in kinds}
        for kind, data in rendered.items():
            self.files.append(self._folder / f"{name}.{kind}")
            _create(self.files[-1], data)
        data, caption = base64.b64encode(rendered["svg"]).decode(), one_line(drawing.caption)
        return f'<img alt="{escape(caption)}" src="data:image/svg+xml;base64,{data}">'


def _optimum(part: Part) -> float | None:
    configs = (result.config for cell in part.cells for result in cell.counted[:1])
    tasks = {json.dumps(config.get("env"), default=str): config for config in configs}
    optima = set(map(optimum, tasks.values()))
    return optima.pop() if len(optima) == 1 else None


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


def _render(figure: Figure, kind: str) -> bytes:
    figure.savefig(file := io.BytesIO(), format=kind, metadata=_UNDATED.get(kind))
    figure.set_layout_engine("none")  # Finding the layout takes as long as drawing.
    return file.getvalue()


def _table(table: tables.Table) -> str:
    rows = [("th", table[0]), *(("td", row) for row in table[1])]
    lines = (f"<tr>{''.join(_tag(kind, text) for text in row)}</tr>" for kind, row in rows)
    return f"<table>{''.join(lines)}</table>"


def _tag(kind: str, text: str) -> str:
    return f"<{kind}>{escape(one_line(text))}</{kind}>"
