"""A run's metrics as TensorBoard's event files."""

import json
import shutil
from collections import Counter
from typing import Any

from ..broker.mistakes import BadInput
from .folder import RunFolder


class Board:
    """It begins with all of `metrics.jsonl`, so a new one follows the fleet when that goes back."""

    def __init__(self, folder: RunFolder) -> None:
        try:
            from tensorboard.summary import Writer
        except ImportError:
            extra = "pip install 'PATH/TO/CLONE[tensorboard]'"
            raise BadInput(f"--tensorboard needs the package of that name: {extra}") from None
        shutil.rmtree(folder.tensorboard, ignore_errors=True)
        self.writer, self._rows = Writer(str(folder.tensorboard)), Counter[str]()
        with folder.metrics.open("rb") as lines:
            for row in map(json.loads, lines):
                self.add(row.pop("agent"), row)

    def add(self, name: str, row: dict[str, Any]) -> None:
        self._rows[name] += 1
        step = row["steps"] if type(row.get("steps")) is int else self._rows[name]
        for key, value in row.items():
            if type(value) in (int, float) and key not in ("steps", "wall_seconds"):
                self.writer.add_scalar(f"{key}/{name}", float(value), step)
