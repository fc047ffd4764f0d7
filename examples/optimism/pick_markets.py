"""Pick the study's markets: 30 short careers and 6 long ones, each from 300 random markets."""

import numpy as np
from plan import AGENT, POPULATION

import wishful_gym as wg


def random_market(years, rng):
    """Salaries are whole points, and odds are multiples of 5%, so that people can read them."""
    salaries = [*sorted(rng.choice(range(5, 100), 4, replace=False).tolist()), 100]
    odds = (1 + rng.multinomial(15, rng.dirichlet(np.ones(5)))) / 20
    return f"DescribedJobMarket-v0(years={years}, start={rng.integers(3)}, salaries={salaries}, odds={odds.tolist()})"


def candidates():
    rng = np.random.default_rng(0)
    return [
        {"world": random_market(years, rng), "labels": {"length": length}}
        for length, years in (("short", 4), ("long", 20))
        for _ in range(300)
    ]


if __name__ == "__main__":
    people = POPULATION | {"discount": (0.97, 0.05)}  # so that markets in which that mimics bias are avoided
    study = wg.design(candidates(), AGENT, blocks={"short": 30, "long": 6}, about="bias", population=people)
    study.save("results/picked.toml")
    print("The blocks are in results/picked.toml")
