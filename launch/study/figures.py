"""A study's figures. Bands and bars are bootstrap intervals over the seeds."""

import itertools
import textwrap
import warnings
from collections import ChainMap
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, MaxNLocator, PercentFormatter

from ..config.systems import LinkFigure
from ..display.text import one_line
from .results import Part, estimate, on_one_grid
from .tables import over_links

# Okabe and Ito's palette, without its yellow. Lines differ in their dashes and markers too.
_COLOURS = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000"]
_DASHES, _MARKERS = ["-", "--", "-.", ":"], "osD^v"
_UNITS = {"score": "return per episode"}
_STYLE: Any = {
    "text.parse_math": False,  # A user's dollar sign is only that.
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "grid.alpha": 0.25,
    "legend.frameon": False,
    "svg.hashsalt": "agentctl",
    "savefig.dpi": 130,
}


@contextmanager
def style() -> Iterator[None]:
    with mpl.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def draw(part: Part, optimum: float | None) -> Iterator[tuple[str, str, Figure]]:
    """Each figure that the part has data for, with its name and its caption."""
    if any(result.curve.size for cell in part.cells for result in cell.counted):
        yield "curves", "Learning curves", _curves(part, optimum)
    if keys := [k for k in part.columns if k not in ("steps", "episodes")][:4]:
        yield "final", "Final values", _finals(part, keys)
    scored = [links for cell in part.cells for links, _ in over_links(cell)]
    declared = {k: v for system in reversed(part.systems) for k, v in system.figures.items()}
    for axis, figure in declared.items():
        if figure.is_logged:
            means = {
                cell.label: found.mean for cell in part.cells if (found := cell.estimate(axis))
            }
            if len({*means.values()}) > 1:
                yield axis, figure.caption, _points(part, axis, figure)
        elif len({links[axis] for links in scored if axis in links}) > 1:
            mildest = min(scored, key=lambda links: [*links.values()])
            yield axis, figure.caption, _against(part, axis, figure, mildest)


def _curves(part: Part, optimum: float | None) -> Figure:
    figure, axes = _one_plot()
    for cell, look in zip(part.cells, _line_styles(), strict=False):
        if curves := [result.curve for result in cell.counted if result.curve.size]:
            steps, scores = on_one_grid(curves)
            marker = look["marker"] if len(steps) < 10 else None
            _band(axes, steps, estimate(scores), cell.label, look | {"marker": marker})
    if optimum is not None:
        axes.axhline(optimum, color="0.4", linewidth=0.8, label=f"optimum, {optimum:.1f}")
    axes.set_xlabel("environment steps of each learner")
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    return _finish(figure, axes, part)


def _against(part: Part, axis: str, declared: LinkFigure, mildest: dict[str, float]) -> Figure:
    """The links' other properties stay at their `mildest`."""
    figure, axes = _one_plot()
    for cell, look in zip(part.cells, _line_styles(), strict=False):
        if points := [
            (k[axis], e) for k, e in over_links(cell) if k == mildest | {axis: k.get(axis)}
        ]:
            x, scores = zip(*points, strict=True)
            _band(axes, x, np.array(scores).T, cell.label, look)
    axes.set_xlabel(declared.label)
    if declared.is_share:
        axes.xaxis.set_major_formatter(PercentFormatter(1))
    else:
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    return _finish(figure, axes, part, "trained with")


def _points(part: Part, key: str, declared: LinkFigure) -> Figure:
    figure, axes = _one_plot()
    for cell, look in zip(part.cells, _line_styles(), strict=False):
        if (x := cell.estimate(key)) and (y := cell.estimate("score")):
            axes.plot(x.mean, y.mean, look["marker"], color=look["color"], label=_short(cell.label))
            axes.vlines(x.mean, y.low, y.high, look["color"])
    least = min(x for line in axes.get_lines() for x in np.ravel(line.get_xdata()) if x > 0)
    axes.set_xscale("symlog", linthresh=10 ** np.floor(np.log10(least)), linscale=0.5)
    axes.xaxis.set_major_formatter("{x:,.6g}")
    axes.autoscale()
    axes.set_xlabel(declared.label)
    return _finish(figure, axes, part)


def _finals(part: Part, keys: list[str]) -> Figure:
    size = (2.2 + 2.6 * max(len(keys), 2), min(1.2 + 0.45 * len(part.cells), 60))
    figure = Figure(figsize=size, layout="constrained")
    for axes, key in zip(
        figure.subplots(1, len(keys), sharey=True, squeeze=False)[0], keys, strict=True
    ):
        for row, (cell, look) in enumerate(zip(part.cells, _line_styles(), strict=False)):
            if found := cell.estimate(key):
                seeds = [x for run in cell.counted if (x := run.numbers.get(key)) is not None]
                axes.plot(seeds, [row + 0.2] * len(seeds), "|", color="0.45")
                axes.plot([found.low, found.high], [row, row], color=look["color"], linewidth=2)
                axes.plot(found.mean, row, look["marker"], color=look["color"])
        axes.set_xlabel(_title(part, key))
        axes.xaxis.set_major_locator(MaxNLocator(4))
        axes.xaxis.set_major_formatter(_numbers(part, key))
        axes.set_yticks(range(len(part.cells)), [_short(cell.label) for cell in part.cells])
        axes.set_ylim(len(part.cells) - 0.4, -0.6)
    return figure


def _one_plot() -> tuple[Figure, Axes]:
    figure = Figure(figsize=(8.5, 4.2), layout="constrained")
    return figure, figure.add_subplot()


def _band(axes: Axes, x: Any, found: Any, label: str, look: dict[str, Any]) -> None:
    axes.plot(x, found[0], label=_short(label), **look)
    axes.fill_between(x, found[1], found[2], color=look["color"], alpha=0.18, linewidth=0)


def _finish(figure: Figure, axes: Axes, part: Part, heading: str | None = None) -> Figure:
    axes.set_ylabel(_title(part, "score"))
    axes.yaxis.set_major_formatter(_numbers(part, "score"))
    lines = axes.get_lines()[:20]
    labels = [str(line.get_label()) for line in lines]
    figure.legend(lines, labels, loc="outside right upper", title=heading)
    return figure


def _line_styles() -> Iterator[dict[str, Any]]:
    for looks in zip(*map(itertools.cycle, (_COLOURS, _DASHES, _MARKERS)), strict=True):
        yield dict(zip(("color", "linestyle", "marker"), looks, strict=True))


def _title(part: Part, key: str) -> str:
    title, style = part.columns.get(key, (key, ""))
    units = ChainMap(*(dict(system.units) for system in part.systems), _UNITS)
    unit = "%" if style.endswith("%") else units.get(title)
    return _short(f"{title} ({unit})" if unit else title)


def _numbers(part: Part, key: str) -> Any:
    style = part.columns.get(key, ("", ""))[1]
    if style.endswith("%"):
        return PercentFormatter(1)
    return EngFormatter(sep="") if style == "," else "{x:,.6g}"


def _short(text: str) -> str:
    return textwrap.fill(one_line(text), 32, max_lines=3, placeholder="…")
