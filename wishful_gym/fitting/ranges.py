"""The range of a free parameter. Optimisers and samplers see only positions along it, from 0 to 1."""

import math
from collections.abc import Iterable
from dataclasses import astuple, dataclass, replace

import numpy as np

from wishful_gym import compiled
from wishful_gym.checks import Floats
from wishful_gym.fields import SCALES, Parameter
from wishful_gym.worlds.world import World

LINEAR, LOG, INVERSE, RATE, RECIPROCAL = range(len(SCALES) + 1)
MOST_ENUMERATED = 256  # whole numbers, or combinations of them
SPACING = ("evenly", "evenly in its logarithm", "evenly in log(1 + 1/value)", "finer near 0", "evenly in 1/value")


def value_at(position: float, least: float, most: float, scale: float, whole: float, unit: float) -> float:
    low, high = least / unit, (most + whole) / unit  # each whole number gets a stretch up to the next
    if position <= 0 or position >= 1:
        return least if position <= 0 else most
    if scale == LOG:
        value = low * math.exp(position * math.log(high / low))
    elif scale == INVERSE:  # which reaches an infinite value
        value = 1 / math.expm1((1 - position) * math.log1p(1 / low) + position * math.log1p(1 / high))
    elif scale == RECIPROCAL:
        value = 1 / ((1 - position) / low + position / high)
    elif scale == RATE:  # a tiny rate with a sharp choice rule is a narrow optimum, which an even search misses
        value = low + math.expm1(position * math.log(101)) / 100 * (high - low)
    else:
        value = low + position * (high - low)
    value = value * unit // 1 if whole else value * unit
    return least if value < least else most if value > most else value


def fill_values(positions: Floats, spans: Floats, out: Floats) -> None:
    for row in range(len(positions)):
        for axis in range(len(spans)):
            span = spans[axis]
            out[row, axis] = value_at(positions[row, axis], span[0], span[1], span[2], span[3], span[4])


@dataclass(frozen=True)
class Range:
    low: float
    high: float
    scale: int = LINEAR
    whole: bool = False
    unit: float = 1.0

    def at(self, position: float) -> float:
        return self.as_kind(value_at(float(position), self.low, self.high, self.scale, self.whole, self.unit))

    def as_kind(self, value: float) -> float:
        return round(value) if self.whole else float(value)

    def whole_positions(self) -> Floats:
        """Return a position for each whole number, or for 64 of them that lie ever further apart."""
        count = self.high - self.low + 1
        values = (
            self.low
            - 1
            + (np.arange(1, count + 1) if count <= MOST_ENUMERATED else np.unique(np.geomspace(1, count, 64).round()))
        )
        if self.scale == LOG:
            return np.asarray(np.log((values + 0.5) / self.low) / math.log((self.high + 1) / self.low))
        return np.asarray((values + 0.5 - self.low) / count)

    def for_population(self) -> "Range":
        """Return the range as the field spreads people over it, rather than as a search does."""
        return replace(self, scale={RATE: LINEAR, INVERSE: RECIPROCAL}.get(self.scale, self.scale))

    def __str__(self) -> str:
        return f"{self.low:g} to {self.high:g}, " + ("in whole numbers" if self.whole else SPACING[self.scale])


class Box:
    """The ranges of several parameters. A call turns a batch of positions into values."""

    def __init__(self, ranges: Iterable[Range]) -> None:
        self._spans = np.array([astuple(span) for span in ranges], float).reshape(-1, 5)
        self._fill = compiled.kernel(fill_values)

    def __call__(self, positions: Floats) -> Floats:
        out = np.empty(positions.shape)
        self._fill(positions, self._spans, out)
        return out


def range_of(name: str, given: tuple[float, float] | None, declared: Parameter | None, world: World) -> Range:
    declared = declared or Parameter(None, float)
    if declared.kind not in (float, int):
        raise ValueError(f"{name} is not a number, so it cannot be free: fit one agent for each of its values")
    layout, rewards = world.layout, world.reward_range if declared.in_rewards else None
    unit = 1 if rewards is None else float(np.abs(rewards).max()) or 1.0
    usual = declared.fit_range(layout) if callable(declared.fit_range) else declared.fit_range
    span = given or (usual and (unit * usual[0], unit * usual[1]))
    if span is None or np.shape(span) != (2,):
        raise ValueError(f"{name} needs a range to be fitted in: give it as --free {name}=low:high")
    low, high = (declared.checked(name, bound) for bound in span)
    scale = SCALES.index(declared.scale) if low > 0 or declared.scale == "rate" else LINEAR
    if declared.kind is int and scale != LOG:
        scale = LINEAR
    if not low <= high or (math.isinf(high) and scale != INVERSE):
        raise ValueError(f"the range of {name} must be finite and rise, not {low} to {high}")
    return Range(low, high, scale, declared.kind is int, unit)


def spread_points(count: int, dimensions: int, seed: int) -> Floats:
    """Return a Latin hypercube of positions: each parameter falls once in each of `count` equal parts of its range."""
    generator = np.random.default_rng(seed)
    parts = generator.permuted(np.tile(np.arange(count), (dimensions, 1)), axis=1).T
    return np.ascontiguousarray((parts + generator.uniform(0.1, 0.9, parts.shape)) / count)
