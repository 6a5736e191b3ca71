from hypothesis import given
from hypothesis import strategies as st

from agentctl.agents.runtime.context import Context
from agentctl.broker import Message, decode
from agentctl.broker.protocol.envelopes import check_batch, envelopes, singly, weight, with_content
from agentctl.broker.protocol.frames import pack, unpack
from agentctl.broker.routing.mailbox import Mailbox

WAYS = [("a", None), ("b", None), (None, "news"), (None, "sport")]
FIELDS = [{}, {"ontology": "x"}, {"ontology": "y"}, {"reply_with": "label"}]
SENDS = st.tuples(st.sampled_from(WAYS), st.sampled_from(FIELDS), st.booleans())


def posted(sends):
    """What the calls returned, and the envelopes as the broker gets them."""
    context = Context("me", ["a", "b"])
    context.end_setup()
    sent = [
        context.post_inform("me", to, n, topic, f"talk-{n}" if has_id else None, fields)
        for n, ((to, topic), fields, has_id) in enumerate(sends)
    ]
    return sent, envelopes(unpack(pack(context.take_mail())))


def opened(mail):
    return [with_content(one, decode(one.content)) for envelope in mail for one in singly(envelope)]


@given(st.lists(SENDS, max_size=30))
def test_each_receiver_gets_its_informs_whole_and_in_order(sends):
    sent, mail = posted(sends)
    for envelope in mail:
        check_batch(envelope)
    for name in "ab":
        assert [m for m in opened(mail) if m.receiver in (name, None)] == [
            m for m in sent if m.receiver in (name, None)
        ]


def test_informs_to_two_receivers_by_turns_are_two_envelopes_that_can_be_half_handled():
    sent, (first, _) = posted([(WAYS[n % 2], FIELDS[1], True) for n in range(10)])
    mailbox = Mailbox(1 << 20)
    mailbox.put(first, weight(first))
    mailbox.deliver()
    mailbox.forget(2)
    assert opened(mailbox) == sent[4::2]


def test_no_inform_overtakes_a_request():
    context = Context("me", [])
    context.end_setup()
    context.post_inform("me", "new", 1, None, None, {})
    context.post(Message("request", "me", "directory", 2))
    context.post_inform("me", "new", 3, None, None, {})
    assert [message.content for message in opened(context.take_mail())] == [1, 2, 3]
