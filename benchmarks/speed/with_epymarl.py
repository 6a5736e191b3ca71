"""EPyMARL's MAPPO or QMIX, through its own training loop and with its own configuration files."""

import logging
import multiprocessing
import os
import sys
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from unittest.mock import MagicMock

import numpy as np
import torch
import yaml
from games import FORAGING, GAMES, PEERS_SECONDS, cpu_seconds, seed
from work import answer

SOURCE = Path(os.environ["EPYMARL"], "src")
# Foraging shows everything, so memory would only cost time. Nothing is evaluated along the way.
CHANGES = {"use_rnn": False, "use_cuda": False, "device": "cpu", "t_max": 10**9}
CHANGES |= {"test_interval": 10**9, "log_interval": 10**9, "test_nepisode": GAMES}


def settings() -> SimpleNamespace:
    found: dict[str, Any] = {}
    for name in ("default", "envs/gymma", f"algs/{os.environ['LEARNER']}"):
        found |= yaml.safe_load((SOURCE / "config" / f"{name}.yaml").read_bytes())
    found["env_args"] |= {"key": FORAGING, "time_limit": 50, "seed": seed()}
    return SimpleNamespace(**found | CHANGES, seed=seed())


def foraging(_: str) -> float:
    sys.path.insert(0, str(SOURCE))
    sys.modules["smaclite"] = MagicMock()  # It is imported, but not used, and not on PyPI.
    import run
    from utils.logging import Logger

    args, logger = settings(), Logger(logging.getLogger())

    class Timed(run.r_REGISTRY[args.runner]):
        checked_at = 0

        def run(self, test_mode: bool = False) -> Any:
            if test_mode:
                return None
            if self.t_env > self.checked_at + 1000:
                self.checked_at = self.t_env
                if cpu_seconds() > PEERS_SECONDS:
                    for _ in range(GAMES // self.batch_size):
                        super().run(test_mode=True)
                    self.close_env()
                    raise TimeoutError
            return super().run()

    run.r_REGISTRY[args.runner] = Timed
    with suppress(TimeoutError):
        run.run_sequential(args, logger)
    return float(logger.stats["test_return_mean"][-1][1])


if __name__ == "__main__":
    multiprocessing.set_start_method("fork")  # So that its workers need not import torch.
    torch.set_num_threads(1)
    torch.manual_seed(seed())
    np.random.seed(seed())
    answer(foraging)
