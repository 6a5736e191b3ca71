"""What `up` and `resume` show: a live table or plain lines, and a closing summary."""

import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

from rich import box
from rich.console import Console, Group
from rich.live import Live
from rich.table import Table
from rich.text import Text

from ..config.plan import Plan
from ..display.text import clock, figure, one_line
from ..storage.logs import LogReader
from ..storage.metrics import FACTS, Columns, apart_from_facts, columns_for

LINE_SECONDS = 5
_NOT_METRICS = FACTS | {"weights_sha256"}

type Rows = dict[str, dict[str, Any]]


class Progress:
    """Also passes on what the agents print, and the launcher's notices."""

    def __init__(self, plan: Plan, console: Console) -> None:
        self._plan, self._console = plan, console
        self._logs = LogReader(plan.folder)
        self._logs.skip_to_end()
        self._live = Live(console=console, auto_refresh=False, transient=True)
        self._lines_due = time.monotonic() + LINE_SECONDS
        # A debugger needs the terminal to itself.
        self._redraws = console.is_terminal and plan.topology.run.on != "inline"

    def begin(self) -> None:
        count = len(self._plan.checkpoint.specs)
        agents = "1 agent is" if count == 1 else f"{count} agents are"
        lead = "The run is" if self._plan.topology.machines.remote else f"{agents} up"
        self._say(f"{lead} in {self._plan.folder}. Watch the traffic with: agentctl monitor")
        if self._redraws:
            self._live.start()

    def tick(self, status: Callable[[], dict[str, Any]]) -> None:
        with suppress(OSError):  # The terminal may be gone, and the run must still end in order.
            self.show_logs()
            if self._redraws:
                self._draw(status())
            elif time.monotonic() >= self._lines_due:
                self._lines_due = time.monotonic() + LINE_SECONDS
                self._print_lines(status())

    def end(self) -> None:
        with suppress(OSError):
            self._live.stop()

    def summarise(self, summary: dict[str, Any]) -> None:
        self.show_logs(final=True, error=summary.get("error", ""))
        rows = _of_interest(summary["agents"] | summary.get("left", {}))
        if self._console.is_terminal:
            self._console.print(self._table(rows))
        else:
            self._print_rows(rows, "")
        title, messages = self._plan.topology.title, sum(summary["messages"].values())
        recoveries = f", recoveries: {summary['recoveries']}" if summary["recoveries"] else ""
        lost = f", {count:,} lost" if (count := summary.get("lost_messages")) else ""
        self._say(
            f"{title} {summary['status']} after {summary['wall_seconds']:.1f} s "
            f"({summary['cpu_seconds']:.1f} CPU s, {messages:,} messages{lost}{recoveries})"
        )
        folder = self._plan.folder
        if summary["status"] != "finished":
            self._say(f"Go on with: agentctl resume {folder}")
        elif self._plan.topology.columns and any(folder.policies.iterdir()):
            self._say(f"Score the policies with: agentctl eval {folder}")
        else:
            self._say(f"The results are in {folder}")

    def show_logs(self, final: bool = False, error: str = "") -> None:
        shown = set(error.splitlines())
        lines = [
            line if name == "launcher" else f"{name} | {line}"
            for name, line in self._logs.new_lines(final)
            if line not in shown
        ]
        if lines:
            self._console.out("\n".join(lines), highlight=False)

    def _draw(self, status: dict[str, Any]) -> None:
        rows, room = _live_rows(status), max(self._console.height - 6, 1)
        more = f" · {len(rows) - room} more agents" if len(rows) > room else ""
        more += f" · {waiting}" if (waiting := _waiting(status)) else ""
        footer = (
            f"{clock(status['wall_seconds'])} · {sum(status['messages'].values()):,} messages"
            f"{more} · Ctrl-C saves and stops"
        )
        table = self._table(dict(list(rows.items())[:room]))
        self._live.update(Group(table, Text(footer, "dim")), refresh=True)

    def _print_lines(self, status: dict[str, Any]) -> None:
        prefix = f"[{clock(status['wall_seconds'])}] "
        if waiting := _waiting(status):
            self._say(prefix + waiting)
        else:
            self._print_rows(_live_rows(status), prefix)

    def _print_rows(self, rows: Rows, prefix: str) -> None:
        columns = self._columns(rows.values())
        for name, row in rows.items():
            cells = (
                f"{title} {figure(row[k], f)}" for k, (title, f) in columns.items() if k in row
            )
            self._say(f"{prefix}{name}: {', '.join(cells)}")

    def _table(self, rows: Rows) -> Table:
        columns = self._columns(rows.values())
        table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
        table.add_column("agent", style="cyan", no_wrap=True)
        for title, _ in columns.values():
            table.add_column(Text(one_line(title)), justify="right")
        for name, row in rows.items():
            table.add_row(name, *(Text(figure(row.get(k), f)) for k, (_, f) in columns.items()))
        return table

    def _columns(self, rows: Iterable[dict[str, Any]]) -> Columns:
        logged = (key for row in rows for key in row if key not in _NOT_METRICS)
        columns = columns_for(logged, self._plan.topology.columns)
        return columns | {"messages_sent": ("messages", ",")}

    def _say(self, line: str) -> None:
        self._console.out(one_line(line), highlight=False)


def _waiting(status: dict[str, Any]) -> str:
    names = [name for name, agent in status["agents"].items() if agent["state"] == "waiting"]
    return f"waiting for {', '.join(names)}" if names else ""


def _live_rows(status: dict[str, Any]) -> Rows:
    agents = status["agents"].items()
    return _of_interest(
        {
            n: apart_from_facts(a["metrics"]) | {"messages_sent": a["messages_sent"]}
            for n, a in agents
        }
    )


def _of_interest(rows: Rows) -> Rows:
    """The agents that log or, if none does, all of them."""
    return {name: row for name, row in rows.items() if row.keys() - _NOT_METRICS} or rows
