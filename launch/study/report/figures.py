"""The figures of a part's results. Bands and bars are bootstrap intervals over the seeds."""

from collections.abc import Iterator

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from ...config.systems import LinkFigure
from ...display.text import figure as as_text
from ..logged import is_counter
from ..results import Estimate, Part
from . import curves
from .across_tasks import Comparison
from .style import Drawing, Size, add_legend, band, line_styles, name_axis, panels, short
from .tables import over_links

_MOST_BARS = 30


def draw(part: Part, optimum: float | None, size: Size | None) -> Iterator[Drawing]:
    """Each figure that the part has data for."""
    if any(result.curve.size for cell in part.cells for result in cell.counted):
        yield Drawing(
            "curves", "Learning curves", curves.draw(part, "steps", "score", size, optimum)
        )
    if keys := [key for key in part.columns if not is_counter(key)][:4]:
        finals = _by_agent if part.is_one_run else _by_setting
        yield Drawing("final", "Final values", finals(part, keys, size))
    scored = [links for cell in part.cells for links, _ in over_links(cell)]
    declared = {k: v for system in reversed(part.systems) for k, v in system.figures.items()}
    for axis, figure in declared.items():
        if figure.is_logged:
            if len({found.mean for cell in part.cells if (found := cell.estimate(axis))}) > 1:
                yield Drawing(axis, figure.caption, _points(part, axis, figure, size))
        elif len({links[axis] for links in scored if axis in links}) > 1:
            mildest = min(scored, key=lambda links: [*links.values()])
            yield Drawing(axis, figure.caption, _against(part, axis, figure, mildest, size))


def draw_comparison(found: Comparison, size: Size | None) -> Iterator[Drawing]:
    figure, [axes] = panels(1, size, _size_for(1, len(found.interquartile_means)))
    _intervals(axes, found.interquartile_means)
    axes.set_xlabel(f"interquartile mean, {found.tasks} tasks")
    yield Drawing("iqm", "The interquartile mean of the scaled scores", figure)
    figure, [axes] = panels(1, size, _size_for(1, len(found.improvements)))
    _intervals(axes, {f"{a} > {b}": own for (a, b), own in found.improvements.items()})
    axes.axvline(0.5, color="0.4", linewidth=0.8)
    axes.set_xlim(-0.02, 1.02)
    axes.set_xlabel("probability of improvement")
    yield Drawing("improvement", "The probability of improvement", figure)


def _against(
    part: Part, axis: str, declared: LinkFigure, mildest: dict[str, float], size: Size | None
) -> Figure:
    """The links' other properties stay at their `mildest`."""
    figure, [axes] = panels(1, size)
    for cell, look in zip(part.cells, line_styles(), strict=False):
        if points := [
            (k[axis], e) for k, e in over_links(cell) if k == mildest | {axis: k.get(axis)}
        ]:
            x, scores = zip(*points, strict=True)
            band(axes, x, np.array(scores).T, cell.label, look)
    axes.set_xlabel(declared.label)
    if declared.is_share:
        axes.xaxis.set_major_formatter(PercentFormatter(1))
    else:
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    name_axis(axes.yaxis, part, "score")
    add_legend(figure, "trained with")
    return figure


def _points(part: Part, key: str, declared: LinkFigure, size: Size | None) -> Figure:
    figure, [axes] = panels(1, size)
    for cell, look in zip(part.cells, line_styles(), strict=False):
        if (x := cell.estimate(key)) and (y := cell.estimate("score")):
            axes.plot(x.mean, y.mean, look["marker"], color=look["color"], label=short(cell.label))
            axes.vlines(x.mean, y.low, y.high, look["color"])
    least = min(x for line in axes.get_lines() for x in np.ravel(line.get_xdata()) if x > 0)
    axes.set_xscale("symlog", linthresh=10 ** np.floor(np.log10(least)), linscale=0.5)
    axes.xaxis.set_major_formatter("{x:,.6g}")
    axes.autoscale()
    axes.set_xlabel(declared.label)
    name_axis(axes.yaxis, part, "score")
    add_legend(figure)
    return figure


def _by_setting(part: Part, keys: list[str], size: Size | None) -> Figure:
    figure, grid = panels(len(keys), size, _size_for(len(keys), len(part.cells)), sharey=True)
    for axes, key in zip(grid, keys, strict=True):
        for row, cell in enumerate(part.cells):
            axes.plot(seeds := cell.values(key), [row + 0.2] * len(seeds), "|", color="0.45")
        _intervals(axes, {cell.label: cell.estimate(key) for cell in part.cells})
        name_axis(axes.xaxis, part, key)
    return figure


def _by_agent(part: Part, keys: list[str], size: Size | None) -> Figure:
    """A bar for each agent, with its value. Of a crowd, it shows the first."""
    agents = part.results[0].summary["agents"]
    values = {key: {n: row.get(key) for n, row in agents.items()} for key in keys}
    values = {k: {n: x for n, x in v.items() if type(x) in (int, float)} for k, v in values.items()}
    names = [name for name in agents if any(name in own for own in values.values())][:_MOST_BARS]
    figure, grid = panels(len(keys), size, _size_for(len(keys), len(names)), sharey=True)
    for axes, (key, own) in zip(grid, values.items(), strict=True):
        bars = {row: own[name] for row, name in enumerate(names) if name in own}
        drawn = axes.barh(list(bars), list(bars.values()), 0.6, color=next(line_styles())["color"])
        axes.bar_label(drawn, [as_text(x, part.column(key)[1]) for x in bars.values()], padding=3)
        name_axis(axes.xaxis, part, key)
        axes.margins(x=0.3)
        axes.set_xticks([])  # Each bar has its value.
        axes.spines["bottom"].set_visible(False)
        axes.grid(False)
        _name_rows(axes, names)
    return figure


def _intervals(axes: Axes, rows: dict[str, Estimate] | dict[str, Estimate | None]) -> None:
    for row, (found, look) in enumerate(zip(rows.values(), line_styles(), strict=False)):
        if found:
            axes.plot([found.low, found.high], [row, row], color=look["color"], linewidth=2)
            axes.plot(found.mean, row, look["marker"], color=look["color"])
    _name_rows(axes, list(rows))


def _name_rows(axes: Axes, names: list[str]) -> None:
    axes.set_yticks(range(len(names)), map(short, names))
    axes.set_ylim(len(names) - 0.4, -0.6)


def _size_for(columns: int, rows: int) -> Size:
    return 2.2 + 2.6 * max(columns, 2), min(1.2 + 0.45 * rows, 60)
