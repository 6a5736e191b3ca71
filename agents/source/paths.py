"""Keeping stored paths inside their folder, which may have come from someone else."""

import os
from pathlib import Path

from ...broker.errors import BadInput


def inside(folder: Path, path: str | Path) -> Path:
    """`folder / path`, unless `..`, a root or a symbolic link takes that out of `folder`."""
    whole = folder / path
    if "\0" in str(path) or not Path(os.path.realpath(whole)).is_relative_to(folder.resolve()):
        raise BadInput(f"{whole} leads out of {folder}. Put the file itself there")
    return whole


def check_file_name(name: str) -> str:
    if name in ("", ".", "..") or "/" in name or "\0" in name:
        raise BadInput("it must be a plain name, not a path")
    return name
