"""Trial files as tables of cells. Libraries do the reading, and one rule finds the header.

The header is the row that names the column of choices. If several do, it is the first with the most names that we
know. If none does, it is the first of the fullest rows.
"""

import csv
import io
import itertools
import json
import re
import zipfile
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from wishful_gym import checks
from wishful_gym.checks import Ints
from wishful_gym.trials import spelling
from wishful_gym.trials.description import NAMES

SPREADSHEETS = (".xlsx", ".xlsm", ".xls", ".ods")
SEPARATORS = [",", ";", "\t", "|", " "]
START = 20_000  # characters, within which the header must lie
MEMORY_PER_BYTE = 7
COPIES = {"derivatives", "sourcedata"}  # folders of BIDS
BIDS_COLUMNS = {"sub": "subject", "ses": "session", "task": "task", "run": "run"}


@dataclass
class Table:
    cells: pd.DataFrame
    lines: Ints
    """Where each row stands in its file."""
    unit: str = "line"
    has_semicolons: bool = False


def paths_in(given: Iterable[Path]) -> list[Path]:
    """Return the files, with each folder replaced by its BIDS events or else by its tables."""
    paths = []
    for path in given:
        if not path.is_dir():
            paths.append(path)
            continue
        raw = (it for it in path.rglob("sub-*.tsv") if COPIES.isdisjoint(it.relative_to(path).parts))
        found = list(filter(bids_columns, raw))
        for suffixes in ((".csv", ".tsv", ".json", *SPREADSHEETS), (".txt",)):
            found = found or [it for it in path.iterdir() if it.suffix.lower() in suffixes]
        visible = [it for it in found if not it.name.startswith((".", "~$"))]
        if not visible:
            raise ValueError(f"{path} holds no .csv, .tsv, .xlsx or .json file, and no BIDS events.tsv")
        paths += sorted(visible, key=lambda it: spelling.natural(it.name))
    if not paths:
        raise ValueError("give at least one trial file")
    if len({path.resolve() for path in paths}) < len(paths):
        raise ValueError("a trial file is given twice")
    if all(map(bids_columns, paths)):
        paths.sort(key=lambda path: list(map(spelling.natural, bids_columns(path).values())))
    checks.fits_in_memory(f"reading {paths[0]}", MEMORY_PER_BYTE * sum(map(_size, paths)))
    return paths


def bids_columns(path: Path) -> dict[str, str]:
    """Return what a BIDS file's name says, such as its subject and its run. Any other name says nothing."""
    if not re.fullmatch(r"sub-.*_(events|beh)\.tsv", path.name):
        return {}
    entities = dict(re.findall(r"([a-z]+)-([^_]+)_", path.name))
    return {column: entities.get(entity, "") for entity, column in BIDS_COLUMNS.items()}


def read(path: Path, choice_names: set[str], sheet: str | None) -> Table:
    suffix = path.suffix.lower()
    try:
        if suffix in SPREADSHEETS:
            return _spreadsheet(path, choice_names, sheet)
        return _json(path) if suffix == ".json" else _delimited(path, choice_names)
    except UnicodeError:
        raise ValueError(f"{path} is not UTF-8 text: save it as CSV UTF-8, or as .xlsx") from None
    except (csv.Error, pd.errors.ParserError, json.JSONDecodeError, RecursionError) as error:
        cause = str(error).strip().removeprefix("Error tokenizing data. C error: ")
        raise ValueError(f"{path} is not a table of trials: {cause[:200]}") from None


def _size(path: Path) -> int:
    if not zipfile.is_zipfile(path):
        return path.stat().st_size
    with zipfile.ZipFile(path) as archive:
        return sum(member.file_size for member in archive.infolist())


def _names_choices(row: Sequence[object], choice_names: set[str]) -> bool:
    return not choice_names.isdisjoint(map(spelling.key, row))


def _header(path: Path, rows: Sequence[Sequence[object]], choice_names: set[str]) -> int:
    filled = [sum(spelling.text(cell) != "" for cell in row) for row in rows]
    if not any(filled):
        raise ValueError(f"{path} is not a table: it is empty")
    naming = [index for index, row in enumerate(rows) if _names_choices(row, choice_names)]
    known = set(" ".join(NAMES.values()).split())
    scores = [(len(known.intersection(map(spelling.key, rows[index]))), len(rows[index])) for index in naming]
    return naming[scores.index(max(scores))] if naming else filled.index(max(filled))


def _delimited(path: Path, choice_names: set[str]) -> Table:
    import clevercsv

    with path.open(encoding="utf-8-sig") as file:
        start = file.read(START)
        if "\0" in start:
            raise UnicodeError
        sample = "".join(start.splitlines(keepends=True)[:200])
        dialect = clevercsv.Detector().detect(sample, delimiters=SEPARATORS) if sample.strip() else None
        separator = dialect.delimiter if dialect and dialect.delimiter else ","
        reader = csv.reader(io.StringIO(start), delimiter=separator, skipinitialspace=True)
        numbered = [(row, reader.line_num) for row in reader]
        header = _header(path, [row for row, _ in numbered], choice_names)
        names, header_ends = numbered[header]
        names = _with_unnamed(names, [row for row, _ in numbered[header + 1 : header + 20] if row])

        file.seek(0)
        for _ in range(header_ends):
            file.readline()
        # Empty lines stand in for those read, so that pandas's errors count lines as the file does.
        padding = io.StringIO(separator * (len(names) - 1) + "\n" * header_ends)
        cells = pd.read_csv(
            text := _Chained(padding, file),
            sep=separator,
            names=range(len(names)),
            dtype=object,
            skipinitialspace=True,
            na_filter=False,
            skip_blank_lines=False,
        )
    spans_lines = text.lines > len(cells)
    cells = cells.iloc[header_ends:].set_axis(names, axis=1)
    lines_before = _lines_before(cells) if spans_lines else np.arange(len(cells))
    return Table(cells, header_ends + 1 + lines_before, has_semicolons=separator == ";")


class _Chained(io.TextIOBase):
    """One text after another, with its lines counted as they pass."""

    def __init__(self, first: io.TextIOBase, second: io.TextIOBase) -> None:
        self._first, self._second = first, second
        self._breaks, self._is_line_open = 0, False

    @property
    def lines(self) -> int:
        return self._breaks + self._is_line_open

    def read(self, size: int | None = -1) -> str:
        if text := self._first.read(size) or self._second.read(size):
            self._breaks, self._is_line_open = self._breaks + text.count("\n"), not text.endswith("\n")
        return text


def _with_unnamed(names: list[str], rows: list[list[str]]) -> list[str]:
    """Add a column that every row has and the header lacks: one after a last separator, or R's row names."""
    if rows and names[0] == "#" and len(rows[0]) == len(names) - 1:  # as NumPy writes a header
        return names[1:]
    if not rows or len(rows[0]) != len(names) + 1:
        return names
    if rows[0][-1] == "" and all(row[-1] == "" for row in rows[:-1]):
        return [*names, ""]
    has_row_names = len({row[0] for row in rows}) == len(rows) and all(len(row) > len(names) for row in rows[:-1])
    return ["", *names] if has_row_names else names


def _lines_before(cells: pd.DataFrame) -> Ints:
    """Count the lines before each row. A quoted cell may span several."""
    spans = np.ones(len(cells), np.int64)
    for _, column in cells.items():
        texts = column.to_numpy().tolist()
        if "\n" in "".join(texts):
            spans += np.array(list(map(str.count, texts, itertools.repeat("\n"))))
    return np.cumsum(spans) - spans


def _spreadsheet(path: Path, choice_names: set[str], wanted: str | None) -> Table:
    import python_calamine

    try:
        book = python_calamine.load_workbook(path)
        names = book.sheet_names if wanted is None else [checks.one_of("sheet", wanted, book.sheet_names)]
        opened = {name: book.get_sheet_by_name(name, load_merged_cells=False) for name in names}
        sheets = {name: sheet.to_python(skip_empty_area=False) for name, sheet in opened.items()}
    except python_calamine.CalamineError as error:
        raise ValueError(f"{path} cannot be opened as a spreadsheet: {str(error)[:200]}") from None
    with_choices = [name for name, rows in sheets.items() if any(_names_choices(it, choice_names) for it in rows[:200])]
    if len(with_choices) > 1:
        raise ValueError(f"the sheets {', '.join(with_choices[:5])} of {path} all hold choices: name one with --sheet")
    rows = sheets[with_choices[0]] if with_choices else max(sheets.values(), key=len)
    header = _header(path, rows[:200], choice_names)
    cells = pd.DataFrame(rows[header + 1 :], columns=list(map(spelling.text, rows[header])), dtype=object)
    return Table(cells, np.arange(len(cells)) + header + 2, "row")


def _json(path: Path) -> Table:
    content = json.loads(path.read_text(encoding="utf-8-sig"))
    records = content.get("trials") if isinstance(content, dict) else content
    if not (isinstance(records, list) and all(isinstance(record, dict) for record in records)):
        raise ValueError(f"{path} is not a list of trials, as jsPsych saves them")
    flat = [
        {name: json.dumps(value) if isinstance(value, list | dict) else value for name, value in record.items()}
        for record in records
    ]
    return Table(pd.DataFrame(flat, dtype=object).fillna(""), np.arange(len(flat)) + 1, "record")
