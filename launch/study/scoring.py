"""Scoring a run's communicating policy over other links than it was trained with."""

import json
import sys
from contextlib import ExitStack, suppress
from typing import Any

from ...agents.source.paths import inside
from ...broker.errors import BadInput
from ..config.systems import communicating_policy
from ..storage.files import read_json, read_toml, write_json
from ..storage.folder import RunFolder

type Links = list[dict[str, float]]


def scored(folder: RunFolder) -> list[dict[str, Any]]:
    """A damaged file holds none, so the sweep scores its run again."""
    with suppress(BadInput):
        if isinstance(rows := read_json(inside(folder.path, folder.evaluations)), list):
            return rows
    return []


def missing(folder: RunFolder, wanted: Links) -> Links:
    done = [row["links"] for row in scored(folder)]
    return [links for links in wanted if links not in done]


def score(folder: RunFolder, wanted: Links) -> None:
    if due := missing(folder, wanted):
        import torch

        from ...agents import load_policy
        from ...agents.runtime.closing import own_environments

        torch.set_num_threads(1)
        with own_environments(ExitStack()):
            name = communicating_policy(read_toml(folder.config))
            policy = load_policy(folder.path, str(name))
            rows = [{"links": links, **policy.over(**links).evaluate()} for links in due]
        write_json(folder.evaluations, scored(folder) + rows)


if __name__ == "__main__":
    score(RunFolder(sys.argv[1]), json.loads(sys.argv[2]))
