"""Drawing a game's scenes, in the terminal or as a GIF."""

import time
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont, ImageOps
from rich.console import Console
from rich.live import Live
from rich.text import Text

from ...broker.errors import BadInput
from ...envs.rendering import FLOOR, WHITE, Arrow, Colour, Scene

_BOARD_PIXELS = 480
_LINE_PIXELS = 22
_TERMINAL_CELLS = 28  # For a rendered picture.


def play(scenes: Iterable[Scene], fps: float) -> None:
    console = Console()
    if not console.is_terminal:
        for scene in scenes:
            console.print(_as_text(scene), end="\n\n", soft_wrap=True)
        return
    with Live(console=console, auto_refresh=False) as live:
        for scene in scenes:
            live.update(_as_text(scene), refresh=True)
            time.sleep(1 / fps)


def write_gif(scenes: Iterable[Scene], path: Path, fps: float) -> int:
    """Returns the number of frames."""
    scenes = list(scenes)
    lines = max(len(scene.notes) for scene in scenes)
    first, *rest = (_as_image(scene, lines) for scene in scenes)
    durations = [round(1000 / fps)] * len(rest) + [1500]
    try:
        first.save(path, "GIF", save_all=True, append_images=rest, duration=durations, loop=0)
    except OSError as error:
        raise BadInput(f"cannot write {path}: {error.strerror}") from None
    return len(durations)


def _as_text(scene: Scene) -> Text:
    if scene.is_picture:
        scene = scene._replace(ground=np.asarray(_fitted(scene.ground, _TERMINAL_CELLS)))
    pieces = {piece.cell: piece for piece in scene.pieces}
    wide = len(scene.ground) <= 12  # Small boards get larger cells.
    lines = []
    for row, colours in enumerate(scene.ground.tolist()):
        line = Text()
        for col, colour in enumerate(colours):
            if piece := pieces.get((row, col)):
                label, style = piece.label, f"bold black on {_rgb(piece.colour)}"
            else:
                label, style = " " if scene.is_picture else "·", f"grey35 on {_rgb(colour)}"
            line.append(label.center(4) if wide else label.ljust(2), style)
        lines.append(line)
    lines += [Text(" " * lines[0].cell_len) for _ in scene.notes[len(lines) :]]
    for line, note in zip(lines, scene.notes, strict=False):
        line.append(f"  {note}")
    return Text("\n").join(lines)


def _rgb(colour: Colour) -> str:
    return "rgb({},{},{})".format(*colour)


def _as_image(scene: Scene, lines: int) -> Image.Image:
    side = max(_BOARD_PIXELS // len(scene.ground), 8)
    ground = _fitted(scene.ground, _BOARD_PIXELS if scene.is_picture else side * len(scene.ground))
    board = ground.height
    image = Image.new("RGB", (ground.width, board + _LINE_PIXELS * lines + 12), FLOOR)
    image.paste(ground)
    pen, font = ImageDraw.Draw(image), ImageFont.load_default(side * 0.42)
    for arrow in scene.arrows:
        _draw_arrow(pen, arrow, side)
    for (row, col), label, colour in scene.pieces:
        x, y, radius = (col + 0.5) * side, (row + 0.5) * side, side * 0.44
        pen.ellipse((x - radius, y - radius, x + radius, y + radius), colour)
        pen.text((x, y), label, "black", font, anchor="mm")
    font = ImageFont.load_default(15)
    for number, note in enumerate(scene.notes):
        pen.text((10, board + 8 + number * _LINE_PIXELS), note, WHITE, font)
    return image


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
