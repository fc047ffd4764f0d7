"""Drawing an episode: one lane per place, one column per step, as text or as a picture."""

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Frame = NDArray[np.uint8]

MOST_LANES, MOST_COLUMNS = 12, 40  # larger worlds and longer episodes scroll
GLYPHS = {"filled": "#", "hollow": "o", "now": "@", "prize": "*"}
INK, FAINT, BLUE, ORANGE, GOLD = "#222222", "#e2e2e2", "#0072b2", "#d55e00", "#f0b400"
STYLES = {"filled": (BLUE, BLUE), "hollow": ("white", ORANGE), "now": (INK, INK), "prize": (GOLD, GOLD)}


class Bead(NamedTuple):
    lane: int
    kind: str


@dataclass(frozen=True)
class Timeline:
    heading: str
    lanes: int
    label: Callable[[int], str]
    beads: list[Bead]
    """One for each of the latest steps."""
    now: int | None
    steps: int
    legend: dict[str, str]
    prizes: list[int] = field(default_factory=list)
    """The lanes in which something lies waiting."""

    def text(self) -> str:
        lanes, columns = self._window()
        grid = {lane: ["."] * (len(columns) + 1) for lane in lanes}
        for column, (lane, kind) in self._visible(lanes, columns):
            grid[lane][column] = GLYPHS[kind]
        labels = {lane: self._label(lane) for lane in reversed(lanes)}
        width = max(map(len, labels.values()))
        rows = [f"{label:>{width}}  {''.join(grid[lane])}" for lane, label in labels.items()]
        legend = "   ".join(f"{GLYPHS[kind]} {meaning}" for kind, meaning in self.legend.items())
        return "\n".join([self.heading, *rows, legend]) + "\n"

    def picture(self) -> Frame:
        from PIL import Image, ImageDraw

        lanes, columns = self._window()
        left, top, lane_height, width = 208, 48, 32, 768
        bottom = top + lane_height * len(lanes)
        image = Image.new("RGB", (width, bottom + 48), "white")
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

        write(16, 24, self.heading, size=17)
        for lane in lanes:
            y = centre(0, lane)[1]
            draw.line([left, y, width - 16, y], FAINT, 2)
            write(left - 12, y, self._label(lane), align=1)
        visible = list(self._visible(lanes, columns))
        draw.line([centre(column, lane) for column, (lane, kind) in visible if kind != "prize"], "#9db4c4", 2)
        for column, (lane, kind) in visible:
            put(*centre(column, lane), kind)
        x = left + 6
        for kind, meaning in self.legend.items():
            put(x, bottom + 24, kind)
            x += write(x + 12, bottom + 24, meaning) + 40
        return np.array(image)

    def _label(self, lane: int) -> str:
        label = " ".join(self.label(lane).split())
        return label if len(label) <= 28 else f"{label[:15]}...{label[-10:]}"

    def _window(self) -> tuple[range, range]:
        lowest = max(0, min((self.now or 0) - MOST_LANES // 2, self.lanes - MOST_LANES))
        earliest = max(0, len(self.beads) - MOST_COLUMNS)
        lanes = range(lowest, min(self.lanes, lowest + MOST_LANES))
        return lanes, range(earliest, earliest + min(self.steps, MOST_COLUMNS))

    def _visible(self, lanes: range, columns: range) -> Iterator[tuple[int, Bead]]:
        beads = self.beads[columns.start :] + ([] if self.now is None else [Bead(self.now, "now")])
        placed = [*enumerate(beads), *((len(beads) - 1, Bead(lane, "prize")) for lane in self.prizes)]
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
