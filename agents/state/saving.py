"""Writing an agent's state as a list of records, which share one graph of objects."""

from collections.abc import Iterator, Set
from typing import Any

from ...broker.errors import BadInput
from . import graph
from .made import Baseline, Made, status_of
from .pickling.reduce import Reducer, Unsavable


class CannotSave(BadInput):
    """It names the path of what cannot be saved, and the remedy."""

    def __init__(self, path: str, reason: str, attribute: str | None = None) -> None:
        super().__init__(f"{path} cannot be saved: {reason}")
        self.attribute = attribute


class Writer:
    """Each record is a tuple that begins with its kind. `restoring.py` reads them."""

    def __init__(self, made: Made, viewed: Set[int] = frozenset()) -> None:
        self.reducer, self.count = Reducer(made, viewed), 0
        self._made = made
        self._described: set[str] = set()
        self._met: list[Any] = []

    def write(self, path: str, *record: Any, attribute: str | None = None) -> None:
        """The last item of the record is the value at `path`."""
        try:
            self.reducer.dump(record)
        except Unsavable as refusal:
            path = self._path_to(refusal.value, path, record[-1])
            raise CannotSave(path, str(refusal), attribute) from None
        except RecursionError:
            reason = "it is nested thousands deep. Keep its parts in a list, and link them by index"
            raise CannotSave(path, reason, attribute) from None
        self.count += 1

    def write_changes(self, path: str, kind: str, baseline: Baseline) -> None:
        changed, removed = baseline.changes()
        self.meet(baseline.with_state_dict)
        for key, value in changed.items():
            self.write(f"{path}.{key[1] if type(key) is tuple else key}", kind, path, key, value)
        if removed:
            self.write(path, f"removed from {kind}", path, removed)

    def meet(self, objects: list[Any]) -> None:
        """Saves these objects of `setup`, even if no attribute refers to them."""
        for value in objects:
            self.write(self._made.paths[id(value)], "met", value)

    def write_shared(self) -> None:
        """Writes the containers from `setup` that fixtures or closures also hold."""
        self.meet(self._made.captured)
        for number, path in enumerate(self._made.nests):
            if id(nest := self._made.at[path]) not in self._made.fixtures:
                self.write(path, "nest", number, nest.copy())

    def describe_objects(self) -> None:
        """Writes what `state_dict` omits, for each object of `setup` that was reached so far."""
        while self.reducer.with_state_dict:
            self._met.append(value := self.reducer.with_state_dict.popleft())
            for path in self._made.inside(self._made.paths[id(value)]):
                if path not in self._described:
                    self._described.add(path)
                    self._describe(path)
            if graph.is_torch(value, "optim.Optimizer"):
                self._describe_optimiser(value)

    def write_state_dicts(self) -> None:
        for value in self._each_met():
            path = self._made.paths[id(value)]
            kind = type(value).__name__
            self.write(f"{path}.state_dict()", "state_dict", path, kind, value.state_dict())

    def _each_met(self) -> Iterator[Any]:
        self.describe_objects()
        while self._met:
            yield self._met.pop(0)
            self.describe_objects()

    def _describe(self, path: str) -> None:
        if path in self._made.modules:
            self.write_changes(path, "module", self._made.modules[path])
            return
        tensor, before = self._made.at[path], self._made.tensors[path]
        now = status_of(tensor)
        if now[2:] != before[2:] or vars(tensor):  # It may now share the memory of another.
            self.meet([tensor])
        elif now[:2] != before[:2] or now.has_gradient:
            trains = None if now.trains == before.trains else now.trains
            self.write(f"{path}.grad", "tensor", path, trains, tensor.grad)

    def _describe_optimiser(self, optimiser: Any) -> None:
        path = self._made.paths[id(optimiser)]
        groups = [group["params"] for group in optimiser.param_groups]
        if [list(map(id, group)) for group in groups] != self._made.groups[path]:
            self.write(f"{path}.param_groups", "groups", path, groups)

    def _path_to(self, culprit: Any, path: str, root: Any) -> str:
        def enters(value: Any) -> bool:
            is_made = id(value) in self._made.paths and graph.has_state_dict(value)
            return not is_made and id(value) not in self._made.fixtures

        found = graph.walk([(path, root)], enters)
        return next((p for p, value in found if culprit is value or culprit is type(value)), path)
