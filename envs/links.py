"""How a frame records its receiver's links in one step, as a small whole number for each sender.

Bit k of another member's says that its message of round k could arrive. A member always hears
itself, so its own number is the luck that its gate has in that step, if the gate is drawn.
"""

MOST_ROUNDS = 7
MOST_LUCK = 127
EVEN_LUCK = 64  # A gate then opens if that is more likely than not.


def arrives[Array](links: Array, round_: int) -> Array:
    """For an array or a tensor of any type of number."""
    return links // 2**round_ % 2 > 0  # pyright: ignore[reportOperatorIssue]
