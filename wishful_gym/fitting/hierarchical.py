"""Fitting everyone together, as draws from a population."""

import math
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import logsumexp
from threadpoolctl import threadpool_limits

from wishful_gym import checks
from wishful_gym.checks import Floats
from wishful_gym.fitting import convergence
from wishful_gym.fitting.convergence import Diagnosis, Goal
from wishful_gym.fitting.estimates import Estimates, Progress, Settings, before_held_out, forecast
from wishful_gym.fitting.likelihoods import Likelihood
from wishful_gym.fitting.populations import Population, populations_in
from wishful_gym.fitting.posterior import Posterior, values_at
from wishful_gym.fitting.sampler import CHAINS, Draws, Sampler

GOAL = Goal(r_hat=1.01, ess=400)
FORECAST_GOAL = Goal(r_hat=1.05, ess=100)  # a mean over the posterior needs less than its tails do
DRAWS_IN_AN_INTEGRAL = 250  # of each chain


class Run(NamedTuple):
    populations: list[Population]
    samplers: list[Sampler]
    draws: list[Draws]
    diagnosis: Diagnosis


def estimate(likelihood: Likelihood, settings: Settings, progress: Progress) -> Estimates:
    model, data = likelihood.model, likelihood.data
    size = 40 * convergence.MOST_KEPT * CHAINS * len(likelihood.people) * len(model.free)
    checks.fits_in_memory(f"the draws of {len(likelihood.people):,} participants", size)
    share = 0.8 if settings.held_out else 1.0
    forecasts, early_diagnosis = np.full(len(likelihood.people), np.nan), None
    with threadpool_limits(1, "blas"):
        run = _sample(likelihood, settings, GOAL, lambda done: progress(share * done))
        log_evidence = _log_evidence(run)
        if settings.held_out:
            early = before_held_out(likelihood, settings.held_out)
            early_run = _sample(early, settings, FORECAST_GOAL, lambda done: progress(share + (1 - share) * done))
            forecasts, early_diagnosis = _forecasts(likelihood, early_run), early_run.diagnosis

    mu, sigma, x = _by_chain(run.populations, run.draws)
    posterior = Posterior(
        model=model,
        priors=run.populations[0].priors(settings.priors)[: len(model.free)],
        groups=data.groups,
        subjects=list(data.by_subject),
        mu=mu,
        sigma=sigma,
        values=values_at(model, x),
        log_evidence=log_evidence,
        diagnosis=run.diagnosis,
        held_out_diagnosis=early_diagnosis,
    )
    return Estimates(likelihood, posterior.people(), settings.held_out, forecasts, posterior)


def _sample(likelihood: Likelihood, settings: Settings, goal: Goal, progress: Progress) -> Run:
    populations = populations_in(likelihood)
    generators = np.random.default_rng(settings.seed).spawn(len(populations))
    samplers = [
        Sampler(population.log_likelihood, len(population.people), population.priors(settings.priors), generator)
        for population, generator in zip(populations, generators, strict=True)
    ]
    convergence.warm_up(samplers, progress)
    for population, sampler in zip(populations, samplers, strict=True):
        _refuse_impossible(population, sampler)

    def quantities(draws: list[Draws]) -> Floats:
        mu, sigma, x = _by_chain(populations, draws)
        parts = [sigma, mu, values_at(likelihood.model, mu), values_at(likelihood.model, x)]
        if mu.shape[2] > 1:
            parts += [np.diff(mu, axis=2), *(own.sigma.swapaxes(0, 1) for own in draws)]
        return np.concatenate([part.reshape(*mu.shape[:2], -1) for part in parts], axis=-1)

    return Run(populations, samplers, *convergence.sample(samplers, quantities, goal, settings.most_draws, progress))


def _by_chain(populations: list[Population], draws: list[Draws]) -> tuple[Floats, Floats, Floats]:
    """Return mu, sigma and x with the axes that `Posterior` has."""
    likelihood, pairs = populations[0].likelihood, list(zip(populations, draws, strict=True))
    mus, sigmas = zip(*(population.of_conditions(own.mu, own.sigma) for population, own in pairs), strict=True)
    x = np.empty((CHAINS, len(draws[0].x), len(likelihood.people), len(likelihood.model.free)))
    for population, own in pairs:
        x[:, :, population.entries] = np.moveaxis(population.of_entries(own.x), 2, 0)
    return np.concatenate(mus, axis=2).swapaxes(0, 1), np.concatenate(sigmas, axis=2).swapaxes(0, 1), x


def _refuse_impossible(population: Population, sampler: Sampler) -> None:
    is_impossible = np.isinf(population.log_likelihood(sampler.x, floor=0.0))
    lost = population.people[np.flatnonzero(is_impossible.all(axis=1))]
    if len(lost):
        others = f" and of {len(lost) - 1:,} more" if len(lost) > 1 else ""
        raise ValueError(
            f"under {population.likelihood.model.label}, some choices of participant {lost[0]!r}{others} are impossible"
            " at every value that was tried: let the agent slip, with --free slip"
        )


def _spread_over(count: int) -> list[int]:
    return [index * count // DRAWS_IN_AN_INTEGRAL for index in range(DRAWS_IN_AN_INTEGRAL)]


def _log_evidence(run: Run) -> "pd.Series[float]":
    """Return each person's likelihood, averaged over the people that the fitted population would produce."""
    parts: list[pd.Series[float]] = []
    for population, sampler, (mu, sigma, _) in zip(run.populations, run.samplers, run.draws, strict=True):
        weights = np.hstack([sampler.log_weights(mu[index], sigma[index]) for index in _spread_over(len(mu))])
        parts.append(pd.Series(logsumexp(weights, axis=1) - math.log(weights.shape[1]), population.people))
    return pd.concat(parts)


def _forecasts(whole: Likelihood, early_run: Run) -> Floats:
    """Return the probability of each entry's later choices, averaged over the posterior from the earlier ones."""
    population = early_run.populations[0]
    _, _, x = _by_chain(early_run.populations, early_run.draws)
    x = np.concatenate(x[:, _spread_over(x.shape[1])])
    logs = forecast(whole, population.likelihood, population.values(x.reshape(-1, x.shape[-1])).reshape(x.shape))
    return np.asarray(logsumexp(logs, axis=0) - math.log(len(logs)))
