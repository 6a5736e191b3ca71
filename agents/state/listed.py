"""The classes and functions that saved state may name, besides the run's own."""

import dis
import importlib
import sys
from ast import literal_eval
from functools import cache
from operator import attrgetter
from types import BuiltinFunctionType, CodeType, FunctionType
from typing import Any

from ...broker.protocol.records import in_module, name_of
from ..source.own_code import OwnCode

# Every class of these packages keeps all of its state in its attributes.
_PACKAGES = (
    "agentctl.envs.",
    "agentctl.nets.",
    "gymnasium.spaces.",
    "torch.amp.grad_scaler.",
    "torch.distributions.",
    "torch.nn.modules.",
    "torch.optim.",
)
_NAMES = {
    "agentctl.agents.budget": "Budget",
    "agentctl.broker.message": "Message",
    "argparse": "Namespace",
    "builtins": "abs bool bytes complex dict float frozenset int len list max min set str sum "
    "tuple",
    "collections": "ChainMap Counter OrderedDict UserDict UserList defaultdict deque",
    "fractions": "Fraction",
    "numpy": "argmax argmin bool float16 float32 float64 int8 int16 int32 int64 max mean min ones "
    "sum uint8 zeros",
    "torch": "ones relu sigmoid tanh zeros",
    "torch.nn.functional": "cross_entropy elu gelu huber_loss leaky_relu mse_loss relu silu "
    "smooth_l1_loss softmax softplus tanh",
    "torch.optim.swa_utils": "SWALR._cosine_anneal SWALR._linear_anneal",
    "types": "SimpleNamespace",
}
_IMMUTABLE = 1 << 8  # A flag that no class written in Python has.
_LISTED = {module: names.split() for module, names in _NAMES.items()}


def name_for(value: Any, own: OwnCode) -> str | None:
    """The name under which `find` gives this class or function back, if there is one."""
    for module, names in _LISTED.items():
        for name in names if module in sys.modules else ():
            if attrgetter(name)(sys.modules[module]) is value:
                return f"{module}:{name}"
    is_named = isinstance(value, type | FunctionType) and may_rebuild(value, own)
    return name_of(value) if is_named and find(name_of(value), own) is value else None


def may_rebuild(kind: Any, own: OwnCode) -> bool:
    module = str(kind.__module__)
    is_listed = kind.__name__ in _LISTED.get(module, ()) or f"{module}.".startswith(_PACKAGES)
    return own.owns(kind) or (is_listed and isinstance(kind, type))


def find(name: str, own: OwnCode) -> Any:
    """None unless it is listed or the run's own."""
    module, _, qualified = name.partition(":")
    if qualified in _LISTED.get(module, ()):
        return attrgetter(qualified)(importlib.import_module(module))
    if not f"{module}.".startswith(_PACKAGES):
        return own.find(name, may_import=True)
    found = in_module(importlib.import_module(module), qualified)
    return found if isinstance(found, type) and found.__module__ == module else None


@cache
def native_base(kind: type) -> type:
    """The nearest of its bases that is written in C, whose state may not be in attributes."""
    return next(
        base
        for base in kind.__mro__
        if isinstance(vars(base).get("__new__"), BuiltinFunctionType) or base.__flags__ & _IMMUTABLE
    )


def defines(kind: type, method: str, own: OwnCode) -> bool:
    """Whether it has that method from a class that can be trusted to use it for all its state.

    Many environments inherit a `__getstate__` that keeps only their constructor's arguments.
    """
    source = next((base for base in kind.__mro__[:-1] if method in vars(base)), None)
    return bool(source) and (own.owns(source) or source.__module__.startswith("torch."))


def place_of(function: FunctionType, own: OwnCode) -> tuple[str, int] | None:
    """A local function's outermost function and index in it. None if it uses `nonlocal`."""
    outer = name_of(function).partition(".<locals>")[0]
    owner, code = own.find(outer) if own.owns(function) else None, function.__code__
    rebinds = any(step.opname == "STORE_DEREF" for step in dis.get_instructions(code))
    inside = functions_in(owner.__code__) if type(owner) is FunctionType and not rebinds else []
    return next(((outer, n) for n, other in enumerate(inside) if other is code), None)


def functions_in(code: CodeType) -> list[CodeType]:
    inside = [constant for constant in code.co_consts if type(constant) is CodeType]
    return [found for inner in inside for found in (inner, *functions_in(inner))]


def start_and_step(count: Any) -> tuple[Any, ...]:
    """Of an `itertools.count`, which shows them only in its text."""
    return literal_eval(f"{repr(count).removeprefix('count')[:-1]},)")
