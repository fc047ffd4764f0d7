"""The tables, the figures and the page of a benchmark."""

from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from wishful_gym.benchmarking.result import BASELINE, Benchmark
from wishful_gym.benchmarking.suite import STEPS, SUITE, VERSION
from wishful_gym.benchmarking.traits import TRAITS
from wishful_gym.output import plots
from wishful_gym.output.tables import write_csv, write_page

OWN, OTHER, PEOPLE = plots.COLOURS[0], "#999999", plots.COLOURS[4]
MOST_SIGNATURES = 12


def write_report(result: Benchmark, folder: Path) -> None:
    for name in ("scores", "summary", "skills", "profile"):  # the slowest last
        write_csv(getattr(result, name), folder / f"{name}.csv")
    ranking, profile, sections = result.ranking, result.profile, []
    for task, model in TRAITS.items():
        rows = profile[profile["trait"].isin([trait.name for trait in model.traits])]
        if 0 < rows["agent"].nunique() <= MOST_SIGNATURES:
            picture = plots.save(plots.signature(result.signature(task)), folder / f"signature_{task}")
            sections.append((task, model, rows.dropna(axis=1, how="all"), picture))
    write_page(
        "benchmark.html",
        folder / "report.html",
        title="Scores and biases",
        version=VERSION,
        result=result,
        suite={name: SUITE[name] for name in result.scores["task"]},
        places=ranking.dropna(subset="score").assign(place=lambda it: it.index + 1).to_dict("records"),
        baseline=BASELINE,
        ranking=plots.save(ranking_figure(ranking), folder / "ranking"),
        skills=_with_margins(result.skills, "skill"),
        tasks=_with_margins(result.tasks, "task"),
        profile=plots.save(profile_figure(profile), folder / "profile") if len(profile) else None,
        sections=sections,
    )


def _with_margins(table: pd.DataFrame, column: str) -> pd.DataFrame:
    """Return a row for each agent, and a column for each skill or task."""
    scores = ["" if pd.isna(it) else f"{it:z.2f}" for it in table["score"]]
    margins = ["" if pd.isna(it) else f" ± {it:.2f}" for it in table["high"] - table["score"]]
    texts = table.assign(text=[score + margin for score, margin in zip(scores, margins, strict=True)])
    return texts.pivot_table("text", "agent", column, aggfunc="first", sort=False).reset_index()


def ranking_figure(ranking: pd.DataFrame) -> Figure:
    figure, (axes,) = plots.panels(1, size=(7.5, 0.3 * len(ranking) + 0.3))
    marks = ranking["steps"].map(", {:,} steps".format).where(ranking["steps"] != STEPS, "")
    marks += np.where(ranking["given_model"], ", given the model", "")
    colours = [OTHER if agent.endswith(BASELINE) else OWN for agent in ranking["agent"]]
    _dots(axes, ranking.assign(agent=ranking["agent"] + marks), "score", colours)
    axes.axvline(0, color="#555555", linewidth=0.8)
    axes.set(xlim=(min(-0.05, axes.get_xlim()[0]), 1.1), xlabel="mean score: 0 is chance, and 1 the ceiling")
    return figure


def profile_figure(profile: pd.DataFrame) -> Figure:
    """Plot a panel for each trait, with people's interval as a band."""
    agents = profile["agent"].unique()
    traits = [trait for model in TRAITS.values() for trait in model.traits if trait.name in set(profile["trait"])]
    figure, panels = plots.panels(len(traits), min(3, len(traits)), size=(3.6, 0.26 * len(agents) + 0.75))
    for number, (axes, trait) in enumerate(zip(panels, traits, strict=True)):
        rows = profile[profile["trait"] == trait.name].set_index("agent").reindex(agents).reset_index()
        axes.axvline(trait.neutral, color="#555555", linewidth=0.8)
        if trait.people:
            axes.axvspan(*trait.people[1:], color=PEOPLE, alpha=0.35, linewidth=0)
        _dots(axes, rows, "estimate", [OWN] * len(rows))
        axes.set_title(trait.name.replace("_", " "), fontsize=10)
        axes.tick_params(labelleft=number % 3 == 0)
        axes.margins(x=0.2)
    figure.supxlabel("The line marks no bias, and a yellow band is people's interval.", fontsize=9)
    return figure


def _dots(axes: Axes, rows: pd.DataFrame, column: str, colours: list[str]) -> None:
    axes.hlines(range(len(rows)), rows["low"], rows["high"], colours, linewidth=1.5)
    for place, (value, colour) in enumerate(zip(rows[column], colours, strict=True)):
        if np.isnan(value):
            axes.text(0.02, place, "none", transform=axes.get_yaxis_transform(), va="center", color=OTHER, fontsize=8)
        else:
            axes.plot(value, place, "o", color=colour, markersize=5)
            axes.annotate(f"{value:z.2f}", (value, place), (5, 3), textcoords="offset points", fontsize=8)
    axes.set_yticks(range(len(rows)), [plots.plain(agent[-60:]) for agent in rows["agent"]])
    axes.set_ylim(len(rows) - 0.5, -0.7)
