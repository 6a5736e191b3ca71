"""Finding the message from outside that made a fleet fail, and setting it aside.

Going back to the checkpoint would deliver it again, so it would end the run and every `resume`.
"""

import bisect
import time
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from dataclasses import replace

from ....broker import Message
from ....broker.protocol.envelopes import DIRECTORY
from ....broker.protocol.frames import pack, unpack
from ....broker.routing import outside
from ....broker.routing.journal import Journal
from ...display.content import brief
from ...storage.checkpoints import Checkpoint
from ...storage.folder import RunFolder


class OutsideMessages:
    """The messages from outside that a fleet gets when it starts from `checkpoint`, in order."""

    def __init__(self, checkpoint: Checkpoint, folder: RunFolder) -> None:
        self._checkpoint, self._folder = checkpoint, folder

    def matching(self, handled: tuple[str, int]) -> list[outside.Key]:
        """The keys of the messages with that sender and checksum."""
        sender, checksum = handled
        return [k for k, e in self._all() if k[0] == sender and outside.checksum(e) == checksum]

    def find(
        self, fails: Callable[[Checkpoint], bool], on_search: Callable[[], None]
    ) -> outside.Key | None:
        """The first that makes the fleet fail, found by running it with fewer and fewer of them.

        None if it fails with none of them, or if it no longer fails with them all.
        """
        if not (keys := [key for key, _ in self._all()]):
            return None

        def fails_with(count: int) -> bool:
            left_out = [(*key, "") for key in keys[count:]]
            return fails(replace(self._checkpoint, set_aside=self._checkpoint.set_aside + left_out))

        on_search()
        if fails_with(0) or not fails_with(len(keys)):
            return None
        if len(keys) == 1 or not fails_with(len(keys) - 1):  # The likeliest, by far.
            return keys[-1]
        return keys[
            bisect.bisect_left(range(len(keys)), True, 1, len(keys) - 1, key=fails_with) - 1
        ]

    def set_aside(self, key: outside.Key, reason: str) -> tuple[Checkpoint, str]:
        """The checkpoint without that message, and a sentence for the user."""
        envelope = next(envelope for found, envelope in self._all() if found == key)
        with suppress(OSError), self._folder.set_aside.open("ab") as file:
            file.write(pack((time.time(), envelope)))
        to = envelope.receiver or f"#{envelope.topic}"
        text = f"the {envelope.performative} {brief(envelope.content)} from outside to {to}"
        checkpoint = replace(
            self._checkpoint, set_aside=[*self._checkpoint.set_aside, (*key, reason)]
        )
        return checkpoint, f"{text} is set aside, as {reason}"

    def _all(self) -> Iterator[tuple[outside.Key, Message]]:
        checkpoint = self._checkpoint
        gone = {(sender, number) for sender, number, _ in checkpoint.set_aside}
        for key, _, envelope in (
            outside.in_mailboxes(unpack(checkpoint.broker)) if checkpoint.broker else ()
        ):
            if key not in gone:
                yield key, envelope
        with closing(Journal(self._folder.checkpoints, checkpoint.segment)) as journal:
            for number, envelope in journal.replay(time.time()):
                if (
                    key := (envelope.sender, number)
                ) not in gone and envelope.receiver != DIRECTORY:
                    yield key, envelope
