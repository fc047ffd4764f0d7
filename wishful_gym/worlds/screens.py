"""What a person is shown before a choice, as data. The terminal and the browser both draw it."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from wishful_gym.core import checks
from wishful_gym.core.fields import arrays_of
from wishful_gym.worlds.pictures import Past

if TYPE_CHECKING:
    from wishful_gym.worlds.task import Task

SYMBOLS, OTHER_SYMBOLS = "▲●■◆★✚", "△○□◇☆✛"


@dataclass(frozen=True)
class Option:
    """One of the actions on offer."""

    action: int
    name: str
    details: Sequence[str] = ()
    odds: Sequence[tuple[str, float]] = ()
    """Outcomes with their probabilities, which are drawn as bars."""
    after: float | None = None
    """If given, the option has no button in a browser, and is taken by waiting for so many seconds."""

    def __post_init__(self) -> None:
        odds = [(str(outcome), float(chance)) for outcome, chance in self.odds]
        if not all(0 <= chance <= 1 + 1e-9 for _, chance in odds):
            raise ValueError(f"odds must hold probabilities from 0 to 1, not {odds}")
        after = self.after and checks.number("after", self.after, 0)
        vars(self).update(
            action=int(self.action), name=str(self.name), details=_lines(self.details), odds=odds, after=after
        )


@dataclass(frozen=True)
class Screen:
    """All that a person sees of a task at one moment."""

    heading: str
    options: Sequence[Option]
    outcome: str = ""
    """What came of the last choice."""
    total: str = ""
    facts: Sequence[str] = ()
    """Lines of text under the heading."""
    tiles: Sequence[str] = ()
    """A row of large symbols, such as one cue or the cells of a corridor."""
    symbols: str = ""
    """If given, the options are cards. Each gets one of these and a letter, which are dealt anew for each person."""
    keeps_order: bool = False
    """Whether the options' sides mean something. Otherwise they are balanced across people."""

    def __post_init__(self) -> None:
        texts = {name: str(getattr(self, name)) for name in ("heading", "outcome", "total", "symbols")}
        vars(self).update(texts, keeps_order=bool(self.keeps_order), facts=_lines(self.facts), tiles=_lines(self.tiles))


def _lines(texts: Sequence[object]) -> list[str]:
    return [texts] if isinstance(texts, str) else list(map(str, texts))


def default_screen(task: "Task", past: Past) -> Screen:
    """A feature with a number for each action goes with the options, and any feedback with the outcome."""
    actions = np.flatnonzero(task.offered).tolist() if task._has_offer else range(task.actions)
    details: dict[int, list[str]] = {action: [] for action in actions}
    facts: list[str] = []
    outcome = [won(past.latest[-1].reward, points(abs(past.latest[-1].reward)))] if past.latest else []
    for attribute, array in arrays_of(type(task)).items():
        if array.role not in ("feature", "feedback") or array.is_hidden or attribute == "offered":
            continue
        name = (array.name or attribute).replace("_", " ").capitalize()
        texts = [
            "?" if math.isnan(it) else amount(it)
            for it in np.ravel(getattr(task, attribute)).tolist()
            if it is not None
        ]
        if array.axes == ("actions",):
            for action in (it for it in actions if texts[it] != "?"):
                details[action].append(f"{name}{' last time' * (array.role == 'feedback')}: {texts[action]}")
        elif set(texts) - {"?"}:
            (facts if array.role == "feature" else outcome).append(f"{name}: {', '.join(texts)}")

    is_named, state, sizes = len(task.action_names) > 0, past.state, task._state_sizes
    names = [name[:1].upper() + name[1:] for name in task.action_names]
    parts = [letter(int(part)) for part in np.unravel_index(state, sizes)]
    return Screen(
        heading=f"Situation {'-'.join(parts)}" if task.state_count > 1 else "Make your choice",
        options=[Option(action, names[action] if is_named else "Option", own) for action, own in details.items()],
        outcome=". ".join(outcome) if past.latest else "",
        total=f"Total: {points(past.total)}",
        facts=[f"Step {min(past.length + 1, task.steps)} of {task.steps}"] * bool(task.clocked) + facts,
        tiles=[SYMBOLS[state]] if 1 < task.state_count <= len(SYMBOLS) else [],
        symbols="" if is_named else SYMBOLS if task.state_count == 1 else OTHER_SYMBOLS,
    )


def as_cards(screen: Screen, noun: str, symbols: str = SYMBOLS) -> Screen:
    """Return the screen with its options as cards that show nothing but a symbol and a letter."""
    options = [Option(it.action, noun) for it in screen.options]
    return replace(screen, heading=f"Choose a {noun.lower()}", options=options, symbols=symbols)


def amount(number: float) -> str:
    """Return a number as people write it."""
    return f"{number:,.0f}" if abs(number) >= 1000 else f"{round(number, 9) + 0.0:.4g}"


def dollars(number: float) -> str:
    return f"{'-' * bool(number < 0)}${amount(abs(number))}"


@functools.lru_cache(4096)
def points(number: float) -> str:
    return f"{amount(number)} point{'s' * bool(abs(number) != 1)}"


def won(number: float, text: str) -> str:
    """Return a reward in words. `text` is its size with its unit."""
    return f"You {'won' if number > 0 else 'lost'} {text}" if number else "No win, and no loss"


def letter(number: int) -> str:
    return chr(ord("A") + number) if number < 26 else str(number + 1)
