"""Shares the window out among the panels."""

import textwrap
from collections.abc import Iterator

from rich.text import Text

from ..display.content import outline
from ..display.text import clock, gist, one_line
from . import panels
from .feed import Feed, Picture, Seen
from .view import View

_KEYS = "space pause  ↑↓ enter open  filter: a agent, f performative, t topic  q quit"
_LEAST_BELOW = 8  # Lines that the traffic and the messages keep, however many agents there are.


def draw(
    picture: Picture, view: View, feed: Feed, width: int, height: int, interactive: bool = True
) -> Text:
    tail = view.messages(picture.tail)
    lines = [_heading(picture, view, feed, width)]
    for event in picture.status["events"][-1:]:
        reason = one_line(gist(event["text"]))
        lines.append(Text(f"[{clock(event['wall_seconds'])}] {reason}", "yellow"))
    footer = _footer(view, feed) if interactive else []
    room = height - len(lines) - len(footer)
    if view.opened and view.selected is not None:
        lines += _opened(tail[-1 - view.selected], view, width, room)
    else:
        lines += _panels(picture, tail, view, width, room)
    lines = lines[: height - len(footer)]
    if interactive:
        lines += [Text() for _ in range(height - len(footer) - len(lines))] + footer
    for line in lines:
        line.rstrip()
        line.truncate(width, overflow="ellipsis")
    return Text("\n", no_wrap=True).join(lines)


def _panels(picture: Picture, tail: list[Seen], view: View, width: int, room: int) -> list[Text]:
    traffic = picture.status["traffic"]
    lines = _agents(picture, view, width, max(room - _LEAST_BELOW, 2))
    lines += [_rule("traffic", panels.latency(traffic), width), panels.performatives(traffic)]
    links = panels.links(traffic, view, width, max((room - len(lines) - 1) * 2 // 5, 1))
    lines += links or _no_match("link", view, "agent", "topic")
    lines.append(_rule("messages", "", width))
    messages = panels.messages(tail, view.selected, width, max(room - len(lines), 1))
    return lines + (messages or _no_match("recent message", view, *view.filters))


def _no_match(what: str, view: View, *kinds: str) -> list[Text]:
    given = [f"{kind} = {view.filters[kind]}" for kind in kinds if view.filters.get(kind)]
    return [Text(f"no {what} matches {' and '.join(given)}", "yellow")] if given else []


def _agents(picture: Picture, view: View, width: int, room: int) -> list[Text]:
    """A row for each agent. If that is too many, first an overview, then the rows page by page."""
    agents = {name: a for name, a in picture.status["agents"].items() if view.shows_agent(name)}
    if not agents and (nothing := _no_match("agent", view, "agent")):
        return nothing
    if len(agents) < room:
        return panels.agent_table(agents, width)
    rows = max(room - 2, 1)
    pages = -(-len(agents) // rows)
    if page := view.page % (pages + 1):
        shown = dict(list(agents.items())[(page - 1) * rows : page * rows])
        return [
            _rule("agents", f"page {page} of {pages}", width),
            *panels.agent_table(shown, width),
        ]
    grid, caption = panels.agent_grid(agents, width, room - 1)
    return [_rule("agents", f"{caption} · tab for details", width), *grid]


def _opened(seen: Seen, view: View, width: int, room: int) -> list[Text]:
    message = seen.envelope._replace(content=outline(seen.envelope.content))
    lines = list(_wrap(message.in_lines(), width))
    view.scroll = min(view.scroll, max(len(lines) - room + 1, 0))
    title = _rule("message", f"at {seen.seconds:.3f} s", width)
    return [title, *map(Text, lines[view.scroll : view.scroll + room - 1])]


def _wrap(lines: list[str], width: int) -> Iterator[str]:
    for number, line in enumerate(lines):
        indent = "  " if number else ""
        yield from textwrap.wrap(
            one_line(line), width, initial_indent=indent, subsequent_indent="    "
        )


def _heading(picture: Picture, view: View, feed: Feed, width: int) -> Text:
    status = picture.status
    state = picture.state + (", paused" if view.paused and not feed.starts_paused else "")
    facts = f"{state} · {clock(status['wall_seconds'])}"
    heading = Text.assemble(("agentctl ", "bold"), (one_line(status["title"]), "bold cyan"), " ")
    heading.append(one_line(feed.folder), "dim")
    heading.truncate(max(width - len(facts) - 1, 0), overflow="ellipsis", pad=True)
    return heading.append(f" {facts}", "yellow" if view.paused else "green")


def _footer(view: View, feed: Feed) -> list[Text]:
    if view.typing:
        prompt = f"{view.typing}: {view.filters[view.typing]}▏"
        return [
            Text.assemble(
                (prompt, "bold"), ("  a name, its start or a glob  enter keeps it", "dim")
            )
        ]
    if view.opened:
        return [Text("↑↓ scroll  esc back  q quit", "dim")]
    filters = "".join(f"{kind} = {pattern}  " for kind, pattern in view.filters.items())
    extra = Text.assemble((filters, "bold"), ("esc clears  " if filters else "", "dim"))
    extra.append(feed.keys, "dim")
    return [line for line in (extra, Text(_KEYS, "dim")) if line]


def _rule(title: str, caption: str, width: int) -> Text:
    caption = f" {caption} ─" if caption else ""
    fill = "─" * max(width - len(title) - len(caption) - 3, 0)
    return Text.assemble(("─ ", "dim"), (title, "bold"), (f" {fill}{caption}", "dim"))
