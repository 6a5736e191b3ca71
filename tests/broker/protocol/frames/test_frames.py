import pytest

from agentctl.broker.protocol.frames import agent, pack, unpack
from agentctl.broker.protocol.frames.mail import FromAgent, FromClient, Post, Submit, ToAgent


def test_a_frame_is_an_array_that_begins_with_its_kind():
    post = Post([], 3, busy=True, topics={"news": False}, finished=False)
    assert unpack(pack(post)) == ("post", (), 3, True, False, {"news": False})
    read = FromAgent.read(unpack(pack(post.replace(handled=4))))
    assert (type(read), read.handled, read.topics) == (Post, 4, {"news": False})


def test_frames_with_no_fields_are_true_and_differ():
    assert agent.Save() and agent.Save() != agent.Stop()


def test_a_frame_cannot_be_made_with_the_wrong_fields():
    with pytest.raises(TypeError, match="number"):
        Submit(1)


@pytest.mark.parametrize(
    "row",
    [7, (), {"a": 1}, ({},), ("exit",), ("submit", 1), ("submit", "1", ()), ("submit", 1, "text")],
)
def test_a_receiver_refuses_what_is_malformed_or_meant_for_another(row):
    with pytest.raises(ValueError, match="frame"):
        FromClient.read(row)


def test_a_whole_number_will_do_for_a_float_and_none_for_an_optional_field():
    assert ToAgent.read(("go", None, 0)) == agent.Go(None, 0.0)
