"""Outside clients' messages, on disk before they are acknowledged.

Each checkpoint starts a numbered segment. Going back to it replays its segment and all later ones.
"""

import os
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import BinaryIO

import msgpack

from ..message import Message
from ..protocol.envelopes import MAX_CONTENT, check
from ..protocol.frames import pack


def segments(folder: Path) -> dict[int, Path]:
    paths = (path for path in folder.glob("*.journal") if path.stem.isdecimal())
    return dict(sorted((int(path.stem), path) for path in paths))


class Journal:
    def __init__(self, folder: Path, first: int) -> None:
        self.damage: list[str] = []
        """What `replay` could not read."""
        self._folder = os.open(folder, os.O_RDONLY)  # The run folder may be renamed.
        self._opener = partial(os.open, mode=0o600, dir_fd=self._folder)
        self._earlier = [path.name for number, path in segments(folder).items() if number >= first]
        self._file: BinaryIO | None = None
        # Never append to an old segment: a kill may have left half an entry at its end.
        self._segment = max([first, *segments(folder)]) + 1

    def replay(self, now: float) -> Iterator[tuple[int, Message]]:
        """Each segment up to any damage, such as the zeros that a power cut leaves.

        A `reply_by` is moved on, so that the request has as long as it had the first time.
        """
        for name in self._earlier:
            count = 0
            try:
                with open(name, "rb", opener=self._opener) as file:
                    rows = msgpack.Unpacker(file, use_list=False, max_buffer_size=2 * MAX_CONTENT)
                    for number, row, *came_at in rows:
                        yield number, _postponed(check(Message._make(row)), now, *came_at)
                        count += 1
            except ValueError, TypeError, OSError, msgpack.UnpackException:
                self.damage.append(
                    f"checkpoints/{name} is damaged, so only its first {count} messages from "
                    "outside are delivered again. Send the later ones anew"
                )

    def append(self, number: int, envelope: Message, now: float) -> None:
        if not self._file:
            self._file = open(f"{self._segment:06}.journal", "ab", opener=self._opener)  # noqa: SIM115
        self._file.write(pack((number, envelope, now) if envelope.reply_by else (number, envelope)))

    def flush(self) -> None:
        if self._file:
            self._file.flush()

    def start_segment(self) -> int:
        if self._file:
            self._file.close()
        self._file = None
        self._segment += 1
        return self._segment

    def close(self) -> None:
        with suppress(OSError):  # What a full disk did not take was never acknowledged.
            self.start_segment()
        os.close(self._folder)


def _postponed(envelope: Message, now: float, came_at: float | None = None) -> Message:
    if envelope.reply_by and came_at:
        return envelope._replace(reply_by=envelope.reply_by + now - came_at)
    return envelope
