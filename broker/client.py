"""A program outside the run that sends it messages, each exactly once."""

import os
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from math import inf
from typing import Any

from .message import AWAITED, QUESTIONS, Message
from .protocol.codec import decode
from .protocol.envelopes import BROKER, WINDOW, client_name, envelopes, seal, weight, with_content
from .protocol.frames.mail import (
    Accepted,
    Goodbye,
    Hello,
    Inquire,
    Mail,
    Submit,
    ToClient,
    Unhandled,
    Welcome,
)
from .transport.sockets import Link

_HELLO_SECONDS = 0.05  # After this long with no frame, the broker may be a new one.


class Undelivered(RuntimeError):
    """A message did not reach an agent, or the run ended before it answered."""


class Client:
    """Numbers its messages, and keeps each until the broker has journalled it."""

    def __init__(self, endpoint: str, is_live: Callable[[], bool]) -> None:
        address = b"\x01" + os.urandom(5)
        self.name = client_name(address)
        self._is_live = is_live
        # Not `immediate`: with that, libzmq drops what has come but is unread when a broker ends.
        self._link = Link(endpoint, address)
        self._link.send(Hello())
        self._sent = 0
        self._unacknowledged: deque[tuple[int, Message]] = deque()
        self._unacknowledged_size = 0
        self._awaited: str | None = None
        self._answer: Message | None = None
        self._failures: list[str] = []
        self._welcomed = False
        self._unhandled: Unhandled | None = None
        self._act = "request"  # Of the message whose answer is awaited.

    def inform(self, to: str, content: Any, timeout: float | None = None, **fields: Any) -> None:
        """With a `timeout`, it waits that long for the acknowledgement."""
        deadline = _deadline(timeout)
        self._submit(Message("inform", self.name, to, content, **fields), timeout)
        if timeout is not None and not self._wait(lambda: not self._unacknowledged, deadline):
            raise TimeoutError(
                f"the run did not acknowledge the message within {timeout:g} seconds. "
                f"It may still reach {to}"
            )

    def publish(self, topic: str, content: Any, **fields: Any) -> None:
        self._submit(Message("inform", self.name, None, content, topic, **fields))

    def request(
        self, to: str, content: Any, timeout: float | None = None, **fields: Any
    ) -> Message:
        """Waits for the final answer: an inform, refuse, failure or not-understood."""
        deadline = _deadline(timeout)
        self._ask("request", to, content, timeout, fields)
        if not self._wait(lambda: self._answer is not None, deadline) or not self._answer:
            raise TimeoutError(f"{to} did not answer within {timeout:g} seconds")
        return with_content(self._answer, decode(self._answer.content))

    def send(
        self,
        performative: str,
        to: str,
        content: Any = None,
        timeout: float | None = None,
        **fields: Any,
    ) -> Message | None:
        """Sends any act, and returns its answer. None means that it was handled without one.

        A question, such as a `cfp`, is given until nothing at all is pending in the run.
        """
        if performative == "request":
            return self.request(to, content, timeout, **fields)
        deadline, is_question = _deadline(timeout), performative in QUESTIONS
        self._ask(performative, to, content, timeout, fields)
        while not self._answer:
            found = self._inquire(deadline, f"{to} did not answer", timeout)
            if found.is_quiet if is_question else not found.has_any:
                break
        answer, self._awaited = self._answer, None
        return answer and with_content(answer, decode(answer.content))

    def settle(self, timeout: float | None = None) -> None:
        deadline = _deadline(timeout)
        while not self._inquire(
            deadline, "the messages did not come to an end", timeout
        ).is_settled:
            pass
        self.flush()

    def flush(self) -> None:
        """Waits until all that was sent is acknowledged, and raises if any had no receiver."""
        self._wait(lambda: not self._unacknowledged)
        failures, self._failures = self._failures, []
        if failures:
            raise Undelivered("; ".join(dict.fromkeys(failures)))

    def wait_until_handled(self, seconds: float) -> None:
        """Like `flush`, but an agent that fails on a message has that long to do so.

        Time in which the fleet is being restarted does not count, up to a minute.
        """
        self.flush()
        give_up = _deadline(seconds + 60)
        with suppress(Undelivered):  # The message may have finished the run.
            while seconds > 0 and time.monotonic() < give_up:
                self._unhandled, asked_at = None, time.monotonic()
                self._link.send(Inquire())
                if self._wait(lambda: self._unhandled is not None, asked_at + 0.5):
                    if self._unhandled and not self._unhandled.has_any:
                        break
                    time.sleep(0.005)
                    seconds -= time.monotonic() - asked_at
        self.flush()

    def close(self) -> None:
        self._link.send(Goodbye())
        self._link.close(linger=0.1 if self._is_live() else 0)

    def _ask(
        self, act: str, to: str, content: Any, timeout: float | None, fields: dict[str, Any]
    ) -> None:
        label, mark = f"{self.name}-{self._sent + 1}", AWAITED * (act in QUESTIONS - {"request"})
        fields = {"conversation_id": label, "reply_with": mark + label} | fields
        self._awaited, self._answer, self._act = fields["reply_with"], None, act
        self._submit(Message(act, self.name, to, content, **fields), timeout)

    def _inquire(self, deadline: float, complaint: str, timeout: float | None) -> Unhandled:
        """What is pending, once all that was sent is acknowledged. A new broker is asked anew."""
        while (
            self._wait(lambda: not self._unacknowledged, deadline) and time.monotonic() < deadline
        ):
            self._wait(lambda: False, time.monotonic() + 0.001)
            self._unhandled = None
            self._link.send(Inquire())
            self._wait(lambda: self._unhandled is not None, min(deadline, time.monotonic() + 0.5))
            if self._unhandled:
                return self._unhandled
            if not self._is_live():
                raise Undelivered("the run has ended")
        raise TimeoutError(f"{complaint} within {timeout:g} seconds")

    def _submit(self, message: Message, timeout: float | None = None) -> None:
        envelope = seal(message)
        if not self._wait(self._may_send, _deadline(timeout)):
            raise TimeoutError(
                f"the run took no message within {timeout:g} seconds, so this one was not sent. "
                "See what it waits for with: agentctl ps"
            )
        self._sent += 1
        self._unacknowledged.append((self._sent, envelope))
        self._unacknowledged_size += weight(envelope)
        self._link.send(Submit(self._sent, envelope))

    def _may_send(self) -> bool:
        return self._welcomed and self._unacknowledged_size < WINDOW

    def _wait(self, condition: Callable[[], bool], deadline: float = inf) -> bool:
        is_live = True
        while not condition():
            if (left := deadline - time.monotonic()) <= 0:
                return False
            # Say hello less often to a run that is not open: it queues each, perhaps for hours.
            silence = _HELLO_SECONDS * (1 if self._welcomed else 10)
            if row := self._link.receive(min(left, silence)):
                self._take(ToClient.read(row))
            elif not is_live:  # One more receive has failed since the run was found dead.
                raise Undelivered("the run has ended")
            elif is_live := self._is_live():
                self._link.send(Hello())
        return True

    def _take(self, frame: ToClient) -> None:
        match frame:
            case Accepted(last):
                while self._unacknowledged and self._unacknowledged[0][0] <= last:
                    self._unacknowledged_size -= weight(self._unacknowledged.popleft()[1])
            case Mail(rows):
                for answer in envelopes(rows):
                    self._take_answer(answer)
            case Welcome(last):
                # Resend to a new broker only: a timer floods one that is merely busy.
                self._welcomed = True
                for number, envelope in self._unacknowledged:
                    if number > last:
                        self._link.send(Submit(number, envelope))
            case Unhandled():
                self._unhandled = frame

    def _take_answer(self, answer: Message) -> None:
        """Drops the second answer that a request may get after a recovery."""
        if answer.in_reply_to == self._awaited and answer.settles(self._act):
            self._awaited, self._answer = None, answer
        elif answer.sender == BROKER and not answer.in_reply_to:
            self._failures.append(decode(answer.content))


def _deadline(timeout: float | None) -> float:
    return inf if timeout is None else time.monotonic() + timeout
