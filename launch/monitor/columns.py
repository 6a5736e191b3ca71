"""Rows of text in aligned columns. Much cheaper than Rich's tables, at four frames a second."""

from collections.abc import Sequence

from rich.cells import cell_len
from rich.text import Text

type Cell = str | tuple[str, str]
"""Text, or text and its style. It is never read as markup."""


def text_of(cell: Cell) -> str:
    return cell if isinstance(cell, str) else cell[0]


def fit(text: str, width: int) -> str:
    return text if cell_len(text) <= width else text[: max(width - 1, 0)] + "…"


def align(rows: Sequence[Sequence[Cell]], right: Sequence[int] = ()) -> list[Text]:
    """`right` lists the columns that hold numbers."""
    widths = [max(cell_len(text_of(cell)) for cell in column) for column in zip(*rows, strict=True)]
    lines = []
    for row in rows:
        line = Text()
        for column, (cell, width) in enumerate(zip(row, widths, strict=True)):
            padding = " " * (width - cell_len(text_of(cell)))
            parts = (padding, cell) if column in right else (cell, padding)
            line.append_text(Text.assemble(*parts, " "))
        lines.append(line)
    return lines


def flow(lines: list[Text], width: int, height: int) -> list[Text]:
    """As many lines as fit, in columns side by side."""
    each = max((line.cell_len for line in lines), default=0)
    across = max((width + 1) // (each + 1), 1)
    lines = lines[: across * height]
    for line in lines:
        line.pad_right(each - line.cell_len)
    down = -(-len(lines) // across)
    return [Text(" ").join(lines[row::down]) for row in range(down)]
