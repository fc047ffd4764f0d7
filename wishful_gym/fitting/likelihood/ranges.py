"""The range of a free parameter. Optimisers and samplers see only positions along it, from 0 to 1."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtri

from wishful_gym.core.checks import MAX_MAGNITUDE, Floats
from wishful_gym.core.fields import SCALES, Parameter, slip_range
from wishful_gym.worlds.layout import Layout

LINEAR, LOG, INVERSE, RATE, RECIPROCAL = range(len(SCALES) + 1)
LOGARITHMIC = (LOG, INVERSE, RECIPROCAL)  # the scales that a figure may draw on a log axis
MOST_ENUMERATED = 256  # whole numbers, or combinations of them
SPACING = ("evenly", "evenly in its logarithm", "evenly in log(1 + 1/value)", "finer near 0", "evenly in 1/value")
TAIL = 0.125  # the room that a search gives to each side of the usual values, if those have 1
FARTHEST = 1e6  # how many times the usual values it may go beyond them
# Each turns positions into places along the usual values, where at least 95% of them fall between 0 and 1.
SHAPES: dict[str, Callable[[Floats], Floats]] = {
    "usual": lambda positions: positions,
    "log-normally": lambda positions: 0.5 + ndtri(positions) / 4,
    "exponentially": lambda positions: -np.log1p(-positions) / 3,
    "as sinh(x)": lambda positions: 0.5 + np.sinh(ndtri(positions)) / math.sinh(2) / 2,
}


def value_at(position: float, span: Floats) -> float:
    """`span` is `Range.numbers`. Beyond the usual values, the steps grow geometrically."""
    least, most, first, last, scale, whole, unit, below, above = span
    lower_tail, upper_tail = min(below, TAIL), min(above, TAIL)
    along = position * (lower_tail + 1 + upper_tail) - lower_tail
    if along < 0 and below > TAIL:
        along *= (below / TAIL) ** (-along / TAIL)
    elif along > 1 and above > TAIL:
        along = 1 + (along - 1) * (above / TAIL) ** ((along - 1) / TAIL)

    low, high = first / unit, (last + whole) / unit  # each whole number gets a stretch up to the next
    if (along == 0 and not below) or (along == 1 and not above):
        return float(last if along else first)
    if scale == LOG:
        value = low * math.exp(along * math.log(high / low))
    elif scale == INVERSE:  # which reaches an infinite value
        inverse = math.expm1((1 - along) * math.log1p(1 / low) + along * math.log1p(1 / high))
        value = 1 / inverse if inverse > 1e-15 else math.inf
    elif scale == RECIPROCAL:
        value = 1 / ((1 - along) / low + along / high)
    elif scale == RATE:  # a tiny rate with a sharp choice rule is a narrow optimum, which an even search misses
        value = low + math.expm1(along * math.log(101)) / 100 * (high - low)
    else:
        value = low + along * (high - low)
    value = value * unit // 1 if whole else value * unit
    return float(min(max(value, least), most))


def fill_values(positions: Floats, spans: Floats, out: Floats) -> None:
    for row in range(len(positions)):
        for axis in range(len(spans)):
            out[row, axis] = value_at(positions[row, axis], spans[axis])


@dataclass(frozen=True)
class Range:
    """Values from `low` to `high`. In an open range, most positions go to the usual ones, from `first` to `last`."""

    low: float
    high: float
    first: float
    last: float
    scale: int = LINEAR
    whole: bool = False
    unit: float = 1.0
    imposed: tuple[float, ...] = ()
    """The ends that a user has chosen, and that the model does not require."""
    saturates: bool = False
    shape: str = ""
    """How a population is spread over an open range: one of `SHAPES`, or empty for a search."""

    @property
    def is_open(self) -> bool:
        return (self.first, self.last) != (self.low, self.high)

    @property
    def ends(self) -> list[float]:
        """The ends, which are infinite where the parameter has no bound."""
        return [math.copysign(math.inf, it) if abs(it) >= MAX_MAGNITUDE else it for it in (self.low, self.high)]

    @functools.cached_property
    def numbers(self) -> Floats:
        """The range as `value_at` takes it."""
        below = above = 0.0
        if self.is_open and not self.shape:
            is_signed = self.scale in (LINEAR, RATE)
            farthest = FARTHEST * max(abs(self.first), abs(self.last))
            lowest = max(self.low, -farthest if is_signed else self.first / FARTHEST)
            highest = self.high if self.scale == INVERSE else min(self.high + self.whole, farthest)
            below, above = -self._along(lowest), self._along(highest) - 1
        return np.array([self.low, self.high, self.first, self.last, self.scale, self.whole, self.unit, below, above])

    def along(self, positions: Floats) -> Floats:
        """Return what `value_at` takes for these positions."""
        return SHAPES[self.shape](positions.clip(1e-16, 1 - 1e-16)) if self.shape else positions

    def at(self, position: float) -> float:
        return self.as_kind(value_at(float(self.along(np.array(position))), self.numbers))

    def as_kind(self, value: float) -> float:
        return round(value) if self.whole else float(value)

    def opened(self, high: float) -> float:
        """Return the upper end of an interval, which has none if it reaches the value at which the range saturates."""
        return math.inf if self.saturates and high >= self.high else high

    def limits_to_draw(self, values: Floats) -> tuple[float, float]:
        """Return the limits of an axis: the range if it is finite, and otherwise ample room for most of the values."""
        finite = values[np.isfinite(values)]
        if not self.is_open and math.isfinite(self.high):
            return self.low, self.high
        low, high = np.quantile(finite, [0.15, 0.85]) if len(finite) else (self.first, 100 * self.first)
        if self.scale in LOGARITHMIC:
            return max(self.low, min(low, self.first * 10) / 10), min(self.high, max(high, self.first) * 10)
        room = max(high - low, (self.last - self.first) / 2)
        return max(self.low, low - room), min(self.high, high + room)

    def plausible(self) -> "Range":
        """Return the range over which to spread simulated people."""
        return replace(self, scale=LINEAR if self.scale == RATE else self.scale, shape="usual" if self.is_open else "")

    def for_population(self) -> "Range":
        """Return the range as the field spreads people over it, rather than as a search does."""
        if not self.is_open:
            return replace(self, scale={RATE: LINEAR, INVERSE: RECIPROCAL}.get(self.scale, self.scale))
        if self.scale in (LOG, INVERSE):
            return replace(self, scale=LOG, shape="log-normally")
        return replace(self, scale=LINEAR, shape="exponentially" if self.first == self.low else "as sinh(x)")

    def _along(self, value: float) -> float:
        first, last, point = (it / self.unit for it in (self.first, self.last + self.whole, value))
        if self.scale == LOG:
            first, last, point = (math.log(it) for it in (first, last, point))
        elif self.scale == INVERSE:
            first, last, point = (math.log1p(1 / it) for it in (first, last, point))
        return (point - first) / (last - first)

    def __str__(self) -> str:
        low, high = self.ends
        return f"{low:g} to {high:g}, " + ("in whole numbers" if self.whole else self.shape or SPACING[self.scale])


@functools.cache
def whole_positions(span: Range) -> Floats:
    """Return a position for each whole number, or for 64 of them that lie ever further apart."""
    count = span.high - span.low + 1
    ranks = np.arange(1, count + 1) if count <= MOST_ENUMERATED else np.unique(np.geomspace(1, count, 64).round())
    unrounded, positions = replace(span, high=span.high + 1, last=span.last + 1, whole=False), np.linspace(0, 1, 2001)
    return np.interp(span.low + ranks - 0.5, [unrounded.at(it) for it in positions], positions)


def range_of(name: str, given: tuple[float, float] | None, declared: Parameter, layout: Layout, unit: float) -> Range:
    if declared.kind not in (float, int):
        raise ValueError(f"{name} is not a number, so it cannot be free: fit one agent for each of its values")
    default = declared.usual or (declared.fit_range(layout) if callable(declared.fit_range) else declared.fit_range)
    span = given or (default and (unit * default[0], unit * default[1]))
    if span is None or np.shape(span) != (2,):
        raise ValueError(f"{name} needs a range to be fitted in: give it as --free={name}=low:high")
    first, last = (declared.checked(name, bound) for bound in span)
    scale = SCALES.index(declared.scale) if first > 0 or declared.scale == "rate" else LINEAR
    if declared.kind is int and scale != LOG:
        scale = LINEAR
    is_open = bool(declared.usual and not given)
    if not first <= last or (math.isinf(last) and (is_open or scale != INVERSE)) or (is_open and first == last):
        raise ValueError(f"the range of {name} must be finite and rise, not {first} to {last}")
    low, high = (declared.low, declared.high) if is_open else (first, last)
    is_required = declared.saturates or declared.fit_range is slip_range
    least, most = default if default and is_required else (-math.inf, math.inf)
    imposed = tuple(end for end in (low, high) if max(declared.low, least) < end < min(declared.high, most))
    saturates = declared.saturates and high >= most
    return Range(low, high, first, last, scale, declared.kind is int, unit, imposed, saturates)


def spread_points(count: int, dimensions: int, seed: int) -> Floats:
    """Return a Latin hypercube of positions: each parameter falls once in each of `count` equal parts of its range."""
    generator = np.random.default_rng(seed)
    parts = generator.permuted(np.tile(np.arange(count), (dimensions, 1)), axis=1).T
    return np.ascontiguousarray((parts + generator.uniform(0.1, 0.9, parts.shape)) / count)
