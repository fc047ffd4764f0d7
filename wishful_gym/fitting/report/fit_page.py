"""The tables, the figures and the page of a fit."""

import itertools
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator

from wishful_gym.fitting.bayes.design import ENTRY, SUBJECT
from wishful_gym.fitting.bayes.posterior import ENDS, Posterior, values_at
from wishful_gym.fitting.checking.simulating import PEOPLE, why_not_simulated
from wishful_gym.fitting.estimates import Estimates
from wishful_gym.fitting.likelihood.ranges import LOGARITHMIC, Range
from wishful_gym.output import plots
from wishful_gym.output.tables import write_csv, write_page
from wishful_gym.worlds.world import world_of

if TYPE_CHECKING:
    from wishful_gym.fitting.result import Fit

MOST_ROWS = 500
BLACK_DOTS = {"color": "#000000", "marker": "o", "linestyle": "", "zorder": 3}


def write_fit(fit: "Fit", fits: list[Estimates], folder: Path) -> None:
    posteriors = [it.posterior for it in fits if it.posterior]
    people = fit.table if posteriors else fit.table.merge(fit.held_out)
    tables = {"fits": people, "group": fit.group, "comparison": fit.comparison, "trials": fit.trials}
    if fit.has_population:
        tables["population"] = fit.population
    if posteriors:
        tables["draws"] = pd.concat([posterior.population_draws() for posterior in posteriors])
    if fit.has_population and fit.data.groups:
        tables["differences"] = fit.differences
    tables |= {name: it for name, it in (("effects", fit.effects), ("correlations", fit.correlations)) if len(it)}
    for name, table in tables.items():
        write_csv(table, folder / f"{name}.csv")

    not_simulated = why_not_simulated(fit.data)
    signatures = {} if not_simulated else fit.signatures()
    # The first picture of behaviour keeps the plain name.
    pictures = [
        (title, plots.save(behaviour(table), folder / f"choices{f'_{number}' * bool(number)}"))
        for number, (title, table) in enumerate(signatures.items())
    ]
    write_page(
        "fit.html",
        folder / "report.html",
        title="Agents fitted to choices",
        fit=fit,
        has_task=world_of(fit.data.env).has_task,
        behaviour=pictures,
        not_simulated=not_simulated,
        calibration=plots.save(calibration(fit), folder / "calibration"),
        agents=[_section(it, tables, folder / f"parameters_{number}") for number, it in enumerate(fits, 1)],
        most=MOST_ROWS,
    )


def _section(fit: Estimates, tables: dict[str, pd.DataFrame], picture: Path) -> dict[str, object]:
    def own(name: str) -> pd.DataFrame | None:
        rows = tables[name][tables[name]["agent"] == fit.label] if name in tables else pd.DataFrame()
        return rows.drop(columns=["agent", "range", "prior"], errors="ignore") if len(rows) else None

    model = fit.likelihood.model
    held = fit.held(0)
    dull = ["agent", "parameters", "aic", *held, *fit.table.filter(like="chance")]
    people = fit.table.drop(columns=dull).mask(lambda it: it == "").dropna(axis=1, how="all")
    return {
        "label": fit.label,
        "held": ", ".join(f"{name} = {value}" for name, value in held.items()),
        "diagnosis": fit.posterior and fit.posterior.diagnosis,
        "ranges": fit.population.assumptions() if model.free else [],
        "population": own("population"),
        "cautions": fit.cautions,
        "differences": own("differences"),
        "effects": own("effects"),
        "correlations": own("correlations"),
        "effects_picture": plots.save(effects(fit.population), Path(f"{picture}_effects")) if model.effects else None,
        "picture": plots.save(parameters(fit), picture) if model.free else None,
        "people": people.head(MOST_ROWS),
    }


def behaviour(table: pd.DataFrame) -> Figure:
    """Plot a signature with a panel for each of its lines, so that people and agents lie side by side."""
    x, y = table.columns[:2]
    is_people = table["source"] == PEOPLE
    table = pd.concat([table[~is_people].assign(**{f"{y}_se": np.nan}), table[is_people]])
    styles = {name: {"marker": ""} for name in table["source"]} | {PEOPLE: BLACK_DOTS}
    figure = plots.lines(table, x, y, line="source", panel="line", labels={"source": ""}, styles=styles)
    limits = [limit for axes in figure.axes for limit in axes.get_ylim()]
    for axes in figure.axes:
        axes.set_ylim(max(-0.03, min(limits)), min(1.03, max(limits)))
        axes.margins(x=0.08)
    return figure


def parameters(fit: Estimates) -> Figure:
    """Plot each person's estimate and interval, in rising order within their group."""
    spans, groups = fit.likelihood.model.free, fit.likelihood.data.groups
    population = fit.population.population()
    figure, panels = plots.panels(len(spans), size=(3.4, 2.6))
    for axes, (name, span) in zip(panels, spans.items(), strict=True):
        limits, first = span.limits_to_draw(fit.table[name].to_numpy(float)), 0
        rows = fit.table.assign(**{it: fit.table[it].clip(*limits) for it in (name, f"{name}_low", f"{name}_high")})
        rows["middle"] = rows[name].fillna((rows[f"{name}_low"] + rows[f"{name}_high"]) / 2)
        for number, group in enumerate(groups or [""]):
            own = (rows[rows["group"] == group] if groups else rows).sort_values("middle")
            ranks, colour = first + 1 + np.arange(len(own)), plots.series_style(number)["color"]
            axes.vlines(ranks, own[f"{name}_low"], own[f"{name}_high"], color=colour, alpha=0.35, linewidth=1)
            axes.plot(ranks, own[name], "o", color=colour, markersize=2.5, label=plots.plain(group))
            typical = population[population["parameter"] == name].iloc[number]
            across, band = [first + 0.5, first + len(own) + 0.5], np.clip([typical["low"], typical["high"]], *limits)
            axes.fill_between(across, *band, color="#000000", alpha=0.13, linewidth=0)
            axes.plot(across, [typical["median_person"]] * 2, color="#000000", linewidth=1)
            first += len(own)
        axes.set(title=plots.plain(name), xlabel="participants, in order", xticks=[])
        _scale(axes, span)
    if groups:
        figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=4, frameon=False)
    return figure


def effects(posterior: Posterior) -> Figure:
    """Plot each term: the median person along one of its columns, with a line for each combination of the others."""
    design, model = posterior.design, posterior.model
    terms = [(name, term) for name, own in model.effects.items() for term in own]
    figure, panels = plots.panels(len(terms))
    for axes, (name, term) in zip(panels, terms, strict=True):
        along, *others = sorted((design.columns[it] for it in term), key=lambda it: (bool(it.levels), not it.is_within))
        cells = design.cells.assign(value=posterior.in_cells()[name])
        grid = along.levels or list(np.linspace(cells[along.name].min(), cells[along.name].max(), 25))
        choices = [it.levels or [float(f"{it.mean + side * it.sd:.3g}") for side in (-1, 1)] for it in others]
        for column, own in zip(others, choices, strict=True):  # a person goes with the nearer line of a number
            if not column.levels:
                cells[column.name] = np.where(cells[column.name] < column.mean, *own)
        dots = cells.groupby([SUBJECT, *term]).agg({"value": "mean", ENTRY: "first"}).reset_index()
        lines = list(itertools.product(enumerate(posterior.labels), itertools.product(*choices)))
        for number, ((population, labels), levels) in enumerate(lines):
            held = {column.name: level for column, level in zip(others, levels, strict=True)}
            colour = plots.series_style(number)["color"]
            is_member = dots[ENTRY].isin(posterior.populations[population].entries)
            is_own = is_member & (dots[list(held)] == list(levels)).all(axis=1)
            x = posterior.median_x(population, pd.DataFrame({along.name: grid} | held))
            medians = values_at(model, x)[..., design.parameters.index(name)]
            middle, low, high = np.quantile(medians, [0.5, *ENDS], axis=(0, 1))
            across, places = np.array(grid), dots.loc[is_own, along.name].to_numpy()
            if along.levels:
                across = np.arange(len(grid)) + 0.4 * (number + 0.5) / len(lines) - 0.2
                places = across[pd.Index(grid).get_indexer(places)] + np.linspace(-0.06, 0.06, len(places))
                axes.set_xticks(range(len(grid)), list(map(plots.plain, grid)))
            label = ", ".join(f"{key} {it}" for key, it in (labels | held).items() if key != "agent")
            axes.plot(places, dots.loc[is_own, "value"], "o", color=colour, markersize=2.5, alpha=0.5)
            axes.plot(across, middle, color=colour, label=plots.plain(label))
            axes.fill_between(across, low, high, color=colour, alpha=0.15, linewidth=0)
        axes.set(xlabel=plots.plain(along.name), ylabel=plots.plain(name), title=plots.plain(" : ".join(term)))
        _scale(axes, model.free[name])
        if len(lines) > 1:
            axes.legend(frameon=False, fontsize=8)
    return figure


def _scale(axes: Axes, span: Range) -> None:
    if span.scale in LOGARITHMIC and axes.dataLim.y1 > 8 * axes.dataLim.y0:
        axes.set_yscale("log")
        low, high = axes.get_ylim()
        axes.yaxis.set_major_locator(LogLocator(subs=(1,) if high > 200 * low else (1, 2, 5)))
        axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
        axes.tick_params(axis="y", which="minor", labelleft=False)


def calibration(fit: "Fit") -> Figure:
    steps, parts = fit.data.steps, []
    actions = steps["action"][steps["is_scored"]]
    for agent, probabilities in fit.probabilities.items():
        rows = probabilities[steps["is_scored"]]
        is_taken = actions[:, None] == np.arange(rows.shape[1])
        pairs = pd.DataFrame({"given": rows.ravel(), "taken": 1.0 * is_taken.ravel()})
        bins = pairs.groupby((10 * pairs["given"]).clip(upper=9).astype(int).to_numpy())
        parts.append(bins.mean().assign(taken_se=bins["taken"].sem(), agent=agent))
    labels = {"given": "probability given by the agent", "taken": "share taken", "agent": ""}
    figure = plots.lines(pd.concat(parts), "given", "taken", line="agent", labels=labels)
    figure.axes[0].axline((0, 0), (1, 1), color="#aaaaaa", linewidth=1, zorder=0)
    figure.axes[0].set(xscale="linear", xlim=(0, 1), ylim=(0, 1))
    return figure
