"""Finding the parameters of highest likelihood, whether it is smooth in them, step-like, or they are whole numbers."""

import functools
import itertools
import math
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import optimize, spatial
from threadpoolctl import threadpool_limits

from wishful_gym import compiled
from wishful_gym.core.checks import Floats, Ints
from wishful_gym.fitting.likelihood.models import Model, PointEstimate
from wishful_gym.fitting.likelihood.policies import PolicyLikelihood
from wishful_gym.fitting.likelihood.ranges import MOST_ENUMERATED, spread_points, whole_positions
from wishful_gym.fitting.likelihood.stepwise import Likelihood
from wishful_gym.fitting.mle import intervals
from wishful_gym.fitting.mle.grid import Grid
from wishful_gym.fitting.mle.objective import STEP, Objective
from wishful_gym.output.messages import Progress

CANDIDATES_PER_START = 8  # and parameter
HOPELESS = 20.0  # a candidate that is this far behind the best maximum is no start, but for one for each parameter
GAIN = 1e-3  # a round of scans that finds this much is worth another
_NEAR_AN_END = np.geomspace(1e-6, 1e-2, 30)  # where steps crowd
COARSE_SCAN = np.linspace(0, 1, 26)
FINE_SCAN, FINEST_SCAN = (np.unique([*np.linspace(0, 1, it), *_NEAR_AN_END, *1 - _NEAR_AN_END]) for it in (101, 1501))
PROMISING = 4.0  # a step that is this far behind the best may lie beside a higher one
RUNNERS_UP = 8  # of a whole number's values, from which to climb
LEAST_CHOICES_FOR_THREADS = 300  # with fewer, the optimisers' Python takes the time


def maximise(objective: Objective, starts: int, seed: int) -> None:
    """Leave the maximum in `objective.best`."""
    settings = _whole_settings(objective)
    is_whole = ~objective.is_smooth
    count = objective.size if settings is None else int(objective.is_smooth.sum())
    points, neighbours = _candidates(starts, count, seed)
    if settings is None:
        objective(points)
        _evolve(objective, starts, seed)
        return

    for setting in settings:
        candidates = np.empty((len(points), objective.size))
        candidates[:, is_whole], candidates[:, ~is_whole] = setting, points
        losses = objective(candidates)
        if _find_steps(objective, candidates[np.argsort(losses)[:8]]):
            _evolve(objective, starts, seed)
            return
        for rank, start in enumerate(_local_minima(losses, neighbours)[:starts]):
            if rank < max(1, count) or losses[start] < objective.least + HOPELESS:
                objective.descend(candidates[start])
    _scan_until_settled(objective)


@functools.lru_cache(maxsize=16)
def _candidates(starts: int, count: int, seed: int) -> tuple[Floats, Ints]:
    """Return positions to screen, and the nearest ones to each. Some lie on the bounds, as many maxima do."""
    if not count:
        return np.zeros((1, 0)), np.zeros((1, 1), np.int64)
    points = spread_points(CANDIDATES_PER_START * starts * count * max(1, count - 1) // 2, count, seed)
    _, neighbours = spatial.KDTree(points).query(points, min(2 * count + 1, len(points)))
    return (1.1 * points - 0.05).clip(0, 1), np.asarray(neighbours)


def _local_minima(losses: Floats, neighbours: Ints) -> Ints:
    """Return the candidates that no neighbour beats, the best first. Each probably lies on a hill of its own."""
    tops = np.flatnonzero(losses <= losses[neighbours].min(axis=1))
    _, distinct = np.unique(losses[tops], return_index=True)  # one for all of a plateau
    return tops[distinct]


def _whole_settings(objective: Objective) -> list[tuple[float, ...]] | None:
    """Return a position for every combination of the usual whole numbers, or None if there are too many."""
    spans = [span for span in objective.model.free.values() if span.whole]
    if math.prod(span.last - span.first + 1 for span in spans) > MOST_ENUMERATED:
        return None
    usual = [[it for it in whole_positions(span) if span.first <= span.at(it) <= span.last] for span in spans]
    return list(itertools.product(*usual))


def _find_steps(objective: Objective, probes: Floats) -> bool:
    """Mark the axes along which the loss changes, but only by jumps. Return whether there are any."""
    axes = np.flatnonzero(objective.is_smooth)
    moves = np.eye(objective.size)[axes, None] * np.copysign(1, 0.5 - probes)
    tried = np.concatenate([probes[None], probes + STEP * moves, probes + 0.4 * moves])
    losses = objective(tried.reshape(-1, objective.size)).reshape(-1, len(probes))
    has_changed = losses[1:] != losses[0]
    is_step_like = (has_changed[: len(axes)].mean(axis=1) < 0.5) & has_changed[len(axes) :].any(axis=1)
    objective.is_smooth[axes[is_step_like]] = False
    return bool(is_step_like.any())


def _evolve(objective: Objective, starts: int, seed: int) -> None:
    """Search by differential evolution, which needs no gradient."""
    if objective.size > 1:
        evolution: Any = optimize.differential_evolution  # whose stubs do not know `vectorized`
        evolution(
            lambda positions: objective(np.ascontiguousarray(positions.T)),
            [(0, 1)] * objective.size,
            strategy="rand1bin",
            popsize=2 * starts,
            maxiter=8 * objective.size,
            tol=0,
            atol=0.01,
            rng=seed,
            polish=False,
            updating="deferred",
            vectorized=True,
        )
    _scan_until_settled(objective)


def _scan_until_settled(objective: Objective) -> None:
    """Look along each axis from the best point, and climb any higher hill that this reveals."""
    for _ in range(10):
        before = objective.least
        for axis, span in enumerate(objective.model.free.values()):
            if span.whole:
                _scan_whole(objective, axis, whole_positions(span))
            elif objective.is_smooth[axis]:
                objective.scan(axis, COARSE_SCAN)
            else:
                _scan_steps(objective, axis)
        objective.descend(objective.best, thorough=True)  # in a narrow valley, an ordinary climb may have given up
        if objective.least > before - GAIN:
            return


def _scan_whole(objective: Objective, axis: int, along: Floats) -> None:
    """Scan, and climb from the best few. A number that is a little behind may lead once the other parameters move."""
    start = objective.best.copy()
    for position in along[np.argsort(objective.scan(axis, along))[:RUNNERS_UP]]:
        objective.descend(np.where(np.arange(objective.size) == axis, position, start))


def _scan_steps(objective: Objective, axis: int) -> None:
    """Scan finely, and more finely still where the loss jumps, since a narrow step may hide there."""
    has_steps_near_the_top = (np.unique(objective.scan(axis, FINE_SCAN)) < objective.least + PROMISING).sum() > 1
    if not has_steps_near_the_top:
        return
    along = FINEST_SCAN[None]
    for _ in range(2):
        losses = objective.scan(axis, along.ravel()).reshape(along.shape)
        lefts, rights = losses[:, :-1], losses[:, 1:]
        jumps = (lefts != rights) & (np.minimum(lefts, rights) < objective.least + PROMISING)
        if not 0 < jumps.sum() < len(FINE_SCAN):
            return
        along = np.linspace(along[:, :-1][jumps], along[:, 1:][jumps], 17, axis=1)


def fit_each(likelihood: Likelihood, starts: int, seed: int, progress: Progress) -> list[PointEstimate]:
    """Ranges are in the units of each person's own rewards, so that nobody else's move them."""
    everyone, names = range(len(likelihood.people)), list(likelihood.data.by_subject)
    if not likelihood.model.free:
        return [PointEstimate({}, {}) for _ in everyone]
    found: dict[int, PointEstimate] = {}

    def model_for(people: Iterable[int]) -> Model:
        by_subject = {names[subject]: likelihood.people[subject] for subject in people}
        return likelihood.model.suited_to(replace(likelihood.data, by_subject=by_subject))

    if isinstance(likelihood, PolicyLikelihood):
        worlds = np.unique(likelihood.world_index)
        for index in worlds:
            people = np.flatnonzero(likelihood.world_index == index)
            model = model_for(people)
            grid = Grid(
                likelihood, model, people, lambda done: progress(len(found) / len(everyone) + done / len(worlds))
            )
            found.update({subject: grid.found(column) for column, subject in enumerate(people.tolist())})
        return [found[subject] for subject in everyone]

    stop = np.zeros(1)

    def work(first: int, last: int) -> None:
        for subject in range(first, last):
            objective = Objective(likelihood, model_for([subject]), subject, stop)
            maximise(objective, starts, seed)
            found[subject] = intervals.describe(objective)
            progress(len(found) / len(everyone))

    # The optimisers' tiny solves wake BLAS's threads, whose spinning would take the other cores.
    with threadpool_limits(1, "blas"):
        if likelihood.is_compiled and np.mean(list(map(len, likelihood.people))) > LEAST_CHOICES_FOR_THREADS:
            compiled.in_parallel(work, len(everyone), cost=1e7, stop=stop)
        else:
            work(0, len(everyone))
    return [found[subject] for subject in everyone]
