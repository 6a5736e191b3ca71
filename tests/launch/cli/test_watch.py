import numpy as np

from agentctl.envs import rendering
from agentctl.launch.cli.watch import play


def drawn(capsys, one):
    play([one], fps=50)
    return capsys.readouterr().out.rstrip("\n").splitlines()


def test_a_board_keeps_its_cells_when_its_last_piece_has_fallen(capsys):
    lines = drawn(capsys, rendering.Scene(rendering.floor(15), [], ["lost"]))
    assert [line.count("·") for line in lines] == [15] * 15


def test_a_rendered_picture_is_scaled_to_the_terminal(capsys):
    lines = drawn(capsys, rendering.of_picture(np.zeros((200, 400, 3)), "step 1"))
    assert (len(lines), lines[0].strip()) == (14, "step 1")
