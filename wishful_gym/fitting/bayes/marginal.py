"""A model's evidence: the likelihood of everyone's choices, with the people and their population integrated out.

People are integrated out as by Huys et al. (2011), here by adaptive importance sampling
(Cappé et al., 2004). Their population's theta, here with the logs of sigma, is integrated out by Laplace's method.
The model and its priors are those of the sampler. Points have the axes (people, points, parameters).
"""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy import optimize, special, stats

from wishful_gym.core import checks
from wishful_gym.core.checks import Floats
from wishful_gym.fitting.bayes.hierarchy import Hierarchy, Normal
from wishful_gym.fitting.bayes.populations import Population
from wishful_gym.output.messages import Progress

POINTS = 32  # for each parameter, in a round that only adapts the proposals
LAST_ROUND, LARGEST_ROUND = 4, 16  # times as many
MOST_ROUNDS = 30
SETTLED = 0.5  # a round that gains fewer log units has found the population
FAINT = 0.03  # a share of the people's own information that is too small to tell from sampling error
LOGISTIC_SCALE = 0.6  # gives slightly more than a standard normal's variance


class Points(NamedTuple):
    x: Floats
    log_weights: Floats
    """The log of the likelihood over the proposal's density and the number of points."""

    def given(self, normal: Normal) -> tuple[Floats, Floats]:
        """Return each person's log marginal likelihood in this population, and the points' posterior weights."""
        logs = self.log_weights + normal.log_density(self.x)
        top = logs.max(axis=1, keepdims=True)
        weights = np.exp(logs - top)
        totals = weights.sum(axis=1, keepdims=True)
        return (top + np.log(totals))[:, 0] - self.x.shape[-1] * math.log(2 * math.pi) / 2, weights / totals


class Marginal(NamedTuple):
    """The posterior of one population."""

    hierarchy: Hierarchy
    centre: Floats
    covariance: Floats
    log_evidence: Floats
    """Of each person. All share the cost of the population's parameters equally, so the sum is the model's."""
    x: Floats
    weights: Floats

    def draw(self, rng: np.random.Generator, count: int) -> Floats:
        """Return draws of theta, with sigma itself."""
        logged = rng.multivariate_normal(self.centre, self.covariance, count, method="cholesky")
        return _unlogged(self.hierarchy, logged)

    def resample(self, rng: np.random.Generator, count: int) -> Floats:
        """Return draws of each person's x."""
        places = (np.arange(count) + rng.random()) / count
        picks = [np.searchsorted(own[:-1].cumsum(), places) for own in self.weights]
        return np.take_along_axis(self.x, rng.permuted(picks, axis=1)[..., None], axis=1)


def integrate(population: Population, hierarchy: Hierarchy, rng: np.random.Generator, progress: Progress) -> Marginal:
    """Alternate between drawing points for each person, and moving the population and the proposals to suit them."""
    size, people = hierarchy.size, len(population.people)
    variances = hierarchy.sd[:size] ** 2 + hierarchy.spread**2
    theta = np.concatenate([hierarchy.mean, np.log(variances) / 2, np.zeros(len(hierarchy.below[0]))])
    centres, covariances = np.tile(hierarchy.mean[:size], (people, 1)), np.tile(np.diag(variances), (people, 1, 1))
    least = count = 2 ** math.ceil(math.log2(POINTS * max(size, 2)))
    checks.fits_in_memory(f"an integral over {people:,} participants", 64 * people * LARGEST_ROUND * least * size)
    for number in range(MOST_ROUNDS):
        progress(number / (number + 3))
        # The first round is a large one too, in order to find narrow peaks.
        drawn = count if number else LAST_ROUND * least
        points = _propose(population, drawn, _normal(hierarchy, theta), centres, covariances, rng)
        theta, gain = _climb(points, theta, hierarchy)
        log_evidence, weights = points.given(_normal(hierarchy, theta))
        is_settled = number > 1 and gain < SETTLED and np.quantile(1 / np.square(weights).sum(axis=1), 0.1) > count / 8
        if count >= (LAST_ROUND if is_settled else LARGEST_ROUND) * least and gain < SETTLED:
            break
        if is_settled or number % 4 == 3:
            count = min((LAST_ROUND if is_settled and count == least else 2) * count, LARGEST_ROUND * least)
        centres, covariances = _adapted(points.x, weights, covariances)

    found = Marginal(hierarchy, theta, np.zeros(0), log_evidence, points.x, weights)
    centre, covariance = _laplace(population, found, rng)
    occam = _log_prior(hierarchy, theta) + np.linalg.slogdet(2 * math.pi * covariance)[1] / 2
    best = np.take_along_axis(points.x, weights.argmax(axis=1)[:, None, None], axis=1)
    log_evidence[np.isinf(population.log_likelihood(best, floor=0.0)[:, 0])] = -np.inf
    return Marginal(hierarchy, centre, covariance, log_evidence + occam / people, points.x, weights)


def of_each_person(
    population: Population, hierarchy: Hierarchy, limits: Floats, effort: int, rng: np.random.Generator
) -> tuple[Normal, Floats, Floats]:
    """Return the most probable population, and points with weights for each person's posterior in it.

    This is rougher and quicker than `integrate`. `limits` has the least and the greatest theta.
    """
    people, size, theta = len(population.people), hierarchy.size, np.zeros(limits.shape[1]).clip(*limits)
    centres, covariances = np.zeros((people, size)), np.tile(np.eye(size), (people, 1, 1))
    count = effort * int(np.clip(4 * 2**size, 64, 1024))  # with fewer, the climb stalls where parameters trade off
    checks.fits_in_memory(f"an integral over {people:,} participants", 64 * people * 2 * count * size)
    for _ in range(MOST_ROUNDS):
        points = _propose(population, count, _normal(hierarchy, theta), centres, covariances, rng)
        theta, gain = _climb(points, theta, hierarchy, limits)
        _, weights = points.given(_normal(hierarchy, theta))
        centres, covariances = _adapted(points.x, weights, covariances)
        if gain < SETTLED + people / count / 2 and np.quantile(1 / np.square(weights).sum(axis=1), 0.1) > count / 8:
            break
    points = _propose(population, 2 * count, normal := _normal(hierarchy, theta), centres, covariances, rng)
    return normal, points.x, points.given(normal)[1]


def _unlogged(hierarchy: Hierarchy, theta: Floats) -> Floats:
    beta, log_sigma, tilts = hierarchy.split(theta)
    return np.concatenate([beta, np.exp(log_sigma), tilts], axis=-1)


def _normal(hierarchy: Hierarchy, theta: Floats) -> Normal:
    return Normal(hierarchy, _unlogged(hierarchy, theta))


def _propose(
    population: Population, count: int, normal: Normal, centres: Floats, covariances: Floats, rng: np.random.Generator
) -> Points:
    """Draw a quarter of the points around the population, which bounds the weights, and the rest around the person.

    Both are logistic, for the sake of their tails. Each person has a randomly shifted Sobol sequence.
    """
    (people, size), quarter = centres.shape, count // 4
    uniforms = (stats.qmc.Sobol(size, rng=rng).random(count) + rng.random((people, 1, size))) % 1
    noise, shapes = LOGISTIC_SCALE * special.logit(uniforms), np.linalg.cholesky(covariances).swapaxes(1, 2)
    x = np.hstack([normal.people(noise[:, :quarter]), centres[:, None] + noise[:, quarter:] @ shapes])
    of_population = _log_logistic(normal.noise(x)) - np.log(normal.sds).sum()
    of_person = _log_logistic((x - centres[:, None]) @ np.linalg.inv(shapes)) - np.linalg.slogdet(shapes)[1][:, None]
    log_density = np.logaddexp(math.log(quarter) + of_population, math.log(count - quarter) + of_person)
    return Points(x, population.log_likelihood(x) - log_density)


def _log_logistic(noise: Floats) -> Floats:
    sizes = np.abs(noise) / LOGISTIC_SCALE
    return np.asarray((-sizes - 2 * np.log1p(np.exp(-sizes)) - math.log(LOGISTIC_SCALE)).sum(axis=-1))


def _adapted(x: Floats, weights: Floats, covariances: Floats) -> tuple[Floats, Floats]:
    """Return each person's next mean and covariance. The largest weights are levelled, so that several points count."""
    kept = 2 * x.shape[-1] + 4
    weights = np.minimum(weights + 1e-300, np.partition(weights + 1e-300, -kept, axis=1)[:, [-kept]])[..., None]
    weights /= weights.sum(axis=1, keepdims=True)
    centres = (weights * x).sum(axis=1)
    spreads = (weights * (x - centres[:, None])).swapaxes(1, 2) @ (x - centres[:, None])
    return centres, 0.9 * spreads + 0.1 * covariances  # so that a few lucky points cannot collapse a proposal


def _climb(
    points: Points, start: Floats, hierarchy: Hierarchy, limits: Any = (-np.inf, np.inf)
) -> tuple[Floats, float]:
    """Return the most probable population among those that the points cover, and what it gains over the start."""

    def loss_and_gradient(theta: Floats) -> tuple[float, Floats]:
        log_evidence, weights = points.given(_normal(hierarchy, theta))
        # The variance of the estimate counts against it, or else the climb would chase sampling error.
        variances = np.square(weights).sum(axis=1, keepdims=True)
        sums = _sums(points.x, weights * (1 - 4 * (weights - variances)))
        loss = 2 * variances.sum() - log_evidence.sum() - _log_prior(hierarchy, theta)
        return loss, -_gradient(theta, hierarchy, *sums)

    _, log_sigma, tilts = hierarchy.split(start)
    of_beta = 1.5 * hierarchy.owned @ np.exp(log_sigma) / np.abs(hierarchy.between).max(axis=0)
    reach = np.concatenate([of_beta, np.full(len(log_sigma), math.log(2)), np.hypot(1, tilts) / 2])
    bounds = np.clip([start - reach, start + reach], *limits).T
    found = optimize.minimize(loss_and_gradient, start, jac=True, bounds=bounds, options={"gtol": 0.05})
    return found.x, loss_and_gradient(start)[0] - found.fun


def _log_prior(hierarchy: Hierarchy, theta: Floats) -> float:
    log_jacobian = theta[hierarchy.sigmas].sum()
    return float(hierarchy.log_prior(_unlogged(hierarchy, theta)) + hierarchy.log_constant + log_jacobian)


def _sums(x: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Return each person's mean, and the sum of their covariances."""
    centres, flat = (weights[:, None] @ x)[:, 0], x.reshape(-1, x.shape[-1])
    return centres, (flat.T * weights.ravel()) @ flat - centres.T @ centres


def _derivatives(hierarchy: Hierarchy, theta: Floats) -> tuple[Floats, Floats]:
    """Return the inverse of the covariance's root, and that times the root's derivative by each entry after beta."""
    steps = 1e-6 * np.eye(len(theta))[hierarchy.sigmas.start :]
    above, below, root = (hierarchy.root(_unlogged(hierarchy, theta + it)) for it in (steps, -steps, 0))
    inverse = np.linalg.inv(root).astype(float)
    return inverse, inverse @ (above - below) / 2e-6


def _gradient(theta: Floats, hierarchy: Hierarchy, centres: Floats, scatter: Floats) -> Floats:
    """Return the gradient of the log-posterior of theta, averaged over people who have these `_sums`."""
    (beta, log_sigma, tilts), (inverse, slopes) = hierarchy.split(theta), _derivatives(hierarchy, theta)
    z, rows = (centres - hierarchy.means(beta)[:, 0]) @ inverse.T, hierarchy.below[0]
    excess = z.T @ z + inverse @ scatter @ inverse.T - len(z) * np.eye(hierarchy.size)
    of_beta = (hierarchy.between * (z @ inverse @ hierarchy.owned.T)).sum(axis=0)
    of_people = [of_beta, (slopes * excess).sum(axis=(1, 2))]
    of_tilts = -(hierarchy.size + 3) * tilts / (1 + np.bincount(rows, tilts**2)[rows])
    of_prior = [(hierarchy.mean - beta) / hierarchy.sd**2, 1 - np.exp(2 * log_sigma) / hierarchy.spread**2, of_tilts]
    return np.asarray(np.concatenate(of_people) + np.concatenate(of_prior))


def _laplace(population: Population, found: Marginal, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """Return the centre and the covariance of the population's posterior, by the identity of Louis (1982)."""
    hierarchy, centre = found.hierarchy, found.centre.copy()
    (beta, _, tilts), (inverse, slopes) = hierarchy.split(found.centre), _derivatives(hierarchy, centre)
    complete = -optimize.approx_fprime(centre, _gradient, 1e-4, hierarchy, *_sums(found.x, found.weights))
    information = (complete + complete.T) / 2
    noise = _normal(hierarchy, centre).noise(found.x)
    for z, weights, between in zip(noise, found.weights, hierarchy.between, strict=True):
        scores = np.hstack([between * (z @ inverse @ hierarchy.owned.T), ((z @ slopes) * z).sum(axis=-1).T])
        information -= np.cov(scores, rowvar=False, aweights=weights, ddof=0)

    # That difference is mostly sampling error where the people could all move at little cost, so move them and see.
    size = len(beta)
    complete[:size, :size] -= np.diag(hierarchy.sd**-2)
    for direction in population.single_moves:
        line = np.pad(direction, (0, len(centre) - size)) / math.sqrt(direction @ complete[:size, :size] @ direction)
        if line @ information @ line > FAINT:
            continue
        mean, variance = _along_a_line(population, found, line[:size], rng)
        dual = np.pad(complete[:size] @ line, (0, len(centre) - size))
        others = np.eye(len(centre)) - np.outer(line, dual)
        information = others.T @ information @ others + np.outer(dual, dual) / variance
        centre += mean * line

    # Sampling error must not make any direction flatter than the prior is.
    scales = np.concatenate([hierarchy.sd, np.ones(hierarchy.size), np.hypot(1, tilts) / math.sqrt(hierarchy.size)])
    curvatures, directions = np.linalg.eigh(information * np.outer(scales, scales))
    return centre, (directions / np.maximum(curvatures, 1)) @ directions.T * np.outer(scales, scales)


def _along_a_line(
    population: Population, found: Marginal, direction: Floats, rng: np.random.Generator
) -> tuple[float, float]:
    """Return the posterior mean and variance of a step that takes beta and all the people in this direction."""
    x, hierarchy, beta = found.resample(rng, 16), found.hierarchy, found.centre[: len(direction)]
    steps = np.sinh(np.linspace(-1, 1, 21) * np.arcsinh(1 / np.linalg.norm(direction / hierarchy.sd))) * 4  # 4 sds
    before, move = population.log_likelihood(x), hierarchy.means(direction)
    logs = [special.logsumexp(population.log_likelihood(x + it * move) - before, axis=1).sum() for it in steps]
    of_prior = -np.square((beta + np.outer(steps, direction) - hierarchy.mean) / hierarchy.sd).sum(axis=1) / 2
    weights = special.softmax(logs + of_prior + np.log(np.gradient(steps)))
    middle = weights @ steps
    return middle, weights @ (np.square(steps - middle) + np.square(np.gradient(steps)) / 12)
