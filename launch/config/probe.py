"""The settings that a user's environment decides, as found in a process of its own."""

import json
import pkgutil
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from ...broker.errors import BadInput


def probe(function: str, tables: dict[str, Any], code: list[Path]) -> dict[str, Any]:
    for path in code:
        if not path.exists():
            raise BadInput(f"{path} does not exist")
    order = json.dumps([function, tables, [str(path.parent) for path in code]], default=str)
    command = [sys.executable, "-P", "-B", "-m", __name__]
    done = subprocess.run(command, input=order, capture_output=True, text=True, check=False)
    _, marker, word = done.stdout.rpartition("\0")  # The environment may print too.
    answer = json.loads(word.partition("\n")[0]) if marker else done.stderr.strip()
    if isinstance(answer, str):
        raise BadInput(
            answer or f"{tables['env'].get('id')} ended its process with code {done.returncode}"
        )
    return answer


def main() -> None:
    from ...agents.runtime.closing import own_environments

    function, tables, sys.path[:0] = json.load(sys.stdin)
    try:
        with own_environments(ExitStack()):
            answer = pkgutil.resolve_name(function)(tables)
    except BadInput as error:
        answer = str(error)
    print("\0" + json.dumps(answer))


if __name__ == "__main__":
    main()
