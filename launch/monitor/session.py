"""The monitor's loop: read keys, fetch a picture, draw it."""

import os
import sys
from typing import Any

from rich.console import Console
from rich.live import Live

from ..display.content import brief
from .feed import Feed, Picture
from .keys import read_keys, unbuffered
from .screen import draw
from .view import View

FRAME_SECONDS = 0.25


def show(feed: Feed, once: bool) -> None:
    console = Console()
    if once or not (console.is_terminal and sys.stdin.isatty()):
        picture = _latest(feed)
        # A pipe has no last line, so it gets a row for every agent.
        endless = not console.is_terminal and "LINES" not in os.environ
        height = max(2 * len(picture.status["agents"]) + 4, 24) if endless else console.height - 1
        console.print(draw(picture, View(), feed, console.width, height, interactive=False))
        return
    view = View(paused=feed.starts_paused)
    with unbuffered(), Live(console=console, screen=True, auto_refresh=False) as live:
        while not view.closed:
            live.update(draw(feed.picture(view.paused), view, feed, *console.size), refresh=True)
            for key in read_keys(FRAME_SECONDS):
                if not view.press(key):
                    feed.press(key, view.shows)


def frame_as_json(feed: Feed) -> dict[str, Any]:
    picture = _latest(feed)
    tail = [
        envelope._asdict() | {"wall_seconds": seconds, "content": brief(envelope.content)}
        for seconds, envelope in picture.tail
    ]
    return picture.status | {"tail": tail}


def _latest(feed: Feed) -> Picture:
    feed.press("end", lambda _: True)
    return feed.picture(paused=True)
