"""A run's metrics as TensorBoard's event files."""

import json
import shutil
import time
from collections import Counter
from contextlib import suppress
from typing import Any

from ...broker.errors import BadInput
from .folder import RunFolder


class TensorBoard:
    """It begins with all of `metrics.jsonl`, so a recovery only has to make a new one.

    It keeps its `file` open. TensorBoard's own writer opens it by name for each event, and fails
    once the run folder is renamed.
    """

    def __init__(self, folder: RunFolder) -> None:
        try:
            from tensorboard.compat.proto import event_pb2
            from tensorboard.plugins.scalar.summary_v2 import scalar_pb
            from tensorboard.summary.writer.record_writer import RecordWriter
        except ImportError:
            extra = "pip install 'PATH/TO/CLONE[tensorboard]'"
            raise BadInput(f"--tensorboard needs the package of that name: {extra}") from None
        shutil.rmtree(folder.tensorboard, ignore_errors=True)
        folder.tensorboard.mkdir(exist_ok=True)
        self.file = (folder.tensorboard / f"events.out.tfevents.{time.time_ns()}").open("wb")
        self._records, self._rows = RecordWriter(self.file), Counter[str]()
        self._event, self._scalar = vars(event_pb2)["Event"], scalar_pb
        self._write(file_version="brain.Event:2")
        with folder.metrics.open("rb") as lines:
            for line in lines:
                with suppress(ValueError):  # A damaged line.
                    row = json.loads(line)
                    self.add(row.pop("agent"), row)

    def add(self, name: str, row: dict[str, Any]) -> None:
        self._rows[name] += 1
        step = row["steps"] if type(row.get("steps")) is int else self._rows[name]
        for key, value in row.items():
            if type(value) in (int, float) and key not in ("steps", "wall_seconds"):
                self._write(step=step, summary=self._scalar(f"{key}/{name}", float(value)))

    def _write(self, **fields: Any) -> None:
        self._records.write(self._event(wall_time=time.time(), **fields).SerializeToString())
