"""Fitting each participant alone."""

import numpy as np
from threadpoolctl import threadpool_limits

from wishful_gym import compiled
from wishful_gym.fitting import intervals, search
from wishful_gym.fitting.estimates import Estimates, Progress, Settings, before_held_out, forecast
from wishful_gym.fitting.grid import Grid
from wishful_gym.fitting.likelihoods import Likelihood
from wishful_gym.fitting.policy_likelihood import PolicyLikelihood
from wishful_gym.fitting.surface import Found, Surface
from wishful_gym.worlds.world import world_of

LEAST_CHOICES_FOR_THREADS = 300  # with fewer, the optimisers' Python takes the time


def estimate(likelihood: Likelihood, settings: Settings, progress: Progress) -> Estimates:
    share = 0.7 if settings.held_out else 1.0
    found = _fit_each(likelihood, settings, True, lambda done: progress(share * done))
    forecasts = np.full(len(found), np.nan)
    if settings.held_out:
        early = before_held_out(likelihood, settings.held_out)
        earlier = _fit_each(early, settings, False, lambda done: progress(share + (1 - share) * done))
        values = np.array([list(it.values.values()) for it in earlier], float)
        forecasts = forecast(likelihood, early, values[None])[0]
    return Estimates(likelihood, found, settings.held_out, forecasts)


def _fit_each(likelihood: Likelihood, settings: Settings, with_intervals: bool, progress: Progress) -> list[Found]:
    everyone, mates = range(len(likelihood.people)), likelihood.world_mates
    if not likelihood.model.free:
        return [Found({}, {}) for _ in everyone]
    # A range in units of reward follows the person's own world, so that nobody else's rewards move it.
    models = {who: likelihood.model.among([world_of(likelihood.envs[who])]) for who in set(mates.tolist())}
    found: dict[int, Found] = {}
    if isinstance(likelihood, PolicyLikelihood):
        for mate, model in models.items():
            people = np.flatnonzero(mates == mate)
            grid = Grid(likelihood, model, people, lambda done: progress(len(found) / len(mates) + done / len(models)))
            found.update({who: grid.found(column, with_intervals) for column, who in enumerate(people.tolist())})
        return [found[who] for who in everyone]

    stop = np.zeros(1)

    def work(first: int, last: int) -> None:
        for who in range(first, last):
            surface = Surface(likelihood, models[mates[who]], who, stop)
            search.maximise(surface, settings.starts, settings.seed)
            found[who] = (
                intervals.describe(surface) if with_intervals else Found(surface.model.values(surface.best), {})
            )
            progress(len(found) / len(mates))

    # The optimisers' tiny solves wake BLAS's threads, whose spinning would take the other cores.
    with threadpool_limits(1, "blas"):
        if likelihood.is_compiled and np.mean(list(map(len, likelihood.people))) > LEAST_CHOICES_FOR_THREADS:
            compiled.in_parallel(work, len(mates), cost=1e7, stop=stop)
        else:
            work(0, len(mates))
    return [found[who] for who in everyone]
