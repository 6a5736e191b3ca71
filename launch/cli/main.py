"""The `agentctl` command. Each subcommand imports what it needs late, so that all start quickly."""

import errno
import sys
from typing import Any, override

import click

from ...broker.client import Undelivered
from ...broker.errors import BadInput
from ..display.text import printable
from ..storage.live import RunFailed
from . import members, operate, results, start, study

_DISK_ERRORS = (errno.EROFS, errno.EACCES, errno.ENOSPC, errno.EDQUOT)


class Commands(click.Group):
    @override
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    @override
    def invoke(self, ctx: click.Context) -> Any:
        del sys.argv[1:]  # Click has its copy. Users' code that runs here may parse flags too.
        try:
            return super().invoke(ctx)
        except (BadInput, RunFailed, Undelivered, TimeoutError) as error:
            click.echo(f"Error: {printable(error)}", err=True)
            ctx.exit(2 if isinstance(error, BadInput) else 1)
        except OSError as error:
            if error.errno not in _DISK_ERRORS:
                raise
            where = error.filename or "the disk"
            click.echo(printable(f"Error: cannot use {where}: {error.strerror}"), err=True)
            ctx.exit(1)
        except KeyboardInterrupt:
            ctx.exit(130)


@click.group(
    cls=Commands,
    commands=[
        start.up,
        start.resume,
        start.join,
        results.runs,
        operate.ps,
        operate.logs,
        operate.monitor,
        operate.send,
        operate.swap,
        members.add,
        members.remove,
        members.scale,
        operate.down,
        results.evaluate,
        results.watch,
        study.sweep,
        study.report,
    ],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(package_name="agentctl", prog_name="agentctl")
def main() -> None:
    """Reinforcement-learning agents that run as processes and talk over ZeroMQ.

    Try: agentctl up
    """
