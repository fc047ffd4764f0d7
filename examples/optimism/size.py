"""The study's power and false positives, under the registered model and under others. Writes results/power.csv."""

import pandas as pd
from plan import AGENT, PLANTED, POPULATION, STUDY

import wishful_gym as wg

# Each is the agent that is fitted, and then the one that people really are.
CASES = {
    "as registered": (AGENT, AGENT),
    "all are risk averse": (AGENT, "JobSeeker(curvature=0.7)"),
    "people discount": (AGENT, "JobSeeker(discount=0.9)"),
    "slips are ignored": ("JobSeeker(slip=0)", "JobSeeker(slip=0.05)"),
}


def size(case, participants=(20, 30, 40, 60), studies=60):
    agent, truth = CASES[case]
    keys = {"planted": PLANTED, "population": POPULATION, "participants": participants, "studies": studies}
    return wg.power(STUDY, agent, truth=truth, **keys, out=f"results/{case.replace(' ', '-')}").assign(case=case)


if __name__ == "__main__":
    first, *others = CASES
    table = pd.concat([size(first), *(size(case, 40, studies=40) for case in others)]).set_index("case").round(3)
    table.to_csv("results/power.csv")
    print(table.to_string())
