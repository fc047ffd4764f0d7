"""A timeline as text, or as a picture."""

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wishful_gym.worlds.pictures import MOST_COLUMNS, Bead, Timeline

Frame = NDArray[np.uint8]

MOST_LANES = 12  # larger worlds scroll
GLYPHS = {"filled": "#", "hollow": "o", "now": "@", "prize": "*"}
INK, FAINT, BLUE, ORANGE, GOLD = "#222222", "#e2e2e2", "#0072b2", "#d55e00", "#f0b400"
STYLES = {"filled": (BLUE, BLUE), "hollow": ("white", ORANGE), "now": (INK, INK), "prize": (GOLD, GOLD)}


def text(timeline: Timeline) -> str:
    lanes, columns = _window(timeline)
    grid = {lane: ["."] * (len(columns) + 1) for lane in lanes}
    for column, (lane, kind) in _visible(timeline, lanes, columns):
        grid[lane][column] = GLYPHS[kind]
    labels = {lane: _label(timeline, lane) for lane in reversed(lanes)}
    width = max(map(len, labels.values()))
    rows = [f"{label:>{width}}  {''.join(grid[lane])}" for lane, label in labels.items()]
    legend = "   ".join(f"{GLYPHS[kind]} {meaning}" for kind, meaning in timeline.legend.items())
    return "\n".join([timeline.heading, *rows, legend, *timeline.captions]) + "\n"


def picture(timeline: Timeline) -> Frame:
    from PIL import Image, ImageDraw

    lanes, columns = _window(timeline)
    left, top, lane_height, width = 208, 48, 32, 768
    bottom = top + lane_height * len(lanes)
    image = Image.new("RGB", (width, bottom + 48 + 32 * len(timeline.captions)), "white")
    draw = ImageDraw.Draw(image)

    def write(x: float, y: float, text: str, size: int = 14, align: float = 0.0) -> int:
        mask = _lettering(text, size)
        image.paste(INK, (int(x - align * mask.width), int(y - mask.height / 2)), mask)
        return int(mask.width)

    def centre(column: int, lane: int) -> tuple[float, float]:
        x = left + (width - left - 24) * (column + 0.5) / (len(columns) + 1)
        return x, bottom - lane_height * (lane - lanes.start + 0.5)

    def put(x: float, y: float, kind: str) -> None:
        mask, colours = _bead(kind)
        image.paste(colours, (int(x) - mask.width // 2, int(y) - mask.height // 2), mask)

    write(16, 24, timeline.heading, size=17)
    for lane in lanes:
        y = centre(0, lane)[1]
        draw.line([left, y, width - 16, y], FAINT, 2)
        write(left - 12, y, _label(timeline, lane), align=1)
    visible = list(_visible(timeline, lanes, columns))
    path = [centre(column, lane) for column, (lane, kind) in visible if kind != "prize"]
    if len(path) > 1:
        draw.line(path, "#9db4c4", 2)
    for column, (lane, kind) in visible:
        put(*centre(column, lane), kind)
    x = left + 6
    for kind, meaning in timeline.legend.items():
        put(x, bottom + 24, kind)
        x += write(x + 12, bottom + 24, meaning) + 40
    for row, caption in enumerate(timeline.captions):
        write(left, bottom + 56 + 32 * row, caption)
    return np.array(image)


def _label(timeline: Timeline, lane: int) -> str:
    label = " ".join(timeline.label(lane).split())
    return label if len(label) <= 28 else f"{label[:15]}...{label[-10:]}"


def _window(timeline: Timeline) -> tuple[range, range]:
    lowest = max(0, min((timeline.now or 0) - MOST_LANES // 2, timeline.lanes - MOST_LANES))
    earliest = max(0, len(timeline.beads) - MOST_COLUMNS)
    lanes = range(lowest, min(timeline.lanes, lowest + MOST_LANES))
    return lanes, range(earliest, earliest + min(timeline.steps, MOST_COLUMNS))


def _visible(timeline: Timeline, lanes: range, columns: range) -> Iterator[tuple[int, Bead]]:
    beads = timeline.beads[columns.start :] + ([] if timeline.now is None else [Bead(timeline.now, "now")])
    present = len(timeline.beads) - columns.start
    placed = [*enumerate(beads), *((present, Bead(lane, "prize")) for lane in timeline.prizes)]
    return ((column, bead) for column, bead in placed if bead.lane in lanes)


@functools.lru_cache(maxsize=256)
def _lettering(text: str, size: int) -> Any:
    """Return text as a mask. Setting type is most of a frame's cost, and most of it repeats."""
    from PIL import Image, ImageDraw, ImageFont

    font = ImageFont.load_default(size)
    mask = Image.new("L", (int(font.getlength(text)) + 2, 2 * size))
    ImageDraw.Draw(mask).text((0, size), text, 255, font, anchor="lm")
    return mask


@functools.cache
def _bead(kind: str) -> tuple[Any, Any]:
    """Return a bead's mask and colours, drawn large and shrunk for a smooth edge."""
    from PIL import Image, ImageDraw

    fill, outline = STYLES[kind]
    large = Image.new("RGBA", (56, 56), (255, 255, 255, 0))
    draw = ImageDraw.Draw(large)
    if kind == "prize":
        draw.regular_polygon((28, 28, 28), 4, 45, fill)
    elif kind == "now":
        draw.regular_polygon((24, 28, 30), 3, -90, fill)
    else:
        draw.ellipse((5, 5, 51, 51), fill, outline, 9)
    small = large.reduce(4)
    return small.getchannel("A"), small.convert("RGB")


def rendered(timeline: Timeline, mode: str) -> str | Frame:
    return text(timeline) if mode == "ansi" else picture(timeline)
