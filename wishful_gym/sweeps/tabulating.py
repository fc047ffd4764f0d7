"""From a stream of outcomes to a sweep's tables."""

import itertools
from collections.abc import Iterator

import pandas as pd

from wishful_gym.sweeps import summary
from wishful_gym.sweeps.cells import Cell, Outcome
from wishful_gym.sweeps.plan import Plan
from wishful_gym.sweeps.settings import Setting
from wishful_gym.sweeps.summary import Score

Row = dict[str, object]


def tabulate(
    plan: Plan, outcomes: Iterator[tuple[Cell, Outcome]], keep_samples: bool
) -> tuple[pd.DataFrame, pd.DataFrame, dict[str, Exception]]:
    """Return a row for each agent in each world, a row for each training, and the error of each failed cell.

    Outcomes must come world by world, baselines first.
    """
    rows: list[Row] = []
    trainings: list[Row] = []
    failures: dict[str, Exception] = {}
    baselines = set(plan.baselines.values())
    naming_columns = dict.fromkeys(["world", "agent"])  # a set that keeps its order
    for world, in_world in itertools.groupby(outcomes, lambda pair: pair[0].world):
        baseline_scores: dict[Setting, Score] = {}
        row_of: dict[Setting, Row] = {}
        for agent, of_agent in itertools.groupby(in_world, lambda pair: pair[0].agent):
            scores, errors = _sorted_out(of_agent)
            failures |= errors
            if agent.is_trained:
                trainings += [_training_row(cell, score) for cell, score in scores]
            if errors:
                continue
            score = summary.pooled([score for _, score in scores]) if agent.is_trained else scores[0][1]
            if agent in baselines:
                baseline_scores[agent] = score

            names = summary.names(world, agent)
            naming_columns |= dict.fromkeys(names)
            row = names | summary.measures(score)
            baseline = plan.baselines.get(agent)
            if baseline in baseline_scores:
                row["baseline"] = str(baseline)
                row.update(summary.gains(score, baseline_scores[baseline]))
            if keep_samples:
                policies = [one.facts["policy"] for _, one in scores if "policy" in one.facts]
                row["samples"] = {**score.samples, "policy": policies} if policies else dict(score.samples)
            row_of[agent] = row
        rows += [row_of[agent] for agent in plan.agents if agent in row_of]  # in the spec's order again

    table = pd.DataFrame(rows)
    first = [name for name in naming_columns if name in table]
    rest = [name for name in table if name not in naming_columns]
    return table[[*first, *rest]], pd.DataFrame(trainings), failures


def _sorted_out(outcomes: Iterator[tuple[Cell, Outcome]]) -> tuple[list[tuple[Cell, Score]], dict[str, Exception]]:
    scores, errors = [], {}
    for cell, outcome in outcomes:
        if isinstance(outcome, Score):
            scores.append((cell, outcome))
        else:
            errors[str(cell)] = outcome
    return scores, errors


def _training_row(cell: Cell, score: Score) -> Row:
    measures = {name: values[0] for name, values in score.samples.items()}
    facts = {name: score.facts[name] for name in ("timesteps", "settings")}
    return summary.names(cell.world, cell.agent) | {"seed": cell.seed + cell.training} | measures | facts
