"""The study's conclusions. Each sentence is put together from the tables, so it says whatever they show."""

from collections.abc import Callable
from typing import Any

import pandas as pd

from wishful_gym.papers.followup.experiments import PAPER, SAMPLED, Budget


def findings(tables: dict[str, pd.DataFrame]) -> pd.DataFrame:
    answers = {
        "Does optimism help a planner that searches forward?": _forward(tables["frontier"]),
        "Does it move the frontier?": _frontier(tables["frontier"]),
        "Which bias is best, on markets that it was not chosen on?": _best(tables["best_bias"]),
        "What do layoffs and dead ends change?": _maps(tables["other_markets"], "budget", ["layoff", "dead_ends"]),
        "Does it help in random MDPs?": _maps(tables["random_mdps"], "planner", ["alpha", "horizon"]),
        "Does it still help with a leaf, or in an unknown market?": _knowledge(tables["other_knowledge"]),
        "Does a realist do better by valuing the job that its plan ends in?": _leaf(tables["leaf"]),
        "Can noise stand in for optimism?": _noise(tables["noise"]),
    }
    rows = [(question, answer) for question, found in answers.items() for answer in found]
    return pd.DataFrame(rows, columns=["question", "finding"])


def effect(row: Any) -> str:
    """Return a gain in words. It counts only if its whole interval lies on one side of 0."""
    verb = "gains" if row.gain_low > 0 else "loses" if row.gain_high < 0 else "makes no clear difference"
    interval = "exact" if row.gain_low == row.gain_high else f"{row.gain_low:+.4f} to {row.gain_high:+.4f}"
    return f"{verb} ({row.gain:+.4f}; {interval})"


def tally(rows: pd.DataFrame) -> str:
    gains, losses = (rows["gain_low"] > 0).sum(), (rows["gain_high"] < 0).sum()
    return f"gains in {gains} of {len(rows)} cases, loses in {losses}, and is unclear in {len(rows) - gains - losses}"


def extremes(rows: pd.DataFrame) -> tuple[Any, Any]:
    ordered = list(rows.sort_values("gain").itertuples())
    return ordered[-1], ordered[0]


def overview(rows: pd.DataFrame, case: Callable[[Any], str]) -> str:
    """Return the tally, then the best gain and the worst. `case` gives the words that name a row."""
    best, worst = extremes(rows)
    return f"{tally(rows)}. At best it {effect(best)}, {case(best)}. At worst it {effect(worst)}, {case(worst)}."


def _for_budget(row: Any) -> str:
    return f"for {_budget(row)}"


def _budget(row: Any) -> Budget:
    return Budget(row.planner, row.horizon, row.effort)


def _forward(frontier: pd.DataFrame) -> list[str]:
    searches = frontier[(frontier["bias"] == 1) & (frontier["planner"] != "Planner")]
    by_world = searches.groupby("world", sort=False)
    return [f"In {world}, bias 1 {overview(rows, _for_budget)}" for world, rows in by_world]


def _frontier(frontier: pd.DataFrame) -> list[str]:
    found = []
    for world, limit in ((world, limit) for world in (PAPER, SAMPLED) for limit in (100, 1000)):
        rows = frontier[(frontier["world"] == world) & (frontier["cost"] <= limit)].sort_values("share")
        best: list[Any] = [list(rows[rows["bias"] == bias].itertuples())[-1] for bias in (0, 1)]
        spelt = [f"{it.share:.4f} ({it.share_low:.4f} to {it.share_high:.4f}), by {_budget(it)}" for it in best]
        found.append(
            f"In {world}, for a cost up to {limit:,}, the best realist earns {spelt[0]}. With bias 1: {spelt[1]}."
        )
    return found


def _best(table: pd.DataFrame) -> list[str]:
    found = []
    for planner, rows in table.groupby("planner", sort=False):
        best, _ = extremes(rows)
        found.append(
            f"For {planner}, the chosen bias runs from {rows['best_bias'].min():g} to {rows['best_bias'].max():g}."
            f" It {tally(rows)}. With bias {best.best_bias:g}, {best.budget} {effect(best)}."
        )
    return found


def _maps(table: pd.DataFrame, by: str, axes: list[str]) -> list[str]:
    def place(row: Any) -> str:
        return "with " + " and ".join(f"{axis} {getattr(row, axis):g}" for axis in axes)

    return [f"For {name}, bias 1 {overview(rows, place)}" for name, rows in table.groupby(by, sort=False)]


def _knowledge(table: pd.DataFrame) -> list[str]:
    return [
        f"With {knows}, bias 1 " + "; ".join(f"{effect(row)} for {row.budget!s}" for row in rows.itertuples()) + "."
        for knows, rows in table.groupby("knows", sort=False)
    ]


def _leaf(table: pd.DataFrame) -> list[str]:
    return [
        f"In {world}, against {rival}, a realistic {planner} with the leaf 'stay' {overview(rows, _for_budget)}"
        for (world, rival, planner), rows in table.groupby(["world", "rival", "planner"])
    ]


def _noise(table: pd.DataFrame) -> list[str]:
    found = []
    for (world, horizon), rows in table.groupby(["world", "horizon"], sort=False):
        noise, optimism, _ = rows.itertuples()
        found.append(
            f"In {world} at horizon {horizon}, one sample in place of an exact plan {effect(noise)},"
            f" and bias 1 {effect(optimism)}."
        )
    return found
