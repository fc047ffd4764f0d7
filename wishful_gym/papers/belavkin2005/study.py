"""The whole reproduction of the paper: its readings, tables, figures, and three further questions."""

from collections.abc import Callable

import pandas as pd
from matplotlib.figure import Figure

from wishful_gym.agents import RandomUtility
from wishful_gym.output import plots
from wishful_gym.papers.belavkin2005.claims import CLAIMS, LOW_AND_MEDIUM
from wishful_gym.papers.belavkin2005.experiments import MAX_EU, RANDOM_UTILITY, WALKER, Results, allais
from wishful_gym.papers.claims import Curves, Finding, Study, score, scorecard
from wishful_gym.papers.summary import best_reading, what_holds

READINGS = {
    "our reading": (0.1, True),
    "prior 0": (0.0, True),
    "prior 1": (1.0, True),
    "rewards that vanish": (0.1, False),
}
RUNS = [1000, 300, 300, 300]  # for each reading
QUICK_RUNS = [30, 30, 30, 30]
LABELS = {
    "rate": "rewards dropped per step",
    "share": "share of rewards collected",
    "information": "mutual information (nats)",
    "rule": "",
}
PEOPLE_WHO_GAMBLE = 0.2  # on (4000, 0.8) against a sure 3000: Kahneman & Tversky (1979), problem 3


def study(seed: int, quick: bool, progress: Callable[[float], None]) -> Study:
    runs = QUICK_RUNS if quick else RUNS
    results: dict[str, Results] = {}

    def report(part: float) -> None:
        progress((sum(runs[: len(results)]) + part * runs[len(results)]) / sum(runs))

    for (reading, (prior, persist)), count in zip(READINGS.items(), runs, strict=True):
        results[reading] = Results(prior, persist, count, seed, report)
    ours, *priors, vanishing = results.values()
    main = pd.concat([ours.table, *(one.table[one.table["rule"] != WALKER] for one in priors)])
    lotteries = allais(prior=READINGS["our reading"][0], runs=min(runs[0], 200), seed=seed)
    verdicts = {reading: score(CLAIMS, found) for reading, found in results.items()}
    on_equal_runs = {reading: score(CLAIMS, found.first_runs(min(runs))) for reading, found in results.items()}
    method = (
        "An agent walks a line of five cells on which rewards drop, and learns by counting outcomes. Each row of"
        f" the table is {runs[0]:,} runs of 1,000 steps, and all agents meet the same luck. Our reading starts every"
        " count at a prior of 0.1, which we chose because it matches the paper's text, and lets uncollected rewards"
        f" stay. Every claim is also scored, on {runs[1]:,} runs a row, at priors 0 and 1 and with vanishing rewards."
        " Where that is fewer runs, a small lead may be missed, and a verdict may change for that reason alone."
    )
    curves = ours.table.assign(rewards_per_1000_steps=(1000 * ours.table["rate"]).round().astype(int))
    return Study(
        name="belavkin2005",
        authors="Belavkin (2005)",
        title="Acting Irrationally to Improve Performance in Stochastic Worlds",
        method=method,
        tables={
            "belavkin2005": main,
            "belavkin2005_other_readings": vanishing.table,
            "belavkin2005_allais": lotteries,
        },
        scorecard=scorecard(verdicts),
        summary=[*what_holds(verdicts["our reading"]), best_reading(on_equal_runs, f"its first {min(runs):,} runs")],
        figures=_figures(ours.table),
        findings=[_walker(ours.table), _learnt_odds(lotteries), _another_gamble()],
        curves=Curves(curves, ["pattern", "memory", "rule"], "rewards_per_1000_steps", ["share", "information"]),
    )


def _figures(table: pd.DataFrame) -> dict[str, tuple[Figure, str]]:
    table = table.assign(rule=table["rule"].str.replace("_", " "), panel=table["pattern"] + " world")
    walker = table["memory"].isna()
    styles = {"uniform random": {"color": "#888888", "linestyle": "--", "marker": ""}}

    def draw(rows: pd.DataFrame, measure: str) -> Figure:
        figure = plots.lines(rows, "rate", measure, line="rule", panel="panel", columns=3, labels=LABELS, styles=styles)
        for axes in figure.axes:
            axes.set_ylim(0, 1 if measure == "share" else None)
        return figure

    figures = {}
    for number, memory in enumerate(("states", "binary"), 1):
        caption = (
            f"After Figure {number}: the share collected with {memory.removesuffix('s')} memory. Bars are 1.96"
            " standard errors. The dashed walker, which learns nothing, is our addition."
        )
        figures[f"belavkin2005_figure{number}"] = (draw(table[(table["memory"] == memory) | walker], "share"), caption)
    learners = table[~walker].sort_values("memory", kind="stable")
    learners = learners.assign(panel=learners["panel"] + ", " + learners["memory"].str.removesuffix("s") + " memory")
    caption = "After Figure 3: the mutual information in memory after 1,000 steps. State memory is our addition."
    return figures | {"belavkin2005_figure3": (draw(learners, "information"), caption)}


def _walker(table: pd.DataFrame) -> Finding:
    rows = table[(table["memory"] != "states") & table["rate"].isin(LOW_AND_MEDIUM)]
    shares = rows.pivot(index=["pattern", "rate"], columns="rule", values="share")[[WALKER, RANDOM_UTILITY, MAX_EU]]
    of_random, of_max = (shares[WALKER] / shares[rule] for rule in (RANDOM_UTILITY, MAX_EU))
    answer = (
        f"At low and medium rates a walker that learns nothing collects {of_random.min():.0%} to {of_random.max():.0%}"
        f" of what random utility does with binary memory, and {of_max.min():.1f} to {of_max.max():.1f} times what"
        " max-EU does. Whatever the walker also achieves is owed to max-EU getting stuck, not to better learning."
    )
    shares.columns = pd.Index([name.replace("_", " ") for name in shares.columns])
    return Finding("Do the random agents gain by learning?", answer, shares.reset_index())


def _learnt_odds(lotteries: pd.DataFrame) -> Finding:
    rows = lotteries[lotteries["rule"] == RANDOM_UTILITY].drop(columns="rule")
    sure = rows[(rows["lotteries"] == "gains") & (rows["odds"] == "learnt")].set_index("memory")["sure"]
    answer = (
        f"In the second half of 1,000 plays, random utility takes the sure 100 in {sure['utilities']:.0%} of them if it"
        f" remembers each payoff, and in {sure['binary']:.0%} if it remembers only success and failure."
    )
    table = rows.rename(columns={"sure": "takes the sure thing", "sure_se": "standard error"})
    return Finding("Does the Allais choice survive when the odds must be learnt?", answer, table)


def _another_gamble() -> Finding:
    gambles = RandomUtility.on_described([[(4000, 0.8), (0, 0.2)], [(3000, 1)]])[0]
    answer = (
        f"Offered 4,000 with probability 0.8 or a sure 3,000, random utility gambles {gambles:.0%} of the time."
        f" Kahneman and Tversky (1979, problem 3) report that {PEOPLE_WHO_GAMBLE:.0%} of people do."
    )
    table = pd.DataFrame({"chooser": ["random utility", "people"], "gambles": [gambles, PEOPLE_WHO_GAMBLE]})
    return Finding("Does the account of the Allais choice carry over?", answer, table)
