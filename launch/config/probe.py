"""How many agents a user's environment has, as found in a process of its own."""

import json
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from ...broker.errors import BadInput


def count_members(env: dict[str, Any], code: list[Path]) -> int:
    for path in code:
        if not path.exists():
            raise BadInput(f"{path} does not exist")
    order = json.dumps([env, [str(path.parent) for path in code]], default=str)
    command = [sys.executable, "-P", "-B", "-m", __name__]
    done = subprocess.run(command, input=order, capture_output=True, text=True, check=False)
    _, marker, word = done.stdout.rpartition("\0")  # The environment may print too.
    answer = json.loads(word.partition("\n")[0]) if marker else done.stderr.strip()
    if isinstance(answer, str):
        raise BadInput(answer or f"{env.get('id')} ended its process with code {done.returncode}")
    return answer


def main() -> None:
    from ...agents.rl.external import External
    from ...agents.rl.tasks import make_task
    from ...agents.rl.world import Play
    from ...agents.runtime.closing import own_environments
    from ...agents.settings import parse

    env, sys.path[:0] = json.load(sys.stdin)
    try:
        with own_environments(ExitStack()):
            answer = len(make_task(parse(External, env, "env."), Play()).members)
    except BadInput as error:
        answer = str(error)
    print("\0" + json.dumps(answer))


if __name__ == "__main__":
    main()
