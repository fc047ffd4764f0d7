"""Plots of agents and of result tables. Each returns a Matplotlib figure, to `savefig` or to show in a notebook."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from matplotlib.ticker import MaxNLocator

from wishful_gym.agents import Learner, Planner
from wishful_gym.agents.policies import PolicyAgent
from wishful_gym.core import checks
from wishful_gym.core.checks import Floats
from wishful_gym.core.storage import replacing
from wishful_gym.worlds.world import TaskWorld, World

MOST_LABELS = 20
MOST_PANELS = 36
# Told apart in print and by the colour-blind: each series has a marker as well as a colour.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#888888")
MARKERS = "os^Dv<>PX"


def lines(
    table: pd.DataFrame,
    x: str,
    y: str = "return",
    *,
    line: str | None = None,
    panel: str | None = None,
    columns: int | None = None,
    labels: Mapping[str, str] | None = None,
    styles: Mapping[Any, Mapping[str, Any]] | None = None,
) -> Figure:
    """Plot column `y` against `x`, with a line for each value of `line` and a panel for each value of `panel`.

    Error bars are 95% intervals. `labels` renames columns, and `styles` restyles lines by their value.
    """
    groups = _panels_of(table, panel, [x, y], [x, line])
    labels = labels or {}
    figure, axes = panels(len(groups), columns)
    series = list(table[line].drop_duplicates()) if line else [None]
    handles: dict[int, Any] = {}
    for one, (title, rows) in zip(axes, groups, strict=True):
        for index, name in enumerate(series):
            part = rows[_equal(rows[line], name)] if line else rows
            if part.empty:
                continue
            numeric = pd.api.types.is_numeric_dtype(part[x])
            part = part.sort_values(x) if numeric else part
            style = series_style(index) | dict((styles or {}).get(name, {}))
            across = part[x] if numeric else part[x].map(plain)
            handles[index] = one.errorbar(across, part[y], _margin(part, y), capsize=2, elinewidth=0.8, **style)
        _scale(one, table[x])
        one.set_title(plain(title), fontsize=10)
        one.grid(axis="y", color="#eeeeee")
    grid = axes[0].get_gridspec()
    width = grid.ncols if grid else 1
    for one in axes[-width:]:
        one.set_xlabel(plain(labels.get(x, x)))
    for one in axes[::width]:
        one.set_ylabel(plain(labels.get(y, y)))
    if line:
        names = [plain(series[index]) for index in handles]
        title = plain(labels.get(line, line))
        letters_per_row = 11.5 * figure.get_figwidth()
        letters_per_name = 8 + max(map(len, names))  # with its marker
        per_row = max(1, min(len(names), int(letters_per_row / letters_per_name)))
        figure.legend(handles.values(), names, title=title, loc="outside lower center", ncols=per_row, frameon=False)
    return figure


def frontier(table: pd.DataFrame, y: str = "return", *, line: str | None = None, panel: str | None = None) -> Figure:
    """Plot `y` against the column `cost`, with a staircase of the best that can be had within each cost.

    There is a staircase for each value of `line`, and a panel for each value of `panel`.
    Rows with no cost are left out.
    """
    for column in filter(None, ["cost", y, line, panel]):
        checks.one_of("column", column, table.columns)
    table = table[table["cost"] > 0].assign(row_number=lambda it: range(len(it)))
    groups = _panels_of(table, panel, [y], ["row_number"])
    figure, axes = panels(len(groups))
    series = list(table[line].drop_duplicates()) if line else [None]
    handles = {}
    for one, (title, rows) in zip(axes, groups, strict=True):
        for index, name in enumerate(series):
            part = (rows[_equal(rows[line], name)] if line else rows).sort_values("cost")
            if len(part):
                look, costs = series_style(index), [*part["cost"], 1.5 * rows["cost"].max()]
                one.errorbar(part["cost"], part[y], _margin(part, y), linestyle="", elinewidth=0.6, alpha=0.6, **look)
                best = [*part[y].cummax(), part[y].max()]
                (handles[plain(name)],) = one.step(costs, best, where="post", color=look["color"])
        one.set(xscale="log", xlabel="cost of a decision", ylabel=plain(y))
        one.tick_params(axis="x", which="minor", labelbottom=False)
        one.set_title(plain(title), fontsize=10)
    if line:
        figure.legend(handles.values(), handles, title=plain(line), loc="outside lower center", ncols=6, frameon=False)
    return figure


def power(table: pd.DataFrame) -> Figure:
    """Plot a table from `wg.power`: for each effect, its power and its false positives by the number of people."""
    table, parts = table.assign(effect=table["parameter"] + ": " + table["term"]), []
    for name in ("power", "false_positives"):
        ends = {f"share{end}": table[name + end] for end in ("", "_low", "_high")}
        parts.append(table.assign(line=name.replace("_", " "), **ends))
    labels = {"share": "share of studies that find an effect", "line": ""}
    figure = lines(pd.concat(parts), "participants", "share", line="line", panel="effect", labels=labels)
    for axes in figure.axes:
        axes.set(ylim=(0, 1.02), yticks=[0, 0.05, 0.2, 0.4, 0.6, 0.8, 1])
    return figure


def signature(table: pd.DataFrame) -> Figure:
    """Plot a table from `wg.signature`, with a panel for each of its sources."""
    x, y = table.columns[:2]
    has_lines = table["line"].nunique() > 1
    line, panel = ("line", "source") if has_lines else ("source", None)
    is_named = has_lines or table["source"].nunique() > 1
    figure = lines(table, x, y, line=line if is_named else None, panel=panel, labels={line: ""})
    for axes in figure.axes:
        axes.set_ylim(-0.03, 1.03)
        axes.margins(x=0.08)
    return figure


def heat_map(
    table: pd.DataFrame, x: str = "horizon", y: str = "bias", value: str = "gain", *, panel: str | None = None
) -> Figure:
    """Colour a grid of `x` and `y` by `value`: blue above zero, and red below."""
    groups = _panels_of(table, panel, [x, y, value], [x, y])
    figure, axes = panels(len(groups), size=(5.6, 3.6))
    reach = float(table[value].abs().max()) or 1.0
    for one, (title, rows) in zip(axes, groups, strict=True):
        grid = rows.pivot(index=y, columns=x, values=value)
        colours, low = ("RdBu", -reach) if table[value].min() < 0 else ("Blues", 0)
        image = _grid(one, grid.to_numpy(float), list(grid.columns), list(grid.index), colours, low, reach)
        one.set(xlabel=plain(x), ylabel=plain(y), title=plain(title))
    figure.colorbar(image, ax=axes, label=plain(value))
    return figure


def policy(agent: PolicyAgent | Learner) -> Figure:
    """Plot an agent's action probabilities in each state, and at each time if they change with it."""
    if not isinstance(agent, PolicyAgent | Learner):
        raise TypeError(f"cannot draw a {type(agent).__name__}; for a trained model, pass wg.as_policy(model, env)")
    table = (agent.frozen() if isinstance(agent, Learner) else agent).table()
    if table.ndim > 3:
        raise ValueError("an agent for a batch of MDPs has many policies; build one on mdps[i]")
    states, actions = agent.world.state_names, agent.world.action_names
    if len(table) == 1:
        figure, axes = panels(1)
        image = _grid(axes[0], table[0], actions, states, "Blues", 0, 1)
    else:
        # Of two actions, the second tells all.
        shown = [1] if agent.actions == 2 else list(range(min(agent.actions, MOST_PANELS)))
        figure, axes = panels(len(shown), columns=1 if len(shown) <= 4 else None, size=(7.2, 2.2))
        for one, action in zip(axes, shown, strict=True):
            image = _grid(one, table[..., action].T, None, states, "Blues", 0, 1)
            one.set(title=plain(f"Probability of: {actions[action]}"), xlabel=_step_name(agent.world))
    figure.colorbar(image, ax=axes, label="probability")
    return figure


def beliefs(planner: Planner, action: int = -1) -> Figure:
    """Plot where an action truly leads beside where a planner believes that it does. By default, the last action."""
    if planner.world.mdp.batch_shape:
        raise ValueError("a planner for a batch of MDPs has many beliefs; build one on mdps[i]")
    true, believed = (mdp.transitions[:, action] for mdp in (planner.world.mdp, planner.believed))
    states = planner.world.state_names
    name = planner.world.action_names[action]
    figure, axes = panels(3, size=(4.2, 3.6))
    reach = float(np.abs(believed - true).max()) or 1.0
    _grid(axes[0], true, states, states, "Blues", 0, 1)
    _grid(axes[1], believed, states, states, "Blues", 0, 1)
    _grid(axes[2], believed - true, states, states, "RdBu", -reach, reach)
    for one, title in zip(axes, ["True", "Believed", "Believed minus true"], strict=True):
        one.set(title=title, xlabel=plain(f"after {name}"))
    axes[0].set_ylabel("before")
    return figure


def _step_name(world: World) -> str:
    """Return what the world calls one step, such as "year"."""
    task = world.task if isinstance(world, TaskWorld) else None
    return getattr(task, "step_name", "step")


def _grid(
    axes: Axes,
    values: Floats,
    across: Sequence[object] | None,
    up: Sequence[object],
    colours: str,
    low: float,
    high: float,
) -> AxesImage:
    image = axes.imshow(values, colours, vmin=low, vmax=high, origin="lower", aspect="auto", interpolation="nearest")
    for axis, names in ((axes.xaxis, across), (axes.yaxis, up)):
        if names is None:
            axis.set_major_locator(MaxNLocator(integer=True))
        else:
            ticks = range(0, len(names), math.ceil(len(names) / MOST_LABELS))
            axis.set_ticks(ticks, [plain(names[tick]) for tick in ticks])
    if across is not None and sum(len(plain(name)) for name in across[:MOST_LABELS]) > 32:
        for label in axes.get_xticklabels():
            label.set(rotation=35, horizontalalignment="right")
    if across is not None and max(values.shape) <= 10:
        decimals = int(np.clip(2 - np.floor(np.log10(high * 0.999)), 0, 5))
        for (row, column), value in np.ndenumerate(values):
            ink = "white" if abs(value) > 0.6 * high else "black"
            text = "" if np.isnan(value) else f"{value:z.{decimals}f}"
            axes.text(column, row, text, ha="center", va="center", fontsize=8, color=ink)
    return image


def _panels_of(
    table: pd.DataFrame, panel: str | None, needed: list[str], keys: list[str | None]
) -> list[tuple[object, pd.DataFrame]]:
    identifying = [key for key in [*keys, panel] if key]
    for column in [*needed, *identifying]:
        checks.one_of("column", column, table.columns)
    if table.empty or table.duplicated(identifying).any():
        raise ValueError(f"each combination of {', '.join(identifying)} must have one row: select rows first")
    if not panel:
        return [("", table)]
    values = table[panel].drop_duplicates()
    if len(values) > MOST_PANELS:
        raise ValueError(f"{panel} has {len(values)} values, over the limit of {MOST_PANELS} panels")
    titled = pd.api.types.is_numeric_dtype(values)
    return [(f"{panel} = {value:g}" if titled else value, table[_equal(table[panel], value)]) for value in values]


def _equal(column: "pd.Series[Any]", value: Any) -> "pd.Series[bool]":
    return column.isna() if pd.isna(value) else column == value


def _margin(rows: pd.DataFrame, y: str) -> Any:
    if f"{y}_high" in rows:
        above = rows[f"{y}_high"] - rows[y]
        return np.array([rows[y] - rows[f"{y}_low"] if f"{y}_low" in rows else above, above], float).clip(0)
    return 1.96 * rows[f"{y}_se"] if f"{y}_se" in rows else None


def _scale(axes: Axes, column: "pd.Series[Any]") -> None:
    """Use a log scale for values that grow by factors, and tick the values themselves if they are few."""
    if not pd.api.types.is_numeric_dtype(column):
        return
    values = np.unique(column.dropna())
    if len(values) > 3 and values[0] > 0 and values[-1] >= 16 * values[0] and np.median(values) < values[-1] / 4:
        axes.set_xscale("log")
        axes.minorticks_off()
    if 0 < len(values) <= 10 and all(len(f"{value:g}") <= 5 for value in values):
        spread = axes.xaxis.get_transform().transform(values.astype(float))
        roomy = np.append(np.diff(spread) > np.ptp(spread) / 20, True)
        axes.set_xticks(values[roomy], [f"{value:g}" for value in values[roomy]])


def panels(count: int, columns: int | None = None, size: tuple[float, float] = (3.6, 2.9)) -> tuple[Figure, list[Axes]]:
    columns = columns or (count if count <= 3 else math.ceil(math.sqrt(count)))
    rows = math.ceil(count / columns)
    figure = Figure(figsize=(max(5.6, size[0] * columns), size[1] * rows + 0.7), layout="constrained")
    axes = [figure.add_subplot(rows, columns, index + 1) for index in range(count)]
    for one in axes:
        one.spines[["top", "right"]].set_visible(False)
        one.tick_params(labelsize=9)
    return figure, axes


def series_style(index: int) -> dict[str, Any]:
    colour, marker = COLOURS[index % len(COLOURS)], MARKERS[index % len(MARKERS)]
    return {"color": colour, "marker": marker, "markersize": 4, "linewidth": 1.3}


def plain(text: object) -> str:
    """Return a label that Matplotlib will not read as mathematics."""
    return (f"{text:g}" if isinstance(text, float) else str(text)).replace("$", r"\$")


def save(figure: Figure, stem: Path) -> Path:
    """Write the figure as a PNG and as a PDF to print, and return the PNG's path."""
    picture = stem.with_name(f"{stem.name}.png")
    with replacing(picture) as draft:
        figure.savefig(draft, dpi=150)
    figure.set_layout_engine("none")  # the layout is found, and finding it is half the work
    with replacing(picture.with_suffix(".pdf")) as draft, mpl.rc_context({"pdf.fonttype": 42}):
        figure.savefig(draft, metadata={"CreationDate": None})
    return picture
