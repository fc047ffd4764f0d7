"""A quick test of effects: each person's posterior in a population without them, and a regression across people.

Posterior means shrink towards the population's, and more so where choices say less, which a paired test would take for
an effect. So the population is fitted to the choices, and the regression is a Newton step on all its means, in which
each person weighs as much as their choices inform. That makes it a score test, with the jackknife's standard errors.
Where people are measured exactly, it is the paired t-test.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import stats
from threadpoolctl import threadpool_limits

from wishful_gym.catalog.loading import one_call
from wishful_gym.core import checks
from wishful_gym.core.checks import Floats
from wishful_gym.core.flags import naming_keywords
from wishful_gym.core.storage import PathLike
from wishful_gym.fitting.bayes import hierarchical, marginal
from wishful_gym.fitting.bayes.design import Design
from wishful_gym.fitting.bayes.evidence import Evidence, Settings
from wishful_gym.fitting.bayes.hierarchy import Hierarchy, Normal
from wishful_gym.fitting.bayes.posterior import values_at
from wishful_gym.fitting.likelihood.formulas import columns_in
from wishful_gym.fitting.likelihood.models import Free, Model, effects_for, models_for, parse_agents
from wishful_gym.fitting.likelihood.resolving import likelihood_of, trials_for
from wishful_gym.trials.io.description import described
from wishful_gym.trials.io.sheet import Source
from wishful_gym.trials.reading.worlds import Worlds
from wishful_gym.trials.trials import Trials

LEAST_SD = 0.1  # of the population on x; below it, sampling error would swamp what a person says about the mean
REAL_EFFORT = 8  # times the points that a simulated person gets, so that the seed does not decide a real verdict


class Posteriors(NamedTuple):
    """Each person's posterior, as points x of shape (people, points, coefficients) and their weights."""

    design: Design
    hierarchy: Hierarchy
    prior: Normal
    x: Floats
    weights: Floats

    def contributions(self) -> tuple[Floats, Floats]:
        """Return each person's score and information for the fixed effects."""
        z = self.prior.noise(self.x)
        means = np.einsum("pk,pkc->pc", self.weights, z)
        covariances = (self.weights[..., None] * z).mT @ z - means[:, :, None] * means[:, None]
        # A posterior that is wider than the prior holds no information, rather than less than none.
        variances, axes = np.linalg.eigh(covariances)
        information = (axes * (1 - variances).clip(0)[:, None]) @ axes.mT
        shifts = self.hierarchy.between[..., None] * self.hierarchy.owned / self.prior.sds
        return (shifts @ means[..., None])[..., 0], shifts @ information @ shifts.mT

    def degrees_lost(self, contrast: Floats) -> int:
        """Return how many fixed effects share the coefficient that this contrast is about."""
        owners = self.design.owners
        return int((owners == owners[np.abs(contrast).argmax()]).sum())


def first_stage(model: Model, data: Trials, rng: np.random.Generator, effort: int = 1, fits: bool = True) -> Posteriors:
    """Unless it `fits` the population, x is a standard normal."""
    evidence = Evidence(likelihood_of(model, data), Settings(), design := Design(model, data))
    hierarchical.check_effects(evidence)
    hierarchy = evidence.populations[0].hierarchy({})
    limits = np.zeros((2, len(hierarchy.owners)))
    if fits:
        limits[:, : design.plain], limits[:, hierarchy.sigmas] = [[-np.inf], [np.inf]], [[np.log(LEAST_SD)], [np.inf]]
    with threadpool_limits(1, "blas"):
        found = marginal.of_each_person(evidence.populations[0], hierarchy, limits, effort, rng)
    return Posteriors(design, hierarchy, *found)


def second_stage(scores: Floats, information: Floats) -> tuple[Floats, Floats]:
    """Return the step of the fixed effects, and its covariance."""
    people, size = scores.shape
    # The identity stands for the priors of a hierarchical fit, and steadies what the choices say nothing about.
    score, total = scores.sum(axis=0), information.sum(axis=0) + np.eye(size)
    without_each = np.linalg.solve(total - information, (score - scores)[..., None])[..., 0]
    gaps = without_each - without_each.mean(axis=0)
    return np.linalg.solve(total, score), gaps.T @ gaps * (people - 1) / people


@naming_keywords()
def two_stage_test(
    trials: Source | Trials,
    agent: str | type,
    *,
    effects: Mapping[str, str],
    people: Source | None = None,
    fixed: Mapping[str, Any] | None = None,
    free: Free = (),
    env: Worlds = None,
    task: PathLike | None = None,
    seed: int = 0,
    **description: Any,
) -> pd.DataFrame:
    """Test effects on parameters in seconds, as `power` does. Return a row for each, with its two-sided `p_value`.

    The arguments are those of `fit`. As there, `estimate` and its 95% interval are on the scale of x, and `change` is
    in the parameter's own units.
    """
    with one_call():
        parsed = parse_agents([agent])
        formulas = effects_for(parsed, effects)
        data = trials_for(parsed, trials, described(task, description), env, columns_in(*formulas), people)
    if data.groups or not formulas[0]:
        raise ValueError("name what to test in `effects`, as in {'bias': 'length'}, and not in `group`")
    (model,) = models_for(parsed, fixed or {}, free, data, formulas)
    model.check_defaults(data)
    rng = np.random.default_rng(checks.whole("seed", seed))
    found = first_stage(model, data, rng, REAL_EFFORT)
    step, covariance = second_stage(*found.contributions())
    beta, rows = found.prior.theta[: len(step)] + step, []
    for name, title, places, signs in found.design.contrasts(model.effects):
        axis, loadings = found.design.parameters.index(name), found.design.loadings(found.design.fixed, places)
        contrast = signs @ loadings[..., axis]
        lost = found.degrees_lost(contrast)
        degrees = checks.whole("the number of participants", len(found.x), lost + 2) - lost
        estimate, error = contrast @ beta, np.sqrt(contrast @ covariance @ contrast)
        low, high = stats.t.interval(0.95, degrees, estimate, error)
        change = values_at(model.for_population(), beta @ loadings)[:, axis] @ signs
        rows.append([name, title, estimate, low, high, 2 * stats.t.sf(abs(estimate) / error, degrees), change])
    return pd.DataFrame(rows, columns=["parameter", "term", "estimate", "low", "high", "p_value", "change"])
