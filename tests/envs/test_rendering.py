import numpy as np
import pytest

from agentctl.envs.rendering import of_picture


@pytest.mark.parametrize(
    "picture", [np.full((2, 3, 4), 51, np.uint8), np.full((2, 3, 3), 0.2), np.full((2, 3), 51.0)]
)
def test_a_picture_may_be_grey_or_in_shares_of_one(picture):
    assert of_picture(picture)[0].tolist() == np.full((2, 3, 3), 51).tolist()
