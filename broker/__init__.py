"""FIPA messages and their delivery. Nothing here knows about learning."""

from .codec import CodecError, decode, encode
from .message import PERFORMATIVES, Message

__all__ = ["PERFORMATIVES", "CodecError", "Message", "decode", "encode"]
