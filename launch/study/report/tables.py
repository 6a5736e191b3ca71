"""A study's results as rows of text, for the terminal and the page, and as CSV and JSON."""

import csv
import io
import math
from collections import Counter, defaultdict
from typing import Any

from ...display.content import jsonable
from ...display.text import figure, one_line, printable, size
from ..grid import label, spell
from ..results import Cell, Estimate, Part, Result, estimate
from .across_tasks import Comparison, compare

type Table = tuple[list[str], list[list[str]]]
MOST_LINKS = 30


def scores(part: Part) -> Table:
    titles = ["setting", "seeds", *(one_line(title) for title in _titles(part))]
    rows = []
    for cell in part.cells:
        seeds = len(cell.counted)
        cells = [
            _show(cell.estimate(key), style, seeds) for key, (_, style) in part.columns.items()
        ]
        rows.append([one_line(cell.label), _tally(cell), *cells])
    return titles, rows


def _titles(part: Part) -> list[str]:
    return [part.labels.get(key, title) for key, (title, _) in part.columns.items()]


def across_tasks(found: Comparison) -> list[Table]:
    means = [[one_line(m), _show(e, ".2f", 0)] for m, e in found.interquartile_means.items()]
    chances = [[*map(one_line, k), _show(e, ".2f", 0)] for k, e in found.improvements.items()]
    return [
        (["method", f"interquartile mean over {found.tasks} tasks"], means),
        (["method", "against", "probability of improvement"], chances),
    ]


def incidents(part: Part) -> list[str]:
    """Every run that did not simply finish, and any mean over runs that are not alike."""
    lines = []
    for cell in part.cells:
        if keys := cell.disagreements():
            lines.append(f"{cell.label}: its seeds were run with different {', '.join(keys)}")
        for result in cell.results:
            summary = result.summary
            news = [e["text"] for e in summary["events"] if e["kind"] in _INCIDENT_KINDS]
            news += [] if summary["status"] == "finished" else [summary["status"]]
            news += summary.get("error", "").strip().splitlines()[-1:]
            lines += [f"{cell.label}, seed {summary['seed']}: {'; '.join(news)}"] if news else []
    return lines


_INCIDENT_KINDS = ("recovery", "swap", "rollback", "resume")


def over_links(cell: Cell) -> list[tuple[dict[str, float], Estimate]]:
    found = defaultdict(list)
    for result in cell.counted:
        for row in result.over_links:
            found[tuple(row["links"].items())].append(row["score"])
    return [(dict(links), estimate(values)) for links, values in sorted(found.items())]


def link_scores(part: Part) -> Table:
    style = part.columns.get("score", ("", ""))[1]
    rows = [
        [one_line(cell.label), label(links), _show(score, style, len(cell.counted))]
        for cell in part.cells
        for links, score in over_links(cell)
    ]
    return ["trained with", "scored with", "score"], rows


def traffic(cell: Cell) -> Table:
    """The mean over the seeds, the heaviest links first."""
    messages, sizes, runs = Counter[Any](), Counter[Any](), max(len(cell.counted), 1)
    for result in cell.counted:
        for sender, receiver, count, bytes_ in result.summary.get("links", ()):
            messages[sender, receiver] += count
            sizes[sender, receiver] += bytes_
    heaviest = sizes.most_common(MOST_LINKS)
    rows = [[*map(one_line, k), f"{messages[k] / runs:,.0f}", size(n / runs)] for k, n in heaviest]
    totals = [f"{messages.total() / runs:,.0f}", size(sizes.total() / runs)]
    return ["from", "to", "messages", "bytes"], [*rows, [f"all {len(sizes)} links", "", *totals]]


def runs(parts: list[Part]) -> list[dict[str, Any]]:
    return [_row(part, cell, run) for part in parts for cell in part.cells for run in cell.results]


def as_csv(parts: list[Part]) -> str:
    rows, text = runs(parts), io.StringIO()
    keys = list(dict.fromkeys(key for row in rows for key in row))
    lines = [keys, *([row.get(key) for key in keys] for row in rows)]
    csv.writer(text).writerows([_as_text(value) for value in line] for line in lines)
    return text.getvalue()


def as_json(parts: list[Part]) -> dict[str, Any]:
    cells = [
        {"part": part.name, "varied": cell.varied}
        | {"estimates": {k: e._asdict() for k in part.columns if (e := cell.estimate(k))}}
        for part in parts
        for cell in part.cells
    ]
    compared = [
        {
            "part": part.name,
            "interquartile_mean": {m: e._asdict() for m, e in found.interquartile_means.items()},
            "improvement": [
                {"method": a, "against": b} | e._asdict()
                for (a, b), e in found.improvements.items()
            ],
        }
        for part in parts
        if (found := compare(part))
    ]
    return jsonable({"settings": cells, "runs": runs(parts), "across_tasks": compared})


def _row(part: Part, cell: Cell, result: Result) -> dict[str, Any]:
    summary = result.summary
    facts = {
        "seed": summary["seed"],
        "status": summary["status"],
        "recoveries": result.count("recovery"),
        "swaps": result.count("swap"),
        "wall_seconds": summary.get("wall_seconds"),
        "cpu_seconds": summary.get("cpu_seconds"),
        "messages": sum(summary["messages"].values()),
        "bytes": sum(link[3] for link in summary.get("links", ())),
    }
    known = ({"part": part.name} if part.name else {}) | {"run": result.name} | cell.varied | facts
    # A metric may have the name of a setting, as `steps` does.
    numbers = {f"mean {k}" if k in known else k: v for k, v in result.numbers.items()}
    linked = {f"score at {label(row['links'])}": row["score"] for row in result.over_links}
    return known | numbers | linked | result.by_agent


def _tally(cell: Cell) -> str:
    statuses = Counter(result.summary["status"] for result in cell.results)
    finished = statuses.pop("finished", 0)
    return ", ".join([str(finished), *(f"{count} {status}" for status, count in statuses.items())])


def _show(found: Estimate | None, style: str, seeds: int) -> str:
    if not found:
        return "–"
    style = ",.0f" if style == "," else style or (",.0f" if abs(found.mean) >= 1e4 else ".5g")
    mean, low, high = (figure(float(x), style) for x in found[:3])
    interval = "" if math.isnan(found.low) or low == high else f" [{low}, {high}]"
    return mean + interval + (f" ({found.seeds} of {seeds})" if found.seeds < seeds else "")


def _as_text(value: Any) -> Any:
    """A spreadsheet takes some text for a formula, unless an apostrophe comes first."""
    if value is None or type(value) in (int, float):
        return value
    text = printable(spell(value))
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
