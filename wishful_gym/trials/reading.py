"""A trial file as a table of text, with its columns found by name and its rows known by line."""

import csv
import os
import re
import unicodedata
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from wishful_gym import checks
from wishful_gym.checks import Floats
from wishful_gym.storage import PathLike

NAMES = {
    "subject": ("subject", "participant", "subj", "sub", "subjectid", "participantid", "subjid", "id"),
    "block": ("block",),
    "trial": ("trial", "trialnumber", "trialnum", "trialindex"),
    "state": ("state", "condition", "stimulus", "job"),
    "action": ("action", "choice", "response"),
    "reward": ("reward", "win", "outcome", "payoff", "feedback"),
    "episode": ("episode",),
    "t": ("t", "year", "step"),
    "next_state": ("nextstate",),
    "terminated": ("terminated",),
    "world": ("world",),
}
MISSING = ("", "na", "n/a", "#n/a", "nan", "null", "<na>")
PER_FILE = 10**10  # a row is numbered by its file times this, plus its line
Column = str | Sequence[str] | None
Source = PathLike | Sequence[PathLike] | pd.DataFrame


class Sheet:
    """The rows of a DataFrame, or of one or more files. Every cell is stripped text, and a missing one is empty."""

    def __init__(self, source: Source) -> None:
        self._paths: list[Path] = []
        if isinstance(source, pd.DataFrame):
            levels = [name for name in source.index.names if name is not None and name not in source]
            cells = source.reset_index(levels).reset_index(drop=True).dropna(how="all").astype(object)
        else:
            self._paths = [Path(source)] if isinstance(source, str | os.PathLike) else list(map(Path, source))
            cells = _read_all(self._paths)
        self.cells = cells.apply(lambda column: by_value(column, _clean))

    def place(self, row: int) -> str:
        return f"{self._paths[row // PER_FILE]}, line {row % PER_FILE}" if self._paths else f"row {row}"

    def refuse(self, bad: "pd.Series[bool]", problem: str, values: "pd.Series[str] | None" = None) -> None:
        """Raise for the first bad row, if there is one."""
        if bad.any():
            row = bad.index[int(bad.argmax())]
            more = f" ({bad.sum() - 1:,} more rows are like it)" if bad.sum() > 1 else ""
            raise ValueError(
                f"{self.place(row)}: {problem.replace('{}', repr(values[row]) if values is not None else '')}{more}"
            )

    def named(self, name: str) -> "pd.Series[str]":
        found = [index for index, column in enumerate(self.cells) if _key(column) == _key(name)]
        if len(found) > 1:
            raise ValueError(f"{len(found)} columns are named {name!r}")
        if not found:
            raise ValueError(checks.unknown("column", name, map(str, self.cells)))
        return self.cells.iloc[:, found[0]]

    def find(self, role: str, given: Column, taken: set[str]) -> "pd.Series[str] | None":
        """Return the column for a role. Several given names are joined, so that together they identify."""
        if given:
            first, *rest = (self.named(name) for name in ([given] if isinstance(given, str) else given))
            if not rest:
                return first
            escaped = pd.concat([part.str.replace("/", "//") for part in rest], axis=1)
            joined = first.str.replace("/", "//").str.cat(escaped, sep="/")
            return joined.where((pd.concat([first, *rest], axis=1) != "").all(axis=1), "")
        present = [name for name in NAMES[role] if name in set(map(_key, self.cells)) - set(map(_key, taken))]
        if len(present) > 1 and present[0] != NAMES[role][0] and present[1:] != ["id"]:
            raise ValueError(f"the columns {' and '.join(present)} could each be the {role}: name it with --{role}")
        return self.named(present[0]) if present else None

    def select(self, where: Mapping[str, Any]) -> None:
        for name, wanted in where.items():
            column = by_value(self.named(name), canonical)
            values = [canonical(str(value)) for value in (wanted if isinstance(wanted, list | tuple) else [wanted])]
            for value in values:
                if not (column == value).any():
                    raise ValueError(f"no row has {name} = {value}; it takes {', '.join(column.unique()[:10])}")
            self.cells = self.cells[column.isin(values)]

    def numbers(self, column: "pd.Series[str]", needed: "pd.Series[bool] | bool" = True) -> Floats:
        """Return a column as numbers, with decimal points or commas. Where not needed, an empty cell is 0."""
        name, distinct = str(column.name), pd.Series(column.unique())
        commas = distinct[distinct.str.contains(",")]
        if len(commas) and commas.str.fullmatch(r"[+-]?[1-9]\d{0,2},\d{3}").all():
            self.refuse(column.isin(commas), f"the comma in {name} {{}} could mark decimals or thousands", column)
        values = by_value(column, _number).astype(float)
        self.refuse((column == "") & needed, f"{name} is empty")
        self.refuse((column != "") & ~(values.abs() <= checks.MAX_MAGNITUDE), f"{name} {{}} is not a number", column)
        return np.asarray(values.fillna(0.0), np.float64)


def by_value(column: "pd.Series[Any]", function: Any) -> "pd.Series[Any]":
    """Map a column through a function, calling it once for each distinct value."""
    codes, distinct = pd.factorize(column, use_na_sentinel=False)
    return pd.Series(np.array([function(it) for it in distinct], object)[codes], column.index, object, column.name)


def canonical(text: str) -> str:
    """Return one spelling for a label or a number, so that "Left" is "left" and "1.0" is "1"."""
    number = _number(text := unicodedata.normalize("NFKC", text))
    return f"{number:.15g}" if np.isfinite(number) else text.strip().casefold()


def _number(text: str) -> float:
    try:
        return float({"true": "1", "false": "0"}.get(text.lower(), text).replace(",", "."))
    except ValueError:
        return np.nan


def _clean(cell: Any) -> str:
    text = "" if pd.isna(cell) else str(cell).strip()
    text = re.sub(r"^'(?=[=+\-@])", "", text)  # as our own tables guard against spreadsheets
    return "" if text.lower() in MISSING else text


def _key(name: Any) -> str:
    return re.sub(r"[\s_.-]", "", str(name).casefold())


def _read_all(paths: list[Path]) -> pd.DataFrame:
    """Return the files' rows as one table. Where no column names the subject, each of several files is one."""
    if not paths:
        raise ValueError("give at least one trial file")
    checks.fits_in_memory(f"reading {paths[0]}", 60 * sum(path.stat().st_size for path in paths))
    tables = [_read(path) for path in paths]
    keys = list(map(_key, tables[0]))
    for number, (path, table) in enumerate(zip(paths, tables, strict=True)):
        if list(map(_key, table)) != keys:
            raise ValueError(f"{path} does not have the columns of {paths[0]}, in their order")
        table.index, table.columns = table.index + number * PER_FILE, tables[0].columns[: len(keys)]
        if len(paths) > 1 and not set(keys) & set(NAMES["subject"]):
            table["subject"] = str(path)
    return pd.concat(tables)


def _read(path: Path) -> pd.DataFrame:
    hint = "Line 1 must name every column: delete a title or a `sep=` line, and from R write with row.names=FALSE."
    try:
        rows = pd.read_csv(
            path,
            sep=None,
            engine="python",
            encoding="utf-8-sig",
            header=None,
            dtype=object,
            keep_default_na=False,
            skip_blank_lines=False,
        )
    except UnicodeError:
        raise ValueError(f"{path} is not UTF-8 text: save it as CSV UTF-8") from None
    except (csv.Error, ValueError) as error:
        raise ValueError(f"{path} is not a table with one field for each column ({error}). {hint}") from None
    rows.index += 1
    filled = rows.apply(lambda column: by_value(column, _clean) != "").sum(axis=1)
    if not (filled > 1).any():
        raise ValueError(f"{path} has no row with two or more fields. {hint}")
    header = int(rows.index[filled > 1][0])
    body = rows[(rows.index > header) & (filled > 0)].set_axis([_clean(name) for name in rows.iloc[header - 1]], axis=1)
    if len(short := body.index[body.isna().any(axis=1)]):
        raise ValueError(
            f"{path}, line {short[0]}: it has fewer fields than line {header}, which names the columns. {hint}"
        )
    return body
