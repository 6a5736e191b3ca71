"""One logged number against another: a line for each agent of a run, or each setting of a sweep."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ....broker.errors import BadInput, suggest
from ..logged import TIME, Curve, on_one_grid
from ..results import Cell, Part, estimate
from .across_tasks import by_task
from .style import Size, add_legend, band, line_styles, name_axis, panels, short

MOST_CURVES = 200
_MOST_AGENTS = 12  # More than this share a look with the others of their entry.
_MOST_POINTS = 4000


def check_keys(parts: list[Part], x: str | None, ys: Sequence[str]) -> None:
    known = dict.fromkeys(key for part in parts for key in part.logged_keys)
    for key in [x, *ys] if x else ys:
        if key not in known:
            raise BadInput(f"no agent has logged a number as {key}. {suggest(key, known)}")
    for y in ys:
        if x and not any(_has_curve(part, x, y) for part in parts):
            raise BadInput(f"{y} and {x} were never logged in one call, so choose another --x")


def choose(part: Part, x: str | None, ys: Sequence[str]) -> Iterator[tuple[str, str]]:
    """The x and y of each curve. With no `ys`, every logged number gets one."""
    for y in ys or [key for key in part.logged_keys if key not in (TIME, x)]:
        logs = (result.logged for cell in part.cells for result in cell.counted)
        against = x or next((log.counter_for(y) for log in logs if y in log.keys), TIME)
        if _has_curve(part, against, y):
            yield against, y


def draw(part: Part, x: str, y: str, size: Size | None, optimum: float | None = None) -> Figure:
    tasks = by_task(part) or {"": {cell.label: cell for cell in part.cells}}
    usual = (8.5, 4.2) if len(tasks) == 1 else (2.5 + 3 * min(len(tasks), 4), 3.2)
    figure, grid = panels(len(tasks), size, usual)
    for axes, (task, cells) in zip(grid, tasks.items(), strict=True):
        if part.is_one_run:
            _agents(axes, part.results[0].logged.curves(x, y))
        else:
            _settings(axes, cells, x, y)
        if optimum is not None:
            axes.axhline(optimum, color="0.4", linewidth=0.8, label=f"optimum, {optimum:.1f}")
        axes.set_title(short(task), fontsize="medium")
        name_axis(axes.xaxis, part, x)
        name_axis(axes.yaxis, part, y)
        axes.yaxis.label.set_visible(axes.get_subplotspec().is_first_col())  # pyright: ignore
    add_legend(figure)
    return figure


def _has_curve(part: Part, x: str, y: str) -> bool:
    return any(result.logged.curves(x, y) for cell in part.cells for result in cell.counted)


def _agents(axes: Axes, curves: dict[str, Curve]) -> None:
    is_crowd, styles, looks = len(curves) > _MOST_AGENTS, line_styles(), {}
    for agent in sorted(curves, key=lambda name: (name.rstrip("0123456789"), len(name), name)):
        label = re.sub(r"-\d+$", "-*", agent) if is_crowd else agent
        look = looks[label] = looks.get(label) or next(styles)
        x, y = curves[agent][:, :: -(-curves[agent].shape[1] // _MOST_POINTS)]
        faint: dict[str, Any] = {"alpha": 0.4, "linewidth": 0.8} if is_crowd else {}
        axes.plot(x, y, label=short(label), **_marked(look, len(x)) | faint)


def _settings(axes: Axes, cells: dict[str, Cell], x: str, y: str) -> None:
    for (label, cell), look in zip(cells.items(), line_styles(), strict=False):
        each = (result.logged.mean_curve(x, y) for result in cell.counted)
        if curves := [curve for curve in each if curve.size]:
            grid, values = on_one_grid(curves)
            band(axes, grid, estimate(values), label, _marked(look, len(grid)))


def _marked(look: dict[str, str], points: int) -> dict[str, Any]:
    return look | {"marker": look["marker"] if points < 10 else None}
