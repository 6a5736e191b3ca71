import numpy as np
import pytest

from agentctl.agents.rl.channel import Channel, LinkSettings


def lost(**settings):
    """[steps, games, sender], for the first of three receivers."""
    channel = Channel(LinkSettings(**settings), 3, 0, np.random.default_rng(0))
    return ~np.stack([channel.delivers(np.zeros(500)) for _ in range(400)])


@pytest.mark.parametrize(
    ("loss", "burst", "length"), [(0.2, None, 1.25), (0.2, 5, 5), (0.9, 2, 10)]
)
def test_losses_have_the_share_and_the_burst_length_asked_for(loss, burst, length):
    link = lost(loss=loss, burst=burst)[..., 1]
    assert link.mean() == pytest.approx(loss, abs=0.01)
    assert link[1:].sum() / (link[1:] & ~link[:-1]).sum() == pytest.approx(length, rel=0.05)


def test_one_link_can_differ_and_an_agent_always_hears_itself():
    assert lost(loss=1, between={"3-1": {"loss": 0}}).mean(axis=(0, 1)).tolist() == [0, 1, 0]
    assert not lost(between={"1-2": {"loss": 1}}).any()


@pytest.mark.parametrize("key", ["1-1", "a-b", "1-4"])
def test_a_link_that_does_not_exist_is_refused(key):
    with pytest.raises(ValueError, match=key):
        lost(between={key: {"loss": 1}})


def test_a_delayed_message_does_not_reach_into_the_next_episode():
    channel = Channel(LinkSettings(delay=2), 2, 0, np.random.default_rng(0))
    assert channel.delivers(np.arange(4))[:, 1].tolist() == [False, False, True, True]
