"""What the commands print. Users' text goes through `printable` and `Text`, so that none of it is obeyed."""

import inspect
import os
import shlex
import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import BrokenExecutor
from contextlib import contextmanager
from typing import TYPE_CHECKING

import gymnasium as gym
import pandas as pd
from rich import box
from rich.console import Console
from rich.progress import BarColumn, TaskProgressColumn, TextColumn, TimeElapsedColumn
from rich.progress import Progress as ProgressBar
from rich.table import Table
from rich.text import Text

from wishful_gym import WORLDS
from wishful_gym.catalog.agents import AGENTS, TRAINING, agent_keywords
from wishful_gym.catalog.worlds import world_keywords, world_spec
from wishful_gym.core.declared import is_raised_by_us
from wishful_gym.output.messages import Progress, printable
from wishful_gym.output.tables import value_text
from wishful_gym.sweeps.sweep import SweepError
from wishful_gym.zoo import ALGORITHMS

if TYPE_CHECKING:
    from wishful_gym.fitting.result import Fit

MOST_ROWS = 40
COLOURS = {"holds": "green", "mostly holds": "cyan", "mixed": "yellow", "mostly fails": "magenta", "fails": "red"}


@contextmanager
def progress(title: str) -> Iterator[Progress]:
    columns = TextColumn(title), BarColumn(), TaskProgressColumn(), TimeElapsedColumn()
    console = Console(stderr=True)
    with ProgressBar(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task(title, total=1)
        tenths = 0

        def update(done: float) -> None:
            nonlocal tenths
            bar.update(task, completed=done)
            if bar.disable and int(10 * done) > tenths:  # in a log file, a line now and then
                tenths = int(10 * done)
                console.print(f"{title}: {done:.0%}", highlight=False)

        yield update


def write(text: object) -> None:
    print(printable(text), flush=True)


def show(frame: pd.DataFrame, title: str) -> None:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for name in frame:
        is_number = pd.api.types.is_numeric_dtype(frame[name])
        table.add_column(
            Text(printable(name).replace("_", " ")), justify="right" if is_number else "left", overflow="fold"
        )
    for row in frame.head(MOST_ROWS).itertuples(index=False):
        table.add_row(*map(_coloured, row))
    console = Console()
    console = console if console.is_terminal else Console(width=160)
    console.print(Text(printable(f"\n{title}"), "bold"), table)
    if len(frame) > MOST_ROWS:
        print(f"... and {len(frame) - MOST_ROWS:,} more rows")


def _coloured(value: object) -> Text:
    """Return a table's entry, in a verdict's colour if it starts with one."""
    text = printable(value_text(value))
    first_word, _, _ = text.partition(" ")
    return Text(text, COLOURS.get(first_word, ""))


def command(*words: object) -> str:
    """Return a command as this system's shell reads it."""
    join = subprocess.list2cmdline if sys.platform == "win32" else shlex.join
    return join([str(word) for word in words])


def is_for_the_user(error: Exception) -> bool:
    """Whether a one-line message serves better than a traceback, which an error in a user's own code keeps."""
    if os.environ.get("WISHFUL_GYM_DEBUG"):
        return False
    expected = isinstance(error, OSError | ModuleNotFoundError | SweepError | BrokenExecutor | gym.error.Error)
    return expected or (is_raised_by_us(error) and isinstance(error, ValueError | TypeError))


def show_claims(claims: pd.DataFrame) -> None:
    console = Console()
    console.print("A reading settles what a paper leaves open. We picked ours partly to match the papers' text.")
    for paper, points in claims.attrs["summary"].items():
        console.print(Text(f"\n{paper}: in short", "bold"))
        for text, quotes in points:
            console.print(Text(text))
            bullets = Table.grid(padding=(0, 1))
            for quote in quotes:
                bullets.add_row("  -", Text(quote))
            if quotes:
                console.print(bullets)

    for paper, rows in claims.groupby("paper", sort=False):
        table = Table.grid(padding=(0, 2))
        table.add_column(no_wrap=True)
        for row in rows.to_dict("records"):
            verdict = Text(f"{row['verdict']} {row['passed']}/{row['comparisons']}", COLOURS[row["verdict"]])
            claim = Text(f"{row['topic']}: {row['claim']}")
            if row["changes_with_reading"]:
                claim.append(f"\n({row['changes_with_reading']})", "dim")
            table.add_row(verdict, claim)
        console.print(
            Text(f"\n{paper!s}: every claim (and its verdict under other readings, if different)", "bold"), table
        )


def show_results(table: pd.DataFrame) -> None:
    if table.empty:
        return
    settings = table.columns[: list(table).index("method")]
    telling = [name for name in settings if name == "agent" or table[name].nunique(dropna=False) > 1]
    shown = table[telling].assign(mean_return=table["return"], **{"95% interval": _intervals(table, "return")})
    for name in ("timesteps", "share", "final_return", "deterministic_return", "gap", "gain"):
        if name in table:
            shown["gap to optimum" if name == "gap" else name] = table[name]
    if "gain" in table:
        shown["95% interval of gain"] = _intervals(table, "gain")
    baselines = table["baseline"].dropna().unique() if "baseline" in table else []
    title = ", ".join(table["world"].unique())
    if len(baselines) == 1:
        title += f"; gains are over {baselines[0]}"
    elif len(baselines) > 1:
        title += "; gains are over each baseline"
    show(shown, title)


def show_fit(fit: "Fit") -> None:
    write("\n".join(["", *fit.warnings, *fit.verdict]))
    show(fit.comparison.round(3), "Each agent against the best")
    if fit.has_population:
        for agent, rows in fit.population.groupby("agent", sort=False):
            spans = rows.drop_duplicates("parameter")
            show(rows.drop(columns=["agent", "range", "prior", "mu_sd", "sigma_sd"]), f"The population under {agent}")
            write("\n".join(spans["parameter"] + " ranges from " + spans["range"] + ". Prior: " + spans["prior"]))
        if fit.data.groups:
            show(fit.differences.drop(columns="mu_difference"), "Differences between the groups' median people")
    for table, title in (
        (fit.effects, "Effects on x, and their change in own units"),
        (fit.correlations, "Correlations"),
    ):
        if len(table):
            show(table, title)
    group = fit.group.dropna(axis=1, how="all")
    digits = {
        "log_likelihood": 4,
        "mean_log_likelihood": 3,
        "aic": 1,
        "bic": 1,
        "mean_bic": 1,
        "held_out_log_likelihood": 1,
    }
    exact = {name: group[name].map(f"{{:.{count}f}}".format) for name, count in digits.items() if name in group}
    show(group.assign(**exact), "Scores summed over participants")
    write("\n".join(fit.cautions))


def show_catalog() -> None:
    def short(default: object) -> str:
        return repr(default) if len(repr(default)) <= 30 else "..."

    def row(name: str, kind: object, keywords: dict[str, object] | None) -> tuple[str, str, str]:
        first_line, _, _ = (inspect.getdoc(kind) or "").partition("\n")
        listed = [f"{key}={short(default)}" for key, default in (keywords or {}).items()]
        return name, first_line, ", ".join(listed)

    columns = ["name", "what it is", "parameters"]
    worlds = [row(spec.id, spec.entry_point, world_keywords(spec)) for spec in map(world_spec, WORLDS)]
    agents = [row(name, kind, agent_keywords(kind)) for name, kind in AGENTS.items()]
    trained = f"{', '.join(TRAINING)}, and the algorithm's own"
    agents.append((", ".join(ALGORITHMS), "From Stable-Baselines3, with the zoo's tuned settings.", trained))
    agents.append(("module:Class", "Any other such algorithm, as in sb3_contrib:QRDQN.", "the same"))
    show(pd.DataFrame(worlds, columns=columns), "Worlds")
    show(pd.DataFrame(agents, columns=columns), "Agents")


def _intervals(table: pd.DataFrame, name: str) -> list[str]:
    def text(mean: float, low: float, high: float, method: str) -> str:
        if pd.isna(low):
            return "" if pd.isna(mean) else "needs more seeds"
        if low == high:
            return "exact" if method == "exact" else ""
        return f"{value_text(low)} to {value_text(high)}"

    return [text(*row) for row in table[[name, f"{name}_low", f"{name}_high", "method"]].to_numpy()]
