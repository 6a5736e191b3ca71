"""Choosing an agent's device, and making torch repeatable on it."""

import os
import sys

from ..broker.mistakes import BadInput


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
    index = int(wanted.partition(":")[2] or slot % gpus)
    if index >= gpus:
        raise BadInput(f"there is no device {wanted}: torch sees cuda:0 to cuda:{gpus - 1}")
    return f"cuda:{index}"


def prepare(device: str, threads: int) -> None:
    if not (torch := sys.modules.get("torch")):
        return
    torch.set_num_threads(threads)
    torch.set_flush_denormal(True)  # Adam's idle moments decay into them, and they are slow.
    if device != "cpu":
        os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
        torch.cuda.set_device(device)
        torch.use_deterministic_algorithms(True, warn_only=True)
