"""Which model is better, and how surely."""

import math
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import integrate, special

from wishful_gym.checks import Floats
from wishful_gym.fitting.estimates import Estimates
from wishful_gym.fitting.surface import SAME

CHANCE = "chance"
CLEAR, LIKELY = 4, 2  # standard errors
SURE = 0.95


class Selection(NamedTuple):
    frequencies: Floats
    """The share of the population that each model is expected to describe."""
    exceedance: Floats
    """The probability that each is the most frequent."""
    omnibus_risk: float
    """The probability that all are equally frequent."""

    @property
    def protected_exceedance(self) -> Floats:
        return (1 - self.omnibus_risk) * self.exceedance + self.omnibus_risk / len(self.exceedance)


def select_models(log_evidence: Floats) -> Selection:
    """Random-effects model selection (Stephan et al., 2009; Rigoux et al., 2014), from shape (people, models).

    The models' frequencies have a flat Dirichlet prior, and a posterior that is found by variational Bayes.
    """
    people, models = log_evidence.shape
    logs = np.maximum(log_evidence, -1e30)  # a person whom no model can explain then counts for none
    logs = logs - logs.max(axis=1, keepdims=True)
    counts = np.ones(models)
    for _ in range(10_000):
        shares = special.softmax(logs + special.digamma(counts), axis=1)
        counts, before = 1 + shares.sum(axis=0), counts
        if np.abs(counts - before).max() < 1e-9:
            break
    log_beta = special.gammaln(counts).sum() - special.gammaln(counts.sum())
    free_energy = (shares * logs + special.entr(shares)).sum() + log_beta + special.gammaln(models)
    if_equal = special.logsumexp(logs, axis=1).sum() - people * math.log(models)
    exceedance = np.array([_chance_of_most(counts, model) for model in range(models)])
    return Selection(counts / counts.sum(), exceedance, float(special.expit(if_equal - free_energy)))


def _chance_of_most(counts: Floats, model: int) -> float:
    """A Dirichlet draw is a set of Gamma draws over their sum, so integrate over the quantiles of this one's."""

    def others_are_smaller(quantile: float) -> float:
        return float(special.gammainc(np.delete(counts, model), special.gammaincinv(counts[model], quantile)).prod())

    return float(integrate.quad(others_are_smaller, 0, 1, epsabs=1e-6, full_output=1)[0])


def evidence_of(fits: list[Estimates]) -> pd.DataFrame:
    return pd.DataFrame({fit.label: fit.log_evidence for fit in fits}).rename_axis("subject")


def share_of_wins(log_evidence: pd.DataFrame) -> pd.DataFrame:
    """Return 1 for each subject's best model and 0 for the others, shared out where they tie."""
    is_best = log_evidence.ge(log_evidence.max(axis=1) - SAME / 2, axis=0)
    return is_best.div(is_best.sum(axis=1), axis=0)


def by_person(fit: Estimates, column: str) -> "pd.Series[float]":
    return fit.table.groupby("subject", sort=False)[column].sum(min_count=1)


def compare(fits: list[Estimates]) -> pd.DataFrame:
    """Return a row for each model and for chance, the best first. People are the unit of the standard errors."""
    evidence = evidence_of(fits)
    with_chance = evidence.assign(**{CHANCE: by_person(fits[0], "chance_log_likelihood")})
    held_out = pd.DataFrame({fit.label: by_person(fit, "held_out_log_likelihood") for fit in fits})
    held_out = held_out.assign(**{CHANCE: by_person(fits[0], "held_out_chance_log_likelihood")}).dropna()

    name, scores = ("held_out_log_likelihood", held_out) if len(held_out) else ("log_evidence", with_chance)
    gaps = scores.sub(scores[scores.sum().idxmax()], axis=0)
    table = pd.DataFrame({name: scores.sum(), "difference": gaps.sum()})
    table["difference_se"] = gaps.where(np.isfinite(gaps)).std(skipna=False) * math.sqrt(len(gaps))
    table["log_evidence"] = with_chance.sum()
    if len(fits) > 1:
        selection = select_models(evidence.to_numpy())
        table["frequency"] = pd.Series(selection.frequencies, evidence.columns)
        table["exceedance"] = pd.Series(selection.exceedance, evidence.columns)
        table["protected_exceedance"] = pd.Series(selection.protected_exceedance, evidence.columns)
    return table.sort_values(name, ascending=False, kind="stable").rename_axis("agent").reset_index()


def verdict(comparison: pd.DataFrame) -> list[str]:
    """Return sentences that say which model won, and how surely."""
    first, second = comparison.iloc[0], comparison.iloc[1]
    gap, error = -second["difference"], second["difference_se"]
    is_held_out = "held_out_log_likelihood" in comparison
    wins = "predicts held-out choices best" if is_held_out else "has the highest evidence"
    if math.isinf(gap):
        sureness = f"{second['agent']} gives some choices probability 0"
    elif math.isnan(error):
        sureness = f"it leads {second['agent']} by {gap:,.1f} log units, but one participant gives no standard error"
    else:
        grade = "clearly" if gap > CLEAR * error else "probably" if gap > LIKELY * error else "not reliably"
        sureness = f"it is {grade} better than {second['agent']}, by {gap:,.1f} log units (standard error {error:,.1f})"
    sentences = [f"{first['agent']} {wins}: {sureness}."]
    if "protected_exceedance" in comparison:
        top = comparison.iloc[int(comparison["protected_exceedance"].argmax())]
        grade = "is the most frequent" if top["protected_exceedance"] > SURE else "may be the most frequent"
        sentences.append(
            f"If people differ in their model, {top['agent']} {grade}: it describes about"
            f" {top['frequency']:.0%} of them, with a protected exceedance probability of"
            f" {top['protected_exceedance']:.3f}."
        )
    return sentences
