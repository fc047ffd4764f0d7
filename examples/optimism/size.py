"""The study's power and false positives, under the registered model and under others. Writes results/power.csv."""

import sys

import pandas as pd
from plan import AGENT, PLANTED, POPULATION, STUDY

import wishful_gym as wg

# Each is the agent that is fitted, and then the one that people really are.
CASES = {
    "as registered": (AGENT, AGENT),
    "all are risk averse": (AGENT, "JobSeeker(curvature=0.7)"),
    "people discount": (AGENT, "JobSeeker(discount=0.9)"),
    "people slip": (AGENT, "JobSeeker(slip=0.05)"),
    "risk aversion is ignored": ("JobSeeker(curvature=1)", "JobSeeker(curvature=0.7)"),
}


def size(case, participants=(20, 30, 40, 60), studies=100):
    agent, truth = CASES[case]
    keys = {"planted": PLANTED, "population": POPULATION, "participants": participants, "studies": studies}
    return wg.power(STUDY, agent, truth=truth, **keys, out=f"results/{case.replace(' ', '-')}").assign(case=case)


if __name__ == "__main__":
    table = pd.concat([size(case) for case in sys.argv[1:] or CASES]).set_index("case").round(3)
    table.to_csv("results/power.csv")
    print(table.to_string())
