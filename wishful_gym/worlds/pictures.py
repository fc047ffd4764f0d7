"""What a task's pictures show: the timeline of an episode so far, and the curves of its signature."""

from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    import pandas as pd

MOST_COLUMNS = 40  # longer episodes scroll
POINTS = 10  # on a signature's curve


class Step(NamedTuple):
    state: int
    action: int
    reward: float


class Past:
    """An episode's totals, and as many of its latest steps as a drawing shows."""

    def __init__(self, state: int = 0) -> None:
        self.state = state
        self.latest: deque[Step] = deque(maxlen=MOST_COLUMNS + 1)
        """Each has a `state`, an `action` and a `reward`. The newest is last."""
        self.length, self.total = 0, 0.0
        self.metrics: dict[str, float] = {}
        """The sum of each metric."""

    def add(self, action: int, reward: float, next_state: int, metrics: Iterable[tuple[str, float]]) -> None:
        self.latest.append(Step(self.state, action, reward))
        self.state, self.length, self.total = next_state, self.length + 1, self.total + reward
        for name, value in metrics:
            self.metrics[name] = self.metrics.get(name, 0.0) + value


class Bead(NamedTuple):
    lane: int
    kind: str
    """Either "filled" or "hollow"."""


@dataclass(frozen=True)
class Timeline:
    """The picture of an episode: one lane for each place, one column for each step."""

    heading: str
    lanes: int
    label: Callable[[int], str]
    beads: list[Bead]
    """One for each of the latest steps."""
    now: int | None
    steps: int
    legend: dict[str, str]
    captions: list[str] = field(default_factory=list)
    """Lines of text below the lanes."""
    prizes: list[int] = field(default_factory=list)
    """The lanes in which something lies waiting."""
    shows_secrets: bool = False
    """Whether the prizes are hidden from the agent, and so must be from a person who plays."""
    units: dict[str, float] = field(default_factory=dict)
    """What a return of 1 comes to in the heading's unit, if it has another, as in {"dollars": 1000}."""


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
