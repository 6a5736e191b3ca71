"""Reading a run's logs as they grow."""

import os
from collections.abc import Iterator
from contextlib import suppress
from fnmatch import fnmatchcase

from ..display.text import printable
from .folder import RunFolder


class LogReader:
    def __init__(self, folder: RunFolder, pattern: str = "*") -> None:
        self._folder, self._pattern = folder, pattern
        self._read: dict[str, int] = {}

    def names(self) -> list[str]:
        return [name for name, _ in self._sizes()]

    @property
    def has_read(self) -> bool:
        return any(self._read.values())

    def skip_to_end(self) -> None:
        self._read = dict(self._sizes())

    def new_lines(self, final: bool = False) -> Iterator[tuple[str, str]]:
        """Each whole line since the last call, and its writer. `final` takes half lines too."""
        for name, size in self._sizes():
            if size <= self._read.setdefault(name, 0):
                continue
            with self._folder.log(name).open("rb") as file:
                file.seek(self._read[name])
                while self._read[name] < size and (line := file.readline()):
                    if not (final or line.endswith(b"\n")):
                        break
                    self._read[name] += len(line)
                    yield name, printable(line.decode(errors="replace").rstrip("\r\n"))

    def _sizes(self) -> list[tuple[str, int]]:
        found = []
        with suppress(FileNotFoundError), os.scandir(self._folder.logs) as entries:
            found = [(e.name[:-4], e.stat().st_size) for e in entries if _is_log(e)]
        return sorted(log for log in found if fnmatchcase(log[0], self._pattern))


def _is_log(entry: os.DirEntry[str]) -> bool:
    """A link could lead out of the run's folder."""
    return entry.name.endswith(".log") and entry.is_file(follow_symlinks=False)
