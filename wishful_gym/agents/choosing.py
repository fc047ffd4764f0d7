"""Ways to turn action values into probabilities, in place. Learners of your own can call them too."""

import math

from wishful_gym.core.checks import SUM_TOLERANCE, TIE_TOLERANCE, Floats
from wishful_gym.core.declared import raise_invalid
from wishful_gym.mdp.policy import slipped


def greedy(values: Floats, scale: float = 0.0) -> None:
    """Share all probability evenly among the best actions.

    Values tie if they differ by less than 1e-12 of the best one's size, or of `scale` if that is larger.
    """
    best = largest(values)
    cutoff = best if math.isinf(best) else best - TIE_TOLERANCE * max(scale, abs(best))
    for action in range(len(values)):
        # A NaN stays one, so that it is reported rather than taken for a poor value.
        values[action] = math.nan if math.isnan(values[action]) else 1.0 * (values[action] >= cutoff)
    normalise(values)


def softmax(values: Floats, temperature: float) -> None:
    """Make each probability proportional to exp(value / temperature)."""
    if len(values) == 2 and abs(values[1] - values[0]) < 700 * temperature:
        # The usual case needs no guard against overflow, and so no branch that the processor must guess.
        odds = math.exp((values[1] - values[0]) / temperature)
        values[0] = 1 / (1 + odds)
        values[1] = odds * values[0]
        return
    best = largest(values)
    for action in range(len(values)):
        if values[action] == best:
            values[action] = 1.0
        else:  # what is ruled out stays so at any temperature, even an infinite one
            values[action] = 0.0 if values[action] == -math.inf else math.exp((values[action] - best) / temperature)
    normalise(values)


def normalise(weights: Floats) -> None:
    """Scale weights to sum to 1. No weight at all reads as uniform."""
    total = total_of(weights)
    for action in range(len(weights)):
        weights[action] = weights[action] / total if total else 1 / len(weights)


def rule_out(values: Floats, offered: Floats | None) -> None:
    """Give the actions that are not on offer the value -inf, so that `greedy` and `softmax` pass them over."""
    if offered is not None:
        for action in range(len(offered)):
            value = values[action]  # read either way, so that no branch depends on the offer
            values[action] = value if offered[action] else -math.inf


def slip_within(probabilities: Floats, offered: Floats, slip: float) -> None:
    """Move all probability to the actions on offer, evenly if they have none, and then slip among those.

    An empty `offered` sets no limit.
    """
    if not len(offered):
        for action in range(len(probabilities) if slip else 0):
            probabilities[action] = slipped(probabilities[action], slip, len(probabilities))
        return
    count = 0
    for action in range(len(offered)):
        count += offered[action] != 0
        probabilities[action] *= offered[action] != 0
    if not count:
        raise ValueError("no action is on offer")
    total = total_of(probabilities)
    for action in range(len(offered)):
        share = slipped(probabilities[action] / total if total else 1 / count, slip, count)
        probabilities[action] = share * (offered[action] != 0)


def check_probabilities(probabilities: Floats, method: str) -> None:
    total, lowest = 0.0, 0.0
    for action in range(len(probabilities)):
        total, lowest = total + probabilities[action], min(lowest, probabilities[action])
    if not (lowest >= 0 and abs(total - 1) < SUM_TOLERANCE):
        raise_invalid(method, "gave {}, but probabilities must be 0 or more and sum to 1", probabilities.copy())


def pick(probabilities: Floats | list[float], uniform: float) -> int:
    """Return the action on which a uniform draw from [0, 1) falls. Rounding never selects an impossible one."""
    target, running, passed = uniform * total_of(probabilities), 0.0, 0
    for action in range(len(probabilities) - 1):
        running += probabilities[action]
        passed += running <= target
    return int(passed)


def largest(values: Floats) -> float:
    best = -math.inf
    for index in range(len(values)):
        best = max(best, values[index])
    return best


def total_of(values: Floats | list[float]) -> float:
    total = 0.0
    for index in range(len(values)):
        total += values[index]
    return total
