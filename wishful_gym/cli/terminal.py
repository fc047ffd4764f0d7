"""Writing to the terminal. Users' text goes through `printable` and `Text`, so that none of it is obeyed."""

import os
import shlex
import subprocess
import sys
import traceback
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor
from contextlib import contextmanager
from pathlib import Path

import gymnasium as gym
import pandas as pd
from rich import box
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn
from rich.table import Table
from rich.text import Text

from wishful_gym.output.messages import printable
from wishful_gym.output.pages import value_text
from wishful_gym.sweeps.sweep import SweepError

MOST_ROWS = 40
COLOURS = {"holds": "green", "mostly holds": "cyan", "mixed": "yellow", "mostly fails": "magenta", "fails": "red"}


@contextmanager
def progress(title: str) -> Iterator[Callable[[float], None]]:
    columns = TextColumn(title), BarColumn(), TaskProgressColumn(), TimeElapsedColumn()
    console = Console(stderr=True)
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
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
    print(printable(text))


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
    join = subprocess.list2cmdline if os.name == "nt" or sys.platform == "win32" else shlex.join
    return join([str(word) for word in words])


def is_for_the_user(error: Exception) -> bool:
    """Whether a one-line message serves better than a traceback, which an error in a user's own code keeps."""
    if os.environ.get("WISHFUL_GYM_DEBUG"):
        return False
    innermost = Path(traceback.extract_tb(error.__traceback__)[-1].filename)
    is_ours = innermost.is_relative_to(Path(__file__).parents[1])
    expected = isinstance(error, OSError | ModuleNotFoundError | SweepError | BrokenExecutor | gym.error.Error)
    return expected or (is_ours and isinstance(error, ValueError | TypeError))
