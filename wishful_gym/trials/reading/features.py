"""The columns of a trial file that hold features and feedback."""

import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from wishful_gym.core import checks
from wishful_gym.core.checks import Bools, Floats
from wishful_gym.core.fields import Array
from wishful_gym.trials.io.expressions import Expression
from wishful_gym.trials.io.sheet import Sheet
from wishful_gym.trials.reading.numbering import Actions
from wishful_gym.worlds.layout import Layout
from wishful_gym.worlds.steps import column_names

Given = Mapping[str, list[str]]  # an expression for each number of a feature or a feedback


def own_columns(sheet: Sheet, name: str) -> list[str]:
    """Return the columns that bear an array's name: the name itself, or `name_0`, `name_1` and so on."""
    count = 0
    while f"{name}_{count}" in sheet:
        count += 1
    if count:
        return [f"{name}_{index}" for index in range(count)]
    return [name] if name in sheet else []


def added_to(layout: Layout, sheet: Sheet, wanted: Mapping[str, Array], given: Given, actions: Actions) -> Layout:
    """Return the layout of a world that is known only by its trials, with the arrays that are given or asked for."""
    sizes = {"states": layout.states, "actions": layout.actions}
    found: dict[str, dict[str, tuple[int, ...]]] = {"feature": {}, "feedback": {}}
    if actions.offered is not None or "offered" in given or "offered_0" in sheet:
        found["feature"]["offered"] = (layout.actions,)
    for name in (name for name in {**wanted, **given} if name != "offered"):
        count = len(given.get(name) or own_columns(sheet, name)) or 1
        unasked = Array("feedback", (count if actions.at_position is None else "actions",))  # which may have gaps
        role, axes, *_ = wanted.get(name, unasked)
        found[role][name] = tuple(sizes.get(axis, count) if isinstance(axis, str) else axis for axis in axes)
    return replace(layout, features=tuple(found["feature"].items()), feedback=tuple(found["feedback"].items()))


def read(sheet: Sheet, layout: Layout, wanted: Mapping[str, Array], given: Given, actions: Actions) -> Floats:
    """Return each row's features and feedback, end to end. What no agent asks for may be absent."""
    arrays = dict(layout.features + layout.feedback)
    for name in given:
        checks.one_of("feature or feedback of this world", name, arrays)
    checks.fits_in_memory(f"the features of {len(sheet):,} trials", 16 * len(sheet) * layout.shown_count)
    parts: list[Floats] = [np.zeros((len(sheet), 0))]
    for name, shape in arrays.items():
        texts = given.get(name) or column_names(name, shape)
        if name == "offered" and actions.offered is not None:
            parts.append(actions.offered.astype(float))
        elif name in given or all(text in sheet for text in texts):
            by_position = name in given and shape == (layout.actions,) and actions.at_position is not None
            parts.append(_values(sheet, name, texts, name in layout.feature_entries, actions if by_position else None))
            if parts[-1].shape[1] != math.prod(shape):
                raise ValueError(f"{name} holds {math.prod(shape)} numbers, but {len(texts)} are given for it")
        elif name in wanted or name == "offered":
            flag = "--options" if name == "offered" else f"--feature={name}={','.join(['COLUMN'] * min(len(texts), 4))}"
            raise ValueError(f"no columns {', '.join(texts[:4])} hold {name}: say where it is with {flag}")
        else:
            parts.append(np.zeros((len(sheet), math.prod(shape))))
    return np.hstack(parts)


def _values(sheet: Sheet, name: str, texts: list[str], is_feature: bool, by_position: Actions | None) -> Floats:
    """Return one array. Feedback is NaN where a cell is empty, and a feature must not be."""
    values = np.column_stack([Expression(text, sheet).numbers() for text in texts])
    is_shown: Bools = np.ones(values.shape, bool)
    if by_position is not None and by_position.at_position is not None:
        if values.shape != by_position.at_position.shape:
            raise ValueError(f"{name} needs an entry for each of the options' columns, not {len(texts)}")
        is_shown = by_position.at_position >= 0
    is_bad = np.isinf(values) | (np.isnan(values) & is_feature)
    sheet.refuse((is_bad & is_shown).any(axis=1), f"{name} is empty, or not a finite number")
    if by_position is None:
        return values
    by_action = np.full((len(sheet), len(by_position.names) + 1), 0.0 if is_feature else np.nan)
    by_action[np.arange(len(sheet))[:, None], by_position.at_position] = values  # -1 lands in the spare column
    return by_action[:, :-1]
