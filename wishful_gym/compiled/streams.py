"""Random streams in which any draw can be had without the ones before it."""

from typing import Any

import numpy as np

from wishful_gym.checks import whole

_GAMMA = np.uint64(0x9E3779B97F4A7C15)


def seed_key(seed: int | None) -> np.uint64:
    """Return the key from which all streams of a seed descend. None draws a fresh one."""
    sequence = np.random.SeedSequence(None if seed is None else whole("seed", seed))
    return np.uint64(sequence.generate_state(1, np.uint64)[0])


def skip(key: Any, draws: Any = 1) -> Any:
    """Return the key of the same stream without its first draws."""
    return key + np.uint64(draws) * _GAMMA


def substream(key: Any, index: Any) -> Any:
    """Return output number `index` of SplitMix64 seeded with `key`: random bits, or a further key."""
    bits = skip(key, index + 1)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


def as_chance(bits: Any) -> Any:
    return np.int64(bits >> np.uint64(11)) * 2.0**-53


def uniform(key: np.uint64, index: int) -> float:
    """Return draw number `index` of a stream, in [0, 1). It depends on no earlier draw and on no thread."""
    return float(as_chance(substream(key, index)))
