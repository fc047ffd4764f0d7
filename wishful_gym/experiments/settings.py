"""One world or one agent of a sweep, with all its keywords."""

import json
import uuid
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from wishful_gym.experiments.spec import Entry
from wishful_gym.zoo import ALGORITHMS


@dataclass(frozen=True, eq=False)
class Setting:
    """One world or one agent, with all its keywords."""

    kind: Any
    """A Gymnasium id, an agent's class, or an algorithm's name."""
    label: str
    keywords: dict[str, Any]
    columns: dict[str, Any]
    """The keywords as a table shows them."""
    varied: tuple[str, ...]
    entry: int
    markets: int | None = None
    identity: str = field(default_factory=lambda: uuid.uuid4().hex)

    def __str__(self) -> str:
        return " ".join([self.label, *(f"{name}={self.columns[name]}" for name in self.varied)])

    @property
    def is_trained(self) -> bool:
        return self.kind in ALGORITHMS


def settings_of(entry: Entry, kind: Any, label: str, index: int) -> Iterator[Setting]:
    fixed = {name: shown(name, value, 0) for name, value in entry.fixed.items()}
    for positions in entry.variations():
        varied = {name: entry.vary[name][position] for name, position in positions.items()}
        columns = fixed | {name: shown(name, value, positions[name]) for name, value in varied.items()}
        yield Setting(kind, label, entry.fixed | varied, columns, (*varied,), index, getattr(entry, "markets", None))


def shown(name: str, value: Any, position: int) -> Any:
    """Return a keyword's value as a table cell: itself, short JSON, or its position in its list."""
    if isinstance(value, str | int | float | np.generic | None):
        return value
    short = isinstance(value, list | tuple | dict) and len(text := json.dumps(value, default=str)) <= 60
    return text if short else f"{name} {position}"
