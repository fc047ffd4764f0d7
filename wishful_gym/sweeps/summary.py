"""From the samples of cells to a table, and to the figures that a sweep draws of it."""

import itertools
import math
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from wishful_gym.core.checks import Floats
from wishful_gym.output.tables import interval_columns
from wishful_gym.simulation.result import Estimate
from wishful_gym.sweeps.cells import MEASURES, Cell, Outcome, Score, Setting, names
from wishful_gym.sweeps.grid import Grid, unbiased_values
from wishful_gym.sweeps.spec import Entry

WITH_INTERVAL = ("return", "gain")
Row = dict[str, object]
MOST_LINES = 12


def pooled(trainings: list[Score]) -> Score:
    """Return the score of an agent whose samples are its independent trainings."""
    samples = {name: np.concatenate([one.samples[name] for one in trainings]) for name in trainings[0].samples}
    return Score(samples, trainings[0].facts | {"errors": {}})


def measures(score: Score) -> dict[str, object]:
    row = {"method": score.facts["method"], "n": max(map(len, score.samples.values()))}
    for name in MEASURES:
        if name in score.samples:
            row |= _columns(name, _estimate(name, score.samples[name], score))
    if (optimum := score.facts["optimum"]) is not None:
        row |= {"optimum": optimum, "gap": optimum - row["return"]}
    if score.facts.get("cost") is not None:
        row["cost"] = score.facts["cost"]
    if "timesteps" in score.facts:
        row["timesteps"] = score.facts["timesteps"]
    return row


def gains(score: Score, baseline: Score) -> dict[str, float]:
    """Return the differences from a baseline in return and in share: paired, where samples correspond."""
    row: dict[str, float] = {}
    for name, measure in (("gain", "return"), ("share_gain", "share")):
        own, other = score.samples[measure], baseline.samples[measure]
        if score.facts.get("markets", 1) > 1:  # one of the two may have been run in only the first markets
            own, other = own[: len(other)], other[: len(own)]
        if score is baseline:
            difference = Estimate(0.0, 0.0, len(own))
        elif len(own) == len(other) > 1:
            difference = Estimate.of(own - other)
        else:
            first, second = _estimate(measure, own, score), _estimate(measure, other, baseline)
            count = min((one.count for one in (first, second) if one.standard_error), default=1)
            error = math.hypot(first.standard_error, second.standard_error)
            difference = Estimate(first.mean - second.mean, error, count)
        row |= _columns(name, difference)
    return row


def _estimate(name: str, samples: Floats, score: Score) -> Estimate:
    """Return a measure's mean, with the error that its cell knows, or else with that of its samples."""
    estimate, known = Estimate.of(samples), score.facts.get("errors", {}).get(name)
    return Estimate(estimate.mean, *known) if known else estimate


def _columns(name: str, estimate: Estimate) -> dict[str, float]:
    if math.isnan(estimate.mean):
        return {}
    columns = {name: estimate.mean, f"{name}_se": estimate.standard_error}
    if name in WITH_INTERVAL:
        columns |= interval_columns(name, estimate.mean, *estimate.interval)
    return columns


def tabulate(
    grid: Grid, outcomes: Iterator[tuple[Cell, Outcome]], keep_samples: bool
) -> tuple[pd.DataFrame, pd.DataFrame, dict[str, Exception]]:
    """Return a row for each agent in each world, a row for each training, and the error of each failed cell.

    Outcomes must come world by world, baselines first.
    """
    rows: list[Row] = []
    trainings: list[Row] = []
    failures: dict[str, Exception] = {}
    baselines = set(grid.baselines.values())
    naming_columns = dict.fromkeys(["world", "agent"])  # a set that keeps its order
    for world, in_world in itertools.groupby(outcomes, lambda pair: pair[0].world):
        baseline_scores: dict[Setting, Score] = {}
        row_of: dict[Setting, Row] = {}
        for agent, of_agent in itertools.groupby(in_world, lambda pair: pair[0].agent):
            found = list(of_agent)
            scores = [(cell, outcome) for cell, outcome in found if isinstance(outcome, Score)]
            errors = {str(cell): outcome for cell, outcome in found if isinstance(outcome, Exception)}
            failures |= errors
            if agent.is_trained:
                trainings += [_training_row(cell, score) for cell, score in scores]
            if errors:
                continue
            score = pooled([score for _, score in scores]) if agent.is_trained else scores[0][1]
            if agent in baselines:
                baseline_scores[agent] = score

            row = names(world, agent)
            naming_columns |= dict.fromkeys(row)
            row |= measures(score)
            baseline = grid.baselines.get(agent)
            if baseline in baseline_scores:
                row["baseline"] = str(baseline)
                row.update(gains(score, baseline_scores[baseline]))
            if keep_samples:
                policies = [one.facts["policy"] for _, one in scores if "policy" in one.facts]
                row["samples"] = {**score.samples, "policy": policies} if policies else dict(score.samples)
            row_of[agent] = row
        rows += [row_of[agent] for agent in grid.agents if agent in row_of]  # in the spec's order again

    table = pd.DataFrame(rows)
    first = [name for name in naming_columns if name in table]
    rest = [name for name in table if name not in naming_columns]
    return table[[*first, *rest]], pd.DataFrame(trainings), failures


def _training_row(cell: Cell, score: Score) -> Row:
    means = {name: values[0] for name, values in score.samples.items()}
    facts = {name: score.facts[name] for name in ("timesteps", "settings")}
    return names(cell.world, cell.agent) | {"seed": cell.seed + cell.training} | means | facts


def draw(grid: Grid, table: pd.DataFrame, folder: Path) -> None:
    """Draw returns along one varied parameter, and gains over two, if the sweep is small enough to read."""
    of_agents = _varied(grid.spec.agents, "agent", table)
    of_worlds = _varied(grid.spec.worlds, "world", table)
    numeric = [name for name in of_agents + of_worlds if pd.api.types.is_numeric_dtype(table[name])]
    if not numeric:
        return
    from wishful_gym.output import plots

    declared = [getattr(agent.kind, "plotted_along", None) for agent in grid.agents]
    x = next((name for name in numeric if name in declared), numeric[-1])
    rows = table[table[x].notna()]
    rows = rows.assign(
        line=_describe(rows, ["agent", *of_agents], [x]), panel=_describe(rows, ["world", *of_worlds], [x])
    )
    readable = rows["line"].nunique() <= MOST_LINES and rows["panel"].nunique() <= plots.MOST_PANELS
    if readable and not rows.duplicated([x, "line", "panel"]).any():
        plots.save(plots.lines(rows, x, line="line", panel="panel", labels={"line": ""}), folder / "returns")

    others = [name for name in of_agents + of_worlds if name != x]
    if others and "gain" in rows:
        y = next((name for name in unbiased_values(grid.agents) if name in others), others[0])
        rows = rows[rows[y].notna() & rows["gain"].notna()]
        rows = rows.assign(panel=_describe(rows, ["world", *of_worlds, "agent", *of_agents], [x, y]))
        if 0 < rows["panel"].nunique() <= plots.MOST_PANELS and not rows.duplicated([x, y, "panel"]).any():
            plots.save(plots.heat_map(rows, x, y, panel="panel"), folder / "gains")


def _varied(entries: Sequence[Entry], owner: str, table: pd.DataFrame) -> list[str]:
    """Return the columns that the entries vary. A keyword whose name was taken has its owner's as a prefix."""
    columns = []
    for entry in entries:
        for name in entry.vary:
            column = f"{owner}_{name}" if f"{owner}_{name}" in table else name
            if column in table and column not in columns:
                columns.append(column)
    return columns


def _describe(rows: pd.DataFrame, columns: list[str], leaving_out: list[str]) -> list[str]:
    """Name each row by those of the columns that tell rows apart, or else by the first."""
    telling = [name for name in columns if name not in leaving_out and rows[name].nunique(dropna=False) > 1]

    def words(name: str, value: object) -> str:
        text = f"{value:g}" if isinstance(value, float) else str(value)
        return text if name in ("world", "agent") else f"{name} {text}"

    records = rows[telling or columns[:1]].to_dict("records")
    return [", ".join(words(str(name), it) for name, it in row.items() if not pd.isna(it)) for row in records]
