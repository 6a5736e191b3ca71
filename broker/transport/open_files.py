"""The system's limit on open files, which a large fleet's sockets would pass."""

import resource
from contextlib import suppress

from ..errors import BadInput

_SPARE = 128  # For logs, pipes, clients and libraries.
_AMPLE = 4096


def allow_open_files(needed: int) -> None:
    """Raises this process's limit, if it can to twice `needed`, as a swap adds processes."""
    needed += _SPARE
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    for wanted in (max(2 * needed, _AMPLE), hard, needed):
        if soft == resource.RLIM_INFINITY or soft >= wanted >= needed:
            return
        with suppress(ValueError, OSError):  # macOS has a ceiling below its hard limit.
            if wanted >= needed:
                resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
                return
    raise BadInput(
        f"this fleet needs {needed:,} open files in one process, and the system allows fewer. "
        "Run fewer agents, or raise the limit that `ulimit -Hn` shows"
    )
