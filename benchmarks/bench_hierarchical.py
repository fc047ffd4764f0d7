"""Hierarchical fits against Stan: the least bulk ESS of any mu, sigma or person, for each second of processor time.

Warm-up counts on both sides, and compiling on neither. Our time is the whole of `wg.fit`, diagnostics included.
"""

import logging
import math
import os
import shutil
import tempfile
import time
from pathlib import Path

import cmdstanpy
import gymnasium as gym
import numpy as np
import pandas as pd
from arviz_stats.base import array_stats
from racing import absent, duration, report
from scipy.special import ndtr

import wishful_gym as wg
from wishful_gym.agents import QLearning, TwoStepHybrid

ODDS = [(0.25, 0.25), (0.75, 0.25), (0.25, 0.75), (0.75, 0.75)]
OUTCOMES = [
    [[(it / 4, cue, paid) for it, paid in ((p, 1), (1 - p, 0)) for cue in range(4)] for p in pair] for pair in ODDS
]
HYBRID_RANGES = {"temperature": (0.05, math.inf), "stickiness": (-1, 1)}  # those of the Stan program
TWO_RATES = "QLearning(negative_learning_rate=free, initial_value=0.5, discount=0)"
OPTIONS = {"method": "hierarchical", "free": {"temperature": (0.05, math.inf)}, "held_out": 0, "show": lambda _: None}


def two_rate_people(people, steps):
    env = gym.make("Tabular-v0", mdp=wg.MDP.from_lists(OUTCOMES, steps=steps, start="uniform"))
    positions = ndtr(np.random.default_rng(0).normal([-0.76, -2.0, -0.32], [0.17, 1.09, 0.69], (people, 3)))
    common = {"initial_value": 0.5, "discount": 0}
    agents = [
        QLearning(env, learning_rate=good, negative_learning_rate=bad, temperature=1 / (20 * beta), **common)
        for good, bad, beta in positions
    ]
    return trials_of(agents, env).drop(columns="world")


def two_step_people(people):
    env = gym.make("TwoStep-v0", trials=196)
    positions = ndtr(np.random.default_rng(0).normal([0.2, 0.8, 0, 0.2, -0.8], [1, 1, 0.9, 0.3, 0.45], (people, 5)))
    agents = [
        TwoStepHybrid(
            env, learning_rate=a, eligibility=e, model_based=w, stickiness=2 * p - 1, temperature=1 / (20 * b)
        )
        for a, e, w, p, b in positions
    ]
    return trials_of(agents, env)


def trials_of(agents, env):
    lives = [wg.simulate(agent, env, runs=1, seed=who, record=True).trials() for who, agent in enumerate(agents)]
    return pd.concat([life.assign(subject=who) for who, life in enumerate(lives)])


def processor_seconds(function):
    before = sum(os.times()[:4])
    result = function()
    return result, sum(os.times()[:4]) - before


def compiled_stan(program, folder):
    source = shutil.copy(Path(__file__).with_name("stan") / program, folder)
    return cmdstanpy.CmdStanModel(
        stan_file=source, stanc_options={"O1": True}, cpp_options={"STAN_NO_RANGE_CHECKS": True}
    )


def race_stan(path, trials, agent, program, names, target):
    with tempfile.TemporaryDirectory() as folder:
        model = compiled_stan(program, folder)
        people = trials["subject"].nunique()
        data = {name: trials[name].cat.codes.to_numpy().reshape(people, -1) for name in ("state", "action")}
        data |= {"reward": trials["reward"].to_numpy().reshape(people, -1), "people": people}
        data |= {"trials": len(trials) // people, "states": trials["state"].nunique()}
        stan, stan_seconds = processor_seconds(lambda: model.sample(data, chains=4, seed=0, show_progress=False))
        draws = {name: stan.stan_variable(name).reshape(4, 1000, -1) for name in ("mu", "sigma", "x")}
    stan_rate = min(array_stats.ess(it, chain_axis=0, draw_axis=1).min() for it in draws.values()) / stan_seconds

    rates, options = [], OPTIONS | ({"free": HYBRID_RANGES} if "stickiness" in names else {})
    wg.fit(trials, agent, most_draws=20, **options)
    for seed in range(3):
        fit, seconds = processor_seconds(lambda seed=seed: wg.fit(trials, agent, seed=seed, **options))
        rates.append(fit._fits[0].posterior.diagnosis.ess / seconds)
        ours = fit.population.set_index("parameter").loc[names]
        ours.loc["temperature", "mu"] *= -1  # Stan's parameter is its inverse
        gaps = [(ours[name] - draws[name].mean(axis=(0, 1))) / draws[name].std(axis=(0, 1)) for name in ("mu", "sigma")]
        if not fit.converged or np.abs(gaps).max() > 0.3:
            raise AssertionError(f"{path}: the posteriors differ by {np.abs(gaps).max():.2f} standard deviations")
    ratios = np.array(rates) / stan_rate
    shown = f"{np.median(ratios):.3g}x ({ratios.min():.3g}-{ratios.max():.3g})"
    report(path, "Stan", f"{np.median(rates):.3g} ESS/s", f"{stan_rate:.3g} ESS/s", shown, np.median(ratios), target)


def growth():
    """Time a whole fit with its default settings, and a fixed number of draws for ten times the people."""
    trials, start = two_rate_people(100, 200), time.perf_counter()
    assert wg.fit(trials, TWO_RATES, method="hierarchical", show=lambda _: None).converged
    seconds = time.perf_counter() - start
    report("A hierarchical fit, 100 people x 200 trials x 3", "the aim", duration(seconds), "20 s", "", 20 / seconds, 1)
    times = []
    for some in (trials, two_rate_people(1000, 200)):
        start = time.perf_counter()
        wg.fit(some, TWO_RATES, most_draws=50, progress=lambda _: None, **OPTIONS)
        times.append(time.perf_counter() - start)
    shown = f"{times[1] / times[0]:.3g} times the time"
    report("The same draws for 1,000 people", "100 people", duration(times[1]), duration(times[0]), shown, 0, None)


def main():
    logging.disable(logging.WARNING)
    try:
        cmdstanpy.cmdstan_path()
    except ValueError:
        absent("Hierarchical fits", "CmdStan", "install it, and set CMDSTAN to its folder")
    else:
        names = ["learning_rate", "negative_learning_rate", "temperature"]
        race_stan("Two rates, 50 people x 96 trials", two_rate_people(50, 96), TWO_RATES, "two_rates.stan", names, 15)
        names = ["learning_rate", "eligibility", "model_based", "stickiness", "temperature"]
        race_stan(
            "Two-step hybrid, 40 people x 392 choices", two_step_people(40), "TwoStepHybrid", "two_step.stan", names, 15
        )
    growth()
    logging.disable(logging.NOTSET)
