"""The one schema of a trial: what the simulator records, `play` writes, and a likelihood reads."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from wishful_gym.checks import Floats
from wishful_gym.worlds.layout import Layout
from wishful_gym.worlds.world import World

if TYPE_CHECKING:
    import pandas as pd

FIELDS = [("state", "i8"), ("action", "i8"), ("reward", "f8"), ("next_state", "i8"), ("terminated", "?")]
TRIAL = np.dtype(FIELDS, align=True)


def with_shown(trials: np.ndarray, shown: Floats, layout: Layout) -> np.ndarray:
    """Return trials with a field for each feature and feedback, given those laid end to end along a last axis."""
    arrays = (*layout.features, *layout.feedback)
    if not arrays:
        return trials
    wider = np.zeros(trials.shape, [*FIELDS, *((name, "f8", shape) for name, shape in arrays)])
    for name, _ in FIELDS:
        wider[name] = trials[name]
    first = 0
    for name, shape in arrays:
        wider[name] = shown[..., first : first + math.prod(shape)].reshape(*trials.shape, *shape)
        first += math.prod(shape)
    return wider


def column_names(name: str, shape: tuple[int, ...]) -> list[str]:
    """Return the columns of a trial file that hold a feature or a feedback: its name, or `name_0`, `name_1`..."""
    return [name] if shape == (1,) else [f"{name}_{index}" for index in range(math.prod(shape))]


def trial_table(recorded: np.ndarray, lengths: Floats, world: World) -> "pd.DataFrame":
    """Return recorded steps, shape (runs, episodes, steps), with a run as a subject and states and actions by name."""
    import pandas as pd

    taken = np.arange(recorded.shape[-1]) < lengths[..., None]
    subject, episode, t = np.nonzero(taken)
    trial = taken.reshape(len(taken), -1).cumsum(axis=1).reshape(taken.shape)[taken] - 1
    columns: dict[str, Any] = {name: recorded[name][taken] for name, _ in FIELDS}
    states, actions = pd.Index(world.state_names), pd.Index(world.action_names)
    for name, labels in (("state", states), ("action", actions), ("next_state", states)):
        columns[name] = pd.Categorical.from_codes(columns[name], labels)
    for name, shape in (*world.layout.features, *world.layout.feedback):
        values = recorded[name][taken].reshape(len(t), math.prod(shape))
        columns.update(zip(column_names(name, shape), values.T, strict=True))
    return pd.DataFrame({"subject": subject, "trial": trial, "episode": episode, "t": t, **columns})
