"""What the paper says, as comparisons. Each docstring is the test that the report prints."""

from collections.abc import Iterator
from itertools import product

import numpy as np

from wishful_gym.checks import Floats
from wishful_gym.papers.belavkin2005.experiments import (
    MAX_EU,
    MEMORIES,
    PATTERNS,
    RANDOM_ACTION,
    RANDOM_UTILITY,
    RATES,
    RULES,
    Results,
)
from wishful_gym.papers.claims import EXACT_MARGIN, Claims, Comparison, ahead, behind

CLAIMS = Claims()
SIMILAR, DOUBLE = 1.15, 1.7
PATTERNED, RANDOM_RULES = ("poor", "rich"), (RANDOM_UTILITY, RANDOM_ACTION)
LOW_AND_MEDIUM = [rate for rate in RATES if rate <= 0.1]
Comparisons = Iterator[Comparison]


def case(pattern: str, rate: float, *more: str) -> str:
    return ", ".join([pattern, f"rate {rate:g}", *more]).replace("_", " ")


def doubles(name: str, first: Floats, second: Floats) -> Comparison:
    more, less = np.nanmean(first), np.nanmean(second)
    return Comparison(name, f"{more:.3f} against {less:.3f}: {more / less:.2f}x", bool(more >= DOUBLE * less))


def first_of(rule: str) -> list[str]:
    return [rule, *(other for other in RULES if other != rule)]


@CLAIMS.add("State memory", "The three agents collect about the same.")
def _(results: Results) -> Comparisons:
    """The largest share is within 15% of the smallest, in every pattern at every rate."""
    for pattern, rate in product(PATTERNS, RATES):
        shares = [np.nanmean(results.samples("states", pattern, rate, rule)) for rule in RULES]
        figures = f"from {min(shares):.3f} to {max(shares):.3f}"
        yield Comparison(case(pattern, rate), figures, bool(max(shares) <= SIMILAR * min(shares)))


@CLAIMS.add("State memory", "Poor and rich worlds yield more than the random one.")
def _(results: Results) -> Comparisons:
    """Each rule's share in a patterned world is ahead of its share in the random world, at every rate."""
    for rule, pattern, rate in product(RULES, PATTERNED, RATES):
        yield ahead(
            case(pattern, rate, rule), *(results.samples("states", it, rate, rule) for it in (pattern, "random"))
        )


@CLAIMS.add("State memory", "Max-EU mostly stays put, and the random agents move more.")
def _(results: Results) -> Comparisons:
    """Max-EU changes cell in fewer than half of its steps, and both random rules are ahead of it in that."""
    for pattern, rate in product(PATTERNS, RATES):
        moving = [results.samples("states", pattern, rate, rule, "moving") for rule in first_of(MAX_EU)]
        least = behind(case(pattern, rate), *moving)
        yield least._replace(passed=least.passed and moving[0].mean() < 0.5)


@CLAIMS.add("Binary memory", "Binary memory doubles the take.")
def _(results: Results) -> Comparisons:
    """Each rule's share is at least 1.7 times its share with state memory, in every pattern at every rate."""
    for pattern, rule, rate in product(PATTERNS, RULES, RATES):
        yield doubles(
            case(pattern, rate, rule), *(results.samples(it, pattern, rate, rule) for it in ("binary", "states"))
        )


@CLAIMS.add(
    "Binary memory",
    "In patterned worlds at low and medium rates the random agents collect almost twice what max-EU does.",
)
def _(results: Results) -> Comparisons:
    """Each random rule's share is at least 1.7 times max-EU's, in the poor and rich worlds at rates up to 0.1."""
    for rule, pattern, rate in product(RANDOM_RULES, PATTERNED, LOW_AND_MEDIUM):
        yield doubles(
            case(pattern, rate, rule), *(results.samples("binary", pattern, rate, it) for it in (rule, MAX_EU))
        )


@CLAIMS.add("Binary memory", "Random utility does best.")
def _(results: Results) -> Comparisons:
    """Its share is ahead of both other rules', in every pattern at every rate."""
    for pattern, rate in product(PATTERNS, RATES):
        shares = (results.samples("binary", pattern, rate, rule) for rule in first_of(RANDOM_UTILITY))
        yield ahead(case(pattern, rate), *shares)


@CLAIMS.add(
    "Information",
    "Random utility gathers the least information; in the random world max-EU does worst and gathers most.",
)
def _(results: Results) -> Comparisons:
    """With each memory and at every rate, both other rules are ahead of random utility in mutual information.
    In the random world both are ahead of max-EU in share, and it is ahead of both in information."""

    def of(memory: str, pattern: str, rate: float, rule: str, measure: str) -> list[Floats]:
        return [results.samples(memory, pattern, rate, it, measure) for it in first_of(rule)]

    for memory, rate in product(MEMORIES[::-1], RATES):
        for pattern in PATTERNS:
            name = case(pattern, rate, f"{memory} memory", "random utility gathers least")
            yield behind(name, *of(memory, pattern, rate, RANDOM_UTILITY, "information"))
        name = case("random", rate, f"{memory} memory", "max-EU")
        yield behind(f"{name} does worst", *of(memory, "random", rate, MAX_EU, "share"))
        yield ahead(f"{name} gathers most", *of(memory, "random", rate, MAX_EU, "information"))


@CLAIMS.add(
    "Lotteries", "Random utility explains the Allais choice: the sure 100 two times in three, reversed for losses."
)
def _(results: Results) -> Comparisons:
    """It takes the sure thing with probability 2/3 among gains and 1/3 among losses: exactly when told the odds,
    and within 15% in the second half of 1,000 plays when it must learn them."""
    for row in results.allais[results.allais["rule"] == RANDOM_UTILITY].to_dict("records"):
        low, high = sorted([row["sure"], predicted := 2 / 3 if row["lotteries"] == "gains" else 1 / 3])
        close = high <= (low + EXACT_MARGIN if row["odds"] == "described" else SIMILAR * low)
        name = f"{row['lotteries']}, {row['odds']}, {row['memory']} memory"
        yield Comparison(name, f"{row['sure']:.4f} against {predicted:.4f}", close)
