"""The one record of a step: what the simulator and `play` write, a trial file becomes, and a likelihood reads."""

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import EnvSpec, load_env_creator

from wishful_gym.core.checks import Floats, Info, Ints, Observation
from wishful_gym.core.fields import parameters_of
from wishful_gym.worlds.layout import Layout
from wishful_gym.worlds.task import Task
from wishful_gym.worlds.world import TaskWorld, World

if TYPE_CHECKING:
    import pandas as pd

STEP = np.dtype(
    [
        ("state", "i8"),
        ("action", "i8"),
        ("next_state", "i8"),
        ("t", "i8"),  # the time in the episode, which missed trials advance too
        ("reward", "f8"),
        ("line", "i4"),  # in the trial file; the stages of one trial share it
        ("row", "i4"),  # in `shown`, the array of each step's features and feedback, laid end to end
        ("world", "i4"),  # in `Trials.envs`
        ("terminated", "?"),
        ("ends_episode", "?"),
        ("starts_block", "?"),  # where an agent's memory starts afresh
        ("is_scored", "?"),  # not so in a forced trial
        ("teaches", "?"),  # not so in a trial without feedback
    ],
    align=True,
)
RECORDED = ["state", "action", "reward", "next_state", "terminated"]  # what a simulator writes; the rest follows
Row = tuple[int, int, float, int, bool, Floats]  # those fields of one step, and then what it showed
MOST_CHARACTERS = 1_000  # in a world's name, which every row repeats


def shown_in(layout: Layout, observation: Observation, info: Info, env: Any) -> Floats:
    """Return the features that were seen before a choice, and the feedback that followed it in `env`."""
    features = layout.features_in(observation)
    if layout.hidden:  # which only the task itself holds
        return np.concatenate([features, env.unwrapped.task._every_feedback])
    return np.concatenate([features, layout.feedback_in(info)]) if layout.feedback else features.copy()


def with_shown(steps: np.ndarray, shown: Floats, layout: Layout) -> np.ndarray:
    """Return steps as `Result.recorded` has them, with a field for each feature and feedback."""
    arrays = (*layout.features, *layout.feedback)
    fields = [(name, STEP[name]) for name in RECORDED] + [(name, "f8", shape) for name, shape in arrays]
    recorded = np.zeros(steps.shape, fields)
    recorded[RECORDED] = steps[RECORDED]
    first = 0
    for name, shape in arrays:
        recorded[name] = shown[..., first : first + math.prod(shape)].reshape(*steps.shape, *shape)
        first += math.prod(shape)
    return recorded


def stacked(episodes: Mapping[tuple[int, int], list[Row]], shape: tuple[int, ...], layout: Layout) -> np.ndarray:
    """Return the rows of each run and episode as `Result.recorded` has them, shape (runs, episodes, steps)."""
    longest = max([layout.steps or 0, *map(len, episodes.values())])
    steps, shown = np.zeros((*shape, longest), STEP), np.zeros((*shape, longest, layout.shown_count))
    for place, rows in episodes.items():
        if rows:
            steps[RECORDED][place][: len(rows)] = [row[:-1] for row in rows]
            shown[place][: len(rows)] = [row[-1] for row in rows]
    return with_shown(steps, shown, layout)


def flattened(recorded: np.ndarray, lengths: Floats, layout: Layout) -> tuple[np.ndarray, Floats, Ints]:
    """Return the steps that were taken, what each showed, and the run of each. A run is one block."""
    taken = np.arange(recorded.shape[-1]) < lengths[..., None]
    run, episode, t = np.nonzero(taken)
    steps = np.zeros(len(t), STEP)
    for name in RECORDED:
        steps[name] = recorded[name][taken]
    steps["line"] = steps["row"] = np.arange(len(t))
    steps["t"], steps["is_scored"], steps["teaches"] = t, True, True
    steps["starts_block"], steps["ends_episode"] = (episode == 0) & (t == 0), t + 1 == lengths[run, episode]
    arrays = [recorded[name][taken].reshape(len(t), -1) for name, _ in layout.features + layout.feedback]
    return steps, np.hstack([np.zeros((len(t), 0)), *arrays]), run


def column_names(name: str, shape: tuple[int, ...]) -> list[str]:
    """Return the columns of a trial file that hold a feature or a feedback: its name, or `name_0`, `name_1`..."""
    return [name] if shape == (1,) else [f"{name}_{index}" for index in range(math.prod(shape))]


def shown_columns(layout: Layout) -> list[str]:
    return [column for name, shape in layout.features + layout.feedback for column in column_names(name, shape)]


def step_table(
    steps: np.ndarray,
    shown: Floats,
    layout: Layout,
    subjects: Ints,
    columns: Sequence[str],
    names: tuple[list[str], list[str]] | None = None,
) -> "pd.DataFrame":
    """Return a row for each step, with these columns and then the features and the feedback.

    Args:
        subjects: whose each step is, as numbers that rise.
        columns: fields of `STEP`, or `block`, `episode` and `trial`, which count from 0 for each subject.
        names: those of the states and of the actions, to stand in place of their numbers.
    """
    import pandas as pd

    starts = {"block": steps["starts_block"], "episode": np.roll(steps["ends_episode"], 1), "trial": subjects >= 0}
    labels = {"state": names[0], "action": names[1], "next_state": names[0]} if names else {}
    arrays, firsts = shown_columns(layout), np.searchsorted(subjects, subjects)
    table: dict[str, Any] = {}
    for name in columns:
        if name in starts:
            count = starts[name].cumsum()
            table[f"{name}_number" if name in arrays else name] = count - count[firsts]  # a feature keeps its name
        else:
            table[name] = (
                pd.Categorical.from_codes(steps[name], pd.Index(labels[name])) if name in labels else steps[name]
            )
    return pd.concat([pd.DataFrame(table), pd.DataFrame(shown[steps["row"]], columns=arrays)], axis=1)


def trial_table(recorded: np.ndarray, lengths: Floats, world: World) -> "pd.DataFrame":
    """Return recorded steps, shape (runs, episodes, steps), as a trial file in which each run is a subject."""
    import pandas as pd

    steps, shown, run = flattened(recorded, lengths, world.layout)
    names = world.state_names, world.action_names
    table = step_table(steps, shown, world.layout, run, ["trial", "episode", "t", *RECORDED], names)
    table.insert(0, "subject", run)
    return table.assign(world=pd.Categorical.from_codes(np.zeros(len(run), int), pd.Index([world_call(world)])))


def task_behind(spec: EnvSpec) -> type[Task] | None:
    """Return the Task that an id stands for, if it stands for one. No module but our own is loaded to find out."""
    creator: object = spec.entry_point
    if isinstance(creator, str) and creator.startswith("wishful_gym.envs:"):
        creator = load_env_creator(creator)
    return getattr(creator, "task_class", None)


def world_call(world: World) -> str:
    """Return a text from which the world can be made again, such as "JobMarket-v0(years=5)", or else say why not."""
    if not isinstance(world, TaskWorld):
        return f"a batch of {world.models} MDPs" if world.models > 1 else "an MDP or an env that is no Task"
    task = world.task
    name = type(task).__name__
    spec = next((spec for spec in gym.registry.values() if task_behind(spec) is type(task)), None)
    if spec is None:
        return f"the unregistered {name}"
    defaults = {name: declared.default for name, declared in parameters_of(type(task)).items()} | spec.kwargs
    spelt = {name: _literal(value) for name, value in task.parameters().items()}
    keywords = {name: text for name, text in spelt.items() if text != _literal(defaults[name]) or text is None}
    if world.layout.steps != task.steps:
        keywords["max_episode_steps"] = str(world.layout.steps)
    call = f"{spec.id}({', '.join(f'{name}={text}' for name, text in keywords.items())})".removesuffix("()")
    if None in keywords.values() or len(call) > MOST_CHARACTERS:
        return f"a {spec.id} with keywords too long to record"
    return call


def _literal(value: object) -> str | None:
    """Return a value as Python would spell it, or None if it is more than a few plain numbers and texts."""
    if isinstance(value, np.generic) or (isinstance(value, np.ndarray) and value.size <= MOST_CHARACTERS):
        value = value.tolist()
    if isinstance(value, list | tuple | range):
        items = [_literal(item) for item in value[: MOST_CHARACTERS + 1]]
        return None if None in items else f"[{', '.join(map(str, items))}]"
    return repr(value) if isinstance(value, str | int | float | None) else None
