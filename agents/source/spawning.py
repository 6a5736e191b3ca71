"""The request with which an agent asks for another to be started."""

import sys
from typing import Any

from ...broker import Message
from ...broker.protocol.envelopes import DIRECTORY, SPAWN, check_name
from ..settings import check_keys
from . import given


def spawn_request(parent: Any, name: str, kind: type, settings: dict[str, Any]) -> Message:
    """A mistake that can be seen here raises here."""
    check_name(name)
    if not (isinstance(kind, type) and hasattr(kind, "on_inform")):
        raise TypeError(f"spawn needs a subclass of Agent, not {kind!r}")
    check_keys(kind.Settings, settings)  # pyright: ignore[reportAttributeAccessIssue]
    module: Any = sys.modules.get(kind.__module__)
    if given.has(type(parent)):
        target = given.target_of(kind)
    elif getattr(module, kind.__name__, None) is not kind:
        raise TypeError(f"to be spawned, {kind.__qualname__} must be at the top level of its file")
    else:
        is_imported = module.__spec__ and module.__spec__.loader
        target = f"{module.__name__ if is_imported else module.__file__}:{kind.__name__}"
    fields: Any = {"protocol": SPAWN, "conversation_id": name, "reply_with": f"spawn-{name}"}
    return Message("request", parent.name, DIRECTORY, [target, settings], **fields)
