"""The tables, figures and page of a recovery."""

from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter

from wishful_gym.fitting.likelihood.models import Model
from wishful_gym.fitting.likelihood.ranges import LOGARITHMIC
from wishful_gym.output import plots
from wishful_gym.output.tables import write_csv, write_page

if TYPE_CHECKING:
    from wishful_gym.fitting.recovery import Recovery


def write_recovery(recovery: "Recovery", models: list[Model], folder: Path) -> None:
    estimates, confusion, effects = recovery.estimates, recovery.confusion, recovery.effects
    write_csv(estimates, folder / "recovery.csv")
    write_csv(confusion.reset_index(), folder / "confusion.csv")
    if len(effects):
        write_csv(effects, folder / "effects.csv")
    figures = []
    if len(estimates):
        caption = "Fitted against true values. A grey bar is a 95% interval."
        figures.append((plots.save(_scatter(estimates, models), folder / "recovery"), caption))
    if confusion.size > 1:
        shares = confusion.rename_axis(index="true agent", columns="best fit").stack().reset_index(name="share")  # type: ignore[call-overload]
        heat_map = plots.save(plots.heat_map(shares, "best fit", "true agent", "share"), folder / "confusion")
        figures.append((heat_map, "Which agent fits the participants of each agent best."))
    write_page(
        "recovery.html",
        folder / "report.html",
        title="What fitting recovers",
        summary=recovery.summary,
        effects=effects,
        figures=figures,
    )


def _scatter(estimates: pd.DataFrame, models: list[Model]) -> Figure:
    spans = {(model.label, name): span for model in models for name, span in model.free.items()}
    figure, panels = plots.panels(len(spans), size=(3.2, 3.0))
    for axes, ((agent, name), span) in zip(panels, spans.items(), strict=True):
        rows = estimates[(estimates["agent"] == agent) & (estimates["parameter"] == name)]
        # An extreme estimate is drawn at the edge rather than left out.
        bottom, top = span.limits_to_draw(rows["true"].to_numpy(float))
        lows, highs, fitted = (rows[it].clip(bottom, top) for it in ("low", "high", "fitted"))
        axes.plot([bottom, top], [bottom, top], color="#aaaaaa", linewidth=1)
        axes.vlines(rows["true"], lows, highs, color="#bbbbbb", linewidth=1)
        axes.scatter(rows["true"], fitted, s=14, color=plots.COLOURS[0], zorder=3)
        scale = "log" if span.scale in LOGARITHMIC else "linear"
        axes.set(xscale=scale, yscale=scale, xlabel=plots.plain(f"true {name}"), ylabel="fitted")
        if scale == "log":
            for axis in (axes.xaxis, axes.yaxis):
                axis.set_major_locator(LogLocator(subs=(1,) if top > 200 * bottom else (1, 3)))
                axis.set_major_formatter("{x:g}")
                axis.set_minor_formatter(NullFormatter())
        if flat := rows["fitted"].isna().sum():
            note = f"{flat} on a plateau, with only a bar"
            axes.text(0.03, 0.95, note, transform=axes.transAxes, fontsize=8, color="#555555")
        axes.set_title(plots.plain(agent.replace("(", "\n(")), fontsize=9)
    return figure
