"""A study in which each person's parameter is measured almost exactly, so that its power has a closed form."""

import numpy as np
from scipy import stats

import wishful_gym as wg

POPULATION = {"heads": (0.5, 0.08)}


def two_phases(tosses=1000):
    world = f"Lottery-v0(lotteries=[[(0, 1)], [(1, 1)]], steps={tosses})"
    return wg.Study(blocks=[{"world": world, "labels": {"phase": phase}} for phase in ("before", "after")])


def paired_power(mean, sd, people, tosses=1000):
    """Of the paired t-test, with the binomial error of both phases."""
    shift = mean / np.sqrt(sd**2 + 2 * 0.24 / tosses) * np.sqrt(people)
    return stats.nct.sf(stats.t.isf(0.025, people - 1), people - 1, shift)
