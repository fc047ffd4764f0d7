"""The tables, figures and pages of a fit and of a recovery."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from wishful_gym.fitting.models import INVERSE, LOG, Model
from wishful_gym.output import plots, style
from wishful_gym.output.pages import write_page
from wishful_gym.output.tables import write_csv
from wishful_gym.worlds.world import world_of

MOST_STATES, MOST_POINTS, MOST_ROWS = 6, 12, 500
PEOPLE = {"people": {"color": "#000000", "marker": "o", "linestyle": "", "zorder": 3}}


def write_fit(fit: Any, folder: Path) -> None:
    for name, table in (("fits", fit.table), ("group", fit.group), ("trials", fit.trials)):
        write_csv(table, folder / f"{name}.csv")
    figures = [
        (
            style.save(_choices(fit), folder / "choices"),
            "People's choices beside what each fitted agent predicts from the same history, in the most frequent"
            " states. Bars are 1.96 standard errors across participants.",
        ),
        (
            style.save(_calibration(fit), folder / "calibration"),
            "How often an action was taken, against the probability that an agent gave it. A good model lies on"
            " the diagonal.",
        ),
    ]
    shared = [
        "agent",
        "parameters",
        "aic",
        "chance_log_likelihood",
        "held_out_trials",
        "held_out_chance_log_likelihood",
    ]
    people = {
        agent: rows.drop(columns=shared).mask(lambda it: it == "").dropna(axis=1, how="all").head(MOST_ROWS)
        for agent, rows in fit.table.groupby("agent", sort=False)
    }
    page = {"title": "Agents fitted to choices", "fit": fit, "figures": figures, "people": people, "most": MOST_ROWS}
    write_page("fit.html", folder / "report.html", **page)


def write_recovery(recovery: Any, models: list[Model], folder: Path) -> None:
    write_csv(recovery.estimates, folder / "recovery.csv")
    write_csv(recovery.confusion.reset_index(), folder / "confusion.csv")
    figures = []
    if len(recovery.estimates):
        caption = "Fitted against true values. A grey bar is a range that the data cannot tell apart."
        figures.append((style.save(_scatter(recovery.estimates, models), folder / "recovery"), caption))
    shares = (
        recovery.confusion.rename_axis(index="true agent", columns="best fit by BIC").stack().reset_index(name="share")
    )
    confusion = plots.heat_map(shares, "best fit by BIC", "true agent", "share")
    figures.append(
        (style.save(confusion, folder / "confusion"), "Which agent fits the participants of each agent best.")
    )
    write_page(
        "recovery.html", folder / "report.html", title="What fitting recovers", recovery=recovery, figures=figures
    )


def _choices(fit: Any) -> Figure:
    data = fit.data
    choices = data.steps
    rows = pd.DataFrame({"state": choices["state"], "block": choices["starts_block"].cumsum()})
    rows["subject"] = np.repeat(np.arange(len(data.by_subject)), list(map(len, data.by_subject.values())))
    timed, action = world_of(data.env).layout.clock > 0, len(data.action_names) - 1
    when = choices["t"] if timed else rows.groupby(["block", "state"]).cumcount().to_numpy() + 1
    rows["when"] = pd.Series(when).groupby(when // (when.max() // MOST_POINTS + 1)).transform("mean").round(1)
    sources = {agent: it[:, action] for agent, it in fit.probabilities.items()} | {
        "people": 1.0 * (choices["action"] == action)
    }
    shown = rows["state"].isin(rows["state"].value_counts().index[:MOST_STATES]) & choices["is_scored"]
    parts = []
    for source, values in sources.items():
        by_person = rows.assign(taken=values)[shown].groupby(["state", "when", "subject"])["taken"].mean()
        means = by_person.groupby(["state", "when"]).agg(taken="mean", taken_se="sem").reset_index()
        parts.append(means.assign(source=source, taken_se=means["taken_se"] if source == "people" else np.nan))
    table = pd.concat(parts)
    table["state"] = [
        f"{data.columns.get('state', '')} {data.state_names[it]}".strip()
        if data.state_names[it].isdigit()
        else data.state_names[it]
        for it in table["state"]
    ]
    labels = {
        "when": "step of the episode" if timed else "visit to the state",
        "taken": f"share choosing {data.action_names[action]}",
        "source": "",
    }
    styles = {agent: {"marker": ""} for agent in fit.probabilities} | PEOPLE
    figure = plots.lines(table, "when", "taken", line="source", panel="state", labels=labels, styles=styles)
    for axes in figure.axes:
        axes.set_ylim(-0.03, 1.03)
    return figure


def _calibration(fit: Any) -> Figure:
    steps, parts = fit.data.steps, []
    actions = steps["action"][steps["is_scored"]]
    for agent, probabilities in fit.probabilities.items():
        rows = probabilities[steps["is_scored"]]
        pairs = pd.DataFrame(
            {"given": rows.ravel(), "taken": 1.0 * (actions[:, None] == np.arange(rows.shape[1])).ravel()}
        )
        bins = pairs.groupby((10 * pairs["given"]).clip(upper=9).astype(int).to_numpy())
        parts.append(
            bins.agg(given=("given", "mean"), taken=("taken", "mean"), taken_se=("taken", "sem")).assign(agent=agent)
        )
    labels = {"given": "probability given by the agent", "taken": "share taken", "agent": ""}
    figure = plots.lines(pd.concat(parts), "given", "taken", line="agent", labels=labels)
    figure.axes[0].axline((0, 0), (1, 1), color="#aaaaaa", linewidth=1, zorder=0)
    figure.axes[0].set(xscale="linear", xlim=(0, 1), ylim=(0, 1))
    return figure


def _scatter(estimates: pd.DataFrame, models: list[Model]) -> Figure:
    spans = {(model.label, name): span for model in models for name, span in model.free.items()}
    figure, panels = style.panels(len(spans), size=(3.2, 3.0))
    for axes, ((agent, name), span) in zip(panels, spans.items(), strict=True):
        rows = estimates[(estimates["agent"] == agent) & (estimates["parameter"] == name)]
        # An infinite estimate is drawn at the edge rather than left out.
        top = span.high if np.isfinite(span.high) else 10 * rows["true"].max()
        axes.plot([span.low, top], [span.low, top], color="#aaaaaa", linewidth=1)
        axes.vlines(rows["true"], rows["low"], rows["high"], color="#999999", linewidth=1.5)
        axes.scatter(rows["true"], rows["fitted"].clip(upper=top), s=14, color=style.COLOURS[0], zorder=3)
        scale = "log" if span.scale in (LOG, INVERSE) else "linear"
        axes.set(xscale=scale, yscale=scale, xlabel=style.plain(f"true {name}"), ylabel="fitted")
        if flat := (rows["fitted"].isna() & rows["low"].isna()).sum():
            axes.text(0.03, 0.95, f"{flat} more on a plateau", transform=axes.transAxes, fontsize=8, color="#555555")
        axes.set_title(style.plain(agent.replace("(", "\n(")), fontsize=9)
    return figure
