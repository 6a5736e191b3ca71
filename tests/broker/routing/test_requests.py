"""How a request ends, other than by its answer."""

import pytest

from agentctl.broker import Message
from agentctl.broker.protocol.frames import pack, unpack
from agentctl.broker.routing.router import Router
from agentctl.broker.routing.traffic import TrafficCounter

ROLES = dict.fromkeys("abc", "role")


class Run:
    """A router whose agents handle their mail as soon as it comes."""

    def __init__(self):
        self.restore(None)

    def restore(self, saved):
        self.router = Router(ROLES, 1 << 30, TrafficCounter())
        if saved:
            self.router.load_state_dict(unpack(saved))
        self.read()

    def save(self):
        return pack(self.router.state_dict())

    def post(self, *mail):
        self.router.post(mail[0].sender, list(mail), 0, False, False, None)

    def read(self):
        got = []
        while frames := list(self.router.frames()):
            for name, mail in ((name, f[1]) for name, f in frames if f[0] == "mail"):
                self.router.post(name, [], len(mail), False, False, None)
                got += mail
        return got

    def send(self, *mail):
        self.post(*mail)
        return self.read()


def act(performative, label, conversation="c", sender="a", to="b", **fields):
    fields |= {"reply_with": label, "conversation_id": conversation}
    return Message(performative, sender, to, b"\xc0", **fields)


def answer(message, performative="inform"):
    return message.answer(message.receiver, performative, b"\xc0")


@pytest.mark.parametrize("restored", [False, True])
def test_a_cancel_that_is_answered_with_inform_ends_its_conversation(restored):
    run, asked, cancel = Run(), act("request", "r", reply_by=5), act("cancel", "x")
    run.send(asked, cancel)
    assert run.router.waits() == [("a", "b")]
    if restored:
        run.restore(run.save())
    assert run.send(answer(cancel)) == [answer(cancel)]
    assert run.router.waits() == []
    run.router.now = 6
    assert run.send(answer(asked)) == []


@pytest.mark.parametrize("performative", ["failure", "not-understood"])
def test_a_cancel_that_fails_leaves_the_request_open(performative):
    run, asked, cancel = Run(), act("request", "r"), act("cancel", "x")
    run.send(asked, cancel)
    run.send(answer(cancel, performative))
    assert list(run.router.requests) == [asked]
    assert run.send(answer(asked)) == [answer(asked)]


def test_a_cancel_ends_only_what_its_sender_had_asked_of_its_receiver_in_that_conversation():
    run, cancel = Run(), act("cancel", "x")
    others = [act("request", "r", to="c"), act("request", "s", "d"), act("request", "t", None)]
    run.send(theirs := act("request", "r", sender="c"))
    run.send(act("request", "r"), *others, cancel, later := act("request", "u"))
    run.send(answer(cancel))
    assert set(run.router.requests) == {*others, theirs, later}


def test_a_request_that_is_answered_before_its_cancel_still_ends_once():
    run, asked, cancel = Run(), act("request", "r"), act("cancel", "x")
    run.send(asked, cancel)
    assert run.send(answer(asked), answer(cancel)) == [answer(asked), answer(cancel)]
    assert run.save() == Run().save()


def overdue(batch, count=12_000):
    return [act("request", f"{batch}-{n:05}", reply_by=0) for n in range(count)]


def test_requests_that_are_never_answered_do_not_pile_up():
    run, sizes = Run(), []
    for batch in range(4):
        run.send(*(asked := overdue(batch)))
        sizes.append(len(run.save()))
    assert sizes[-1] <= sizes[-2]
    assert run.send(answer(asked[-1])) == []


def test_late_answers_are_dropped_however_far_behind_their_sender_is():
    run = Run()
    run.send(*(asked := overdue(0, 25_000)))
    assert run.send(*map(answer, asked)) == []
