"""Drawing a game's scenes, in the terminal or as a GIF."""

import time
from collections.abc import Iterable
from functools import cache
from itertools import batched
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont, ImageOps
from rich.console import Console
from rich.live import Live
from rich.text import Text

from ...broker.errors import BadInput
from ...envs.rendering import FLOOR, GREY, WHITE, Arrow, Colour, Key, Scene
from ..display.text import one_line

_BOARD_PIXELS = 480
_LINE_PIXELS = 22
_MARGIN = 12
_SHADES = " .:-=+*#%@"
_ARROWS = Key("->", GREY, "attends to")
_TERMINAL_CELLS = 28  # For a rendered picture.


def play(scenes: Iterable[Scene], fps: float) -> None:
    console = Console()
    is_plain = console.no_color or not console.color_system
    if not console.is_terminal:
        for scene in scenes:
            console.print(_as_text(scene, is_plain), end="\n\n", soft_wrap=True)
        return
    with Live(console=console, auto_refresh=False) as live:
        for scene in scenes:
            live.update(_as_text(scene, is_plain), refresh=True)
            time.sleep(1 / fps)


def write_gif(scenes: Iterable[Scene], path: Path, fps: float) -> int:
    """Returns the number of frames."""
    scenes = list(scenes)
    sizes = [_column_size(scene) for scene in scenes]
    column = max(width for width, _ in sizes), max(height for _, height in sizes)
    has_arrows = any(scene.arrows for scene in scenes)
    first, *rest = (_as_image(scene, column, has_arrows) for scene in scenes)
    durations = [round(1000 / fps)] * len(rest) + [1500]
    try:
        first.save(path, "GIF", save_all=True, append_images=rest, duration=durations, loop=0)
    except OSError as error:
        raise BadInput(f"cannot write {path}: {error.strerror}") from None
    return len(durations)


def _as_text(scene: Scene, is_plain: bool) -> Text:
    if scene.is_picture:
        scene = scene._replace(ground=np.asarray(_fitted(scene.ground, _TERMINAL_CELLS)))
    pieces = {piece.cell: piece for piece in scene.pieces}
    wide = len(scene.ground) <= 12 and not scene.is_picture  # Small boards get larger cells.
    lines = []
    for row, colours in enumerate(scene.ground.tolist()):
        line = Text()
        for col, colour in enumerate(colours):
            if piece := pieces.get((row, col)):
                label, style = piece.label, f"bold black on {_rgb(piece.colour)}"
            else:
                label, style = _mark(scene, row, col, is_plain), f"grey50 on {_rgb(colour)}"
            line.append(one_line(label).center(4) if wide else one_line(label).ljust(2), style)
        lines.append(line)
    lines += [Text(" " * lines[0].cell_len) for _ in scene.notes[len(lines) :]]
    for line, note in zip(lines, scene.notes, strict=False):
        line.append(f"  {one_line(note)}")
    keys = [
        Text.assemble((label.ljust(2), f"bold black on {_rgb(colour)}"), f" {meaning}")
        for label, colour, meaning in scene.legend
    ]
    legend = [Text("   ").join(row) for row in batched(keys, 2, strict=False)]
    return Text("\n").join([Text(one_line(scene.title), "bold"), *lines, *legend])


def _mark(scene: Scene, row: int, col: int, is_plain: bool) -> str:
    """Without colour, a picture is drawn by its shades."""
    if scene.is_picture:
        return (
            _SHADES[int(scene.ground[row, col].mean()) * len(_SHADES) // 256] * 2
            if is_plain
            else " "
        )
    return "·" if scene.marks is None else str(scene.marks[row, col])


def _rgb(colour: Colour) -> str:
    return "rgb({},{},{})".format(*colour)


def _column_size(scene: Scene) -> tuple[int, int]:
    """Of the text beside the board, in pixels."""
    lines = [
        scene.title,
        *scene.notes,
        "",
        *(f"MMM{key.meaning}" for key in (*scene.legend, _ARROWS)),
    ]
    width = max(_font(15).getlength(one_line(line)) for line in lines)
    return int(min(width, 600)) + 2 * _MARGIN, _LINE_PIXELS * len(lines) + 2 * _MARGIN


def _as_image(scene: Scene, column: tuple[int, int], has_arrows: bool) -> Image.Image:
    side = max(_BOARD_PIXELS // len(scene.ground), 8)
    ground = _fitted(scene.ground, _BOARD_PIXELS if scene.is_picture else side * len(scene.ground))
    image = Image.new("RGB", (ground.width + column[0], max(ground.height, column[1])), FLOOR)
    image.paste(ground)
    pen, left = ImageDraw.Draw(image), ground.width + _MARGIN
    for (row, col), mark in np.ndenumerate(() if scene.marks is None else scene.marks):
        centre = (col + 0.5) * side, (row + 0.5) * side
        pen.text(centre, mark.strip("·"), GREY, _font(side * 0.35), anchor="mm")
    for arrow in scene.arrows:
        _draw_arrow(pen, arrow, side)
    for (row, col), label, colour in scene.pieces:
        _draw_piece(pen, (col + 0.5) * side, (row + 0.5) * side, side, label, colour)
    for number, line in enumerate([scene.title, *scene.notes]):
        pen.text((left, _MARGIN + number * _LINE_PIXELS), one_line(line), WHITE, _font(15))
    for number, key in enumerate(reversed([*scene.legend, *[_ARROWS] * has_arrows]), 1):
        y = image.height - number * _LINE_PIXELS
        _draw_piece(pen, left + 10, y, _LINE_PIXELS + 1, key.label, key.colour)
        pen.text((left + 28, y), key.meaning, WHITE, _font(15), anchor="lm")
    return image


def _draw_piece(
    pen: ImageDraw.ImageDraw, x: float, y: float, side: int, label: str, colour: Colour
) -> None:
    radius = side * 0.44
    pen.ellipse((x - radius, y - radius, x + radius, y + radius), colour)
    pen.text((x, y), label, "black", _font(max(side * 0.42, 11)), anchor="mm")


@cache
def _font(size: float) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(size)


def _fitted(ground: np.ndarray, longest: int) -> Image.Image:
    return ImageOps.contain(Image.fromarray(ground), (longest, longest), Image.Resampling.BOX)


def _draw_arrow(pen: ImageDraw.ImageDraw, arrow: Arrow, side: int) -> None:
    start, end = (complex(col + 0.5, row + 0.5) * side for row, col in arrow[:2])
    along = (end - start) / abs(end - start) * side
    tip, aside = end - 0.45 * along, 0.1j * along  # Off centre, so that two ways do not overlap.
    barbs = (tip - along * (0.3 + way * 0.18j) for way in (1, -1))
    shade = (round(90 + 165 * arrow.weight),) * 3
    for point in (start, *barbs):
        ends = [((p + aside).real, (p + aside).imag) for p in (point, tip)]
        pen.line(ends, shade, round(1 + 3 * arrow.weight))
