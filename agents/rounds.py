"""What the roles that work in rounds share."""

from typing import Any

from ..broker import Message


def content_of(reply: Message) -> Any:
    """A round cannot go on without its answer, so any but an inform ends the run."""
    if reply.performative != "inform":
        raise RuntimeError(f"{reply.performative} from {reply.sender}: {reply.content}")
    return reply.content
