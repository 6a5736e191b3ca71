"""The run folder: where things lie in it, and who may write to it."""

import fcntl
import itertools
import os
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Self, override

from ..broker.mistakes import BadInput
from .files import read_json, try_lock

FORMAT = 1
type PathLike = str | os.PathLike[str]


class RunFolder:
    def __init__(self, path: PathLike) -> None:
        self.path = Path(path).absolute()
        self.format = self.path / "format"
        self.config = self.path / "config.toml"
        self.summary = self.path / "summary.json"
        self.metrics = self.path / "metrics.jsonl"
        self.recording = self.path / "traffic.msgpack"
        self.sockets = self.path / "sockets.json"
        self.invite = self.path / "invite"
        self.keys = self.path / "keys.json"
        self.tensorboard = self.path / "tensorboard"
        self.evaluations = self.path / "evaluations.json"
        self.slurm = self.path / "slurm"
        self.checkpoints = self.path / "checkpoints"
        self.code = self.path / "code"
        self.logs = self.path / "logs"
        self.policies = self.path / "policies"
        self._made: list[Path] = []

    @override
    def __str__(self) -> str:
        inside = self.path.is_relative_to(Path.cwd())
        return str(self.path.relative_to(Path.cwd()) if inside else self.path)

    @classmethod
    def create(cls, out: PathLike | None, system: str) -> Self:
        if out is not None:
            folder = cls(out)
            if not folder._claim():
                raise BadInput(
                    f"{out} is not an empty folder. Choose another --out"
                    + (f", or go on with: agentctl resume {out}" if folder.format.exists() else "")
                )
            return folder
        stem = f"runs/{system}-{time.strftime('%Y%m%d-%H%M%S')}"
        paths = itertools.chain([stem], (f"{stem}-{n}" for n in itertools.count(2)))
        return next(folder for folder in map(cls, paths) if folder._claim())

    @classmethod
    def open(cls, path: PathLike) -> Self:
        folder = cls(path)
        if not folder.format.is_file():
            raise BadInput(f"{path} is not a run folder")
        if (found := read_json(folder.format)) != FORMAT:
            raise BadInput(f"{path} has format {found}, and this agentctl reads format {FORMAT}")
        return folder

    def discard(self) -> None:
        """Undoes `create`, for a run that never started."""
        for child in self.path.iterdir():
            shutil.rmtree(child) if child.is_dir() else child.unlink()
        for made in self._made:
            if not any(made.iterdir()):
                made.rmdir()

    def log(self, name: str) -> Path:
        return self.logs / f"{name}.log"

    def endpoint(self, name: str) -> str:
        return read_json(self.sockets)[name]

    @contextmanager
    def lock(self) -> Iterator[None]:
        """Held by the launcher. The system releases it however the launcher ends."""
        with self.format.open("rb+") as file:
            for _ in range(20):  # `is_live` holds it too, for an instant.
                if try_lock(file, fcntl.LOCK_EX):
                    break
                time.sleep(0.01)
            else:
                raise BadInput(f"{self} is still running. Stop it with: agentctl down --run {self}")
            yield

    def is_live(self) -> bool:
        try:
            with self.format.open("rb") as file:
                return not try_lock(file, fcntl.LOCK_SH)
        except OSError:
            return False

    def _claim(self) -> bool:
        try:
            if self.path.exists() and (not self.path.is_dir() or any(self.path.iterdir())):
                return False
            self._made = [p for p in (self.path, *self.path.parents) if not p.exists()]
            self.path.mkdir(parents=True, exist_ok=True)
            self.format.touch(exist_ok=False)  # Of two runs that start at once, one wins here.
        except OSError as error:
            if self.format.exists():
                return False
            raise BadInput(f"cannot make the run folder {self}: {error.strerror}") from None
        self.format.write_text(f"{FORMAT}\n")
        for child in (self.checkpoints, self.logs, self.policies):
            child.mkdir()
        return True
