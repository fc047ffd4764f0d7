"""Ways to turn action values into probabilities, in place. Learners of your own can call them too."""

import math

from wishful_gym.checks import TIE_TOLERANCE, Floats


def greedy(values: Floats, scale: float = 0.0) -> None:
    """Share all probability evenly among the best actions.

    Values tie if they differ by less than 1e-12 of the best one's size, or of `scale` if that is larger.
    """
    best = largest(values)
    cutoff = best if math.isinf(best) else best - TIE_TOLERANCE * max(scale, abs(best))
    for action in range(len(values)):
        values[action] = values[action] >= cutoff
    normalise(values)


def softmax(values: Floats, temperature: float) -> None:
    """Make each probability proportional to exp(value / temperature)."""
    best = largest(values)
    for action in range(len(values)):
        values[action] = 1.0 if values[action] == best else math.exp((values[action] - best) / temperature)
    normalise(values)


def normalise(weights: Floats) -> None:
    """Scale weights to sum to 1. No weight at all reads as uniform."""
    total = total_of(weights)
    for action in range(len(weights)):
        weights[action] = weights[action] / total if total else 1 / len(weights)


def largest(values: Floats) -> float:
    best = -math.inf
    for index in range(len(values)):
        best = max(best, values[index])
    return best


def total_of(values: Floats) -> float:
    total = 0.0
    for index in range(len(values)):
        total += values[index]
    return total
