"""Fitting everyone together, as draws from a population."""

import numpy as np
from threadpoolctl import threadpool_limits

from wishful_gym.core import checks
from wishful_gym.core.checks import Floats
from wishful_gym.fitting.bayes import convergence
from wishful_gym.fitting.bayes.design import ENTRY
from wishful_gym.fitting.bayes.evidence import Evidence
from wishful_gym.fitting.bayes.posterior import Posterior
from wishful_gym.fitting.bayes.sampler import CHAINS, Draws, Sampler
from wishful_gym.fitting.likelihood.resolving import refuse_change_within_blocks
from wishful_gym.output.messages import Progress

MOST_CORRELATED = 20


def check(evidence: Evidence) -> None:
    """Refuse a model that cannot be sampled."""
    likelihood, design = evidence.likelihood, evidence.design
    each = len(likelihood.model.free) + len(design.coefficients) - design.plain
    size = 40 * convergence.MOST_KEPT * CHAINS * len(likelihood.people) * each
    checks.fits_in_memory(f"the draws of {len(likelihood.people):,} participants", size)
    check_effects(evidence)
    lost = likelihood.data.subjects()["subject"].unique()[np.isinf(evidence.log_evidence)]
    if len(lost):
        others = f" and of {len(lost) - 1:,} more" if len(lost) > 1 else ""
        raise ValueError(
            f"under {likelihood.model.label}, some choices of participant {lost[0]!r}{others} are impossible"
            " at every value that was tried: let the agent slip, with --free=slip"
        )


def check_effects(evidence: Evidence) -> None:
    model, data, design = evidence.likelihood.model, evidence.likelihood.data, evidence.design
    groups = [f" in the group {it!r}" for it in data.groups] if len(evidence.populations) > 1 else [""]
    for population, where in zip(evidence.populations, groups, strict=True):
        design.check_rank(design.cells[design.cells[ENTRY].isin(population.entries)], where)
        if model.correlated:
            count = checks.number("the number of correlated coefficients", len(design.coefficients), 1, MOST_CORRELATED)
            if len(population.people) < count + 2:
                raise ValueError(f"{count:g} correlated coefficients need at least {count + 2:g} participants{where}")
    steps = data.steps
    cells, carries_on = design.cell_of_row[steps["row"]], ~steps["starts_block"][1:]
    for name in design.varying:
        weights = design.loadings(design.coefficients, design.cells)[..., design.parameters.index(name)]
        if np.diff(weights[cells], axis=0)[carries_on].any():
            refuse_change_within_blocks(model, data, name)


def sample_posterior(evidence: Evidence, progress: Progress) -> Posterior:
    """Each chain starts at a draw from the approximation on which the evidence rests."""
    samplers, generators = [], np.random.default_rng(evidence.settings.seed).spawn(len(evidence.populations))
    for population, marginal, rng in zip(evidence.populations, evidence.marginals, generators, strict=True):
        start = Draws(marginal.draw(rng, CHAINS), marginal.resample(rng, CHAINS))
        samplers.append(Sampler(population.likelihood_of, start, marginal.hierarchy, rng))
        samplers[-1].centred_update()

    def quantities(draws: list[Draws]) -> Floats:
        so_far = Posterior(evidence, draws)
        parts = [own.theta.swapaxes(0, 1) for own in draws] + [so_far.medians, so_far.values]
        parts += [own.x[..., evidence.design.plain :].transpose(2, 0, 1, 3) for own in draws]
        if so_far.groups:
            parts += [so_far.mu, so_far.sigma, np.diff(so_far.mu, axis=2)]
        return np.concatenate([part.reshape(*part.shape[:2], -1) for part in parts], axis=-1)

    with threadpool_limits(1, "blas"):
        convergence.warm_up(samplers, progress)
        return Posterior(evidence, *convergence.sample(samplers, quantities, evidence.settings.most_draws, progress))
