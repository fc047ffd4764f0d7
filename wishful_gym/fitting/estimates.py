"""What each method of fitting gives for one model, and the table of scores that is made from it."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from wishful_gym.core.checks import Floats
from wishful_gym.core.flags import for_caller
from wishful_gym.fitting.bayes.evidence import Evidence, first_held_out
from wishful_gym.fitting.bayes.posterior import Posterior
from wishful_gym.fitting.bayes.sampler import Draws
from wishful_gym.fitting.likelihood.models import PointEstimate
from wishful_gym.fitting.likelihood.stepwise import ByRow, Likelihood, log_likelihoods
from wishful_gym.fitting.mle.objective import SAME

CAUTIONS = {
    "on_plateau": "is left empty, since many values fit equally well,",
    "at_bound": "is at a bound",
    "trades_off": "trades off with other parameters",
}


class Drawn(NamedTuple):
    """Everyone's parameters."""

    values: list[dict[str, float]]
    by_row: ByRow
    chain_and_draw: tuple[int, int] = (0, 0)


@dataclass(frozen=True)
class Estimates:
    """Each list has an item for each entry of `by_subject`."""

    evidence: Evidence
    found: list[PointEstimate]
    posterior: Posterior | None = None

    @property
    def likelihood(self) -> Likelihood:
        return self.evidence.likelihood

    @property
    def label(self) -> str:
        return self.likelihood.model.label

    @property
    def has_converged(self) -> bool:
        return not (self.posterior and self.posterior.diagnosis) or self.posterior.diagnosis.has_converged

    @cached_property
    def warnings(self) -> list[str]:
        """What must be read before any result."""
        found = []
        if self.posterior and not self.has_converged:
            advice = for_caller("Raise --most-draws or fix a parameter that the data say little about.")
            found.append(f"NOT CONVERGED: do not rely on {self.label}. {self.posterior.diagnosis}. {advice}")
        for name, span in self.likelihood.model.free.items():
            for side, end in enumerate((span.low, span.high)):
                if end in span.imposed and (count := self._count_pressing(name, side)):
                    found.append(
                        f"RANGE BINDS: under {self.label}, {count:,} of {len(self.found):,} participants press against"
                        f" the {('lower', 'upper')[side]} end of the range of {name}, {end:g}."
                        " That can bias every estimate and the verdict, so widen the range."
                    )
        return found

    def _count_pressing(self, name: str, side: int) -> int:
        """Count those who lie near this end of the range, and whose likelihood still rises as it gets there."""
        likelihood, free = self.likelihood, self.likelihood.model.free
        span, axis = free[name], list(free).index(name)
        near, inner = (span.for_population().at(abs(side - it)) for it in (0.1, 0.2))
        values = np.array([list(it.values.values()) for it in self.found], float)
        if self.posterior:
            subjects = np.flatnonzero(values[:, axis] >= near if side else values[:, axis] <= near)
        else:
            subjects = np.flatnonzero([name in it.columns["at_bound"].split() for it in self.found])
            subjects = subjects[values[subjects, axis] >= inner if side else values[subjects, axis] <= inner]
        at_end, inside = values[subjects], values[subjects]
        inside[:, axis] = inner
        if self.posterior:
            at_end[:, axis] = (span.low, span.high)[side]
        return int((likelihood.losses(at_end, subjects) < likelihood.losses(inside, subjects) - SAME).sum())

    @property
    def cautions(self) -> list[str]:
        """A sentence for each kind of flag that any estimate has."""
        found = []
        if impossible := self.table["impossible_choices"].sum():
            advice = for_caller("let it slip, with --free=slip")
            found.append(f"{self.label} gives {impossible:,} choices probability 0: {advice}.")
        for flag, words in CAUTIONS.items():
            counts = self.table.get(flag, pd.Series([""])).str.split().explode().value_counts()
            found += [f"{self.label}: {name} {words} for {n} of {len(self.found)}." for name, n in counts.items()]
        return found

    @cached_property
    def population(self) -> Posterior:
        """The sampler's posterior, or else the approximation on which the evidence rests."""
        evidence, nobody = self.evidence, np.zeros(0)
        return self.posterior or Posterior(evidence, [Draws(it[:, None], nobody) for it in evidence.population_draws])

    @cached_property
    def by_row(self) -> ByRow:
        return self.posterior.by_row() if self.posterior else {}

    @cached_property
    def probabilities(self) -> list[Floats]:
        if self.by_row:
            return [self.likelihood.stepped(it.values, subject, self.by_row) for subject, it in enumerate(self.found)]
        return [self.likelihood.probabilities(found.values, subject) for subject, found in enumerate(self.found)]

    def held(self, subject: int) -> dict[str, Any]:
        return self.likelihood.model.held(self.likelihood.data.first_env(subject), self.likelihood.data.has_next_states)

    def draw(self, rng: np.random.Generator) -> Drawn:
        """Return one draw from the posterior, or else the estimates."""
        if self.posterior is None:
            return Drawn([found.values for found in self.found], {})
        values = self.posterior.values
        which = int(rng.integers(len(values))), int(rng.integers(values.shape[1]))
        return Drawn(list(map(self.likelihood.model.named, values[which])), self.posterior.by_row(which), which)

    @cached_property
    def table(self) -> pd.DataFrame:
        likelihood, rows = self.likelihood, []
        held = {subject: self.held(subject) for subject in set(likelihood.world_index)}
        for subject, choices in enumerate(likelihood.people):
            logs, trials = log_likelihoods(self.probabilities[subject], choices), int(choices["is_scored"].sum())
            # The criteria count parameters, which means nothing where a population holds them together.
            count, deviance = len(likelihood.model.free), math.nan if self.posterior else -2 * logs.sum()
            scores = {
                "agent": self.label,
                "trials": trials,
                "parameters": count,
                "log_likelihood": logs.sum(),
                "aic": deviance + 2 * count,
                "bic": deviance + count * math.log(trials),
                "chance_log_likelihood": likelihood.data.guesses(choices).sum(),
                "impossible_choices": int(np.isinf(logs).sum()),
            }
            rows.append(scores | held[likelihood.world_index[subject]] | self.found[subject].columns)
        return pd.concat([likelihood.data.subjects(), pd.DataFrame(rows)], axis=1)

    @cached_property
    def held_out(self) -> pd.DataFrame:
        """The rows of `table`, with the scores of the later choices."""
        data, share, logs = self.likelihood.data, self.evidence.settings.held_out, self.evidence.held_out
        later = [choices[first_held_out(choices, share) :] for choices in self.likelihood.people]
        return data.subjects().assign(
            agent=self.label,
            held_out_trials=[int(choices["is_scored"].sum()) for choices in later],
            held_out_log_likelihood=logs,
            held_out_chance_log_likelihood=np.where(np.isnan(logs), np.nan, [data.guesses(it).sum() for it in later]),
        )

    @property
    def log_evidence(self) -> "pd.Series[float]":
        return pd.Series(self.evidence.log_evidence, self.likelihood.data.subjects()["subject"].unique())
