"""What the user has chosen to look at, and how keys change it."""

from dataclasses import dataclass, field
from fnmatch import fnmatchcase

from ...broker import Message
from ..storage.traffic import party
from .feed import Seen

_FILTER_KEYS = {"a": "agent", "f": "performative", "t": "topic"}


@dataclass
class View:
    paused: bool = False
    filters: dict[str, str] = field(default_factory=dict)
    """A name, its start or a glob, for any of agent, performative and topic."""
    typing: str | None = None
    """The filter that is being typed."""
    selected: int | None = None
    """A message of the tail, counted back from the newest."""
    opened: bool = False
    scroll: int = 0
    """The first line shown of an opened message."""
    page: int = 0
    closed: bool = False

    def press(self, key: str) -> bool:
        """False for a key that means nothing here."""
        if self.typing:
            self._type(self.typing, key)
        elif key == "q":
            self.closed = True
        elif self.opened:
            self.scroll = max(self.scroll + {"up": -1, "down": 1}.get(key, 0), 0)
            self.opened = key not in ("escape", "enter")
        elif key in _FILTER_KEYS:
            self.typing, self.selected, self.page = _FILTER_KEYS[key], None, 0
            self.filters[self.typing] = ""
        elif key in (" ", "p"):
            self.paused, self.selected = not self.paused, None
        elif key in ("up", "down", "enter"):
            self._select(key)
        elif key == "tab":
            self.page += 1
        elif key == "escape":
            self.filters, self.selected = {}, None
        else:
            return False
        return True

    def shows_agent(self, name: str) -> bool:
        return self._matches("agent", name)

    def shows_link(self, sender: str, receiver: str) -> bool:
        topic = receiver[1:] if receiver.startswith("#") else None
        return self._matches("agent", sender, receiver) and self._matches("topic", topic)

    def shows(self, envelope: Message) -> bool:
        return self._matches("performative", envelope.performative) and self.shows_link(
            party(envelope.sender), addressee(envelope)
        )

    def messages(self, tail: list[Seen]) -> list[Seen]:
        shown = [seen for seen in tail if self.shows(seen.envelope)] if self.filters else tail
        if self.selected is not None:
            self.selected = min(self.selected, len(shown) - 1) if shown else None
        self.opened = self.opened and self.selected is not None
        return shown

    def _matches(self, kind: str, *names: str | None) -> bool:
        """The start of a name is enough, but a whole number is meant: `a-1` is not `a-10`."""
        pattern = self.filters.get(kind, "").strip().lower().lstrip("#(")
        is_whole = pattern[-1:].isdigit() and self.typing != kind
        pattern += "" if is_whole or "*" in pattern else "*"
        return pattern == "*" or any(
            name and fnmatchcase(name.lower().lstrip("#("), pattern) for name in names
        )

    def _select(self, key: str) -> None:
        self.paused = True  # Or the message would scroll away.
        step = {"up": 1, "down": -1, "enter": 0}[key]
        self.selected = 0 if self.selected is None else max(self.selected + step, 0)
        self.opened, self.scroll = key == "enter", 0

    def _type(self, kind: str, key: str) -> None:
        if key == "backspace":
            self.filters[kind] = self.filters[kind][:-1]
        elif len(key) == 1 and key.isprintable():
            self.filters[kind] += key
        elif key in ("enter", "escape"):
            self.typing = None
            if key == "escape" or not self.filters[kind]:
                del self.filters[kind]


def addressee(envelope: Message) -> str:
    return f"#{envelope.topic}" if envelope.receiver is None else party(envelope.receiver)
