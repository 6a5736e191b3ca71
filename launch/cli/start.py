"""`up`, `resume` and `join`."""

import sys
from collections.abc import Callable
from contextlib import suppress
from functools import reduce
from math import inf
from pathlib import Path
from typing import Any

import click

from ...broker.client import Undelivered
from ...broker.errors import BadInput
from ..api import connect
from ..display.text import printable
from ..storage.files import read_json
from ..storage.folder import RunFolder
from ..storage.live import RunFailed
from . import completion
from .output import json_option, print_json
from .systems import SystemCommand, source_argument

type Decorator = Callable[[Any], Any]
_FIRST_SECONDS = 0.3
_COUNT = click.IntRange(min=1)
_device_option = click.option(
    "--device", metavar="auto|cpu|cuda[:K]", help="Where the learners run."
)


def _all_of(*options: Decorator) -> Decorator:
    return lambda command: reduce(lambda done, option: option(done), reversed(options), command)


topology_options = _all_of(
    click.option("--preset", metavar="default|paper", help="The settings of a built-in system."),
    click.option(
        "--seed",
        type=click.IntRange(min=0),
        metavar="N",
        help="Seeds every generator.  [default: 0]",
    ),
    click.option("--set", multiple=True, metavar="KEY=VALUE", help="Change a setting. Repeatable."),
    click.option("--code", multiple=True, metavar="DIR", help="A package to store with the run."),
    click.option(
        "--record", is_flag=True, default=None, help="Keep the traffic, for monitor --replay."
    ),
    click.option("--tensorboard", is_flag=True, default=None, help="Write event files too."),
)
running_options = _all_of(
    click.option("--episodes", type=_COUNT, metavar="N", help="Budget for each learner."),
    click.option("--steps", type=_COUNT, metavar="N", help="Budget for each learner."),
    click.option(
        "--seconds",
        type=click.FloatRange(0, min_open=True),
        metavar="S",
        help="Budget of time.",
    ),
    _device_option,
    click.option(
        "--on",
        type=click.Choice(["local", "inline", "slurm"], case_sensitive=False),
        help="As processes, all in this one, or as a Slurm job.  [default: local]",
    ),
    click.option("--listen", metavar="HOST:PORT", help="Where other machines may join."),
    click.option("--advertise", metavar="HOST[:PORT]", help="How they reach that."),
    click.option("--remote", multiple=True, metavar="GLOB", help="The agents that they run."),
    click.option("--hosts", metavar="A,B", help="Run the agents there, through ssh."),
    click.option("--ssh", metavar="COMMAND", help="In place of ssh, with any options."),
    click.option("--agentctl", metavar="PATH", help="The program on those machines."),
    json_option,
)
_detach_option = click.option("--detach", is_flag=True, help="Return once every agent is ready.")


@click.command(cls=SystemCommand)
@source_argument
@topology_options
@click.option("--out", metavar="DIR", help="The run folder.  [default: runs/SYSTEM-TIME]")
@running_options
@_detach_option
def up(detach: bool, as_json: bool, **options: Any) -> None:
    """Start a built-in system or a topology file.

    \b
      {examples}
      agentctl up fleet.toml                your own agents

    With no budget, the system's own rule ends the run. `up SYSTEM --help` lists only that system's
    options.
    """
    _launch("new", options, detach, as_json)


@click.command()
@click.argument("run", shell_complete=completion.runs)
@running_options
@_detach_option
def resume(detach: bool, as_json: bool, **options: Any) -> None:
    """Go on from a run's last checkpoint.

    A budget is the new total. Source files that have changed are read again. With --on local,
    agents that ran on other machines run on this one. An edit to the agents' settings in
    config.toml is refused.

    This runs the code that RUN stores and names, so use only a folder that you trust.
    """
    _launch("resume", options, detach, as_json)


@click.command()
@click.argument("invite", type=Path)
@click.option(
    "--agents",
    multiple=True,
    metavar="GLOB",
    help="Which agents to run.  [default: a share of all]",
)
@click.option("--address", metavar="HOST[:PORT]", help="Connect to this instead, such as a tunnel.")
@_device_option
@click.option(
    "--wait",
    type=click.FloatRange(0),
    default=inf,
    metavar="S",
    help="Give up on a run that is not there after this long.  [default: never]",
)
@click.option("--attached", is_flag=True, hidden=True)
def join(
    invite: Path,
    agents: tuple[str, ...],
    address: str | None,
    device: str | None,
    wait: float,
    attached: bool,
) -> None:
    """Run some of another machine's agents here, until its run ends.

    INVITE is a copy of the file `invite` in the run's folder. The run sends its own code here, so
    take an invitation only from someone you trust. Ctrl-C hands the agents back.
    """
    from ..backends.invite import read_invitation, redirected, wait_for_invitation
    from ..backends.join import JoinedMachine, serve_attached
    from ..config.topology import check_device

    if attached:
        serve_attached()
        return
    device = device and check_device(device)
    wait_for_invitation(invite, wait, _say)
    invitation = redirected(read_invitation(invite), address)
    machine = JoinedMachine(invitation, agents, device, _say, wait_seconds=wait)
    _say(f"Joining {invitation.address}. This machine will run the code that it is sent.")
    _say("This machine has left the run." if machine.serve() else "The run has ended.")


def _say(line: str) -> None:
    click.echo(printable(line))


def _launch(call: str, options: dict[str, Any], detach: bool, as_json: bool) -> None:
    if detach and _detach(call, options, as_json):
        return

    from ..backends.submit import is_for_the_queue, make_plan
    from ..running import foreground

    plan = make_plan(call, options)
    if is_for_the_queue(plan):
        summary, code = foreground.queue(plan, as_json, wait=not detach)
    else:
        summary, code = foreground.run_here(plan, as_json)
    if as_json:
        print_json(summary)
    sys.exit(code)


def _detach(call: str, options: dict[str, Any], as_json: bool) -> bool:
    """False if the run is for Slurm's queue, which only its plan can tell."""
    from ..running import background

    try:
        launcher, path, notes = background.start(call, options, ends_with_caller=False)
    except background.ForTheQueue:
        return False
    launcher.returncode = 0  # It is meant to outlive this process, so `Popen` need not warn.
    folder = RunFolder(path)
    for note in notes:
        click.echo(printable(note), err=True)
    _wait_for_first_messages(folder)
    summary = read_json(folder.summary)
    if as_json:
        print_json(summary)
    if summary["status"] == "failed":
        raise RunFailed(summary["error"])
    if not as_json:
        is_up = summary["status"] == "running"
        then = "Next: agentctl monitor, ps, logs, send, swap or down"
        news = f"is up. {then}" if is_up else f"has {summary['status']} already"
        click.echo(printable(f"{folder} {news}"))
    return True


def _wait_for_first_messages(folder: RunFolder) -> None:
    """A run that fails on them is not up. One that stays busy is."""
    with suppress(BadInput, RunFailed, TimeoutError, Undelivered), connect(folder.path) as run:
        run.settle(_FIRST_SECONDS)
