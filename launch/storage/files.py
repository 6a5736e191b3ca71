"""Reading, writing and locking files, so that a kill or a typo does no harm."""

import fcntl
import json
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

from ...broker.errors import BadInput


@contextmanager
def replacing(path: Path, durable: bool = False, mode: int = 0o666) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` only once it is whole."""
    draft = path.with_name(f".{path.name}.draft")
    try:
        with open(draft, "wb", opener=partial(os.open, mode=mode)) as file:
            yield file
            if durable:
                file.flush()
                os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
    if durable:
        parent = os.open(path.parent, os.O_RDONLY)
        os.fsync(parent)
        os.close(parent)


def write_json(path: Path, value: Any) -> None:
    with replacing(path) as file:
        file.write(json.dumps(value, indent=2).encode() + b"\n")


def overwrite_json(path: Path, value: Any) -> None:
    """Compactly and in place, which needs no room on the disk beyond what the file has."""
    with path.open("rb+") as file:
        file.write(json.dumps(value, separators=(",", ":")).encode() + b"\n")
        file.truncate()


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise BadInput(f"cannot read {path}: {error}") from None


def read_toml(path: Path) -> dict[str, Any]:
    import tomllib  # Most commands read none, and start sooner without it.

    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise BadInput(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise BadInput(f"{path} is not UTF-8 text: save it as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        raise BadInput(f"{path} is not valid TOML: {error}") from None


def current_path(descriptor: int, last: Path) -> Path:
    """Where an open folder is now. On Linux, a deleted one gets a path that leads nowhere."""
    with suppress(OSError):
        if os.path.samestat(os.fstat(descriptor), last.stat()):
            return last
    with suppress(OSError):
        if sys.platform == "darwin":
            found = fcntl.fcntl(descriptor, fcntl.F_GETPATH, bytes(1024))
            return Path(os.fsdecode(found.partition(b"\0")[0]))
        return Path(f"/proc/self/fd/{descriptor}").readlink()
    return last


def try_lock(file: BinaryIO, kind: int) -> bool:
    try:
        fcntl.flock(file, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
