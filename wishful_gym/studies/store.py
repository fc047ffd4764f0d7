"""A study's data, in one SQLite file. Recruiters' ids have a table of their own, which `export` never reads."""

import hashlib
import json
import secrets
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import pandas as pd

from wishful_gym.core import storage
from wishful_gym.studies.participant import Choice, as_trial_file

KIND = "study's data"
SCHEMA = """
CREATE TABLE IF NOT EXISTS about (header TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS participants (
    subject INTEGER PRIMARY KEY,
    token TEXT UNIQUE NOT NULL,
    request TEXT UNIQUE NOT NULL,
    seed INTEGER NOT NULL,
    consented TEXT NOT NULL DEFAULT CURRENT_TIMESTAMP,
    status TEXT NOT NULL DEFAULT 'instructions',
    answers TEXT NOT NULL DEFAULT '[]',
    bonus REAL,
    error TEXT
);
CREATE TABLE IF NOT EXISTS recruits (subject INTEGER PRIMARY KEY, id TEXT UNIQUE NOT NULL COLLATE NOCASE);
CREATE TABLE IF NOT EXISTS choices (
    subject INTEGER NOT NULL, block INTEGER, episode INTEGER, trial INTEGER NOT NULL, t INTEGER,
    state TEXT, action TEXT, reward REAL, next_state TEXT, terminated INTEGER, shown TEXT, study_block INTEGER,
    action_number INTEGER, position INTEGER, response_time REAL,
    PRIMARY KEY (subject, trial)
) WITHOUT ROWID;
"""
PEOPLE = "SELECT * FROM participants LEFT JOIN recruits USING (subject)"


class Store:
    """What the server writes. Changes are made within a `transaction`."""

    def __init__(self, path: Path, study: dict[str, Any], columns: list[dict[str, Any]]) -> None:
        path.touch(0o600)
        self._db = sqlite3.connect(path)
        self._db.row_factory = sqlite3.Row
        header = _header(self._db, path) if path.stat().st_size else None
        self._db.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;" + SCHEMA)
        if header and self.count():
            old = header["study"]
            if changed := [key for key in old | study if old.get(key) != study.get(key)]:
                raise ValueError(
                    f"{path} holds the data of a study that differs in {', '.join(changed)}."
                    " Undo the change, or collect the new study's data in another file, with --data"
                )
        else:
            header = {"kind": KIND, "format_version": storage.FORMAT_VERSION, "study": study}
            header |= {"columns": columns, "name": secrets.token_hex(4)}
            with self._db:
                self._db.execute("DELETE FROM about")
                self._db.execute("INSERT INTO about VALUES (?)", [json.dumps(header)])
        self.name: str = header["name"]
        """Tells this study's cookie from those of others on the same host."""

    def close(self) -> None:
        self._db.close()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """When it ends, all its changes are on disk, or after an error none."""
        with self._db:
            self._db.execute("BEGIN")
            yield

    def count(self) -> int:
        return int(self._db.execute("SELECT count(*) FROM participants").fetchone()[0])

    def everyone(self) -> list[sqlite3.Row]:
        return self._db.execute(PEOPLE).fetchall()

    def find(self, column: str, value: str) -> sqlite3.Row | None:
        """Return the participant with this `id`, `token` or `request`."""
        wanted = value if column == "id" else _digest(value)
        found: sqlite3.Row | None = self._db.execute(f"{PEOPLE} WHERE {column} = ?", [wanted]).fetchone()
        return found

    def enrol(self, request: str, recruit: str, seed: int) -> str:
        """Return a new token. A request that comes again, because its reply was lost, makes no second participant."""
        token = secrets.token_urlsafe(32)
        statement = "INSERT INTO participants (token, request, seed) VALUES (?, ?, ?)"
        statement += " ON CONFLICT (request) DO UPDATE SET token = excluded.token"
        self._db.execute(statement, [_digest(token), _digest(request), seed])
        if recruit:
            statement = "INSERT OR IGNORE INTO recruits SELECT subject, ? FROM participants WHERE token = ?"
            self._db.execute(statement, [recruit, _digest(token)])
        return token

    def update(self, subject: int, **columns: object) -> None:
        changes = ", ".join(f"{name} = ?" for name in columns)
        self._db.execute(f"UPDATE participants SET {changes} WHERE subject = ?", [*columns.values(), subject])

    def fail(self, subject: int, error: str) -> None:
        """End a session after an error in the Task. One whose choices are all stored still counts as finished."""
        self._db.execute("UPDATE participants SET status = 'error' WHERE subject = ? AND bonus IS NULL", [subject])
        self.update(subject, error=error)

    def add(self, subject: int, choice: Choice, action: int, position: int, seconds: float) -> None:
        row = [subject, *choice, action, position, seconds]
        self._db.execute(f"INSERT INTO choices VALUES ({', '.join('?' * len(row))})", row)

    def choices_of(self, subject: int) -> list[tuple[int, Choice]]:
        rows = self._db.execute("SELECT * FROM choices WHERE subject = ? ORDER BY trial", [subject])
        return [(row["action_number"], Choice(*(row[name] for name in Choice._fields))) for row in rows]


def export(data: storage.PathLike) -> pd.DataFrame:
    """Return the trials that a served study has collected so far, from its SQLite file. They hold no recruiter's id."""
    with _reading(Path(data)) as (db, header):
        columns = "choices.*, status = 'finished' AS finished"
        choices = pd.read_sql(f"SELECT {columns} FROM choices JOIN participants USING (subject) ORDER BY 1, trial", db)
    if choices.empty:
        raise ValueError(f"{data} holds no choices yet")
    return as_trial_file(choices.drop(columns="action_number").astype({"finished": bool}), header["columns"])


def people(data: Path) -> pd.DataFrame:
    """Return a row for each person who has consented, with their recruiter's id."""
    with _reading(data) as (db, _):
        return pd.read_sql(f"SELECT subject, id, consented, status, answers, bonus, error FROM ({PEOPLE})", db)


@contextmanager
def _reading(path: Path) -> Iterator[tuple[sqlite3.Connection, dict[str, Any]]]:
    if not path.is_file():
        raise FileNotFoundError(f"there is no file {path}")
    with closing(sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro", uri=True)) as db:
        if (header := _header(db, path)) is None:
            raise ValueError(f"{path} holds no choices yet")
        yield db, header


def _header(db: sqlite3.Connection, path: Path) -> dict[str, Any] | None:
    try:
        is_empty = not db.execute("SELECT count(*) FROM sqlite_master").fetchone()[0]
        row = None if is_empty else db.execute("SELECT header FROM about").fetchone()
    except sqlite3.DatabaseError as error:
        raise ValueError(f"{path} is not a {KIND}, or is damaged: {error}") from None
    header: dict[str, Any] | None = row and json.loads(row[0])
    if header:
        storage.check_format(path, KIND, header)
    return header


def _digest(secret: str) -> str:
    """Only this is stored, so that a copy of the file lets nobody take over a session."""
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()
