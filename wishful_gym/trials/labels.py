"""What the labels in a trial file mean: which choices are missed trials, and each state's and action's number."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from wishful_gym import checks
from wishful_gym.checks import Ints
from wishful_gym.trials.reading import Sheet, by_value, canonical

USUAL_CODES = {"none", "timeout", "miss", "missed", "no response", ".", "-", "-1", "99", "-99", "999", "-999"}


def without_missed(column: "pd.Series[str]", codes: Sequence[Any]) -> "pd.Series[str]":
    listed = [canonical(str(code)) for code in (codes if np.ndim(codes) else [codes])]
    return column.mask(by_value(column, canonical).isin(listed), "")


def refuse_stray_choices(sheet: Sheet, choices: "pd.Series[str]", rewards: "pd.Series[str] | None") -> None:
    """Refuse a label that may be no action at all, since one more action would change every score."""
    labels = by_value(choices, canonical)
    counts = labels[labels != ""].value_counts()
    is_number = pd.to_numeric(counts.index.to_series(), errors="coerce").abs() < np.inf
    paid = set(labels) if rewards is None else set(labels[~by_value(rewards, canonical).isin(["", "0"])])
    for label in counts.index[::-1] if len(counts) > 2 else ():
        is_rare_and_unpaid = label not in paid and counts[label] < counts.drop(label).min() / 4
        is_odd_one_out = not is_number[label] and is_number.sum() > 1
        if is_rare_and_unpaid or is_odd_one_out or label in USUAL_CODES:
            advice = "If it marks a missed trial, name it with --missing. If it is an action, say so with --missing ''"
            sheet.refuse(labels == label, f"the choice {{}} does not look like the others. {advice}", choices)


def options_within_states(states: Ints, actions: Ints, names: list[str]) -> tuple[Ints, list[str]]:
    """Where each condition offers options of its own, number the actions within it. Missed ones stay at -1."""
    offered = pd.Series(actions[actions >= 0]).groupby(states[actions >= 0]).unique()
    menus = sorted({tuple(sorted(menu)) for menu in offered})
    if len(menus) == 1 or sum(map(len, menus)) > len(names) or len(menus) == len(names):
        return actions, names
    if len(set(map(len, menus))) > 1:
        shown = " and ".join("/".join(names[action] for action in menu) for menu in menus[:4])
        raise ValueError(f"the conditions offer different options ({shown}): number them 1, 2... within each")
    position = np.full(len(names) + 1, -1)
    position[np.array(menus)] = np.arange(len(menus[0]))
    return position[actions], ["/".join(names[action] for action in column) for column in zip(*menus, strict=True)]


def numbered(
    sheet: Sheet, column: "pd.Series[str]", role: str, names: Sequence[str] | None, count_from: int | None
) -> tuple[Ints, list[str]]:
    """Return each cell's number, -1 where it is empty, and the name of each number."""
    labels = by_value(column, canonical)
    present = sorted(set(labels) - {""}, key=lambda label: (len(label) if label.isdecimal() else 0, label))
    number_of = {canonical(name): number for number, name in enumerate(names or present)}
    if names and present and all(label.isdecimal() for label in present) and not set(present) <= number_of.keys():
        if count_from is None and "0" not in present and str(len(names)) not in present:
            raise ValueError(
                f"the {role}s {', '.join(present)} could count from 0 or from 1: say which with --count-from"
            )
        first = int("0" not in present) if count_from is None else count_from
        number_of = {str(first + number): number for number in range(len(names))}
    numbers = labels.map(number_of | {"": -1})
    if numbers.isna().any():
        row, label = next(iter(labels[numbers.isna().to_numpy()].items()))
        raise ValueError(f"{sheet.place(int(str(row)))}: " + checks.unknown(role, label, list(number_of)[:30]))
    return numbers.to_numpy(int), list(names or present)
