"""The commands on a live run."""

import json
import time
from collections.abc import Callable
from math import inf
from pathlib import Path
from typing import Any

import click

from ...broker.errors import BadInput, suggest
from ...broker.protocol.frames.control import Swap
from ..api import connect
from ..display.text import clock, gist, one_line, printable, size
from ..running.control import Control
from ..storage import listing
from ..storage.folder import RunFolder
from ..storage.live import NoneLive, RunFailed, find_live
from ..storage.logs import LogReader
from . import completion
from .output import json_option, print_json, print_table, run_option

_INFORM_SECONDS = 3  # How long `send --inform` stays to hear whether its message fails.


@click.command()
@run_option
@json_option
def ps(run: str | None, as_json: bool) -> None:
    """List a run's agents."""
    with Control(find_live(run)) as control:
        status = control.status()
    if as_json:
        print_json(status)
        return
    words = ("state", "pid", "host", "device", "class", "mailbox")
    rows = (
        [
            name,
            *(one_line("–" if agent[key] in (None, "") else agent[key]) for key in words),
            f"{agent['cpu']:.0%}",
            size(agent["memory"]),
        ]
        for name, agent in status["agents"].items()
    )
    print_table([title.upper() for title in ("agent", *words, "cpu", "memory")], rows)
    click.echo(f"The last checkpoint is {status['checkpoint_age']:.0f} s old.")
    for name, agent in status["agents"].items():
        if agent["hook"]:
            click.echo(one_line(f"{name} has been {agent['hook']}"))
    for event in status["events"][-3:]:
        click.echo(f"[{clock(event['wall_seconds'])}] {printable(event['text'])}")


@click.command()
@click.argument("agent", default="*", shell_complete=completion.agents)
@click.option(
    "--run",
    metavar="DIR",
    shell_complete=completion.runs,
    help="The run's folder. It need not be live.",
)
@click.option("-f", "--follow", is_flag=True, help="Keep printing until the run ends.")
@json_option
def logs(agent: str, run: str | None, follow: bool, as_json: bool) -> None:
    """Show what agents have printed, and the launcher's notices.

    AGENT is a name or a glob. If no run is live, it shows the last one in this folder.
    """
    folder = RunFolder.open(run).follow() if run else _live_or_last()
    reader = LogReader(folder, agent)
    if not (names := reader.names()) and agent != "*":
        raise BadInput(f"no agent matches {agent}. {suggest(agent, LogReader(folder).names())}")
    lines: dict[str, list[str]] = {name: [] for name in names}
    while True:
        going = follow and folder.is_live()
        for name, line in reader.new_lines(final=not going):
            if as_json:
                lines.setdefault(name, []).append(line)
            else:
                click.echo(line if name == agent else f"{name} | {line}")
        if not going:
            break
        time.sleep(0.2)
    if as_json:
        print_json(lines)
    if (ended := listing.describe(folder)).cause and ended.status != "damaged":
        click.echo(one_line(f"The run ended early: {gist(ended.cause)}"), err=True)
    elif not reader.has_read:
        click.echo("Nothing has been printed.", err=True)


def _live_or_last() -> RunFolder:
    try:
        return find_live(None)
    except NoneLive:
        if not (last := listing.last_run()):
            raise
    click.echo(
        one_line(f"No run is live. These are the logs of the last, {last.folder}."), err=True
    )
    return last.folder


@click.command()
@run_option
@click.option("--once", is_flag=True, help="Print one frame.")
@click.option(
    "--replay",
    metavar="RUN",
    shell_complete=completion.runs,
    help="Step through a run made with --record.",
)
@json_option
def monitor(run: str | None, once: bool, replay: str | None, as_json: bool) -> None:
    """Watch a run's agents and traffic. Leaving does not stop the run."""
    from ..monitor import LiveFeed, Replay, frame_as_json, show

    with Replay(RunFolder.open(replay)) if replay else LiveFeed(find_live(run)) as feed:
        print_json(frame_as_json(feed)) if as_json else show(feed, once)


@click.command()
@click.argument("agent", shell_complete=completion.agents)
@click.option("--request", metavar="JSON", help="Send a request, and print the reply's content.")
@click.option("--inform", metavar="JSON", help="Send an inform.")
@click.option("--timeout", type=click.FloatRange(0), metavar="S", help="Give up after this long.")
@run_option
@json_option
def send(
    agent: str,
    request: str | None,
    inform: str | None,
    timeout: float | None,
    run: str | None,
    as_json: bool,
) -> None:
    """Send one message to an agent.

    \b
      agentctl send NAME --inform '{"add": 1}'
      agentctl send directory --request null
    """
    from ..display.content import jsonable

    if (request is None) == (inform is None):
        raise BadInput("give either --request JSON or --inform JSON")
    content = _read_json(request or inform or "")
    with connect(run) as client:
        if request is None:
            client.inform(agent, content, timeout)
            client.wait_until_handled(min(_INFORM_SECONDS, inf if timeout is None else timeout))
            if as_json:
                print_json(None)
            return
        reply = client.request(agent, content, timeout)
    click.echo(json.dumps(jsonable(reply.content)))
    if reply.performative != "inform":
        raise RunFailed(f"{reply.performative} from {reply.sender}: {reply.content}")


@click.command()
@click.argument("agent", shell_complete=completion.agents)
@click.argument("target", metavar="FILE.py:CLASS")
@click.option(
    "--set", "settings", multiple=True, metavar="KEY=VALUE", help="A setting of the class."
)
@click.option("--fresh", is_flag=True, help="Start without the old state.")
@run_option
@json_option
def swap(
    agent: str, target: str, settings: tuple[str, ...], fresh: bool, run: str | None, as_json: bool
) -> None:
    """Replace an agent's class while the run goes on.

    AGENT is a name or a glob, and package.module:Class works too. If the new class fails within
    its first minute, the old one takes over again.
    """
    with Control(folder := find_live(run)) as control:
        order = Swap(agent, target, str(Path.cwd()), settings, fresh)
        done = control.ask(order, meanwhile=notices(folder, " waits for "))
    if as_json:
        print_json(done)
    else:
        names, pause = ", ".join(done["agents"]), done["pause_seconds"] * 1000
        click.echo(
            one_line(f"Swapped {names} to {done['class']}. The fleet paused {pause:.0f} ms.")
        )
        for line in done["notes"]:
            click.echo(f"  {one_line(line)}")


@click.command()
@click.option(
    "--timeout",
    type=click.FloatRange(0),
    metavar="S",
    help="Give up on running hooks after this long, and keep the last checkpoint.",
)
@run_option
@json_option
def down(timeout: float | None, run: str | None, as_json: bool) -> None:
    """Save a checkpoint and stop a run.

    It waits for running hooks and for on_stop. Ctrl-C gives up on them.
    """
    with Control(folder := find_live(run)) as control:
        show = notices(folder)
        try:
            summary = control.down(inf if timeout is None else timeout, show)
        except KeyboardInterrupt:
            summary = control.down(0, show)
    show()
    if as_json:
        print_json(summary)
    if error := summary.get("error"):
        raise RunFailed(error)
    if not as_json:
        click.echo(f"{folder} is {summary['status']}. Go on with: agentctl resume {folder}")


def notices(folder: RunFolder, part: str = "") -> Callable[[], None]:
    """A function that shows the launcher's new lines, if they have `part` in them."""
    reader = LogReader(folder, "launcher")
    reader.skip_to_end()

    def show() -> None:
        for _, line in reader.new_lines():
            if part in line:
                click.echo(line, err=True)

    return show


def _read_json(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise BadInput(
            f"""the content is not JSON ({error}). Quote text twice: '"text"'"""
        ) from None
