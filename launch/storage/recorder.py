"""All that a run writes about itself: metrics, policies, the recording and its events."""

import copy
import json
import os
import time
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from ...agents.runtime.spec import Spec
from ...broker.errors import BadInput
from ...broker.protocol.frames import Row, pack
from ...broker.protocol.frames.agent import MetricsRow, Notice, Output, PolicyFile
from ...broker.protocol.frames.broker import Digest
from .files import overwrite_json, read_json, replacing, write_json
from .folder import RunFolder
from .metrics import Metrics, apart_from_facts
from .tensorboard import TensorBoard
from .traffic import Traffic


class Recorder:
    """A recovery rolls metrics and traffic back to the checkpoint, but not events or time."""

    def __init__(
        self, folder: RunFolder, state: dict[str, Any], record: bool, tensorboard: bool
    ) -> None:
        self.traffic = Traffic()
        self.changed = True
        self._folder = folder
        earlier = _read_history(folder)
        self.events, self.earlier_cpu, wall = earlier or ([], 0.0, state.get("run_seconds", 0.0))
        self._began = time.monotonic() - wall
        if not earlier and folder.summary.exists():
            self.note("resume", "summary.json was damaged, so it lacks the earlier events")
        self._files = {"metrics": folder.metrics.open("ab")}
        self._wants_tensorboard, self._tensorboard = tensorboard, None
        if record:
            self._files["recording"] = folder.recording.open("ab")
        self._recall(state)

    @property
    def wall_seconds(self) -> float:
        return round(time.monotonic() - self._began, 3)

    @property
    def run_seconds(self) -> float:
        """The time that the agents have had, which `--seconds` limits."""
        return time.monotonic() - self._run_began

    def note(self, kind: str, text: str, **details: Any) -> None:
        self.events.append(
            {"kind": kind, "wall_seconds": self.wall_seconds, "text": text} | details
        )
        self.changed = True
        self.write_log("launcher", f"{text}\n".encode(errors="replace"))

    def write_log(self, name: str, data: bytes) -> None:
        # A full disk must not hide the failure that is being reported: the summary has it too.
        with suppress(OSError), self._folder.log(name).open("ab") as log:
            log.write(data)

    def add_outputs(self, spec: Spec, outputs: Iterable[Row]) -> None:
        self.changed = True
        for output in map(Output.read, outputs):
            if isinstance(output, MetricsRow):
                self._add_metrics(spec.name, json.loads(output.data))
            elif isinstance(output, PolicyFile):
                self._save_policy(spec, output)
            elif isinstance(output, Notice):
                text = output.data.decode(errors="replace")
                if all(event["text"] != text for event in self.events):
                    self.note("notice", text)

    def add_digest(self, digest: Digest) -> None:
        self.changed = True
        epoch = time.time() - self.wall_seconds
        self.traffic.add(digest, epoch)
        for sent, envelope in digest.recording:
            self._files["recording"].write(pack((sent - epoch, envelope)))

    def flush(self, durable: bool = False) -> None:
        for file in self._files.values():
            file.flush()
            if durable:
                os.fsync(file.fileno())
        if self._tensorboard:
            self._tensorboard.file.flush()

    def write_summary(self, summary: dict[str, Any]) -> None:
        """On a full disk, the summary of the end goes over the last one, shortened if need be."""
        with suppress(OSError):  # A checkpoint will say that the disk is full.
            self.flush()
        with suppress(OSError):
            write_json(self._folder.summary, summary)
            self.changed = False
            return
        brief = summary | {"links": [], "events": []}
        brief |= {"error": summary["error"][-200:]} if "error" in summary else {}
        for version in (summary, brief) if summary["status"] != "running" else ():
            with suppress(OSError):
                overwrite_json(self._folder.summary, version)
                return

    def close(self) -> None:
        for file in [
            *self._files.values(),
            *([self._tensorboard.file] if self._tensorboard else []),
        ]:
            with suppress(OSError):
                file.close()

    def state_dict(self) -> dict[str, Any]:
        return {
            "sizes": {name: file.tell() for name, file in self._files.items()},
            "values": copy.deepcopy(dict(self.metrics.values)),
            "traffic": self.traffic.state_dict(),
            "run_seconds": self.run_seconds,
        }

    def go_back(self, state: dict[str, Any]) -> None:
        """An empty state is the start of the run."""
        for name, file in self._files.items():
            file.truncate(min(state.get("sizes", {}).get(name, 0), file.seek(0, os.SEEK_END)))
            file.seek(0, os.SEEK_END)
        self._recall(state)
        if self._tensorboard:
            self._tensorboard.file.close()
        self._tensorboard = TensorBoard(self._folder) if self._wants_tensorboard else None

    def _recall(self, state: dict[str, Any]) -> None:
        self.metrics = Metrics()
        for name, values in state.get("values", {}).items():
            self.metrics.add(name, values)
        self.traffic.load_state_dict(state.get("traffic", {}))
        self._run_began = time.monotonic() - state.get("run_seconds", 0.0)

    def _add_metrics(self, name: str, logged: dict[str, Any]) -> None:
        stamp = {"agent": name, "wall_seconds": self.wall_seconds}
        self.metrics.add(name, row := apart_from_facts(logged, stamp.keys()))
        if self._tensorboard:
            self._tensorboard.add(name, row)
        self._files["metrics"].write(json.dumps(stamp | row).encode() + b"\n")

    def _save_policy(self, spec: Spec, policy: PolicyFile) -> None:
        with replacing(self._folder.policies / f"{spec.name}.pt") as file:
            file.write(policy.data)
        card = policy.card | {"spec": spec.model_dump(mode="json")}
        write_json(self._folder.policies / f"{spec.name}.json", card)
        self.metrics.values[spec.name]["weights_sha256"] = policy.sha256


def _read_history(folder: RunFolder) -> tuple[list[dict[str, Any]], float, float] | None:
    """The events, CPU seconds and wall seconds in the summary, if it is whole."""
    with suppress(BadInput, KeyError, TypeError, ValueError):
        summary = read_json(folder.summary)
        events = list(map(dict, summary["events"]))
        if all(event.keys() >= {"kind", "text", "wall_seconds"} for event in events):
            return events, float(summary["cpu_seconds"]), float(summary["wall_seconds"])
    return None
