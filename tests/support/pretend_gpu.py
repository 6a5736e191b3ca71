"""A GPU that computes on the CPU, and refuses what CUDA refuses about where tensors are.

It shows a missing `.to(device)` or `.cpu()`. It says nothing of CUDA's kernels, memory or speed.
"""

import weakref

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

DEVICE = torch.device("cuda:0")
# Views share a storage, so they are in the same place.
_storages = weakref.WeakSet()
_PLACE = {"device": DEVICE, "is_cuda": True, "is_cpu": False}
# These take only a shape or a type from their other tensor, or exist to cross between devices.
_MAY_MIX = {"copy_", "expand_as", "view_as", "_has_compatible_shallow_copy_type", "__set__"}
# CUDA's autocast computes these in float32, where the CPU's leaves them be.
_WIDENED = {"cumsum", "exp", "log", "log_softmax", "logsumexp", "norm", "pow", "softmax", "sum"}


def is_on_gpu(tensor):
    return tensor.untyped_storage() in _storages


def install(monkeypatch):
    """Makes `torch.cuda` report one GPU. A thread that uses it must be inside a `Placement`."""
    state, autocast = torch.zeros(16, dtype=torch.uint8), torch.autocast
    answers = {"device_count": 1, "is_bf16_supported": True, "mem_get_info": (1 << 34, 1 << 34)}
    answers |= {"get_rng_state": state} | dict.fromkeys(["set_rng_state", "set_device"])
    for name, answer in (answers | {"_lazy_init": None}).items():
        monkeypatch.setattr(torch.cuda, name, lambda *_, answer=answer, **__: answer)
    monkeypatch.setattr(
        torch, "autocast", lambda _, *more, **named: autocast("cpu", *more, **named)
    )


class Placement(TorchFunctionMode):
    def __torch_function__(self, function, types, args=(), kwargs=None):
        name, kwargs = getattr(function, "__name__", ""), kwargs or {}
        if name in ("device", "_parse_to"):
            return function(*args, **kwargs)
        if (target := _target(name, args, kwargs)) is not None and str(target) != "meta":
            return _place(function, args, kwargs, torch.device(target).type == "cuda")
        inputs = _tensors((args, kwargs))
        if not any(map(is_on_gpu, inputs)):
            return function(*args, **kwargs)
        if name == "__get__" and function.__self__.__name__ in _PLACE:
            return _PLACE[function.__self__.__name__]
        _check(name, args, inputs)
        if name in _WIDENED and torch.is_autocast_enabled("cpu") and args[0].is_floating_point():
            args = (args[0].float(), *args[1:])
        result = function(*args, **kwargs)
        known = {tensor.untyped_storage() for tensor in inputs}
        _storages.update({tensor.untyped_storage() for tensor in _tensors(result)} - known)
        return result


def _tensors(nest):
    return [leaf for leaf in tree_leaves(nest) if isinstance(leaf, Tensor)]


def _target(name, args, kwargs):
    """The device that a call names, if any."""
    if name in ("cpu", "cuda"):
        return name
    for argument in args[1:] if name in ("to", "type_as") else ():
        if isinstance(argument, Tensor):
            return DEVICE if is_on_gpu(argument) else "cpu"
        if isinstance(argument, str | torch.device):
            return argument
    return kwargs.get("device")


def _place(function, args, kwargs, on_gpu):
    if function is Tensor.cuda:
        result = args[0]
    else:
        args = ["cpu" if isinstance(a, str | torch.device) else a for a in args]
        result = function(*args, **kwargs | ({"device": "cpu"} if "device" in kwargs else {}))
    if isinstance(result, Tensor) and is_on_gpu(result) != on_gpu:
        result = result.clone()
        if on_gpu:
            _storages.add(result.untyped_storage())
    return result


def _check(name, args, inputs):
    """For a call with some tensor on the GPU."""
    if name in ("numpy", "__array__"):
        raise TypeError("a tensor on cuda:0 has no NumPy array")
    if name in ("__getitem__", "__setitem__"):
        # Indices may be anywhere. A plain slice is filled by a copy, which may cross.
        if all(isinstance(index, int | slice | type(...)) for index in tree_leaves(args[1])):
            return
        inputs = [args[0], *_tensors(args[2:])]
    # A scalar may come from the CPU, but a fused optimiser's step counts may not.
    counted = [tensor for tensor in inputs if tensor.ndim or name.startswith("_fused")]
    if name not in _MAY_MIX and not all(map(is_on_gpu, counted)):
        raise RuntimeError(f"{name} was given tensors on both cuda:0 and the CPU")
