"""The rules of `--fall`, which say what counts as a fall in a user's environment."""

import re
from typing import Any

from ....broker.errors import BadInput, suggest
from ....envs.adapters.interfaces import FallRule
from ...source.loading import find

HOW_TO_FALL = "Give --fall terminated, --fall 'reward<=X' or --fall file.py:function"


class Marked:
    """The rule `info`. It notes whether the environment has ever had that key."""

    was_seen = False

    def __call__(self, *step: Any) -> Any:
        self.was_seen |= "fall" in step[4]
        return step[4].get("fall", False)


def is_unmarked(rule: FallRule | None) -> bool:
    return isinstance(rule, Marked) and not rule.was_seen


def read_rule(rule: str) -> FallRule:
    if ":" in rule:
        return find(rule)
    if limit := re.fullmatch(r"\s*reward\s*<=\s*([-+]?\d*\.?\d+(e-?\d+)?)\s*", rule):
        return lambda _, reward, *__: reward <= float(limit[1])
    rules = {"terminated": lambda *step: step[2], "info": Marked()}
    if rule not in rules:
        raise BadInput(f"{rule} is not a rule for falls. {suggest(rule, rules)} {HOW_TO_FALL}")
    return rules[rule]
