"""Putting the records of `saving.py` into what this process's `setup` made."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from typing import Any

from .graph import MODULE_TABLES, has_state_dict, is_torch
from .made import Made

_ORDER = ("removed from module", "module", "groups", "state_dict", "tensor")


def fill_objects(records: list[Any], made: Made, skipped: set[str]) -> list[str]:
    """Fills networks and the like, but not the attributes `skipped`. Returns notes for the user."""
    starts = tuple(f"self.{name}{step}" for name in skipped for step in ".[")
    notes = []
    for kind in _ORDER:
        for _, path, *rest in (record for record in records if record[0] == kind):
            target = made.at.get(path)
            if target is None or id(target) in made.fixtures or f"{path}.".startswith(starts):
                continue
            with naming(path):
                if kind == "state_dict":
                    notes += _load(target, path, *rest)
                elif kind == "groups" and is_torch(target, "optim.Optimizer"):
                    target.param_groups = [{"params": group} for group in rest[0]]
                elif kind == "tensor" and is_torch(target, "Tensor"):
                    _set_status(target, *rest)
                elif path in made.modules:
                    _change_module(target, *rest)
    return notes


def move_to_device(objects: list[Any], device: str) -> None:
    """For a run that goes from the CPU to a GPU: `setup` has moved only its own networks."""
    for value in objects:
        if is_torch(value, "nn.Module"):
            value.to(device)
    for value in objects:
        if is_torch(value, "optim.Optimizer"):
            _load_exactly(value, value.state_dict())  # That puts its moments by its parameters.


def link_schedulers(objects: list[Any]) -> None:
    """A scheduler wraps its optimiser's `step`, and would warn of one that it finds unwrapped."""
    for value in objects:
        if is_torch(value, "optim.Optimizer") and "initial_lr" in value.param_groups[0]:
            step: Any = partial(type(value).step, value)
            value.step, step._wrapped_by_lr_sched, value._opt_called = step, True, True


@contextmanager
def naming(path: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise ValueError(f"cannot restore {path}: {error}") from None


def _load(target: Any, path: str, kind: str, state: Any) -> list[str]:
    if not has_state_dict(target):
        raise TypeError(f"it was a {kind}, and is now a {type(target).__name__}")
    if is_torch(target, "optim.Optimizer") and kind != (now := type(target).__name__):
        return [f"{path} starts afresh, as it was {kind} and is now {now}"]
    _load_exactly(target, state)
    return []


def _load_exactly(target: Any, state: Any) -> None:
    optim = sys.modules.get("torch.optim")  # It would make floats of an optimiser's counts.
    with optim.preserve_state_dtype_on_load() if optim else nullcontext():
        target.load_state_dict(state)


def _change_module(module: Any, key: Any, *value: Any) -> None:
    """With no `value`, `key` is a list of those to remove."""
    if key == "__class__":  # As when a lazy module has seen its first input.
        module.__class__ = value[0]
        return
    for one in [key] if value else key:
        is_in_table = type(one) is tuple and one[0] in MODULE_TABLES
        table, name = (vars(module)[one[0]], one[1]) if is_in_table else (vars(module), one)
        if value:
            table[name] = value[0]
        else:
            table.pop(name, None)


def _set_status(tensor: Any, trains: bool | None, grad: Any) -> None:
    """`trains` is None if it is as `setup` left it."""
    if trains is not None:
        tensor.requires_grad = trains
    tensor.grad = None if grad is None else grad.to(tensor.device)
