"""Classes that a program has handed over as objects. An inline run uses them as they are."""

import itertools
from typing import Any

classes: dict[str, Any] = {}


def target_of(kind: type) -> str:
    """A notebook may define one name many times, and a run keeps the class that it was given."""
    plain = f"{kind.__module__}:{kind.__name__}"
    targets = itertools.chain([plain], (f"{plain}_{n}" for n in itertools.count(2)))
    return next(target for target in targets if classes.setdefault(target, kind) is kind)


def has(kind: type) -> bool:
    return kind in classes.values()
