"""Posteriors on a grid, for two design problems. The models are written here apart from the package."""

import itertools

import numpy as np
from scipy.special import expit, softmax

from wishful_gym.catalog.calls import parse_call

SEEKERS = {"bias": np.linspace(-1, 2, 31), "horizon": range(2, 13), "temperature": [0.02, 0.05, 0.1, 0.15, 0.2]}
GAMBLERS = {
    "curvature": np.linspace(0.5, 1.1, 13),
    "loss_aversion": np.linspace(0.8, 3.5, 19),
    "temperature": [1, 2, 4],
}


def markets(count, seed=0):
    rng, calls = np.random.default_rng(seed), []
    for _ in range(count):
        salaries, odds = np.sort(rng.exponential(size=5)), rng.dirichlet(np.ones(5))
        calls.append(f"DescribedJobMarket-v0(start=0, salaries={salaries.tolist()}, odds={odds.tolist()})")
    return calls


def gambles(count, seed=0):
    rng = np.random.default_rng(seed)
    amounts = rng.integers([-20, 1, -40, 1], [21, 61, 1, 10], (count, 4)).tolist()
    return [f"Gambles-v0(steps=1, problems=[[({s}, {s}, 1), ({g}, {loss}, {p / 10})]])" for s, g, loss, p in amounts]


def grid_of(population):
    return np.array(list(itertools.product(*population.values())), float)


def career(call, grid, people, rng):
    """Return the log-likelihood, at each point of the grid, of one career of each of these points."""
    keywords, (bias, horizon, temperature) = parse_call(call)[1], grid.T
    pay, odds = np.array(keywords["salaries"]) / keywords["salaries"][-1], np.array(keywords["odds"])
    believed, values, gains = softmax(np.log(odds) + bias[:, None] * np.log(pay), axis=1), np.zeros((len(grid), 5)), []
    for _ in range(12):
        keep, leave = pay + values, pay / 2 + (believed * values).sum(axis=1, keepdims=True)
        values = np.maximum(keep, leave)
        gains.append((leave - keep) / temperature[:, None])
    jobs, logs = np.zeros(len(people), int), np.zeros((len(people), len(grid)))
    for left in range(12, 0, -1):
        gain = np.array(gains)[np.minimum(horizon, left).astype(int) - 1, np.arange(len(grid))].T[jobs]
        quits = rng.random(len(people)) < expit(gain[np.arange(len(people)), people])
        logs -= np.logaddexp(0, np.where(quits[:, None], -gain, gain))
        jobs = np.where(quits, rng.choice(5, len(people), p=odds), jobs)
    return logs


def gamble(call, grid, people, rng):
    ((sure, _, _), (gain, loss, chance)), (curvature, aversion, temperature) = (
        parse_call(call)[1]["problems"][0],
        grid.T,
    )

    def worth(amount):
        return abs(amount) ** curvature * (1 if amount >= 0 else -aversion)

    lead = (chance * worth(gain) + (1 - chance) * worth(loss) - worth(sure)) / temperature
    accepts = rng.random(len(people)) < expit(lead[people])
    return -np.logaddexp(0, np.where(accepts[:, None], -lead, lead))


def posterior_sds(calls, play, population, people=400, seed=0):
    """Return each parameter's mean posterior sd after these blocks."""
    rng, grid = np.random.default_rng(seed), grid_of(population)
    truths = rng.integers(len(grid), size=people)
    weights = softmax(sum(play(call, grid, truths, rng) for call in calls), axis=1)
    sds = np.sqrt((weights @ grid**2 - (weights @ grid) ** 2).clip(0)).mean(axis=0)
    return dict(zip(population, sds, strict=True))


def at_random(calls, count, play, population, studies=20):
    rng = np.random.default_rng(1)
    found = [posterior_sds(rng.choice(calls, count, False), play, population, 40, it) for it in range(studies)]
    return {name: np.mean([it[name] for it in found]) for name in population}
