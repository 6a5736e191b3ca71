"""What all figures share: their look, their axes and their legends."""

import itertools
import textwrap
import warnings
from collections import ChainMap
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, MaxNLocator, PercentFormatter

from ...display.text import one_line
from ..logged import TIME, is_counter
from ..results import Part

# Okabe and Ito's palette, without its yellow. Lines differ in their dashes and markers too.
_COLOURS = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000"]
_DASHES, _MARKERS = ["-", "--", "-.", ":"], "osD^v"
_UNITS = {"score": "return per episode"}
_TITLES = {TIME: "seconds"}
_MOST_IN_LEGEND = 20
_STYLE: Any = {
    "text.parse_math": False,  # A user's dollar sign is only that.
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.alpha": 0.25,
    "legend.frameon": False,
    "svg.hashsalt": "agentctl",
    "pdf.fonttype": 42,  # Publishers refuse the default, Type 3.
    "savefig.dpi": 130,
}

type Size = tuple[float, float]
"""Width and height, in inches."""


class Drawing(NamedTuple):
    name: str
    caption: str
    figure: Figure


@contextmanager
def style(size: Size | None) -> Iterator[None]:
    """A figure for one column of a paper gets that paper's small type."""
    small: Any = {"font.size": 8} if size and size[0] < 6 else {}
    with mpl.rc_context(_STYLE | small), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        warnings.filterwarnings("ignore", "constrained_layout not applied")
        yield


def panels(
    count: int, size: Size | None, usual: Size = (8.5, 4.2), **sharing: Any
) -> tuple[Figure, list[Axes]]:
    """In rows of up to four."""
    rows = -(-count // 4)
    figure = Figure(figsize=size or (usual[0], usual[1] * rows), layout="constrained")
    grid = figure.subplots(rows, -(-count // rows), squeeze=False, **sharing).ravel().tolist()
    for spare in grid[count:]:
        spare.remove()
    return figure, grid[:count]


def line_styles() -> Iterator[dict[str, Any]]:
    for looks in zip(*map(itertools.cycle, (_COLOURS, _DASHES, _MARKERS)), strict=True):
        yield dict(zip(("color", "linestyle", "marker"), looks, strict=True))


def band(axes: Axes, x: Any, found: Any, label: str, look: dict[str, Any]) -> None:
    """`found` begins with the mean, the low and the high."""
    axes.plot(x, found[0], label=short(label), **look)
    axes.fill_between(x, found[1], found[2], color=look["color"], alpha=0.18, linewidth=0)


def add_legend(figure: Figure, heading: str | None = None) -> None:
    """Beside the axes, or above them in a narrow figure."""
    lines = {str(line.get_label()): line for axes in figure.axes for line in axes.get_lines()}
    labels = list(lines)[:_MOST_IN_LEGEND]
    place: Any = {"loc": "outside right upper"}
    if figure.get_figwidth() < 6:
        columns = max(int(figure.get_figwidth() * 16 / (max(map(len, labels)) + 7)), 1)
        place = {"loc": "outside upper center", "ncols": columns}
    figure.legend([lines[label] for label in labels], labels, title=heading, **place)


def name_axis(axis: Axis, part: Part, key: str) -> None:
    """Call it after drawing, as it trims the ticks of a share to 0 to 100%."""
    title, form = part.column(key)
    units = ChainMap(*(dict(system.units) for system in part.systems), _UNITS)
    unit = "%" if form.endswith("%") else units.get(title)
    title = f"{title} ({unit})" if unit else _TITLES.get(title, title)
    axis.set_label_text(short(part.labels.get(key, title)))
    axis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10], integer=is_counter(key)))
    if form.endswith("%"):
        axis.set_major_formatter(PercentFormatter(1))
        low, high = axis.get_data_interval()
        if low >= 0 and high <= 1:
            axis.set_view_interval(*_within_shares(*axis.get_view_interval()), ignore=True)
    else:
        axis.set_major_formatter(EngFormatter(sep="") if form == "," else "{x:,.6g}")


def short(text: str) -> str:
    return textwrap.fill(one_line(text), 32, max_lines=3, placeholder="…")


def _within_shares(low: float, high: float) -> tuple[float, float]:
    """With just the room that a line on the edge needs."""
    room = 0.02 * (min(high, 1) - max(low, 0))
    return max(low, -room), min(high, 1 + room)
