"""The sizes of a world, and how an observation is written and read."""

import math
import operator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from gymnasium import spaces

from wishful_gym.core import fields
from wishful_gym.core.checks import Bools, Floats, Info, Ints, fits_in_memory, read_only
from wishful_gym.core.declared import Declared
from wishful_gym.core.wrappers import Env

Shapes = tuple[tuple[str, tuple[int, ...]], ...]  # the name and the shape of each array


def encode(out: Any, state: Any, t: Any, features: Any, sizes: tuple[int, ...], clocked: bool, is_flat: bool) -> None:
    """Write an observation: the state, the features unless they are None, and the time if there is a clock.

    In a flat observation the state is one-hot. In any other it has a part for each of the `sizes`.
    """
    if is_flat:
        states = len(out) - clocked
        if features is not None:
            states -= len(features)
            for index in range(len(features)):
                out[states + index] = features[index]
        for index in range(states):
            out[index] = index == state
    else:
        for part in range(len(sizes) - 1, 0, -1):
            state, out[part] = divmod(state, sizes[part])
        out[0] = state
    if clocked:
        out[-1] = t


def ending(ended: bool, t: int, steps: int, clock: int) -> tuple[bool, bool]:
    """Return whether an episode is terminated, and whether it is truncated, after `t` of its `steps`.

    Running out of time terminates it only if the agent could see that coming, on a clock that has run out too.
    """
    terminated = ended | (t == clock - 1)
    return terminated, (t == steps) & (not terminated)


@dataclass(frozen=True)
class Layout:
    shape: tuple[int, ...]
    """The sizes of the state's parts. Empty if observations show no discrete state."""
    actions: int
    """0 unless the actions are Discrete and count from 0."""
    steps: int | None
    """The most steps that an episode takes, where that is known. A wrapper may stretch it."""
    clock: int = 0
    """How many values the clock has, if the observation ends with one. Its last value terminates."""
    offsets: tuple[int, ...] = ()
    """What each part counts from, where that is not 0."""
    features: Shapes = ()
    feedback: Shapes = ()
    flat: bool = False
    one_hot: bool = False
    """Whether each part, and any clock, is one-hot, as `FlattenObservation` makes them."""
    hidden: tuple[str, ...] = ()
    """The feedback that is only recorded."""
    scaled: bool = False
    bounds: tuple[tuple[float, float], ...] = ()
    """Of each number of the features, if observations are scaled."""

    @cached_property
    def is_flat(self) -> bool:
        """Whether an observation is one vector of floats, as it is whenever there are features."""
        return self.flat or self.scaled or bool(self.features)

    @cached_property
    def states(self) -> int:
        return math.prod(self.shape)

    @cached_property
    def states_per_place(self) -> int:
        """How many states share their first part, which says where the agent is."""
        return math.prod(self.shape[1:])

    @cached_property
    def bare_states(self) -> int:
        """How many states there are if a state is observed as its own number, and otherwise 0."""
        return self.states if len(self.shape) == 1 and not self.offsets and not self.is_flat else 0

    @cached_property
    def feature_entries(self) -> dict[str, range]:
        """Where each feature lies when they are laid end to end."""
        return _entries(self.features)

    @cached_property
    def feedback_entries(self) -> dict[str, range]:
        return _entries(self.feedback)

    @cached_property
    def seen_feedback(self) -> Shapes:
        return tuple((name, shape) for name, shape in self.feedback if name not in self.hidden)

    @cached_property
    def feature_count(self) -> int:
        return sum(map(len, self.feature_entries.values()))

    @cached_property
    def shown_count(self) -> int:
        """How many numbers the features and the feedback have together."""
        return self.feature_count + sum(map(len, self.feedback_entries.values()))

    @cached_property
    def width(self) -> int:
        """How many numbers an observation has."""
        return (self.states + self.feature_count if self.is_flat else len(self.shape)) + bool(self.clock)

    @cached_property
    def sizes(self) -> list[int]:
        return [*self.shape, self.clock] if self.clock else list(self.shape)

    @property
    def is_listable(self) -> bool:
        """Whether there is a finite list of observations and actions."""
        return bool(self.shape and self.actions and not self.features)

    def observation_space(self) -> spaces.Space[Any]:
        if self.is_flat:
            fits_in_memory(f"a one-hot observation of {self.states:,} states", 64 * self.width)
        if self.scaled:
            reach = np.where(self._scaling[2], 1, np.inf).astype(np.float32)
            return spaces.Box(-reach, reach)
        if self.is_flat:
            low, high = np.zeros(self.width), np.ones(self.width)
            for name, entries in self.feature_entries.items():
                # An offer and the last action are 0 or 1. Nothing bounds the last reward, or any other feature.
                unbounded = {"offered": entries[:0], "previous_step": entries[-1:]}.get(name, entries)
                low[self.states :][unbounded], high[self.states :][unbounded] = -np.inf, np.inf
            if self.clock:
                high[-1] = self.clock - 1
            return spaces.Box(low, high, dtype=np.float64)
        space = spaces.Discrete(self.sizes[0]) if len(self.sizes) == 1 else spaces.MultiDiscrete(self.sizes)
        return spaces.flatten_space(space) if self.one_hot else space

    def observation(self, state: int, t: int, features: Floats) -> Any:
        out = np.zeros(self.width, np.float64 if self.is_flat else np.int64)
        encode(out, state, t, features if self.features else None, self.shape, bool(self.clock), self.is_flat)
        return self.as_seen(out) if self.is_flat or self.one_hot or self.width > 1 else int(self.as_seen(out)[0])

    def observations(self, features: Floats | None = None) -> Any:
        """Return every observation with these features at which an agent acts, shape (times, states, parts)."""
        times = (self.steps or 1) if self.clock else 1
        fits_in_memory(
            "a list of all observations", 16 * times * self.states * (sum(self.sizes) if self.one_hot else self.width)
        )
        out = np.zeros((self.width, times, self.states), np.float64 if self.is_flat else np.int64)
        t, state = np.indices((times, self.states))
        encode(out, state, t, features, self.shape, bool(self.clock), self.is_flat)
        return self.as_seen(np.moveaxis(out, 0, -1))

    def read(self, observation: Any) -> tuple[int, int | None]:
        """Return the state and the time, which is None if the observation shows no clock."""
        bare = self.bare_states
        if self.scaled and np.shape(observation) == (self.width,):
            observation = self._unscaled(observation)
        if self.one_hot:
            observation = self._parts_in(np.reshape(observation, (1, sum(self.sizes))))[0]
        parts = observation.tolist() if isinstance(observation, np.ndarray | np.generic) else observation
        if type(parts) is int and 0 <= parts < bare:  # the two usual cases, written out for speed
            return parts, None
        if type(parts) is list and len(parts) == 2:
            state, t = parts
            if type(state) is type(t) is int and 0 <= state < bare and t >= 0:
                return state, t
        try:
            return self._read_flat(list(parts)) if self.is_flat else self._read_parts(parts)
        except (TypeError, ValueError):
            space = f"the {self.width} numbers of a one-hot state and features" if self.is_flat else None
            raise ValueError(f"observation {observation!r} is not in {space or self.observation_space()}") from None

    def states_of(self, observations: Any) -> Ints:
        """Return the state in each of a batch of observations."""
        if self.is_flat:
            return np.asarray(observations[:, : self.states].argmax(axis=1))
        parts = self._parts_in(observations.reshape(len(observations), -1))[:, : len(self.shape)]
        return np.asarray(np.ravel_multi_index(tuple(parts.T), self.shape))

    def features_in(self, observations: Any) -> Floats:
        """Return the features of an observation, or of a batch, laid end to end."""
        if not self.features:
            return np.zeros(0)
        return self._unscaled(observations)[..., self.states : self.width - bool(self.clock)]

    def feedback_as_info(self, numbers: Floats, first: int = 0) -> Info:
        """Return the feedback that starts at `first` on the last axis as `info` has it: 0 and False where it is NaN."""
        info: Info = {}
        for name, shape in self.seen_feedback:
            entries = self.feedback_entries[name]
            values = numbers.take(np.arange(first + entries.start, first + entries.stop).reshape(shape), axis=-1)
            info[f"{name}_mask"] = is_revealed = values == values
            info[name] = (values.view(np.int64) * is_revealed).view(float)  # `np.where` takes four times as long
        return info

    def feedback_in(self, info: Info) -> Floats:
        """Return a step's feedback laid end to end, with NaN for what was not revealed."""
        feedback = np.full(self.shown_count - self.feature_count, np.nan)
        for name, _ in self.seen_feedback:
            feedback[self.feedback_entries[name]] = np.where(info[f"{name}_mask"], info[name], np.nan).ravel()
        return feedback

    def check_agrees_with(self, truth: "Layout") -> None:
        for size in ("states", "actions", "steps"):
            believed, true = getattr(self, size), getattr(truth, size)
            if believed != true and None not in (believed, true):
                raise ValueError(f"the agent was built for {believed:,} {size}, but this env has {true:,}")
        if self.shape and (self.flat, self.one_hot) != (truth.flat, truth.one_hot):
            built = "FlattenObservation" if self.one_hot else f"flat={self.flat} and no FlattenObservation"
            raise ValueError(f"the agent was built for an env with {built}, but this one differs")
        if self.shape and (self.scaled, self.bounds) != (truth.scaled, truth.bounds):
            raise ValueError(f"the agent was built for an env with scaled={self.scaled}, and this one scales otherwise")
        if self.shape and (self.features, self.feedback) != (truth.features, truth.feedback):
            believed, true = (dict(it.features + it.feedback) or "none" for it in (self, truth))
            raise ValueError(f"the agent was built for the features and feedback {believed}, but this env has {true}")

    @cached_property
    def _scaling(self) -> tuple[Floats, Floats, Bools]:
        """The middle of each entry's range, half its width, and whether it has one."""
        low, high = np.transpose([(0, 1)] * self.states + [*self.bounds] + [(0, self.clock - 1)] * bool(self.clock))
        is_bounded = np.isfinite(low) & np.isfinite(high)
        low, high = np.where(is_bounded, low, -1.0), np.where(is_bounded, high, 1.0)
        return (low + high) / 2, np.where(high > low, (high - low) / 2, 1.0), is_bounded

    def _unscaled(self, observations: Any) -> Floats:
        if not self.scaled:
            return np.asarray(observations, np.float64)
        middles, reaches, is_bounded = self._scaling
        # Single precision holds six digits of a range. Rounding to those gives whole numbers back exactly.
        steps = 10 ** (6 - np.ceil(np.log10(reaches)))
        rounded = np.rint((middles + reaches * observations) * steps) / steps
        return np.asarray(np.where(is_bounded, rounded, observations))

    def as_seen(self, parts: Any) -> Any:
        """Return parts that count from 0, along the last axis, as the env gives them."""
        if self.scaled:
            return ((parts - self._scaling[0]) / self._scaling[1]).astype(np.float32)
        if self.one_hot:
            return np.concatenate([parts[..., [i]] == np.arange(n) for i, n in enumerate(self.sizes)], -1, dtype=int)
        return parts + self.offsets if self.offsets else parts

    def _parts_in(self, rows: Any) -> Any:
        """Undo `as_seen` for a batch."""
        if self.one_hot:
            return rows.nonzero()[1].reshape(len(rows), self.width) - np.cumsum([0, *self.sizes[:-1]])
        return rows - (self.offsets or 0)

    def _read_flat(self, numbers: list[Any]) -> tuple[int, int | None]:
        one_hot = numbers[: self.states]
        if len(numbers) != self.width or sum(one_hot) != 1:
            raise ValueError
        return one_hot.index(1), int(numbers[-1]) if self.clock else None

    def _read_parts(self, parts: Any) -> tuple[int, int | None]:
        if not self.shape:
            return 0, None
        numbers = [operator.index(part) for part in (parts if np.ndim(parts) else [parts])]
        has_time = len(numbers) == len(self.shape) + 1 and numbers[-1] >= 0
        t = numbers.pop() if has_time else None
        return int(np.ravel_multi_index(tuple(np.subtract(numbers, self.offsets or 0)), self.shape)), t


def layout_of(env: Env, steps: int | None) -> Layout:
    """Return what an env's spaces say."""
    moves, seen = env.action_space, env.observation_space
    actions = int(moves.n) if isinstance(moves, spaces.Discrete) and moves.start == 0 else 0
    parts = [seen[it] for it in range(len(seen))] if isinstance(seen, spaces.Tuple | spaces.MultiDiscrete) else [seen]
    discrete = [part for part in parts if isinstance(part, spaces.Discrete)]
    if len(discrete) < len(parts):
        return Layout((), actions, steps)
    offsets = tuple(int(part.start) for part in discrete)
    return Layout(tuple(int(part.n) for part in discrete), actions, steps, offsets=offsets if any(offsets) else ())


def checked_action(action: Any, actions: int) -> int:
    try:
        if 0 <= (number := operator.index(action)) < actions:
            return number
    except TypeError:
        pass
    raise ValueError(f"action {action!r} is not a whole number from 0 to {actions - 1}")


def _entries(shapes: Shapes) -> dict[str, range]:
    entries, first = {}, 0
    for name, shape in shapes:
        entries[name] = range(first, first + math.prod(shape))
        first += math.prod(shape)
    return entries


def gather(pairs: Ints, source: Floats, target: Floats) -> None:
    """Copy numbers by a map of (source, target) entries."""
    for row in range(len(pairs)):
        target[pairs[row, 1]] = source[pairs[row, 0]]


def feature_map(learner: Declared, role: str, layout: Layout) -> Ints:
    """Return a row (entry of the world's features or feedback, entry of the learner's block) for each number."""
    shapes = dict(layout.features if role == "feature" else layout.seen_feedback)
    entries = layout.feature_entries if role == "feature" else layout.feedback_entries
    pairs: list[tuple[int, int]] = []
    for name, array in fields.arrays_of(type(learner)).items():
        view, asks = learner._array_views[name], f"{type(learner).__name__}.{name} asks for the {role} {name!r}"
        needs_no_source = name == "offered" or (name == "steps_left" and counts_steps(learner, layout))
        if array.role != role or view.start == view.stop or (needs_no_source and name not in shapes):
            continue
        if name not in shapes:
            raise ValueError(f"{asks}, which the world lacks. It has: {', '.join(shapes) or 'none'}")
        if shapes[name] != view.shape:
            raise ValueError(f"{asks} with shape {view.shape}, but the world's has shape {shapes[name]}")
        pairs += zip(entries[name], range(view.start, view.stop), strict=True)
    return read_only(np.array(pairs, np.int64).reshape(-1, 2))


def counts_steps(learner: Declared, layout: Layout) -> bool:
    """Whether the learner has the feature `steps_left`, and gets it from the world's length."""
    is_declared = fields.arrays_of(type(learner)).get("steps_left") == fields.Array("feature", (1,))
    return is_declared and bool(layout.steps) and "steps_left" not in layout.feature_entries
