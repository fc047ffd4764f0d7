"""From a stream of outcomes to a sweep's tables."""

import itertools
from collections.abc import Iterator

import pandas as pd

from wishful_gym.sweeps import summary
from wishful_gym.sweeps.cells import Cell, Outcome
from wishful_gym.sweeps.plan import Plan
from wishful_gym.sweeps.settings import Setting
from wishful_gym.sweeps.summary import Score


def tabulate(
    plan: Plan, outcomes: Iterator[tuple[Cell, Outcome]], keep_samples: bool
) -> tuple[pd.DataFrame, pd.DataFrame, dict[str, Exception]]:
    rows, trainings = [], []
    failures: dict[str, Exception] = {}
    baselines, named = set(plan.baselines.values()), {"world": None, "agent": None}
    for world, in_world in itertools.groupby(outcomes, lambda pair: pair[0].world):
        held: dict[Setting, Score] = {}
        by_agent = {}
        for agent, group in itertools.groupby(in_world, lambda pair: pair[0].agent):
            names, pairs = summary.names(world, agent), list(group)
            scores = [outcome for _, outcome in pairs if isinstance(outcome, Score)]
            failures |= {str(cell): outcome for cell, outcome in pairs if isinstance(outcome, Exception)}
            for cell, outcome in pairs if agent.is_trained else ():
                if isinstance(outcome, Score):
                    own = {name: values[0] for name, values in outcome.samples.items()}
                    facts = {name: outcome.facts[name] for name in ("timesteps", "settings")}
                    trainings.append(names | {"seed": cell.seed + cell.training} | own | facts)
            if len(scores) < len(pairs):
                continue
            score = summary.pooled(scores) if agent.is_trained else scores[0]
            if agent in baselines:
                held[agent] = score
            named |= dict.fromkeys(names)
            by_agent[agent] = row = names | summary.measures(score)
            if (baseline := plan.baselines.get(agent)) in held:
                row |= {"baseline": str(baseline)} | summary.gains(score, held[baseline])
            if keep_samples:
                policies = [one.facts["policy"] for one in scores if "policy" in one.facts]
                row["samples"] = score.samples | ({"policy": policies} if policies else {})
        rows += [by_agent[agent] for agent in plan.agents if agent in by_agent]
    table = pd.DataFrame(rows)
    ordered = [name for name in named if name in table] + [name for name in table if name not in named]
    return table[ordered], pd.DataFrame(trainings), failures
