"""What any world tells an agent: its sizes, how to read an observation, its rewards, and its MDP or rule."""

import copy
import math
import operator
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from gymnasium import spaces

from wishful_gym.checks import Floats, Immutable, Ints, fits_in_memory
from wishful_gym.mdp import sampling, toy_text
from wishful_gym.mdp.model import MDP
from wishful_gym.wrappers import Env, look_through

_NUMPY = (np.ndarray, np.generic)


@dataclass(frozen=True)
class Layout:
    """The sizes of a world, and how an observation splits into a state and a time."""

    shape: tuple[int, ...]
    """The sizes of the observation's parts, clock aside. Empty if observations are not discrete."""
    actions: int
    """0 unless the actions are Discrete and count from 0."""
    steps: int | None
    """The most steps that an episode takes, where that is known. A wrapper may stretch it."""
    clock: int = 0
    """How many values the clock has, if the observation ends with one. Its last value terminates."""
    offsets: tuple[int, ...] = ()
    """What each part counts from, where that is not 0."""

    @cached_property
    def states(self) -> int:
        return math.prod(self.shape)

    @cached_property
    def bare_states(self) -> int:
        """How many states there are if a state is observed as its own number, and otherwise 0."""
        return self.states if len(self.shape) == 1 and not self.offsets else 0

    def observation_space(self) -> spaces.Space[Any]:
        sizes = [*self.shape, self.clock] if self.clock else self.shape
        return spaces.Discrete(sizes[0]) if len(sizes) == 1 else spaces.MultiDiscrete(list(sizes))

    def read(self, observation: Any) -> tuple[int, int | None]:
        """Return the state and the time, which is None if the observation shows no clock."""
        shape, bare = self.shape, self.bare_states
        parts = observation.tolist() if isinstance(observation, _NUMPY) else observation
        if type(parts) is list and len(parts) == 2:  # the usual cases, spelt out for speed
            state, t = parts
            if type(state) is type(t) is int and 0 <= state < bare and t >= 0:
                return state, t
        elif type(parts) is int and 0 <= parts < bare:
            return parts, None
        if not shape:
            return 0, None
        try:
            numbers = [operator.index(part) for part in (parts if np.ndim(parts) else [parts])]
            t = numbers.pop() if len(numbers) == len(shape) + 1 and numbers[-1] >= 0 else None
            state = np.ravel_multi_index(tuple(np.subtract(numbers, self.offsets or 0)), shape)
        except (TypeError, ValueError):
            raise ValueError(f"observation {observation!r} is not in {self.observation_space()}") from None
        return int(state), t

    def states_of(self, observations: Ints) -> Ints:
        """Return the state in each of a batch of observations."""
        parts = observations.reshape(len(observations), -1)[:, : len(self.shape)] - (self.offsets or 0)
        return np.asarray(np.ravel_multi_index(tuple(parts.T), self.shape))

    def observations(self) -> Ints:
        """Return every observation at which an agent acts, shape (times, states, parts)."""
        times = (self.steps or 1) if self.clock else 1
        fits_in_memory("a list of all observations", 16 * times * self.states * (len(self.shape) + 1))
        grid = np.indices((times, *self.shape)).reshape(-1, times, self.states)
        parts = np.moveaxis(grid[1:], 0, -1) + np.array(self.offsets or 0)
        return np.concatenate([parts, grid[0, ..., None]], axis=-1) if self.clock else parts

    def check_agrees_with(self, truth: "Layout") -> None:
        for size in ("states", "actions", "steps"):
            believed, true = getattr(self, size), getattr(truth, size)
            if believed != true and None not in (believed, true):
                raise ValueError(f"the agent was built for {believed:,} {size}, but this env has {true:,}")


class Rule(NamedTuple):
    """A world's dynamics as two plain functions, which Python calls and Numba compiles alike.

    The hidden state is a `place`, which the agent sees, and a row of `marks`, which the functions may change
    and which start each episode at zero. `chance` is uniform in [0, 1), and `model` picks one of a batch.

        begin(tables, model, chance) -> place
        move(tables, model, marks, place, action, chance) -> place, reward, note, ended
    """

    begin: Callable[..., int]
    move: Callable[..., tuple[int, float, float, bool]]
    tables: tuple[Any, ...]
    marks: int = 0


class World(Immutable):
    """A world known only by its sizes, and perhaps by the rewards that it can pay."""

    note: str | None = None
    """The key under which a step's note appears in `info`."""
    notes_what_appeared = False
    """Whether a share is a return over the sum of the notes, rather than over `most_return`."""
    models = 1
    reason = ""
    """Why there is no MDP, if there is none."""

    def __init__(self, layout: Layout, reason: str, reward_values: Floats | None = None) -> None:
        self.layout = layout
        self.reason = reason
        self._reward_values = reward_values

    @property
    def mdp(self) -> MDP:
        raise ValueError(f"no exact model: {self.reason}")

    @property
    def has_mdp(self) -> bool:
        return False

    @property
    def rule(self) -> Rule | None:
        return None

    @property
    def reward_values(self) -> Floats | None:
        return self._reward_values

    @property
    def state_names(self) -> list[str]:
        fits_in_memory("a name for each state", 100 * self.layout.states)
        return [f"state {state}" for state in range(self.layout.states)]

    @property
    def action_names(self) -> list[str]:
        return [f"action {action}" for action in range(self.layout.actions)]

    @property
    def most_return(self) -> Floats:
        """Steps times the top reward, in each model. NaN where a share of it would mean nothing."""
        return np.full(self.models, np.nan)

    def lasting(self, steps: int) -> Self:
        """Return the world cut short, as by a time limit."""
        other = copy.copy(self)
        other.layout = replace(self.layout, steps=steps)
        return other


class TabularWorld(World):
    """A world that is its MDP. A step's note is its reward, or `row_notes[state, action]` if given."""

    def __init__(
        self, mdp: MDP, layout: Layout | None = None, note: str | None = None, row_notes: Floats | None = None
    ) -> None:
        self.layout = layout or Layout((mdp.states,), mdp.actions, mdp.steps, clock=mdp.steps + 1)
        self.models, self.note = mdp.outcomes.models, note
        self._mdp, self._row_notes = mdp, row_notes
        if (self.layout.states, self.layout.actions) != (mdp.states, mdp.actions):
            raise ValueError(f"{mdp} does not fit {self.layout}")

    @property
    def mdp(self) -> MDP:
        steps = self.layout.steps or self._mdp.steps
        return self._mdp if steps == self._mdp.steps else self._mdp.lasting(steps)

    @property
    def has_mdp(self) -> bool:
        return True

    @cached_property
    def rule(self) -> Rule:
        return Rule(sampling.begin, sampling.move, sampling.tables(self._mdp, self._row_notes))

    @property
    def reward_values(self) -> Floats:
        return self._mdp.reward_values

    @property
    def state_names(self) -> list[str]:
        return list(map(self._mdp.state_label, range(self.layout.states)))

    @property
    def action_names(self) -> list[str]:
        return list(map(self._mdp.action_label, range(self.layout.actions)))

    @property
    def most_return(self) -> Floats:
        lowest, highest = self._mdp.reward_bounds
        return np.where((lowest >= 0) & (highest > 0) & ~self._mdp.terminal.any(), self.mdp.steps * highest, np.nan)


def world_of(env: Env | MDP | World, steps: int | None = None) -> World:
    """Return what an env or an MDP tells an agent. `steps` ends episodes that nothing else limits."""
    if isinstance(env, World):
        return env
    if isinstance(env, MDP):
        return TabularWorld(env)
    core, limit, obstacle = look_through(env)
    own = getattr(core, "world", None)
    if isinstance(own, World):
        own = own.lasting(limit) if limit and limit < (own.layout.steps or math.inf) else own
        if not obstacle:
            return own
        layout = layout_of(env, own.layout.steps)
        if env.observation_space == core.observation_space:
            layout = replace(own.layout, actions=layout.actions)
        return World(layout, obstacle)

    layout = layout_of(env, limit or steps)
    if obstacle or not toy_text.has_table(core):
        return World(layout, obstacle or f"{type(core).__name__} publishes no table of its transitions")
    try:
        mdp = MDP.from_env(env, steps=layout.steps or 1)
    except ValueError as error:
        return World(layout, str(error).removeprefix("no exact model: "))
    if layout.steps is None:
        reason = f"{type(core).__name__} has no time limit; give it max_episode_steps, or use MDP.from_env(steps=)"
        return World(layout, reason, mdp.reward_values)
    return TabularWorld(mdp, layout)


def layout_of(env: Any, steps: int | None) -> Layout:
    moves, seen = env.action_space, env.observation_space
    actions = int(moves.n) if isinstance(moves, spaces.Discrete) and moves.start == 0 else 0
    parts = [seen[it] for it in range(len(seen))] if isinstance(seen, spaces.Tuple | spaces.MultiDiscrete) else [seen]
    discrete = [part for part in parts if isinstance(part, spaces.Discrete)]
    if len(discrete) < len(parts):
        return Layout((), actions, steps)
    offsets = tuple(int(part.start) for part in discrete)
    return Layout(tuple(int(part.n) for part in discrete), actions, steps, 0, offsets * any(offsets))


def ends_by_itself(env: Env) -> bool:
    """Whether the env has a length of its own, so that nobody else need count its steps."""
    core, limit, _ = look_through(env)
    return limit is not None or isinstance(getattr(core, "world", None), World)


def state_seen(place: int, marks: Any, shown: int) -> int:
    """Return the state of an agent that sees its place and the first `shown` marks, each 0 or 1."""
    state = place
    for index in range(shown):
        state = 2 * state + marks[index]
    return state


def checked_action(action: Any, actions: int) -> int:
    try:
        if 0 <= (number := operator.index(action)) < actions:
            return number
    except TypeError:
        pass
    raise ValueError(f"action {action!r} is not a whole number from 0 to {actions - 1}")


def draw_chances(generator: np.random.Generator) -> list[float]:
    """Return a supply of random numbers: popping one from a list is ten times faster than drawing it."""
    chances: list[float] = generator.random(256).tolist()
    return chances
