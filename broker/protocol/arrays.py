"""How the codec takes apart and rebuilds the values of NumPy and torch."""

import hashlib
from contextlib import suppress
from typing import Any

_BIT_GENERATORS = {"PCG64", "PCG64DXSM", "MT19937", "Philox", "SFC64"}


def split_array(array: Any) -> list[Any]:
    dtype = array.dtype
    if dtype.hasobject:
        raise TypeError("cannot encode a NumPy array of Python objects")
    return [dtype.descr if dtype.names else dtype.str, list(array.shape), _raw(array)]


def _raw(array: Any) -> Any:
    """For a large array this is a view, which saves a copy."""
    return array.ravel().view("u1").data if array.nbytes > 1 << 16 else array.tobytes()


def join_array(parts: list[Any]) -> Any:
    import numpy as np

    descr, shape, data = parts
    dtype = np.dtype(descr) if isinstance(descr, str) else np.lib.format.descr_to_dtype(descr)
    if dtype.itemsize == 0:  # The empty string scalar, which `frombuffer` refuses.
        return np.zeros((), dtype)
    return np.frombuffer(data, dtype).reshape(shape).copy()


def split_tensor(tensor: Any) -> list[Any]:
    import torch

    flat = tensor.detach().cpu().resolve_conj().reshape(-1)
    raw = flat.clone(memory_format=torch.contiguous_format) if flat.stride(0) != 1 else flat
    data = _raw(raw.view(torch.uint8).numpy())
    return [str(tensor.dtype).removeprefix("torch."), list(tensor.shape), data]


def join_tensor(parts: list[Any]) -> Any:
    import torch

    name, shape, data = parts
    dtype = vars(torch).get(name)
    if not isinstance(dtype, torch.dtype):
        raise ValueError(f"unknown tensor type {name!r}")
    if not data:
        return torch.empty(0, dtype=dtype).reshape(shape)
    # The clone is aligned as torch's own tensors are, and some kernels' sums depend on that.
    return torch.frombuffer(bytearray(data), dtype=dtype).reshape(shape).clone()


def split_rng(rng: Any) -> dict[str, Any]:
    seeds = rng.bit_generator.seed_seq  # `spawn` draws on these, not on the state.
    return {**rng.bit_generator.state, "seeds": getattr(seeds, "state", {})}


def join_rng(state: dict[str, Any]) -> Any:
    import numpy as np

    if state["bit_generator"] not in _BIT_GENERATORS:
        raise ValueError(f"unknown bit generator {state['bit_generator']!r}")
    bits = getattr(np.random, state["bit_generator"])(np.random.SeedSequence(**state.pop("seeds")))
    bits.state = state
    return np.random.Generator(bits)


def copy_rng(target: Any, source: Any) -> None:
    """In place, as `setup` may have handed the generator to other objects."""
    target.bit_generator.state = source.bit_generator.state
    seeds = target.bit_generator.seed_seq
    spawned = getattr(source.bit_generator.seed_seq, "n_children_spawned", 0)
    seeds.spawn(max(spawned - seeds.n_children_spawned, 0))


def split_torch_rng(rng: Any) -> list[Any]:
    return [rng.device.type, rng.get_state()]


def join_torch_rng(parts: list[Any], device: str | None = None) -> Any:
    """With the `device` "cpu", or where its own cannot be used, a GPU's becomes one of the CPU."""
    import torch

    kind, state = parts
    if kind == "cpu":
        return torch.Generator().set_state(state)
    if device != "cpu":
        with suppress(RuntimeError):
            return torch.Generator(device or kind).set_state(state)
    return torch.Generator().manual_seed(_seed_from(state))


def copy_torch_rng(target: Any, source: Any) -> None:
    """In place, and `target` stays on its device."""
    if target.device.type == source.device.type:
        target.set_state(source.get_state())
    else:
        target.manual_seed(_seed_from(source.get_state()))


def _seed_from(state: Any) -> int:
    """The CPU and a GPU draw by different algorithms, so one's state can only seed the other."""
    return int.from_bytes(hashlib.sha256(state.numpy()).digest()[:8])
