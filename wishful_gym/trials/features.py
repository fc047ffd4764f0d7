"""The columns of a trial file that hold features and feedback."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from wishful_gym.checks import Floats
from wishful_gym.fields import Array
from wishful_gym.trial import column_names
from wishful_gym.trials.reading import Sheet
from wishful_gym.worlds.layout import Layout


def declared_in(sheet: Sheet, layout: Layout, wanted: Mapping[str, Array]) -> Layout:
    """Return the layout of a world that is known only by its trials, with the arrays that the agents ask for."""
    sizes = {"states": layout.states, "actions": layout.actions}
    found: dict[str, list[Any]] = {"feature": [], "feedback": []}
    for name, array in wanted.items():
        shape = tuple(int(sizes.get(str(axis), axis)) for axis in array.axes)
        if name != "offered" or "offered_0" in sheet.cells:
            found[array.role].append((name, shape))
    return replace(layout, features=tuple(found["feature"]), feedback=tuple(found["feedback"]))


def read(sheet: Sheet, layout: Layout, rows: Any, wanted: Mapping[str, Array]) -> Floats:
    """Return each row's features and feedback, end to end. What no agent asks for may be absent."""
    columns = []
    for name, shape in (*layout.features, *layout.feedback):
        for column in column_names(name, shape):
            if column not in sheet.cells and name not in wanted and name != "offered":
                columns.append(np.zeros(len(rows)))
                continue
            cells = sheet.named(column)[rows]
            values = sheet.numbers(cells, needed=name in layout.feature_entries)
            columns.append(np.where(cells == "", np.nan, values))
    return np.column_stack([np.zeros((len(rows), 0)), *columns])
