"""Whether design and power are right, and how long they take. Name parts to run only those."""

import runpy
import sys
import time

import numpy as np
import racing

import wishful_gym as wg

sys.path += [str(racing.ROOT / "tests"), str(racing.ROOT / "examples/optimism")]
import gauge
import grids
import plan
from coins import Coin, quiet_fit


def timed_design(calls, agent, blocks, about, population):
    start = time.perf_counter()
    study = wg.design(calls, agent, blocks=blocks, about=about, population=population, show=len, progress=float)
    return [it.world for it in study.blocks], time.perf_counter() - start


def markets():
    timed_design(grids.markets(2), "JobSeeker", 1, None, grids.SEEKERS)  # which compiles
    problem = "JobSeeker", 20, ["bias", "horizon"], grids.SEEKERS
    (picked, few), (_, many) = (timed_design(grids.markets(count), *problem) for count in (200, 2000))
    racing.report(
        "Pick 20 of 2,000 markets", "10 times 200", f"{many:.0f} s", f"10 x {few:.1f} s", "", 10 * few / many, 1
    )
    for count in (5, 10, 20):
        ours = grids.posterior_sds(picked[:count], grids.career, grids.SEEKERS)["bias"]
        random = grids.at_random(grids.markets(200), count, grids.career, grids.SEEKERS)["bias"]
        path = f"Posterior sd of bias after {12 * count} choices"
        racing.report(path, "random", f"{ours:.3f}", f"{random:.3f}", "", 0.21 / ours, 1 if count == 10 else None)


def gambles():
    calls, about = grids.gambles(300), ["curvature", "loss_aversion"]
    picked, _ = timed_design(calls, "ProspectTheory", 40, about, grids.GAMBLERS)
    ours = grids.posterior_sds(picked, grids.gamble, grids.GAMBLERS)
    random = grids.at_random(calls, 40, grids.gamble, grids.GAMBLERS)
    for name in about:
        figures = f"{ours[name]:.3f}", f"{random[name]:.3f}"
        racing.report(f"Posterior sd of {name} after 40 gambles", "random", *figures, "", random[name] / ours[name], 1)


def closed_form(runs=20):
    keys = {"planted": {"heads": {"phase=after": (0.06, 0.1)}}, "population": gauge.POPULATION, "studies": 20}
    tables = [wg.power(gauge.two_phases(), Coin, **keys, participants=[10, 25], seed=it) for it in range(runs)]
    exact = gauge.paired_power(0.06, 0.1, np.array([10, 25]))
    for name, truth in (("power", exact), ("false_positives", 0.05)):
        covered = sum(((it[f"{name}_low"] < truth) & (truth < it[f"{name}_high"])).sum() for it in tables)
        mean = np.mean([it[name] for it in tables], axis=0).round(3)
        racing.count(
            f"Intervals that hold the t-test's {name}, {np.round(truth, 3)}; ours {mean}", covered, 2 * runs, 1.8 * runs
        )


def against_hierarchical(studies=10):
    """400 draws a chain fix the effect's estimate, though curvature's spread needs thousands."""
    study, analyse = wg.Study.load(plan.STUDY), runpy.run_path(str(plan.STUDY.with_name("analyse.py")))["analyse"]
    pairs = []
    for seed in range(studies):
        trials = study.simulate(plan.AGENT, population=plan.POPULATION, planted=plan.PLANTED, seed=seed)
        fit = quiet_fit(trials, plan.AGENT, effects=plan.EFFECTS, free=plan.FREE, most_draws=400, progress=float)
        pairs.append([it["estimate"].item() for it in (analyse(trials), fit.effects)])
    found = np.corrcoef(np.transpose(pairs))[0, 1]
    racing.report(
        "Correlation of the two-stage test's estimates", "hierarchical", f"{found:.3f}", "", "", found / 0.9, 1
    )


def whole_tests(studies=30):
    """The registered test, run whole on each study, where all are risk averse and the effect's mean is 0."""
    study, analyse = wg.Study.load(plan.STUDY), runpy.run_path(str(plan.STUDY.with_name("analyse.py")))["analyse"]
    keys = {"participants": 30, "population": plan.POPULATION | {"curvature": (0.7, 0)}}
    keys["planted"] = {"bias": {"length=long": (0, 0.3)}}
    found = sum(analyse(study.simulate(plan.AGENT, **keys, seed=it))["p_value"].item() < 0.05 for it in range(studies))
    racing.count("False effects in the shipped study", found, studies, most=0.1 * studies)


PARTS = [markets, gambles, closed_form, against_hierarchical, whole_tests]


def main(names=()):
    for part in PARTS:
        if part.__name__ in names or not names:
            part()


if __name__ == "__main__":
    main(sys.argv[1:])
