"""The run folder: where things lie in it, and who may write to it."""

import fcntl
import itertools
import os
import shutil
import time
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Self, override

from ...broker.errors import BadInput
from .files import current_path, read_json, try_lock

FORMAT = 2
type PathLike = str | os.PathLike[str]


class _Entry:
    """A file or folder in a run folder, wherever that is now."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __get__(self, folder: RunFolder, _: type) -> Path:
        return folder.path / self._name


class RunFolder:
    format = _Entry("format")
    config = _Entry("config.toml")
    summary = _Entry("summary.json")
    metrics = _Entry("metrics.jsonl")
    recording = _Entry("traffic.msgpack")
    sockets = _Entry("sockets.json")
    invite = _Entry("invite")
    keys = _Entry("keys.json")
    tensorboard = _Entry("tensorboard")
    evaluations = _Entry("evaluations.json")
    slurm = _Entry("slurm")
    checkpoints = _Entry("checkpoints")
    code = _Entry("code")
    set_aside = _Entry("set-aside.msgpack")
    logs = _Entry("logs")
    policies = _Entry("policies")

    def __init__(self, path: PathLike) -> None:
        self._path = Path(path).absolute()
        self._descriptor: int | None = None
        self._made: list[Path] = []

    @property
    def path(self) -> Path:
        if self._descriptor is not None:
            self._path = current_path(self._descriptor, self._path)
        return self._path

    def follow(self) -> Self:
        """From now on, `path` and all that is in it follow the folder when it is renamed."""
        if self._descriptor is None:
            self._descriptor = os.open(self._path, os.O_RDONLY)
            weakref.finalize(self, os.close, self._descriptor)
        return self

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
        if (found := read_json(folder.format)) not in range(1, FORMAT + 1):
            raise BadInput(f"{path} has format {found}, and this agentctl reads 1 to {FORMAT}")
        return folder

    def raise_format(self) -> None:
        """Format 1 differs only in its checkpoints, so the first new one migrates the folder."""
        with self.format.open("rb+") as file:  # In place, as the launcher's lock is on it.
            if file.read().strip() != (line := b"%d" % FORMAT):
                file.seek(0)
                file.write(line + b"\n")
                file.flush()
                os.fsync(file.fileno())

    def discard(self) -> None:
        """Undoes `create`, for a run that never started."""
        if not self.path.exists():
            return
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
        self._check_writable()
        with self.format.open("rb+") as file:
            for _ in range(20):  # `is_live` holds it too, for an instant.
                if try_lock(file, fcntl.LOCK_EX):
                    break
                time.sleep(0.01)
            else:
                raise BadInput(f"{self} is still running. Stop it with: agentctl down --run {self}")
            self.make_subfolders()
            yield

    def make_subfolders(self) -> None:
        """Archives and copies often leave out the logs, and any folder that is empty."""
        for child in (self.checkpoints, self.logs, self.policies):
            child.mkdir(exist_ok=True)

    def is_live(self) -> bool:
        try:
            with self.format.open("rb") as file:
                return not try_lock(file, fcntl.LOCK_SH)
        except OSError:
            return False

    def _check_writable(self) -> None:
        folders = (self.path, self.checkpoints, self.logs, self.policies, self.code)
        files = (self.format, self.metrics, self.recording, *self.logs.glob("*.log"))
        for path in (*folders, *files):
            if path.exists() and not os.access(path, os.W_OK):
                what = "it" if path == self.path else path.relative_to(self.path)
                raise BadInput(
                    f"cannot write to {self}: {what} is read-only. "
                    "Make it writable, or go on in a copy of the folder"
                )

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
        with self.format.open("w") as file:
            print(FORMAT, file=file, flush=True)
            os.fsync(file.fileno())  # A checkpoint that outlives a power cut needs it.
        self.make_subfolders()
        return True
