"""A recording, as a feed that the user moves through."""

import json
from array import array
from collections.abc import Callable, Iterator
from typing import Any, override

import msgpack

from ...broker import Message, decode
from ...broker.errors import BadInput
from ...broker.protocol.envelopes import MAX_CONTENT
from ...broker.routing.requests import OpenRequests
from ..storage.files import read_json
from ..storage.folder import PathLike, RunFolder
from ..storage.metrics import Metrics
from ..storage.traffic import TAIL, Traffic
from .feed import Feed, Picture, Seen

PLAY_SECONDS = 0.25  # How much of the run passes in each frame while it plays.


class Replay(Feed):
    keys = "←→ step  [ ] jump  home end"
    starts_paused = True

    def __init__(self, folder: RunFolder) -> None:
        from ...agents.source.paths import (
            inside,  # A live monitor starts sooner without that package.
        )

        if not folder.recording.exists():
            raise BadInput(f"{folder} has no recording: start a run with --record")
        for path in (folder.summary, folder.metrics, folder.recording):
            inside(folder.path, path)
        self.folder = folder
        self._summary = read_json(folder.summary)
        lines = folder.metrics.read_bytes().splitlines(keepends=True)
        self._rows = [json.loads(line) for line in lines if line.endswith(b"\n")]
        self._file = folder.recording.open("rb")
        self._offsets = self._index()
        self._position = 0  # How many messages have been sent.
        self._seconds = 0.0
        self._traffic = Traffic()
        self._picture: Picture | None = None
        self.seek(1)

    def __len__(self) -> int:
        return len(self._offsets) - 1

    @override
    def __exit__(self, *_: object) -> None:
        self._file.close()

    def __iter__(self) -> Iterator[Seen]:
        return self._read(0, len(self))

    def seek(self, position: int) -> None:
        position = max(min(position, len(self)), min(1, len(self)))
        sign = 1 if position > self._position else -1
        for _, m in self._read(*sorted((self._position, position))):
            size = sign * len(m.content)
            self._traffic.count(m.performative, m.sender, m.receiver, m.topic, sign, size)
        self._position, self._picture = position, None
        self._seconds = next(self._read(position - 1, position)).seconds if position else 0.0

    @override
    def press(self, key: str, wanted: Callable[[Message], bool]) -> None:
        here, jump = self._position, max(len(self) // 20, 1)
        if key == "right":
            later = enumerate(self._read(here, len(self)), here + 1)
            self.seek(next((n for n, seen in later if wanted(seen.envelope)), here))
        elif key == "left":
            earlier = range(here - 1, 0, -1)
            self.seek(next((n for n in earlier if wanted(next(self._read(n - 1, n))[1])), here))
        elif key in (places := {"[": here - jump, "]": here + jump, "home": 1, "end": len(self)}):
            self.seek(places[key])

    @override
    def picture(self, paused: bool) -> Picture:
        if not paused:
            self._play()
        self._picture = self._picture or self._build()
        return self._picture

    def _play(self) -> None:
        until, later = self._seconds + PLAY_SECONDS, self._read(self._position, len(self))
        ahead = (n for n, seen in enumerate(later, self._position) if seen.seconds > until)
        self.seek(next(ahead, len(self)))
        self._seconds = until if self._position < len(self) else self._seconds

    def _build(self) -> Picture:
        tail = list(self._read(max(self._position - TAIL, 0), self._position))
        self._traffic.latencies.clear()
        self._traffic.latencies += _latencies(tail)
        metrics, at_end = Metrics(), self._position == len(self)
        for row in self._rows:
            if at_end or row["wall_seconds"] <= self._seconds:
                logged = {k: v for k, v in row.items() if k not in ("agent", "wall_seconds")}
                metrics.add(row["agent"], logged)
        agents = {
            name: {"state": "recorded", "host": agent["host"], "class": agent["class"]}
            | {"metrics": metrics.values[name], "trend": metrics.trend(name)}
            for name, agent in self._summary["agents"].items()
        }
        status = {
            "system": self._summary["system"],
            "title": self._summary.get("title", self._summary["system"]),
            "wall_seconds": self._seconds,
            "agents": agents,
            "traffic": self._traffic.report(),
            "events": [e for e in self._summary["events"] if e["wall_seconds"] <= self._seconds],
        }
        return Picture(status, tail, f"replay {self._position:,} of {len(self):,}")

    def _index(self) -> array[int]:
        """Where each message starts, and where the last whole one ends."""
        offsets, entries = array("q", [0]), self._unpacker(0)
        try:
            while True:
                entries.skip()
                offsets.append(entries.tell())
        except msgpack.OutOfData:
            return offsets
        except ValueError:
            raise BadInput(f"{self.folder.recording} is damaged at byte {offsets[-1]:,}") from None

    def _read(self, start: int, stop: int) -> Iterator[Seen]:
        entries = self._unpacker(self._offsets[start])
        for _, (seconds, row) in zip(range(start, stop), entries, strict=False):
            yield Seen(seconds, Message._make(row))

    def _unpacker(self, offset: int) -> Any:
        self._file.seek(offset)
        return msgpack.Unpacker(self._file, max_buffer_size=2 * MAX_CONTENT)


def _latencies(tail: list[Seen]) -> Iterator[float]:
    requests = OpenRequests()
    for seconds, envelope in tail:
        if envelope.performative == "request":
            requests.open(envelope, seconds)
        elif envelope.is_final_answer and (took := requests.close(envelope, seconds)) is not None:
            yield took


def read_recording(run: PathLike) -> Iterator[tuple[float, Message]]:
    """Each message of a run that had `--record`, with the second at which it was sent."""
    with Replay(RunFolder.open(run)) as replay:
        for seconds, message in replay:
            yield seconds, message._replace(content=decode(message.content))
