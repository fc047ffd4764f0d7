"""What a task's signature plot shows."""

from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    import pandas as pd

POINTS = 10


class Curves(NamedTuple):
    """Values for each step. They are averaged at each `x`."""

    x_label: str
    x: "pd.Series"
    y_label: str
    lines: "dict[str, pd.Series]"
    """Each line's value at each step, or NaN at a step that does not count for it."""


def in_blocks(t: "pd.Series", steps: int, blocks: int = POINTS) -> "pd.Series":
    """Return, for each time, the number of steps by the end of its block."""
    size = -(-steps // blocks)
    return (t // size + 1) * size
