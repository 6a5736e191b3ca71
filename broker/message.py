"""The FIPA ACL message, and its string form."""

import re
from datetime import UTC, datetime
from typing import Any, NamedTuple, override

PERFORMATIVES = frozenset(
    "accept-proposal agree cancel cfp confirm disconfirm failure inform inform-if inform-ref "  # noqa: SIM905
    "not-understood propagate propose proxy query-if query-ref refuse reject-proposal request "
    "request-when request-whenever subscribe".split()
)
_FINAL_ANSWERS = frozenset({"inform", "refuse", "failure", "not-understood"})
QUESTIONS = frozenset(
    "accept-proposal cancel cfp propose query-if query-ref request request-when".split()  # noqa: SIM905
)
"""The acts whose sender expects an answer other than `agree`."""
AWAITED = "?"
"""A label that begins with it makes any act a request, which any answer but `agree` ends."""
_WORDS_ONLY = frozenset({"sender", "receiver", "reply_to", "protocol"})
# FIPA's Word, less any that a reader could take for a string, a parameter or a number.
_WORD = re.compile(r'[^\x00-\x20()#0-9@":+.-][^\x00-\x20()]*')


class Message(NamedTuple):
    """One communicative act. A publication has a `topic` in place of a `receiver`.

    In transit the content is encoded bytes, and the message is called an envelope.
    """

    performative: str
    sender: str
    receiver: str | None
    content: Any = None
    topic: str | None = None
    reply_to: str | None = None
    language: str | None = None
    encoding: str | None = None
    ontology: str | None = None
    protocol: str | None = None
    conversation_id: str | None = None
    reply_with: str | None = None
    in_reply_to: str | None = None
    reply_by: float | None = None

    def answer(self, sender: str, performative: str, content: Any) -> Message:
        """A reply. Its `in_reply_to` is never None, which is how replies are told apart."""
        head = (performative, sender, self.reply_to or self.sender, content, None, None, None, None)
        kept = (self.ontology, self.protocol, self.conversation_id)
        return tuple.__new__(Message, (*head, *kept, None, self.reply_with or "", None))

    @property
    def is_final_answer(self) -> bool:
        """Whether it ends a request, which `agree` does not."""
        if self.in_reply_to is None or self.performative == "agree":
            return False
        return self.performative in _FINAL_ANSWERS or self.in_reply_to[:1] == AWAITED

    def settles(self, act: str) -> bool:
        """Whether this is the one answer to give a client that has sent that act."""
        is_early = act in QUESTIONS and self.performative == "agree"
        return self.is_final_answer or not (is_early or act == "request")

    @property
    def is_awaited(self) -> bool:
        """Whether the broker sees to it that it ends in an answer or a failure."""
        return self.performative == "request" or (self.reply_with or "")[:1] == AWAITED

    def in_lines(self) -> list[str]:
        """FIPA's string form (SC00070), with a line for each parameter."""
        lines = [f"({self.performative}"] + [
            _parameter(field, value)
            for field, value in zip(self._fields[1:], self[1:], strict=True)
            if value is not None and (field == "content" or value != "")
        ]
        return [*lines[:-1], lines[-1] + ")"]

    @override
    def __str__(self) -> str:
        return " ".join(self.in_lines())


def _parameter(field: str, value: Any) -> str:
    """What the grammar has no place for becomes a user-defined parameter, which may be any text."""
    name = field.replace("_", "-")
    if field == "topic" or (field in _WORDS_ONLY and not _WORD.fullmatch(value)):
        return f":X-{name} {_expression(value)}"
    return f":{name} {_spell(field, value)}"


def _spell(field: str, value: Any) -> str:
    match field:
        case "sender":
            return f"(agent-identifier :name {value})"
        case "receiver" | "reply_to":
            return f"(set {_spell('sender', value)})"
        case "reply_by":
            return datetime.fromtimestamp(value, UTC).strftime("%Y%m%dT%H%M%S%f")[:-3] + "Z"
        case "content":
            return _string(value if isinstance(value, str) else repr(value))
    return _expression(value)


def _expression(text: str) -> str:
    return text if _WORD.fullmatch(text) else _string(text)


def _string(text: str) -> str:
    """Only a quote has an escape, so a backslash that would come before one needs a byte count."""
    if '\\"' in text + '"':
        return f'#{len(text.encode(errors="replace"))}"{text}'
    return '"' + text.replace('"', '\\"') + '"'
