"""All the rows of the trial files. Columns are found by name, and each row knows its file and its line."""

import copy
import itertools
import math
import os
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from wishful_gym.core import checks
from wishful_gym.core.checks import Bools, Floats, Ints
from wishful_gym.core.storage import PathLike
from wishful_gym.trials.io import files, spelling
from wishful_gym.trials.io.description import Description

Source = PathLike | Sequence[PathLike] | pd.DataFrame
Labels = pd.Categorical
MOST_LISTED, MOST_CHARACTERS = 30, 40


class Sheet:
    """The rows that are still kept, in their present order.

    Attributes:
        skipped: how many rows were dropped, for each reason.
        used: the keys of the columns that have been read.
    """

    def __init__(self, source: Source, choice_names: set[str], description: Description) -> None:
        self.paths: list[Path] = []
        if isinstance(source, pd.DataFrame):
            levels = [name for name in source.index.names if name is not None and name not in source]
            tables = [files.Table(source.reset_index(levels).apply(_hashable), np.arange(len(source)), "row")]
        else:
            given = [source] if isinstance(source, str | os.PathLike | dict) else list(source)
            if not all(isinstance(path, str | os.PathLike) for path in given):
                raise TypeError("the trials, like the people, must be one DataFrame, a path, or a list of paths")
            self.paths = files.paths_in(map(Path, given))
            tables = [files.read(path, choice_names, description) for path in self.paths]
        self.is_bids = bool(self.paths) and all(map(files.bids_columns, self.paths))
        self.names: dict[str, str] = {}
        """Each column's name as it is spelt, by its key."""
        self.skipped, self.used = Counter[str](), set[str]()
        self._from_names = set[str]()
        self._tables, self._decimal = tables, description.decimal
        has_space_bar = spelling.SPACE_BAR in map(spelling.label, description.actions or ())
        self._spell = spelling.key_press if has_space_bar else spelling.label
        self._columns = [self._by_key(table, number) for number, table in enumerate(tables)]
        self._file_of = np.repeat(np.arange(len(tables), dtype=np.int32), [len(table.lines) for table in tables])
        self._line_of = np.concatenate([table.lines for table in tables])
        self._factorised: dict[str, tuple[Ints, list[object]]] = {}
        self._rows = np.arange(len(self._line_of))

    def __len__(self) -> int:
        return len(self._rows)

    def __contains__(self, name: object) -> bool:
        return spelling.key(name) in self.names

    @property
    def lines(self) -> Ints:
        return self._line_of[self._rows]

    @property
    def file_numbers(self) -> Ints:
        return self._file_of[self._rows]

    def drop(self, unwanted: Bools, reason: str) -> None:
        if unwanted.any():
            self.skipped[reason] += int(unwanted.sum())
            self._rows = self._rows[~unwanted]

    def only(self, wanted: Bools) -> "Sheet":
        """Return a sheet of these rows, which keeps its own account of skipped rows and used columns."""
        part = copy.copy(self)
        part._rows, part.skipped, part.used = self._rows[wanted], Counter(), set(self.used)
        return part

    def reorder(self, order: Ints) -> None:
        self._rows = self._rows[order]

    def labels(self, name: str, spell: Callable[[object], str] | None = None) -> Labels:
        codes, cells = self._cells(name)
        return as_labels(codes, list(map(spell or self._spell, cells)))

    def numbers(self, name: str, needed: Bools) -> Floats:
        """Return a column as numbers, with NaN for an empty cell. Other text is refused in the rows `needed`."""
        has_semicolons = np.array([table.has_semicolons for table in self._tables])
        if has_semicolons.all() or not has_semicolons.any():
            return self._numbers(name, needed, has_semicolons[0])
        is_in_those = has_semicolons[self.file_numbers]  # such files may have another decimal mark than the rest
        those = self._numbers(name, needed & is_in_those, True)
        return np.where(is_in_those, those, self._numbers(name, needed & ~is_in_those, False))

    def _numbers(self, name: str, needed: Bools, has_semicolons: bool) -> Floats:
        codes, cells = self._cells(name)
        is_in_play = np.bincount(codes[needed], minlength=len(cells)) > 0
        in_play = list(itertools.compress(cells, is_in_play))
        decimal: str = self._decimal or "."
        has_commas = any(isinstance(cell, str) and "," in cell for cell in in_play)
        if self._decimal is None and (has_commas or has_semicolons):
            decimal = self._decimal_mark(name, in_play, needed)
        values = np.fromiter(map(_plain_number, map(_with_point, cells) if decimal == "," else cells), float)
        is_bad = np.abs(values) > checks.MAX_MAGNITUDE
        for index in np.flatnonzero(np.isnan(values)):
            values[index] = spelling.number(cells[index], decimal)
            is_bad[index] = not abs(values[index]) <= checks.MAX_MAGNITUDE and spelling.text(cells[index]) != ""
        self.refuse(is_bad[codes] & needed, f"{name} {{}} is not a number", name)
        return values[codes]

    def peek(self, name: str) -> Ints:
        """Number a column's cells in the order of their first appearance. That does not count as using it."""
        return pd.factorize(self._whole_column(spelling.key(name))[self._rows], use_na_sentinel=False)[0]

    def varies(self, name: str) -> bool:
        """Whether a column has more than one value. Asking does not count as using it."""
        cells = self._whole_column(spelling.key(name))[self._rows]
        return bool(len(cells)) and any(len(pd.unique(part)) > 1 for part in (cells[:100], cells))

    def unused(self) -> list[str]:
        """Return the columns that vary, and that nothing has read."""
        ours = self._from_names & {"file"}
        return [name for key, name in self.names.items() if key not in self.used | ours and self.varies(name)]

    def is_empty(self, among: Bools) -> Bools:
        """Return which of these rows have nothing in any of their file's own columns."""
        is_empty = among.copy()
        for key in self.names.keys() - self._from_names:
            cells = self._whole_column(key)[self._rows[is_empty]]
            codes, distinct = pd.factorize(cells, use_na_sentinel=False)
            is_empty[is_empty] = np.array([spelling.text(cell) == "" for cell in distinct], bool)[codes]
        return is_empty

    def refuse(self, bad: Bools | np.bool_, problem: str, column: str | Labels | None = None) -> None:
        """Raise for the earliest bad row, if there is one. Its cell of `column` goes in place of {}."""
        if not bad.any():
            return
        index = np.flatnonzero(bad)[self._rows[bad].argmin()]
        if column is not None:
            cell = (self.labels(column, spelling.text) if isinstance(column, str) else column)[index]
            problem = problem.replace("{}", repr(short(cell)), 1)
        file, line = self._file_of[self._rows[index]], self._line_of[self._rows[index]]
        place = f"{self.paths[file]}, " if self.paths else ""
        more = f" ({bad.sum() - 1:,} more rows are like it)" if bad.sum() > 1 else ""
        raise ValueError(f"{place}{self._tables[file].unit} {line}: {problem}{more}")

    def check_in_every_file(self, name: str) -> None:
        lacking = [number for number, columns in enumerate(self._columns) if spelling.key(name) not in columns]
        if lacking and name in self:
            self.refuse(np.isin(self.file_numbers, lacking), f"this file has no column {name!r}, as others have")

    def _by_key(self, table: files.Table, number: int) -> dict[str, list[np.ndarray]]:
        """Return a table's columns, and those that its file's name gives. Several may share a key."""
        columns: dict[str, list[np.ndarray]] = {}
        for name, column in table.cells.items():
            if key := spelling.key(name):
                columns.setdefault(key, []).append(column.to_numpy())
                self.names.setdefault(key, " ".join(str(name).split()))
        from_name = files.bids_columns(self.paths[number]) if self.is_bids else {}
        if len(self.paths) > 1:
            from_name["file"] = str(self.paths[number])
        for name, value in from_name.items():
            if name not in columns:
                columns[name], self.names[name] = [np.full(len(table.lines), value, object)], name
                self._from_names.add(name)
        return columns

    def _whole_column(self, key: str) -> np.ndarray:
        parts = [
            columns[key][0] if key in columns else np.full(len(table.lines), "", object)
            for table, columns in zip(self._tables, self._columns, strict=True)
        ]
        return parts[0] if len(parts) == 1 else np.concatenate(parts, dtype=object)

    def _cells(self, name: str) -> tuple[Ints, list[object]]:
        """Return a column's distinct cells, and which of them each row has. All else is done once for each cell."""
        key = spelling.key(name)
        if key not in self.names:
            near = checks.nearest(name, list(self.names.values()))
            hint = f"; did you mean {near!r}?" if near else "."
            raise ValueError(f"unknown column {short(name)!r}{hint} The columns are: {listed(self.names.values())}")
        if any(len(columns.get(key, ())) > 1 for columns in self._columns):
            raise ValueError(f"several columns are named {name!r}: rename one")
        self.used.add(key)
        if key not in self._factorised:
            codes, cells = pd.factorize(self._whole_column(key), use_na_sentinel=False)
            self._factorised[key] = codes.astype(np.int32), cells.tolist()
        every_code, distinct = self._factorised[key]
        return every_code[self._rows], distinct

    def _decimal_mark(self, name: str, cells: list[object], needed: Bools) -> str:
        """Return the mark that the first telling cell has for decimals. `1,250` and `1.250` tell nothing."""
        doubtful = []
        for cell in cells:
            if isinstance(cell, str) and ("." in cell or "," in cell):
                marks = [mark for mark in ".," if not math.isnan(spelling.number(cell, mark))]
                if len(marks) == 1:
                    return marks[0]
                doubtful += [cell] * bool(marks)
        if doubtful:
            advice = "say which mark decimals have, with --decimal='.' or --decimal=','"
            problem = f"the mark in {name} {{}} could stand for decimals or thousands: {advice}"
            self.refuse(self.labels(name, str).isin(doubtful) & needed, problem, name)
        return "."


def as_labels(codes: Ints, texts: Sequence[str]) -> Labels:
    """Return each row's text. Some of the texts may be the same."""
    merged, distinct = pd.factorize(np.array(texts, object))
    categories: Any = pd.Index(distinct, dtype=object)
    return pd.Categorical.from_codes(merged[codes], categories, validate=False)


def present(labels: Labels) -> list[str]:
    """Return the labels that occur, in their natural order."""
    occurs = np.bincount(labels.codes, minlength=len(labels.categories)) > 0
    return sorted(labels.categories[occurs], key=spelling.natural)


def short(text: object) -> str:
    spelt = str(text)
    return spelt if len(spelt) <= MOST_CHARACTERS else spelt[: MOST_CHARACTERS - 3] + "..."


def listed(names: Iterable[object], most: int = MOST_LISTED) -> str:
    texts = list(map(short, names))
    return ", ".join(texts[:most]) + (f" and {len(texts) - most:,} more" if len(texts) > most else "")


def _hashable(column: "pd.Series[Any]") -> "pd.Series[Any]":
    """Spell out any lists and dicts, such as jsPsych keeps."""
    is_mixed = column.dtype == object and pd.api.types.infer_dtype(column).startswith("mixed")
    return column.map(lambda cell: cell if pd.api.types.is_hashable(cell) else str(cell)) if is_mixed else column


def _with_point(cell: object) -> object:
    """Turn a decimal comma into a point. A cell that has a point already is left to be read with care."""
    if not isinstance(cell, str):
        return cell
    return None if "." in cell else cell.replace(",", ".")


def _plain_number(cell: Any) -> float:
    try:
        return float(cell)
    except (TypeError, ValueError):
        return math.nan
