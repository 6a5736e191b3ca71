"""Telling the user whom a run is waiting for."""

import time
from collections.abc import Iterator

from ..fleet.fleet import Fleet

STUCK_SECONDS = 10  # A hook that has run this long is named, and `swap --fresh` may end it.
_ADVICE = {
    "stop": "To give up, press Ctrl-C or run: agentctl down --timeout 0",
    "run's end": "If it is stuck, run: agentctl down --timeout 0",
    "swap": "If it is stuck, replace it with: agentctl swap {} FILE.py:CLASS --fresh",
    "change": "If it is stuck, replace it with: agentctl swap {} FILE.py:CLASS --fresh",
    "checkpoint": "If it is stuck, replace it with: agentctl swap {} FILE.py:CLASS --fresh",
}


def notices(fleet: Fleet, purpose: str) -> Iterator[tuple[str, str]]:
    """An agent and a sentence, once for each wait. The purposes are the keys of `_ADVICE`."""
    for name, member in fleet.members.items():
        is_asked = purpose in ("stop", "swap", "change")  # Then somebody is waiting for the answer.
        usual = 0 if is_asked else max(STUCK_SECONDS, 2 * member.longest_hook)
        if (hook := member.hook) and hook.doing == "state_dict":
            usual = max(usual, STUCK_SECONDS)
        if hook and hook.seconds > usual and purpose not in hook.announced:
            hook.announced.add(purpose)
            advice = _ADVICE[purpose].format(name)
            yield name, f"{name} has been {hook.describe()}. The {purpose} waits for it. {advice}"
        refusal = member.refusal
        if refusal and not refusal.is_announced and time.monotonic() - refusal.first > 2:
            refusal.is_announced = True
            yield name, f"the {purpose} waits for a later hook of {name}, as {refusal.reason}"


def explain(fleet: Fleet, names: str) -> str:
    """Why those that a wait has given up on did not answer."""
    hooks = [f"{name} had been {hook.describe()}" for name, hook in fleet.long_hooks().items()]
    return "; ".join(hooks) or f"{names} did not answer in time"
