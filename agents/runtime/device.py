"""Choosing an agent's device, and making torch repeatable on it."""

import os
import sys
import warnings

from ...broker.errors import BadInput


def choose(wanted: str | None, slot: int) -> str:
    """`auto` and `cuda` deal the visible GPUs out by `slot`, the agent's place among learners."""
    if wanted is None or wanted == "cpu":
        return "cpu"
    import torch

    gpus = torch.cuda.device_count()
    if wanted == "auto" and not gpus:
        return "cpu"
    if not gpus:
        raise BadInput(f"device {wanted} needs a GPU, and torch sees none. Use --device cpu")
    named = wanted.partition(":")[2]
    if named and int(named) >= gpus:
        raise BadInput(f"there is no device {wanted}: torch sees cuda:0 to cuda:{gpus - 1}")
    indices = [int(named)] if named else [(slot + step) % gpus for step in range(gpus)]
    first, *others = (f"cuda:{index}" for index in indices)
    if (fault := _fault(first)) is None:
        return first
    chosen = next((device for device in others if _fault(device) is None), "cpu")
    if chosen == "cpu" and wanted != "auto":
        raise BadInput(f"{first} does not work ({fault}). Use --device cpu")
    if slot < gpus:  # Of the learners that were dealt this GPU, the first speaks.
        print(f"{first} does not work ({fault}), so its learners run on {chosen}")
    return chosen


def _fault(device: str) -> str | None:
    """Torch also counts a GPU whose driver is too old, or that it has no kernels for."""
    import torch

    try:
        with warnings.catch_warnings(action="ignore"):
            torch.ones(1, device=device).add(1).item()
    except Exception as error:  # Its kind depends on where CUDA's start fails.
        return str(error).strip().partition("\n")[0] or type(error).__name__
    return None


def prepare(device: str, threads: int) -> None:
    if not (torch := sys.modules.get("torch")):
        return
    torch.set_num_threads(threads)
    torch.set_flush_denormal(True)  # Adam's idle moments decay into them, and they are slow.
    if device != "cpu":
        os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
        torch.cuda.set_device(device)
        # `use_deterministic_algorithms` imports the compiler, which takes longer than torch does.
        os.environ.setdefault("TORCHINDUCTOR_DETERMINISTIC", "1")
        torch._C._set_deterministic_algorithms(True, warn_only=True)
