"""The monitor's three panels: agents, traffic and messages. Each is a list of lines."""

from typing import Any

from rich.text import Text

from ..display.content import brief
from ..display.text import figure, one_line, size
from ..storage.traffic import party
from .columns import Cell, align, fit, flow
from .feed import Seen
from .view import View, addressee

_BARS = "▁▂▃▄▅▆▇█"
_STATES = {
    "running": ("●", "green"),
    "finished": ("✓", "blue"),
    "paused": ("‖", "yellow"),
    "starting": ("○", "yellow"),
    "waiting": ("…", "yellow"),
    "busy": ("●", "yellow"),
    "frozen": ("✗", "red"),
    "recorded": ("·", "dim"),
}
_ACTS = {"inform": "green", "request": "blue"}
_ACTS |= dict.fromkeys(("failure", "refuse", "not-understood"), "red")

type Agents = dict[str, dict[str, Any]]


def agent_table(agents: Agents, width: int) -> list[Text]:
    roomy = width >= 120
    titles = ("agent", "state", "host", "class", "mail", "cpu", "memory", "metrics")
    rows: list[list[Cell]] = [[(title, "dim") for title in titles]]
    for name, agent in agents.items():
        live = "cpu" in agent
        rows.append(
            [
                (name, "cyan"),
                (agent["state"], _STATES[agent["state"]][1]),
                fit(one_line(agent["host"]), 20 if roomy else 6),
                fit(one_line(agent["class"].rpartition(":")[2]), 30 if roomy else 12),
                f"{agent['mailbox']:,}" if live else "–",
                f"{agent['cpu']:.0%}" if live else "–",
                size(agent["memory"]) if live else "–",
                "",
            ]
        )
    lines = align(rows, right=(4, 5, 6))
    start = lines[0].cell_len - len("metrics ")
    for line, agent in zip(lines[1:], agents.values(), strict=True):
        line.truncate(start)
        line.append_text(_metrics(agent, width - start))
    return lines


def agent_grid(agents: Agents, width: int, height: int) -> tuple[list[Text], str]:
    """Only each agent's state and full name, for when a row each is too much. Also a legend."""
    cells = [Text.assemble(_STATES[a["state"]], (name, "cyan")) for name, a in agents.items()]
    states = [agent["state"] for agent in agents.values()]
    legend = "  ".join(f"{_STATES[s][0]} {states.count(s)} {s}" for s in dict.fromkeys(states))
    return flow(cells, width, height), legend


def performatives(traffic: dict[str, Any]) -> Text:
    counts = [
        Text.assemble((act, _ACTS.get(act, "magenta")), f" {count:,}")
        for act, count in traffic["performatives"].items()
    ]
    counts += (
        Text(f"{key} {traffic[key]:,}", "red") for key in ("dropped", "lost") if traffic[key]
    )
    return Text("  ").join(counts) or Text("no messages yet", "dim")


def latency(traffic: dict[str, Any]) -> str:
    if not traffic["latency"]:
        return ""
    median, slow = (f"{s * 1000:.3g} ms" if s < 1 else f"{s:.1f} s" for s in traffic["latency"])
    return f"request latency {median}, 95% within {slow}"


def links(traffic: dict[str, Any], view: View, width: int, height: int) -> list[Text]:
    shown = [link for link in traffic["links"] if view.shows_link(*link[:2])]
    rows: list[list[Cell]] = [
        [(f"{sender} → {fit(one_line(receiver), 64)}", "cyan"), f"{count:,}", (size(total), "dim")]
        for sender, receiver, count, total in shown[: height * (width // 24)]
    ]
    return flow(align(rows, right=(1, 2)), width, height)


def messages(tail: list[Seen], selected: int | None, width: int, height: int) -> list[Text]:
    end = len(tail) - max((selected or 0) - height + 1, 0)
    shown = tail[max(end - height, 0) : end]
    rows: list[list[Cell]] = [
        [
            (f"{seconds:.2f}", "dim"),
            (envelope.performative, _ACTS.get(envelope.performative, "magenta")),
            (f"{party(envelope.sender)} → {fit(one_line(addressee(envelope)), 64)}", "cyan"),
            (_ending(one_line(envelope.conversation_id or "–"), max(width // 6, 14)), "dim"),
        ]
        for seconds, envelope in shown
    ]
    lines = align(rows, right=(0,))
    for line, seen in zip(lines, shown, strict=True):
        line.append(one_line(brief(seen.envelope.content)))
    if selected is not None:
        lines[len(tail) - end - selected - 1].stylize("reverse")
    return lines


def _metrics(agent: dict[str, Any], width: int) -> Text:
    values = {key: v for key, v in agent["metrics"].items() if key != "weights_sha256"}
    text = Text()
    if agent["trend"]:
        key, history = agent["trend"]
        text.append(f"{one_line(key)} {figure(values.pop(key, None))} ")
        text.append(_sparkline(history[-min(max(width - text.cell_len, 4), 16) :]) + " ", "green")
    for key, value in values.items():
        pair = Text.assemble(" ", (one_line(key), "dim"), " ", figure(value), " ")
        if text and text.cell_len + pair.cell_len > width + 1:
            break
        text.append_text(pair)
    return text


def _sparkline(values: list[float]) -> str:
    low, span = min(values), (max(values) - min(values)) or 1
    return "".join(_BARS[round((value - low) / span * (len(_BARS) - 1))] for value in values)


def _ending(text: str, width: int) -> str:
    """Labels differ at their ends."""
    return text if len(text) <= width else "…" + text[1 - width :]
