"""What can go wrong with a fleet."""

from .processes import Process


class Failure(Exception):
    """Something is wrong with one process.

    If it was handling a message from outside the run, `outside` is the sender and the checksum.
    """

    def __init__(
        self, process: Process, reason: str, outside: tuple[str, int] | None = None
    ) -> None:
        super().__init__(reason)
        self.process, self.outside = process, outside


class Lost(Failure):
    """It was killed, frozen or disconnected, so trying again may work."""


class Raised(Failure):
    """Its code failed, and would again."""


class Refused(Raised):
    """It raised `BadInput`."""


class Unsavable(Raised):
    """Its state cannot be saved, and later hooks have not changed that."""


class Stuck(Exception):
    """The agents cannot go on, though none of them has raised."""


class Overdue(Exception):
    """The deadline passed while the named processes had yet to answer."""


class Interrupted(BaseException):
    """Ctrl-C has ended the hook of an inline agent, which must not be able to catch it."""
