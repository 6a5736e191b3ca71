"""What the shell offers after Tab: agents, runs and systems."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import click
from click.shell_completion import CompletionItem

from ...broker.errors import BadInput
from ..display.text import one_line

_DEPTH = 3


def systems(_context: click.Context, _parameter: Any, typed: str) -> list[CompletionItem]:
    from ..config.systems import names

    folder = Path(typed.rpartition("/")[0] or typed[:1] * typed.startswith("/"))
    return _offer([*names(), *map(str, sorted(folder.glob("*.toml")))], typed) or _folders(typed)


def runs(_context: click.Context, _parameter: Any, typed: str) -> list[CompletionItem]:
    from ..storage.listing import runs_under

    return _offer((str(run.folder) for run in runs_under(Path(), _DEPTH)), typed) or _folders(typed)


def live(context: click.Context, parameter: Any, typed: str) -> list[CompletionItem]:
    from ..storage.live import live_runs

    return _offer(map(str, live_runs()), typed) or runs(context, parameter, typed)


def agents(context: click.Context, _parameter: Any, typed: str) -> list[CompletionItem]:
    """Of the run that `--run` names, or else of every live one."""
    from ..storage.folder import RunFolder
    from ..storage.listing import read_summary
    from ..storage.live import live_runs

    found: list[str] = []
    for folder in [RunFolder(run)] if (run := context.params.get("run")) else live_runs():
        with suppress(BadInput):
            found += read_summary(folder).get("agents", ())
    return _offer(found, typed)


def _offer(words: Iterable[str], typed: str) -> list[CompletionItem]:
    """A word with a control character could be taken for two."""
    fitting = (word for word in dict.fromkeys(words) if word.startswith(typed))
    return [CompletionItem(word) for word in fitting if one_line(word) == word]


def _folders(typed: str) -> list[CompletionItem]:
    return [CompletionItem(typed, type="dir")]
