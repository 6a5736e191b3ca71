"""The delivery promise, checked against a model with no sockets in it."""

from collections import deque

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule

from agentctl.broker import Message, decode, encode
from agentctl.broker.protocol.envelopes import singly, weight
from agentctl.broker.protocol.frames import pack, unpack
from agentctl.broker.routing.router import Overflow, Router
from agentctl.broker.routing.traffic import TrafficCounter

NAMES, SUBSCRIBERS, CLIENT = ("a", "b", "c"), ("b", "c"), "client-0123456789"
WEIGHT = weight(Message("inform", "a", "b", encode(0)))
WINDOW, CAPACITY = 2 * WEIGHT, 3 * WEIGHT
names = st.sampled_from(NAMES)
places = st.sampled_from([*NAMES, None])


def new_router():
    return Router(dict.fromkeys(NAMES, "role"), CAPACITY, TrafficCounter(), WINDOW)


def registered():
    router = new_router()
    for name in NAMES:
        router.register(name, [])
        post(router, name)
    return router


def post(router, name, *mail, handled=0):
    router.post(name, list(mail), handled, False, False, None)


def mail_for(router, name):
    return [m for to, (kind, body) in router.frames() if (to, kind) == (name, "mail") for m in body]


class Delivery(RuleBasedStateMachine):
    """Agents send, handle and are replaced in any order, and the broker is restored at any time."""

    def __init__(self):
        super().__init__()
        self.router, self.count, self.submitted = new_router(), 0, []
        self.due = {name: deque() for name in NAMES}
        self.inbox, self.batches, self.uncredited = {}, {}, {}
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
            batch = first._replace(content=tuple(m.content for m in messages)) if rest else first
            self.uncredited[name] += weight(batch)
            for message in messages:
                self.expect(message)
            post(self.router, name, batch)

    @rule(name=names)
    def handle(self, name):
        if self.inbox[name] and self.uncredited[name] < WINDOW:
            assert self.inbox[name].popleft() == self.due[name].popleft()
            self.batches[name][0] -= 1
            if not self.batches[name][0]:
                self.batches[name].popleft()
            post(self.router, name, handled=1)

    @rule(to=places)
    def submit(self, to):
        self.submitted.append(message := self.compose(CLIENT, to))
        self.expect(message)
        assert self.router.submit(len(self.submitted), message)

    @rule()
    def resubmit_everything(self):
        assert not any(self.router.submit(*pair) for pair in enumerate(self.submitted, 1))

    @rule(name=names)
    def swap(self, name):
        self.inbox[name], self.batches[name], self.uncredited[name] = deque(), deque(), 0
        self.router.register(name, ["news"] if name in SUBSCRIBERS else [])
        post(self.router, name)

    @rule()
    def restore(self):
        saved, self.router = pack(self.router.state_dict()), new_router()
        self.router.load_state_dict(unpack(saved))
        for name in NAMES:
            self.swap(name)

    @invariant()
    def frames_keep_to_the_window(self):
        for name, (kind, body) in self.router.frames():
            if kind == "mail":
                self.inbox[name] += [message for batch in body for message in singly(batch)]
                self.batches[name] += [len(list(singly(batch))) for batch in body]
            else:
                self.uncredited[name] -= body
        assert all(len(batches) * WEIGHT <= WINDOW for batches in self.batches.values())
        assert self.router.quiet == (not any(self.due.values()))

    def teardown(self):
        """Whatever has happened, everything still drains: no set of pauses is a deadlock."""
        for _ in range(3 * self.count):
            self.frames_keep_to_the_window()
            for name in NAMES:
                self.handle(name)
        assert not any(self.due.values())
        assert not any(agent.mailbox.size for agent in self.router.agents.values())


TestDelivery = Delivery.TestCase
TestDelivery.settings = settings(max_examples=150, stateful_step_count=80)


def test_a_sender_to_a_full_mailbox_gets_no_credit_until_it_drains():
    router, message = registered(), Message("inform", "a", "b", encode(0))
    post(router, "a", *[message] * 5)
    post(router, "c", *[Message("inform", "c", "a", encode(0))] * 2)
    assert [name for name, frame in router.frames() if frame[0] == "credit"] == ["c"]
    assert router.directory()["a"]["state"] == "paused"
    post(router, "b", handled=2)
    assert ("a", ("credit", 5 * WEIGHT)) in list(router.frames())


def test_a_client_is_not_acknowledged_while_its_receiver_is_full():
    router = registered()
    router.greet(CLIENT)
    for number in range(1, 6):
        router.submit(number, Message("inform", CLIENT, "b", encode(0)))
    assert CLIENT not in dict(router.frames())
    post(router, "b", handled=2)
    assert dict(router.frames())[CLIENT] == ("accepted", 5)


def test_a_cycle_that_keeps_growing_is_named():
    router = registered()
    with pytest.raises(Overflow, match=r"\(a, b\)"):
        for _ in range(100):
            for sender, receiver in ("ab", "ba"):
                post(router, sender, *[Message("inform", sender, receiver, encode(0))] * 4)
            assert list(router.frames())


def test_a_request_past_its_deadline_ends_in_one_failure_only():
    router = registered()
    post(router, "a", asked := Message("request", "a", "b", b"\xc0", reply_with="r", reply_by=5))
    assert mail_for(router, "b") == [asked]
    post(router, "b", handled=1)
    assert not router.quiet
    router.now = 5
    post(router, "c")
    [failure] = mail_for(router, "a")
    assert (failure.performative, failure.in_reply_to) == ("failure", "r")
    post(router, "b", asked.answer("b", "inform", b"\xc0"))
    assert mail_for(router, "a") == []


def test_any_message_to_an_unknown_receiver_comes_back_as_a_failure():
    router = registered()
    post(router, "a", Message("inform", "a", "nobody", b"\xc0"))
    [failure] = mail_for(router, "a")
    assert (failure.performative, decode(failure.content)) == (
        "failure",
        "there is no agent named 'nobody'",
    )


def test_each_message_of_a_batch_is_counted_and_fails_on_its_own():
    router = registered()
    post(router, "a", Message("inform", "a", "nobody", (encode(1), encode(2))))
    assert [m.performative for m in mail_for(router, "a")] == ["failure"] * 2
    digest = router.traffic.digest()
    assert digest.links[0] == ("inform", "a", "nobody", None, 2, 2)
    assert [decode(m.content) for _, m in digest.tail[:2]] == [1, 2]


def test_an_agent_cannot_send_under_another_name():
    with pytest.raises(ValueError, match="a cannot send as b"):
        post(registered(), "a", Message("inform", "b", "c", b"\xc0"))
