"""What can go wrong with a fleet."""

from .processes import Process


class Trouble(Exception):
    """Something is wrong with one process."""

    def __init__(self, process: Process, story: str) -> None:
        super().__init__(story)
        self.process = process


class Lost(Trouble):
    """It was killed or is frozen, through no fault of its code, so trying again may work."""


class Raised(Trouble):
    """Its code failed, and would again."""


class Refused(Raised):
    """It found a mistake in what the user gave it."""


class Stuck(Exception):
    """The agents cannot go on, though none of them has raised."""


class Overdue(Exception):
    """The deadline passed while the named processes had yet to answer."""
