import pytest

from agentctl.broker import Message
from agentctl.broker.protocol import envelopes


def test_string_form_follows_fipa():
    message = Message("cfp", "a", "b", 'say "hi"', protocol="talk/1", reply_by=1_800_000_000.25)
    assert str(message) == (
        "(cfp :sender (agent-identifier :name a) :receiver (set (agent-identifier :name b)) "
        ':content "say \\"hi\\"" :protocol talk/1 :reply-by 20270115T080000250Z)'
    )


@pytest.mark.parametrize(
    ("field", "value", "spelt"),
    [
        ("content", r"C:\runs", r':content "C:\runs"'),
        ("content", "é\\", ':content #3"é\\'),
        ("content", r"a\"b", r':content #4"a\"b'),
        ("ontology", "two words", ':ontology "two words"'),
        ("conversation_id", "12", ':conversation-id "12"'),
        ("protocol", "two words", ':X-protocol "two words"'),
        ("reply_to", "2nd", ':X-reply-to "2nd"'),
    ],
)
def test_string_form_keeps_to_the_grammar_whatever_the_text(field, value, spelt):
    assert Message("inform", "a", "b", **{field: value}).in_lines()[3:] == [spelt + ")"]


def test_an_answer_keeps_the_conversation_and_goes_to_reply_to():
    kept = {"conversation_id": "c", "protocol": "p", "ontology": "o"}
    asked = Message("request", "a", "b", reply_to="z", reply_with="r", language="l", **kept)
    assert asked.answer("b", "refuse", 1) == Message("refuse", "b", "z", 1, in_reply_to="r", **kept)
    assert asked._replace(reply_to=None).answer("b", "inform", 1).receiver == "a"


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"performative": "shout"}, "not a FIPA performative"),
        ({"receiver": ["b", "c"]}, "receiver must be text"),
        ({"receiver": None}, "either a receiver or a topic"),
        ({"reply_by": 5}, "Unix time"),
        ({"content": bytes(200)}, "the limit is 100"),
    ],
)
def test_a_message_that_cannot_be_sent_says_why(change, complaint, monkeypatch):
    monkeypatch.setattr(envelopes, "MAX_CONTENT", 100)
    with pytest.raises(ValueError, match=complaint):
        envelopes.seal(Message("inform", "a", "b")._replace(**change))
