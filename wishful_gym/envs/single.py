"""The Gymnasium env that every task gets."""

import copy
import inspect
import math
from bisect import bisect_right
from dataclasses import dataclass, replace
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import EnvSpec

from wishful_gym.compiled import BufferedStream, Stream, mix, next_step
from wishful_gym.core import checks, fields
from wishful_gym.core.checks import Bools, Info
from wishful_gym.core.declared import InvalidValueError
from wishful_gym.envs import drawing
from wishful_gym.mdp.model import MDP
from wishful_gym.worlds.layout import checked_action, ending
from wishful_gym.worlds.pictures import Past
from wishful_gym.worlds.table import RememberedSteps, SharedByCopies, TableTask
from wishful_gym.worlds.task import Task
from wishful_gym.worlds.world import TaskWorld, World

MOST_OBSERVATIONS_KEPT = 10_000


@dataclass(slots=True)
class EpisodeState:
    """What changes at every step. It is kept apart because setting an attribute of the env itself is slow."""

    state: int = -1
    t: int = -1
    is_running: bool = False
    quick_actions: int = 0
    """Actions below this need no further look. It is 0 unless an episode is running, and draws from `np_random`."""
    remembered: RememberedSteps | None = None
    key: int | None = None
    """The key of the next step's draws, if the env draws as the simulator does."""


class TaskSpec(EnvSpec):
    """A registration whose entry points may hold a task's very class. In JSON they become its import path."""

    def to_json(self) -> str:
        if isinstance(self.entry_point, type) or (task := getattr(self.entry_point, "task_class", None)) is None:
            return super().to_json()
        name = f"wishful_gym.envs:{task.__module__}.{task.__qualname__}"
        return replace(self, entry_point=f"{name}Env", vector_entry_point=f"{name}VectorEnv").to_json()


class TaskEnv(gym.Env[Any, Any]):
    """Steps a task in plain Python. It checks its own input, so it needs no wrapper to do so.

    The task's parameters are attributes of the env. Setting one takes effect at once.
    """

    metadata = {"render_modes": ["ansi", "rgb_array"], "render_fps": 4}  # noqa: RUF012

    def __init__(self, source: type[Task] | World, /, render_mode: str | None = None, **keywords: Any):
        if render_mode is not None:
            checks.one_of("render_mode", render_mode, self.metadata["render_modes"])
        self.render_mode = render_mode
        self._now, self.past = EpisodeState(), Past()
        self._rng: Any = None
        self._enter(source if isinstance(source, World) else _world(source, keywords))
        self.observation_space = self.world.layout.observation_space()
        self.action_space = gym.spaces.Discrete(self.world.layout.actions)

    @staticmethod
    def signature_for(task: type[Task]) -> inspect.Signature:
        mode = inspect.Parameter("render_mode", inspect.Parameter.KEYWORD_ONLY, default=None)
        return inspect.Signature([*inspect.signature(task).parameters.values(), mode])

    @property
    def mdp(self) -> MDP:
        if not self.world.has_mdp:
            raise AttributeError(f"no exact model: {self.world.reason}")
        return self.world.mdp

    @property
    def stream(self) -> Stream:
        """The `rng` that the task draws from."""
        rng: Stream = self._rng
        return rng

    @gym.Env.np_random.setter  # type: ignore[attr-defined, untyped-decorator]
    def np_random(self, generator: np.random.Generator) -> None:
        self._np_random, self._np_random_seed, self._rng = generator, -1, BufferedStream(generator)

    def use_key(self, key: int) -> None:
        """Draw from now on as the simulator would from this key, and not from `np_random`."""
        self._rng, self._now.key = Stream([0]), key

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        now = self._now
        if seed is not None:
            super().reset(seed=checks.whole("seed", seed))
        if now.key is not None:
            self._rng.bits[0], now.key = mix(now.key), next_step(now.key)
        elif seed is not None or self._rng is None:
            self._rng = BufferedStream(self.np_random)
        try:
            now.state = self.task._start_episode(self._rng)
        except InvalidValueError as invalid:
            raise invalid.naming(self.task) from None
        now.t, now.is_running, now.quick_actions = 0, True, self._actions if now.key is None else 0
        now.remembered = self._remembered if getattr(self.task, "_moves_by_table", False) else None
        if self.render_mode:
            self.past = Past(now.state)
        observation = self.latest_observation()
        return observation if self._is_bare else observation.copy(), self._info()

    def step(self, action: Any) -> tuple[Any, float, bool, bool, Info]:
        now, task = self._now, self.task
        if type(action) is not int or not 0 <= action < now.quick_actions:
            action = self._before_step(action)
        if now.remembered is not None:
            bounds, steps = now.remembered[now.state * self._actions + action]
            outcome, info = steps[bisect_right(bounds, self._rng.random())]
            info = info.copy()
        else:
            try:
                if self._is_simple:
                    outcome = task.move(now.state, action, self._rng)
                else:
                    outcome = task._take_step(now.state, action, self._rng)
            except InvalidValueError as invalid:
                raise invalid.naming(task) from None
            info = {self._lone_metric: task._every_metric.item()} if self._lone_metric else self._info()
        now.t = t = now.t + 1
        try:  # A state that has been observed at this time before needs no check, and its observation only a copy.
            state, reward, ended = outcome
            now.state, observation = self._observed[t if self._clocked else 0][state]
            reward = float(reward)
        except (KeyError, TypeError, ValueError):
            reward = math.nan
        if not math.isfinite(reward):
            reward, ended, observation = self._check(outcome)
        if not self._is_bare:
            observation = observation.copy()
        if ended or t >= self._eventful_from:
            return observation, reward, *self._after_step(action, reward, bool(ended)), info
        return observation, reward, False, False, info

    def render(self) -> Any:
        if self.render_mode is None:
            gym.logger.warn("render() draws nothing unless the env is made with a render_mode")
            return None
        if self._now.t < 0:
            raise gym.error.ResetNeeded("render() was called before reset()")
        return drawing.rendered(self.task.draw(self.past), self.render_mode)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in vars(self).get("_parameters", ()):
            self._change_parameter(name, value)
        elif name in vars(self).get("_derived", ()):
            raise AttributeError(f"{name} follows from the env's keywords and cannot be set; make another env")
        elif name == "spec" and value:  # wrappers such as TimeAwareObservation read an episode's length from it
            vars(self)[name] = TaskSpec(value.id)
            vars(self.spec).update(vars(value), max_episode_steps=self.world.layout.steps)
        else:
            super().__setattr__(name, value)

    def _enter(self, world: World) -> None:
        layout, task = world.layout, copy.deepcopy(world.task)
        self.world, self.task = world, task
        self._actions, self._clocked = layout.actions, bool(layout.clock)
        self._is_bare = layout.width == 1 and not (layout.is_flat or layout.one_hot)
        self._is_simple = not (task._has_offer or task._has_feedback or task.last_step)
        self._observed: dict[int, dict[int, tuple[int, Any]]] = SharedByCopies()  # by time and state
        self._eventful_from = 0 if self.render_mode else layout.steps or 0
        self._metrics = task._metric_entries
        is_lone = self._is_simple and len(self._metrics) == 1 == np.size(task._every_metric)
        self._lone_metric = next(iter(self._metrics)) if is_lone else None
        can_remember = self._is_simple and not self.render_mode and not getattr(task, "_draws_members", False)
        self._remembered = RememberedSteps(task) if isinstance(task, TableTask) and can_remember else None
        self._now.remembered = None
        self._parameters = task.parameters().keys() - {"mdp"}
        self._derived = set(task._published) - self._parameters
        for name in self._parameters | self._derived:
            vars(self)[name] = _unchangeable(getattr(task, name))
        if task._has_offer:
            self.action_masks = self._offered

    def _change_parameter(self, name: str, value: Any) -> None:
        old, world = self.task, _world(type(self.task), self.task.parameters() | {name: value})
        layout = world.layout
        is_alike = world.task._array_views == old._array_views and layout.actions == self._actions
        if not is_alike or layout.observation_space() != self.observation_space:
            raise AttributeError(f"{name}={value!r} would change the env's spaces or tables; make another env")
        if self._now.is_running and (layout.steps or 0) <= self._now.t:
            raise AttributeError(f"{name}={value!r} would end the episode in the past; set it between episodes")
        self._enter(world)
        self.task._every_array[:] = old._every_array
        for attribute in vars(old).keys() - vars(self.task).keys():  # what a task in plain Python has set on itself
            vars(self.task)[attribute] = vars(old)[attribute]
        if self.spec:
            self.spec = replace(self.spec, kwargs=self.spec.kwargs | {name: value})

    def _before_step(self, action: Any) -> int:
        number, now = checked_action(action, self._actions), self._now
        if not now.is_running:
            when = "before reset()" if now.t < 0 else "after the episode ended; call reset()"
            raise gym.error.ResetNeeded(f"step() was called {when}")
        if now.key is not None:
            self._rng.bits[0], now.key = mix(now.key), next_step(now.key)
        return number

    def _check(self, outcome: Any) -> tuple[float, bool, Any]:
        try:
            self._now.state, reward, ended = self.task._checked(outcome)
        except InvalidValueError as invalid:
            raise invalid.naming(self.task) from None
        return reward, ended, self.latest_observation()

    def latest_observation(self) -> Any:
        """Return the observation of the present state and time. It is kept, so it must be copied."""
        layout, state, t = self.world.layout, self._now.state, self._now.t
        known = self._observed.get(t if self._clocked else 0, {})
        if state in known:
            return known[state][1]
        observation = layout.observation(state, t, self.task._every_feature)
        if not layout.features and len(known) * len(self._observed) + len(self._observed) < MOST_OBSERVATIONS_KEPT:
            self._observed.setdefault(t if self._clocked else 0, known)[state] = state, observation
        return observation

    def _after_step(self, action: int, reward: float, ended: bool) -> tuple[bool, bool]:
        now, task, layout = self._now, self.task, self.world.layout
        if self.render_mode:
            metrics = [(name, task._every_array.item(entry)) for name, entry in self._metrics.items()]
            self.past.add(action, reward, now.state, metrics)
        terminated, truncated = ending(ended, now.t, layout.steps or 0, layout.clock)
        if terminated or truncated:
            now.is_running, now.quick_actions = False, 0
        return terminated, truncated

    def _info(self) -> Info:
        task = self.task
        info: Info = {}
        for name, entry in self._metrics.items():
            info[name] = task._every_array.item(entry)
        if task._has_feedback:
            info |= self.world.layout.feedback_as_info(task._every_feedback)
        if task._has_offer:
            info["action_mask"] = self._offered().astype(np.int8)  # the type that `Discrete.sample` takes
        return info

    def _offered(self) -> Bools:
        return np.asarray(self.task.offered != 0)


def _world(task: type[Task], keywords: dict[str, Any]) -> World:
    fields.check_keywords(task, keywords)
    return TaskWorld(task(**keywords))


def _unchangeable(value: Any) -> Any:
    """Return a value that cannot be changed in place, since the task would not hear of that."""
    if isinstance(value, np.ndarray):
        return checks.read_only(value.view())
    return tuple(map(_unchangeable, value)) if isinstance(value, list | tuple) else value
