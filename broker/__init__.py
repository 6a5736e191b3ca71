"""FIPA messages and their delivery. Nothing here knows about learning."""

from .message import PERFORMATIVES, Message
from .protocol.codec import CodecError, decode, encode

__all__ = ["PERFORMATIVES", "CodecError", "Message", "decode", "encode"]
