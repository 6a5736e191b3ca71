"""Saving and restoring all that an agent holds."""

import gc
import io
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, BinaryIO, NamedTuple

from ...broker.protocol.arrays import join_torch_rng
from ...broker.protocol.codec import RECORD, TORCH_RNG, decoding
from ...broker.protocol.records import attributes_of, join_record
from ..agent import CONTEXT, Agent, context_of, own_attributes
from ..source.own_code import OwnCode
from . import differences, graph, restoring
from .made import PLAIN_NESTS, Baseline, Made
from .pickling.memory import Memory
from .pickling.rebuild import Missing, Rebuild, refill, unpickle
from .saving import CannotSave, Writer

_NESTS = {kind.__name__: kind for kind in PLAIN_NESTS}


class Snapshot(NamedTuple):
    header: dict[str, Any]
    records: bytes
    memory: Iterator[Any]


class AgentState:
    """Construct it straight after `setup`, as it indexes the objects that `setup` made."""

    def __init__(self, agent: Agent, own: OwnCode) -> None:
        self._agent, self._own = agent, own
        join_generator = partial(join_torch_rng, device=agent.device)
        self._decode = decoding({RECORD: partial(join_record, own.find), TORCH_RNG: join_generator})
        self._classes = [kind for kind in type(agent).__mro__ if own.owns(kind)]
        on_class = [(f"type(self).{name}", value) for name, value in self._on_class().items()]
        self._made = made = Made(own, agent, on_class)
        self._class = Baseline(self._on_class, made)
        settings = agent._fixtures["settings"]
        self._settings = {} if settings.model_config.get("frozen") else vars(settings)
        self._changed_settings = Baseline(lambda: self._settings, made)
        self._outline = differences.outline(own_attributes(agent), made) | {
            "fixtures": list(agent._fixtures),
            "settings": graph.fingerprint(vars(settings), lambda _: True),
        }
        self._last_refused: str | None = None

    def snapshot(self) -> Snapshot:
        """Raises `CannotSave`. Large arrays are not copied, so take `memory` before any hook."""
        try:
            with _no_collection():
                writer, shape = self._write(state := self._agent.state_dict(), set())
                if viewed := writer.reducer.spans.read_by_others(writer.reducer.in_line):
                    writer, shape = self._write(state, viewed)
        except CannotSave as refusal:
            self._last_refused = refusal.attribute
            raise
        table, memory = writer.reducer.spans.merge()
        header = {
            "setup": self._outline,
            "device": self._agent._fixtures["device"],
            "names": shape,
            "deleted": list(self._outline["marks"].keys() - attributes_of(self._agent).keys()),
            "nests": [[path, type(self._made.at[path]).__name__] for path in self._made.nests],
            "count": writer.count,
            "memory": table,
        }
        records = writer.reducer.file.getvalue()
        if writer.reducer.may_not_load:
            memory = iter([data := b"".join(memory)])
            self._try_loading(header, records, data)
        return Snapshot(header, records, memory)

    def restore(
        self, header: dict[str, Any], data: bytes, memory: BinaryIO, may_drop: bool
    ) -> dict[str, list[str]]:
        """Returns the attributes that are `kept`, `new`, `dropped` and `overriding`, and `notes`.

        With `may_drop`, a network or the like that `setup` no longer makes is dropped.
        """
        agent, made, old = self._agent, self._made, header["setup"]
        with restoring.naming("its state"), _no_collection():
            rebuild, nests, records = self._read(header, data, memory, made)
            state, dropped = self._attributes(header, records), []
        names: list[str] = header["names"] or []
        if names:
            dropped = self._check_fit(state, old, rebuild.has_missing, may_drop)
            state = {name: value for name, value in state.items() if name not in dropped}
        self._put_back(records, nests)
        for name in header["deleted"]:
            if name in own_attributes(agent):
                delattr(agent, name)
        notes: list[str] = []
        taken = self._load(
            state, names, lambda left: restoring.fill_objects(records, made, left), notes
        )
        restoring.link_schedulers(rebuild.made_after_setup)
        if header["device"] == "cpu" != agent.device:
            restoring.move_to_device(rebuild.made_after_setup, agent.device)
        notes += differences.take_new_options(old, self._outline, made)
        if old["settings"] != self._outline["settings"]:
            notes += differences.unchanged_optimisers(rebuild.made_after_setup)
        kept = [name for name in names if name in taken]
        return {
            "kept": kept,
            "new": [
                name for name in own_attributes(agent) if name not in old["marks"].keys() | names
            ],
            "dropped": [name for name in names if name not in taken],
            "overriding": differences.overridden(old, self._outline, kept),
            "notes": notes,
        }

    def account_of_fresh_start(self, header: dict[str, Any] | None) -> dict[str, list[str]]:
        return {
            "new": list(own_attributes(self._agent)),
            "dropped": (header or {}).get("names") or [],
        }

    def _write(self, state: Any, viewed: set[int]) -> tuple[Writer, list[str] | None]:
        """Also returns the names in the state, unless a `state_dict` has given it another form."""
        writer, agent = Writer(self._made, viewed), self._agent
        attributes = attributes_of(agent)
        is_named = type(state) is dict and all(type(key) is str for key in state)
        own = [k for k in state if attributes.get(k, writer) is state[k]] if is_named else []
        # After a refusal this runs after every hook, so the likeliest cause goes first.
        for name in sorted(own, key=lambda name: name != self._last_refused):
            writer.write(f"self.{name}", "attribute", name, state[name], attribute=name)
        if type(agent).state_dict is Agent.state_dict or own:
            writer.write_shared()
            self._write_class(writer)
        writer.write_changes("self.settings", "settings", self._changed_settings)
        writer.describe_objects()
        writer.reducer.keeps_views = False
        rest = {k: v for k, v in state.items() if k not in own} if is_named else state
        writer.write("self.state_dict()", "rest", rest)
        writer.write_state_dicts()
        return writer, list(state) if is_named else None

    def _write_class(self, writer: Writer) -> None:
        writer.meet(self._class.with_state_dict)
        for name, value in self._class.changes()[0].items():
            path = f"type(self).{name}"
            if self._class.was(name, value) or self._can_save(path, value):
                writer.write(path, "class", name, value)

    def _can_save(self, path: str, value: Any) -> bool:
        """A handle that a hook caches on the class is left out, as one in a global would be."""
        try:
            Writer(self._made).write(path, value)
        except CannotSave:
            return False
        return True

    def _on_class(self) -> dict[str, Any]:
        return {
            name: value
            for kind in reversed(self._classes)
            for name, value in vars(kind).items()
            if not name.startswith(("__", "_abc_"))
            and not (isinstance(value, type) or hasattr(type(value), "__get__"))
        }

    def _try_loading(self, header: dict[str, Any], records: bytes, memory: bytes) -> None:
        """Loading fails for a set's item whose hash needs attributes that refer back to it."""
        try:
            self._read(header, records, io.BytesIO(memory), Made.with_classes_of(self._made))
        except Exception as error:
            reason = f"it could not be loaded again ({error}). Base each __hash__ on plain values"
            raise CannotSave("its state", reason) from None

    def _read(
        self, header: dict[str, Any], data: bytes, file: BinaryIO, made: Made
    ) -> tuple[Rebuild, list[Any], list[Any]]:
        was, now = header["device"], self._agent.device
        devices = {block[0]: now for block in header["memory"]["blocks"] if now == "cpu"}
        devices |= {} if was == "cpu" else {was: now, "cuda": now}
        rebuild = Rebuild(
            made, Memory(header["memory"], file, made, devices), self._decode, devices
        )
        nests = [
            made.at[path] if type(made.at.get(path)) is _NESTS[kind] else _NESTS[kind]()
            for path, kind in header["nests"]
        ]
        return rebuild, nests, unpickle(data, header["count"], rebuild, nests)

    def _attributes(self, header: dict[str, Any], records: list[Any]) -> Any:
        [rest] = [record[1] for record in records if record[0] == "rest"]
        if header["names"] is None:
            return rest
        found = {record[1]: record[2] for record in records if record[0] == "attribute"} | rest
        return {name: found[name] for name in header["names"] if name not in (CONTEXT, "_fixtures")}

    def _check_fit(
        self, state: dict[str, Any], old: dict[str, Any], has_missing: bool, may_drop: bool
    ) -> list[str]:
        """Returns the attributes to drop. Raises for one that can be neither kept nor dropped."""
        new, fixtures = self._outline, self._made.fixtures
        dropped = [n for n in state if n in new["fixtures"] and n not in old["fixtures"]]
        for name, value in state.items():
            parts = (
                graph.walk([("", value)], lambda v: id(v) not in fixtures) if has_missing else ()
            )
            if gone := next((part for _, part in parts if type(part) is Missing), None):
                if not (may_drop and name in old["marks"] and name not in new["marks"]):
                    raise ValueError(
                        f"cannot restore self.{name}: it holds {gone.path}, which setup no longer "
                        "makes. Make that again, or begin with no state: swap --fresh"
                    )
                dropped.append(name)
            elif name in new["with_state_dict"] and name not in old["with_state_dict"]:
                is_default = type(self._agent).load_state_dict is Agent.load_state_dict
                if is_default and not (value is None or graph.has_state_dict(value)):
                    was, now = type(value).__name__, type(getattr(self._agent, name)).__name__
                    raise ValueError(
                        f"cannot restore self.{name}: it was a {was}, and is now a {now}"
                    )
        return dropped

    def _put_back(self, records: list[Any], nests: list[Any]) -> None:
        """Restores shared containers, class attributes and settings."""
        for record in records:
            match record:
                case ("nest", number, items):
                    refill(nests[number], items)
                case ("class", str(name), value) if self._classes and not name.startswith("__"):
                    owners = (kind for kind in self._classes if name in vars(kind))
                    setattr(next(owners, self._classes[0]), name, value)
                case ("settings", _, name, value) if name in self._settings:
                    self._settings[name] = value

    def _load(
        self, state: Any, names: list[str], fill: Callable[[set[str]], list[str]], notes: list[str]
    ) -> set[str]:
        """Calls `load_state_dict`, and returns the names that it took.

        An override may leave attributes out before it calls the default, so networks are filled
        only then.
        """
        agent, offered = self._agent, set[str](state if names else ())
        taken: set[str] | None = None

        def adopt(passed: dict[str, Any]) -> dict[str, Any]:
            nonlocal taken
            taken = (taken or set()) | set(passed)
            notes.extend(fill(set(names) - taken))
            return passed

        with context_of(agent).restoring(adopt):
            agent.load_state_dict(state)
        if taken is None:
            notes.extend(fill(set()))
        return offered if taken is None else taken


@contextmanager
def _no_collection() -> Generator[None]:
    """All that is made meanwhile stays alive, so the garbage collector would only take time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
