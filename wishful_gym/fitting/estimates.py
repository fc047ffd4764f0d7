"""What each method of fitting gives for one model, and the table of scores that is made from it."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from wishful_gym.checks import Floats
from wishful_gym.fitting.likelihoods import FLOOR, Likelihood, log_likelihoods
from wishful_gym.fitting.posterior import Posterior
from wishful_gym.fitting.sampler import Prior
from wishful_gym.fitting.surface import Found

Progress = Callable[[float], None]  # is told the share of the work that is done
METHODS = ("maximum_likelihood", "hierarchical")


@dataclass(frozen=True)
class Settings:
    """The keywords of `fit` that say how it fits."""

    method: str = METHODS[0]
    starts: int = 10
    held_out: float = 0.0
    seed: int = 0
    priors: dict[str, Prior] = field(default_factory=dict)
    most_draws: int = 10_000


@dataclass(frozen=True)
class Estimates:
    """Each list has an item for each entry of `by_subject`."""

    likelihood: Likelihood
    found: list[Found]
    held_out: float
    forecasts: Floats
    """The log-likelihood of the held-out choices, under a fit to the earlier ones."""
    posterior: Posterior | None = None

    @property
    def label(self) -> str:
        return self.likelihood.model.label

    @property
    def warnings(self) -> list[str]:
        if self.posterior is None:
            return []
        runs = {
            self.label: self.posterior.diagnosis,
            f"the held-out score of {self.label}": self.posterior.held_out_diagnosis,
        }
        advice = "Raise --most-draws, or fix a parameter that the data say little about."
        return [
            f"NOT CONVERGED: do not rely on {it}. {run}. {advice}"
            for it, run in runs.items()
            if run and not run.has_converged
        ]

    @cached_property
    def probabilities(self) -> list[Floats]:
        return [self.likelihood.probabilities(found.values, who) for who, found in enumerate(self.found)]

    def held(self, who: int) -> dict[str, Any]:
        return self.likelihood.model.held(self.likelihood.envs[who], self.likelihood.data.has_next_states)

    def draw(self, rng: np.random.Generator) -> list[dict[str, float]]:
        """Return everyone's parameters: one draw from the posterior, or else the estimates."""
        if self.posterior is None:
            return [found.values for found in self.found]
        values = self.posterior.values
        return [
            self.likelihood.model.named(row) for row in values[rng.integers(len(values)), rng.integers(values.shape[1])]
        ]

    @cached_property
    def table(self) -> pd.DataFrame:
        likelihood, rows = self.likelihood, []
        held = {who: self.held(who) for who in set(likelihood.world_mates)}
        for who, choices in enumerate(likelihood.people):
            logs, guesses = log_likelihoods(self.probabilities[who], choices), likelihood.data.guesses(choices)
            split = first_held_out(choices, self.held_out)
            trials, later = int(choices["is_scored"].sum()), int(choices["is_scored"][split:].sum())
            # The criteria count parameters, which means nothing where a population holds them together.
            count, deviance = len(likelihood.model.free), math.nan if self.posterior else -2 * logs.sum()
            scores = {
                "agent": self.label,
                "trials": trials,
                "parameters": count,
                "log_likelihood": logs.sum(),
                "aic": deviance + 2 * count,
                "bic": deviance + count * math.log(trials),
                "chance_log_likelihood": guesses.sum(),
                "held_out_trials": later,
                "held_out_log_likelihood": self.forecasts[who] if later else math.nan,
                "held_out_chance_log_likelihood": guesses[split:].sum() if later else math.nan,
                "impossible_choices": int(np.isinf(logs).sum()),
            }
            rows.append(scores | held[likelihood.world_mates[who]] | self.found[who].columns)
        return pd.concat([likelihood.data.who(), pd.DataFrame(rows)], axis=1)

    @property
    def log_evidence(self) -> "pd.Series[float]":
        """Each person's log marginal likelihood: integrated over the population, or else minus half their BIC."""
        if self.posterior:
            return self.posterior.log_evidence
        return -self.table.groupby("subject", sort=False)["bic"].sum() / 2


def first_held_out(choices: np.ndarray, share: float) -> int:
    """Return where the last `share` of the scored choices begins. At least one comes before it."""
    scored = np.flatnonzero(choices["is_scored"])
    count = min(round(share * len(scored)), len(scored) - 1)
    return int(scored[-count]) if count else len(choices)


def before_held_out(likelihood: Likelihood, share: float) -> Likelihood:
    """Return the likelihood of everyone's earlier choices."""
    data = likelihood.data
    early = {name: choices[: first_held_out(choices, share)] for name, choices in data.by_subject.items()}
    return likelihood.on(replace(data, by_subject=early))


def forecast(whole: Likelihood, early: Likelihood, values: Floats) -> Floats:
    """Return the log-likelihood of the later choices, for values of shape (draws, people, parameters)."""
    draws, people, count = values.shape
    rows, who = values.reshape(draws * people, count), np.tile(np.arange(people), draws)
    gained = early.losses(rows, who) - whole.losses(rows, who)
    doubtful = np.flatnonzero(gained < math.log(10 * FLOOR))  # only these can hide an impossible choice
    if len(doubtful):
        gained[doubtful[np.isinf(whole.losses(rows[doubtful], who[doubtful], 0.0))]] = -np.inf
    return gained.reshape(draws, people)
