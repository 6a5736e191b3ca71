"""Finding the message from outside that made a fleet fail, and setting it aside.

Going back to the checkpoint would deliver it again, so it would end the run and every `resume`.
"""

import bisect
import time
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from dataclasses import replace

from ..broker import Message, outside
from ..broker.journal import Journal
from ..broker.wire import DIRECTORY, pack, unpack
from .checkpoints import Cut
from .content import brief
from .folder import RunFolder


class Suspects:
    """The messages from outside that a fleet gets when it starts from `cut`, in their order."""

    def __init__(self, cut: Cut, folder: RunFolder) -> None:
        self._cut, self._folder = cut, folder

    def matching(self, handled: tuple[str, int]) -> list[outside.Key]:
        """Those with that sender and checksum."""
        sender, checksum = handled
        return [k for k, e in self._all() if k[0] == sender and outside.checksum(e) == checksum]

    def find(
        self, fails: Callable[[Cut], bool], on_search: Callable[[], None]
    ) -> outside.Key | None:
        """The first that makes the fleet fail, found by running it with fewer and fewer of them.

        None if it fails with none of them, or if it no longer fails with them all.
        """
        if not (keys := [key for key, _ in self._all()]):
            return None

        def fails_with(count: int) -> bool:
            left_out = [(*key, "") for key in keys[count:]]
            return fails(replace(self._cut, set_aside=self._cut.set_aside + left_out))

        on_search()
        if fails_with(0) or not fails_with(len(keys)):
            return None
        if len(keys) == 1 or not fails_with(len(keys) - 1):  # The likeliest, by far.
            return keys[-1]
        return keys[
            bisect.bisect_left(range(len(keys)), True, 1, len(keys) - 1, key=fails_with) - 1
        ]

    def set_aside(self, key: outside.Key, reason: str) -> tuple[Cut, str]:
        """The cut without that message, and a sentence for the user."""
        envelope = next(envelope for found, envelope in self._all() if found == key)
        with suppress(OSError), self._folder.set_aside.open("ab") as file:
            file.write(pack((time.time(), envelope)))
        to = envelope.receiver or f"#{envelope.topic}"
        text = f"the {envelope.performative} {brief(envelope.content)} from outside to {to}"
        cut = replace(self._cut, set_aside=[*self._cut.set_aside, (*key, reason)])
        return cut, f"{text} is set aside, as {reason}"

    def _all(self) -> Iterator[tuple[outside.Key, Message]]:
        cut = self._cut
        gone = {(sender, number) for sender, number, _ in cut.set_aside}
        for key, _, envelope in outside.in_mailboxes(unpack(cut.broker)) if cut.broker else ():
            if key not in gone:
                yield key, envelope
        with closing(Journal(self._folder.checkpoints, cut.segment)) as journal:
            for number, envelope in journal.replay(time.time()):
                if (
                    key := (envelope.sender, number)
                ) not in gone and envelope.receiver != DIRECTORY:
                    yield key, envelope
