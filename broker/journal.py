"""Outside clients' messages, on disk before they are acknowledged.

Each cut starts a numbered segment. Going back to a cut replays its segment and all later ones.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import msgpack

from .message import Message
from .wire import MAX_CONTENT, pack


def segments(folder: Path) -> dict[int, Path]:
    return dict(sorted((int(path.stem), path) for path in folder.glob("*.journal")))


class Journal:
    def __init__(self, folder: Path, first: int) -> None:
        self._folder = folder
        self._earlier = [path for number, path in segments(folder).items() if number >= first]
        self._file: BinaryIO | None = None
        # Never append to an old segment: a kill may have left half an entry at its end.
        self._segment = max([first, *segments(folder)]) + 1

    def replay(self) -> Iterator[tuple[int, Message]]:
        for path in self._earlier:
            with path.open("rb") as file:
                entries = msgpack.Unpacker(file, use_list=False, max_buffer_size=2 * MAX_CONTENT)
                yield from ((number, Message._make(row)) for number, row in entries)

    def append(self, number: int, envelope: Message) -> None:
        self._file = self._file or (self._folder / f"{self._segment:06}.journal").open("ab")
        self._file.write(pack((number, envelope)))

    def flush(self) -> None:
        if self._file:
            self._file.flush()

    def start_segment(self) -> int:
        if self._file:
            self._file.close()
        self._file = None
        self._segment += 1
        return self._segment
