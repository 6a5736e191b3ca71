import numpy as np

from agentctl.envs import rendering
from agentctl.envs.border.game import Border, Rules
from agentctl.launch.cli.watch import play


def drawn(capsys, one):
    play([one], fps=50)
    return capsys.readouterr().out.rstrip("\n").splitlines()[1:]


def test_a_board_keeps_its_cells_when_its_last_piece_has_fallen(capsys):
    lines = drawn(capsys, rendering.Scene(rendering.floor(15), [], ["lost"]))
    assert [line.count("·") for line in lines] == [15] * 15


def test_a_rendered_picture_is_scaled_to_the_terminal(capsys):
    lines = drawn(capsys, rendering.of_picture(np.zeros((200, 400, 3)), "step 1"))
    assert (len(lines), lines[0].strip()) == (14, "step 1")


def test_without_colour_the_ground_has_marks_and_a_picture_has_shades(capsys):
    games = Border(1, np.random.default_rng(0), Rules())
    games.reset(np.ones(1, bool))
    text = "\n".join(drawn(capsys, games.render()))
    assert (text.count("#"), text.count("+")) == (4 * 16 + 1, 9 * 9 - 1 + 1)
    assert "E  the explorer" in text
    dark, bright = drawn(capsys, rendering.of_picture(np.repeat([[40], [255]], 28, axis=1)))
    assert (dark.strip(), bright.strip()) == ("." * 56, "@" * 56)
