"""The delivery promise, checked against a model with no sockets in it."""

from collections import deque

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule

from agentctl.broker import Message, decode, encode
from agentctl.broker.exchange import Exchange, Overflow
from agentctl.broker.tap import Tap
from agentctl.broker.wire import pack, singly, unpack, weight

NAMES, SUBSCRIBERS, GUEST = ("a", "b", "c"), ("b", "c"), "client-0123456789"
WEIGHT = weight(Message("inform", "a", "b", encode(0)))
WINDOW, CAPACITY = 2 * WEIGHT, 3 * WEIGHT
names = st.sampled_from(NAMES)
places = st.sampled_from([*NAMES, None])


def new_exchange():
    return Exchange(dict.fromkeys(NAMES, "role"), CAPACITY, Tap(), WINDOW)


def seated():
    exchange = new_exchange()
    for name in NAMES:
        exchange.seat(name, [])
        post(exchange, name)
    return exchange


def post(exchange, name, *mail, handled=0):
    exchange.post(name, list(mail), handled, False, False, None)


def mail_for(exchange, name):
    return [
        m for to, (kind, body) in exchange.frames() if (to, kind) == (name, "mail") for m in body
    ]


class Delivery(RuleBasedStateMachine):
    """Agents send, handle and are replaced in any order, and the broker is restored at any time."""

    def __init__(self):
        super().__init__()
        self.exchange, self.count, self.submitted = new_exchange(), 0, []
        self.due = {name: deque() for name in NAMES}
        self.inbox, self.trains, self.uncredited = {}, {}, {}
        for name in NAMES:
            self.swap(name)

    def compose(self, sender, to):
        self.count += 1
        return Message("inform", sender, to, encode(self.count % 100), None if to else "news")

    def expect(self, message):
        for name in [message.receiver] if message.receiver else SUBSCRIBERS:
            self.due[name].append(message)

    @rule(name=names, to=places, length=st.integers(1, 3))
    def send(self, name, to, length):
        if self.uncredited[name] < WINDOW:
            first, *rest = messages = [self.compose(name, to) for _ in range(length)]
            train = first._replace(content=tuple(m.content for m in messages)) if rest else first
            self.uncredited[name] += weight(train)
            for message in messages:
                self.expect(message)
            post(self.exchange, name, train)

    @rule(name=names)
    def handle(self, name):
        if self.inbox[name] and self.uncredited[name] < WINDOW:
            assert self.inbox[name].popleft() == self.due[name].popleft()
            self.trains[name][0] -= 1
            if not self.trains[name][0]:
                self.trains[name].popleft()
            post(self.exchange, name, handled=1)

    @rule(to=places)
    def submit(self, to):
        self.submitted.append(message := self.compose(GUEST, to))
        self.expect(message)
        assert self.exchange.submit(len(self.submitted), message)

    @rule()
    def resubmit_everything(self):
        assert not any(self.exchange.submit(*pair) for pair in enumerate(self.submitted, 1))

    @rule(name=names)
    def swap(self, name):
        self.inbox[name], self.trains[name], self.uncredited[name] = deque(), deque(), 0
        self.exchange.seat(name, ["news"] if name in SUBSCRIBERS else [])
        post(self.exchange, name)

    @rule()
    def restore(self):
        saved, self.exchange = pack(self.exchange.state_dict()), new_exchange()
        self.exchange.load_state_dict(unpack(saved))
        for name in NAMES:
            self.swap(name)

    @invariant()
    def frames_keep_to_the_window(self):
        for name, (kind, body) in self.exchange.frames():
            if kind == "mail":
                self.inbox[name] += [message for train in body for message in singly(train)]
                self.trains[name] += [len(list(singly(train))) for train in body]
            else:
                self.uncredited[name] -= body
        assert all(len(trains) * WEIGHT <= WINDOW for trains in self.trains.values())
        assert self.exchange.quiet == (not any(self.due.values()))

    def teardown(self):
        """Whatever has happened, everything still drains: no set of pauses is a deadlock."""
        for _ in range(3 * self.count):
            self.frames_keep_to_the_window()
            for name in NAMES:
                self.handle(name)
        assert not any(self.due.values())
        assert not any(seat.mailbox.size for seat in self.exchange.seats.values())


TestDelivery = Delivery.TestCase
TestDelivery.settings = settings(max_examples=150, stateful_step_count=80)


def test_a_sender_to_a_full_mailbox_gets_no_credit_until_it_drains():
    exchange, message = seated(), Message("inform", "a", "b", encode(0))
    post(exchange, "a", *[message] * 5)
    post(exchange, "c", *[Message("inform", "c", "a", encode(0))] * 2)
    assert [name for name, frame in exchange.frames() if frame[0] == "credit"] == ["c"]
    assert exchange.directory()["a"]["state"] == "paused"
    post(exchange, "b", handled=2)
    assert ("a", ("credit", 5 * WEIGHT)) in list(exchange.frames())


def test_a_guest_is_not_acknowledged_while_its_receiver_is_full():
    exchange = seated()
    exchange.greet(GUEST)
    for number in range(1, 6):
        exchange.submit(number, Message("inform", GUEST, "b", encode(0)))
    assert GUEST not in dict(exchange.frames())
    post(exchange, "b", handled=2)
    assert dict(exchange.frames())[GUEST] == ("accepted", 5)


def test_a_cycle_that_keeps_growing_is_named():
    exchange = seated()
    with pytest.raises(Overflow, match=r"\(a, b\)"):
        for _ in range(100):
            for sender, receiver in ("ab", "ba"):
                post(exchange, sender, *[Message("inform", sender, receiver, encode(0))] * 4)
            assert list(exchange.frames())


def test_a_request_past_its_deadline_ends_in_one_failure_only():
    exchange = seated()
    post(exchange, "a", asked := Message("request", "a", "b", b"\xc0", reply_with="r", reply_by=5))
    assert mail_for(exchange, "b") == [asked]
    post(exchange, "b", handled=1)
    assert not exchange.quiet
    exchange.now = 5
    post(exchange, "c")
    [failure] = mail_for(exchange, "a")
    assert (failure.performative, failure.in_reply_to) == ("failure", "r")
    post(exchange, "b", asked.answer("b", "inform", b"\xc0"))
    assert mail_for(exchange, "a") == []


def test_any_message_to_an_unknown_receiver_comes_back_as_a_failure():
    exchange = seated()
    post(exchange, "a", Message("inform", "a", "nobody", b"\xc0"))
    [failure] = mail_for(exchange, "a")
    assert (failure.performative, decode(failure.content)) == (
        "failure",
        "there is no agent named 'nobody'",
    )


def test_each_message_of_a_train_is_counted_and_fails_on_its_own():
    exchange = seated()
    post(exchange, "a", Message("inform", "a", "nobody", (encode(1), encode(2))))
    assert [m.performative for m in mail_for(exchange, "a")] == ["failure"] * 2
    digest = exchange.tap.digest()
    assert digest["links"][0] == ("inform", "a", "nobody", None, 2, 2)
    assert [decode(m.content) for _, m in digest["tail"][:2]] == [1, 2]


def test_an_agent_cannot_send_under_another_name():
    with pytest.raises(ValueError, match="a cannot send as b"):
        post(seated(), "a", Message("inform", "b", "c", b"\xc0"))
