"""The registered analysis, which is the one that size.py simulates: python analyse.py trials.csv

It takes an export, and leaves out those who did not finish.
"""

import sys

from plan import AGENT, EFFECTS, FREE

import wishful_gym as wg


def analyse(trials, **reading):
    """The hypothesis stands if the term length[short - long] is negative, with p under 0.05."""
    return wg.two_stage_test(trials, AGENT, effects=EFFECTS, free=FREE, **reading)


if __name__ == "__main__":
    print(analyse(sys.argv[1], where="finished=true").to_string(index=False))
