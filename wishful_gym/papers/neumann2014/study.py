"""The whole reproduction of the paper: its readings, tables, figures, and two further questions."""

import itertools
from collections.abc import Callable

import pandas as pd
from matplotlib.figure import Figure

from wishful_gym.output import plots
from wishful_gym.papers.claims import Curves, Finding, Study, is_ahead, lead, score, scorecard, signed
from wishful_gym.papers.neumann2014.claims import CLAIMS
from wishful_gym.papers.neumann2014.experiments import PANELS, Panel, Results, planners
from wishful_gym.papers.neumann2014.measures import named, panels
from wishful_gym.papers.summary import best_reading, what_holds
from wishful_gym.sweeps.sweep import sweep

READINGS = {
    ("unemployed", "block"): "our reading",
    ("unemployed", "receding"): "receding plans",
    ("uniform", "block"): "a uniform start",
    ("uniform", "receding"): "a uniform start and receding plans",
}
LABELS = {"horizon": "planning horizon (years)", "share": "share of possible earnings", "agent": ""}
COLOURS: dict[tuple[str, ...], dict[str, object]] = {
    ("realistic", "bias 0"): {"color": "#000000", "marker": "o", "zorder": 3},
    ("optimistic", "bias 1"): {"color": "#e69f00", "marker": "^"},
    ("highly optimistic", "bias 5"): {"color": "#d55e00", "marker": "D"},
    ("pessimistic", "bias -1"): {"color": "#56b4e9", "marker": "v"},
    ("bias -5",): {"color": "#0072b2", "marker": "s"},
}


def study(seed: int, quick: bool, progress: Callable[[float], None]) -> Study:
    markets, episodes = (200, 2_000) if quick else (10_000, 100_000)
    verdicts = {}
    tables: list[pd.DataFrame] = []
    panels_done = itertools.count(1)

    def report() -> None:
        progress(next(panels_done) / (len(READINGS) * len(PANELS)))

    for start in ("unemployed", "uniform"):
        pair = [Results(start, replan, markets, seed, report) for replan in ("block", "receding")]
        for results, other in zip(pair, pair[::-1], strict=True):
            results.other_plans = other.table
            verdicts[READINGS[start, results.replan]] = score(CLAIMS, results)
            tables.append(results.table)
        if start == "unemployed":
            findings = [_valuing_the_last_state(), _unforeseen_slips(pair[0])]
        del results, other  # a reading's samples take 85 MB

    sampled = sweep(worlds="JobMarket-v0", agents=planners(Panel(1)), method="simulate", runs=episodes, seed=seed)
    ours = tables[0].assign(sampled_share=sampled["share"], sampled_share_se=sampled["share_se"])
    rest = pd.concat(tables[1:])
    main = pd.concat([ours, rest[rest["simulation"] == 1]]).sort_values("simulation", kind="stable")
    errors = (ours["sampled_share"] - ours["share"]) / ours["sampled_share_se"]
    method = (
        "A worker keeps or quits a job for 40 years, planning only a few years ahead on beliefs that may be wrong."
        " A bias above 0 is optimism. The lower alpha is, the fewer jobs quitting is likely to lead to."
        f" Every share is an exact expectation; Simulations 2 to 4 average it over {markets:,} sampled markets that"
        f" all agents share. Simulation 1 was also sampled, {episodes:,} episodes a row, and the largest difference"
        f" from the exact value is {errors.abs().max():.1f}"
        " standard errors. Our reading starts the worker unemployed, which we chose because it matches the paper's"
        " text, and carries out each plan before making the next. Every claim is also scored from a uniformly drawn"
        " first job and with receding plans."
    )
    return Study(
        name="neumann2014",
        authors="Neumann, Rafferty & Griffiths (2014)",
        title="A Bounded Rationality Account of Wishful Thinking",
        method=method,
        tables={"neumann2014": main, "neumann2014_other_readings": rest[rest["simulation"] > 1]},
        scorecard=scorecard(verdicts),
        summary=[*what_holds(verdicts["our reading"]), best_reading(verdicts, f"{markets:,} markets")],
        figures=_figures(ours),
        findings=findings,
        curves=Curves(ours, ["simulation", "salaries", "alpha", "beliefs", "bias"], "horizon", ["share", "gain"]),
    )


def _figures(table: pd.DataFrame) -> dict[str, tuple[Figure, str]]:
    agents = table["beliefs"].where(table["simulation"] < 3, table["bias"].astype(object))
    table = table.assign(agent=[named(agent) for agent in agents])
    styles = {name: style for names, style in COLOURS.items() for name in names}

    def draw(rows: pd.DataFrame, titles: list[str]) -> Figure:
        rows = rows.assign(panel=titles)
        return plots.lines(rows, "horizon", "share", line="agent", panel="panel", labels=LABELS, styles=styles)

    early = table[table["simulation"] < 3]
    titles = [
        str(Panel(number, salaries if number > 1 else None))
        for number, salaries in early[["simulation", "salaries"]].to_numpy()
    ]
    caption = "After Figure 2: four agents with fixed beliefs, in the paper's market and with sampled salaries."
    figures = {"neumann2014_figure2": (draw(early, titles), f"{caption} Bars are 1.96 standard errors.")}
    for number, kind in ((3, "better-paid jobs are rarer"), (4, "pay and rarity are unrelated")):
        rows = table[(table["simulation"] == number) & (table["salaries"] == "exponential")]
        caption = f"After Figure {number}: exponential salaries and sampled quit matrices in which {kind}."
        figures[f"neumann2014_figure{number}"] = (draw(rows, [f"alpha = {it:g}" for it in rows["alpha"]]), caption)
    return figures


def _valuing_the_last_state() -> Finding:
    with_leaf = planners(Panel(1), leaf="stay", label="leaf")
    rows = sweep(worlds="JobMarket-v0", agents=[planners(Panel(1)), with_leaf])
    leaf = rows[rows["agent"] == "leaf"].pivot(index="horizon", columns="beliefs", values="share")
    best = rows[rows["agent"] != "leaf"].groupby("horizon")["share"].max()

    def where(first: "pd.Series[float]", second: "pd.Series[float]") -> str:
        return ", ".join(map(str, first.index[first > second + 1e-9])) or "none"

    answer = (
        'Give a planner with true beliefs a value for the job that its plan ends in (leaf="stay"). In Simulation 1'
        f" it beats every one of the paper's agents at these horizons: {where(leaf['realistic'], best)}. An optimist"
        f" given the same leaf is still ahead of it at these: {where(leaf['optimistic'], leaf['realistic'])}."
    )
    columns = {
        "best of the paper's agents": best,
        "realist with leaf": leaf["realistic"],
        "optimist with leaf": leaf["optimistic"],
    }
    return Finding("Is optimism the best cure for a short horizon?", answer, pd.DataFrame(columns).reset_index())


def _unforeseen_slips(results: Results) -> Finding:
    leads = {
        it.salaries: lead(results.share(it, "pessimistic", 40), results.share(it, "realistic", 40)) for it in panels(2)
    }
    answer = (
        f"In Simulation 2 at horizon 40 the pessimist is ahead of the realist for {sum(map(is_ahead, leads.values()))}"
        f" of {len(leads)} salary distributions. That is possible because no planner foresees its own slips, which"
        " make a good job worth less than it looks."
    )
    table = pd.DataFrame({"salaries": list(leads), "pessimist minus realist": list(map(signed, leads.values()))})
    return Finding("Does the realist always win with the full horizon?", answer, table)
