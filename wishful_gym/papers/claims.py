"""What a claim is, and how it is scored."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from wishful_gym.checks import Floats
from wishful_gym.simulation.result import Estimate

EXACT_MARGIN = 1e-9


class Comparison(NamedTuple):
    case: str
    figures: str
    passed: bool


@dataclass(frozen=True)
class Claim:
    topic: str
    says: str
    test: str
    compare: Callable[[Any], Iterable[Comparison]]


class Claims(list[Claim]):
    def add(self, topic: str, says: str) -> Callable[[Callable[[Any], Iterable[Comparison]]], None]:
        """Register a function that yields a claim's comparisons. Its docstring states the test."""
        return lambda compare: self.append(Claim(topic, says, " ".join((compare.__doc__ or "").split()), compare))

    def verdicts(self, results: Any) -> list["Verdict"]:
        return [Verdict(list(claim.compare(results))) for claim in self]


@dataclass(frozen=True)
class Verdict:
    comparisons: list[Comparison]

    @property
    def passed(self) -> int:
        return sum(bool(comparison.passed) for comparison in self.comparisons)

    @property
    def word(self) -> str:
        return "fails" if not self.passed else "holds" if self.passed == len(self.comparisons) else "partly"

    def table(self) -> pd.DataFrame:
        rows = [("yes" if passed else "no", case, figures) for case, figures, passed in self.comparisons]
        return pd.DataFrame(rows, columns=["holds", "case", "figures"])

    def __str__(self) -> str:
        return f"{self.word} {self.passed}/{len(self.comparisons)}"


@dataclass(frozen=True)
class Scored:
    claim: Claim
    verdicts: dict[str, Verdict]
    """By reading of the paper, ours first."""

    @property
    def default(self) -> Verdict:
        return next(iter(self.verdicts.values()))

    @property
    def changes(self) -> str:
        changed = {reading: it for reading, it in self.verdicts.items() if it.word != self.default.word}
        return "; ".join(f"{verdict} with {reading}" for reading, verdict in changed.items())


def scorecard(claims: Claims, by_reading: Mapping[str, list[Verdict]]) -> list[Scored]:
    return [
        Scored(claim, {reading: verdicts[index] for reading, verdicts in by_reading.items()})
        for index, claim in enumerate(claims)
    ]


class Finding(NamedTuple):
    question: str
    answer: str
    table: pd.DataFrame


class Curves(NamedTuple):
    """What goes to TensorBoard: a run for each combination of `runs`, with `x` as the step."""

    table: pd.DataFrame
    runs: list[str]
    x: str
    measures: list[str]


@dataclass(frozen=True)
class Study:
    """All that the reproduction of one paper yields."""

    name: str
    citation: str
    method: str
    tables: dict[str, pd.DataFrame]
    scorecard: list[Scored]
    figures: dict[str, tuple[Figure, str]]
    findings: list[Finding]
    curves: Curves


def lead(first: Floats, second: Floats) -> Estimate:
    """Return the paired difference between two sets of samples. A single sample is an exact value."""
    return Estimate.of(first - second) if len(first) > 1 else Estimate(float(first[0] - second[0]), 0.0, 1)


def is_ahead(difference: Estimate) -> bool:
    return difference.mean > max(2 * difference.standard_error, EXACT_MARGIN)


def signed(difference: Estimate) -> str:
    return f"{difference.mean:+z.4f}" + (f" ± {difference.standard_error:.4f}" if difference.standard_error else "")


def ahead(case: str, first: Floats, *others: Floats, sign: int = 1) -> Comparison:
    """Whether `first` is ahead of all the others. The figures are those of the closest contest."""
    leads = [lead(sign * first, sign * other) for other in others]
    closest = others[min(range(len(others)), key=lambda index: leads[index].mean)]
    figures = f"{np.nanmean(first):z.4f} against {np.nanmean(closest):z.4f}: {signed(lead(first, closest))}"
    return Comparison(case, figures, all(map(is_ahead, leads)))


def behind(case: str, first: Floats, *others: Floats) -> Comparison:
    return ahead(case, first, *others, sign=-1)
