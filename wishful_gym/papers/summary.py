"""A few plain sentences on what a paper's scorecard found."""

from collections import Counter
from collections.abc import Mapping, Sequence
from statistics import mean

from wishful_gym.papers.claims import GRADES, Point, Verdicts

PLURAL = dict(zip(GRADES, ("hold", "mostly hold", "are mixed", "mostly fail", "fail"), strict=True))


def what_holds(verdicts: Verdicts) -> list[Point]:
    """Count the verdicts, then quote the paper's main claims and every claim that fails or mostly fails."""
    counts = Counter(verdict.word for verdict in verdicts.values())
    tally = [_counted(counts[grade], grade) for grade in GRADES if counts[grade]]
    main = {claim: verdict for claim, verdict in verdicts.items() if claim.main}

    points = [Point(f"Under our reading, of the paper's {len(verdicts)} claims, {_listed(tally)}.")]
    if holding := _quoted(main, "holds", "mostly holds"):
        points.append(Point("Of its main claims, these hold or mostly hold:", holding))
    if mixed := _quoted(main, "mixed"):
        points.append(Point("Of its main claims, these are mixed:", mixed))
    if failing := _quoted(verdicts, "mostly fails", "fails"):
        points.append(Point("Of all its claims, these fail or mostly fail:", failing))
    return points


def best_reading(by_reading: Mapping[str, Verdicts], samples: str) -> Point:
    """Say which reading agrees best with the paper.

    More samples put more differences ahead, so every reading must have been scored on the same `samples`.
    """
    ranked = Counter({reading: agreement(verdicts) for reading, verdicts in by_reading.items()}).most_common()
    _, highest = ranked[0]
    best = [f"with {reading}" for reading, percent in ranked if percent == highest]
    rest = [f"{percent}% with {reading}" for reading, percent in ranked if percent < highest]
    tie = "a tie at " if len(best) > 1 else ""
    against = f", against {_listed(rest)}" if rest else ""
    return Point(
        f"Agreement with the paper is best {_listed(best)}: {tie}{highest}%{against}. That is the share of a claim's"
        f" comparisons that hold, averaged over the claims, with every reading scored on {samples}."
    )


def agreement(verdicts: Verdicts) -> int:
    """Return the mean share of comparisons that hold, in whole percent: finer differences are mostly luck."""
    return round(100 * mean(verdict.passed / len(verdict.comparisons) for verdict in verdicts.values()))


def _counted(count: int, grade: str) -> str:
    if count > 1:
        return f"{count} {PLURAL[grade]}"
    return "1 is mixed" if grade == "mixed" else f"1 {grade}"


def _quoted(verdicts: Verdicts, *grades: str) -> list[str]:
    return [f"{claim.says} ({claim.topic}: {verdict})" for claim, verdict in verdicts.items() if verdict.word in grades]


def _listed(items: Sequence[str]) -> str:
    return " and ".join(items) if len(items) < 3 else f"{', '.join(items[:-1])}, and {items[-1]}"
