"""Many copies of a task behind Gymnasium's vector interface, stepped in one compiled call."""

from collections.abc import Callable, Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode
from gymnasium.vector.utils import batch_space

from wishful_gym import compiled
from wishful_gym.core import checks
from wishful_gym.core.checks import Bools, Floats, Info, Ints
from wishful_gym.core.declared import InvalidValueError
from wishful_gym.envs import drawing, vector_kernels
from wishful_gym.envs.single import TaskEnv
from wishful_gym.envs.vector_kernels import RESTART, WAIT
from wishful_gym.worlds.pictures import Past
from wishful_gym.worlds.task import Task

Vector = gym.vector.VectorEnv[Any, Any, Any]


def autoreset_mode_named(mode: AutoresetMode | str) -> AutoresetMode:
    modes = {name: it for it in AutoresetMode for name in (it.value, it.name, it.name.lower())}
    return mode if isinstance(mode, AutoresetMode) else modes[checks.one_of("autoreset_mode", mode, modes)]


class TaskVectorEnv(Vector):
    """What `gym.make_vec` returns for a task. Every array that it returns is new.

    Args:
        autoreset_mode: an `AutoresetMode`, or its value or name.
        max_episode_steps: truncates episodes, as `TimeLimit` does.
        keywords: the single env's.
    """

    def __init__(
        self,
        task: type[Task],
        num_envs: int = 1,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        max_episode_steps: int | None = None,
        **keywords: Any,
    ) -> None:
        self.num_envs = count = checks.whole("num_envs", num_envs, 1)
        self.single = single = TaskEnv(task, **keywords)
        layout, block_size = single.world.layout, len(single.task._every_array)
        checks.fits_in_memory(f"{count:,} envs", count * (200 + 8 * block_size + 32 * layout.width))
        self.autoreset_mode, self.render_mode = autoreset_mode_named(autoreset_mode), single.render_mode
        self.metadata = {**single.metadata, "autoreset_mode": self.autoreset_mode}
        self.single_observation_space, self.single_action_space = single.observation_space, single.action_space
        self.observation_space = batch_space(single.observation_space, count)
        self.action_space = batch_space(single.action_space, count)

        self._time_limit = checks.MAX_STEPS
        if max_episode_steps not in (None, -1):  # Gymnasium spells "no limit" both ways
            self._time_limit = checks.whole("max_episode_steps", max_episode_steps, 1)
        self._copies, self._blocks = vector_kernels.new_copies(count), np.zeros((count, block_size))
        self._everyone = np.ones(count, bool)
        self._pasts = [Past() for _ in range(count if self.render_mode else 0)]
        self._blocked: str | None = "before reset()"
        self._engine: Callable[..., int] | None = None
        self._tasks: Any = None

    @gym.vector.VectorEnv.np_random.setter  # type: ignore[attr-defined, untyped-decorator]
    def np_random(self, generator: np.random.Generator) -> None:
        self._np_random, self._np_random_seed = generator, -1
        self._draw_keys()

    def reset(self, *, seed: int | Sequence[int | None] | None = None, options: Info | None = None) -> tuple[Any, Info]:
        chosen = self._reset_mask((options or {}).get("reset_mask", self._everyone))
        self._seed(seed, chosen)
        if chosen.all():
            self._take_current_rules()
        observations = self._restart(chosen)
        self._blocked = self._waiting_for_reset()
        return observations, self._info(chosen)

    def step(self, actions: Any) -> tuple[Any, Floats, Bools, Bools, Info]:
        if self._blocked:
            raise gym.error.ResetNeeded(f"step() was called {self._blocked}")
        if type(actions) is not np.ndarray or actions.dtype != np.int64 or actions.shape != (self.num_envs,):
            actions = self._as_actions(actions)
        restarted = self._copies.orders == RESTART if self._pasts else None
        endings, observations, rewards, terminated, truncated = self._advance(actions)
        if restarted is not None:
            self._remember(restarted, actions, rewards)
        info = self._info(self._everyone)
        if endings and self.autoreset_mode is AutoresetMode.SAME_STEP:
            observations, info = self._restart_at_once(terminated | truncated, observations)
        elif endings:
            self._blocked = self._waiting_for_reset()
        return observations, rewards, terminated, truncated, info

    def action_masks(self) -> Bools:
        """Return which actions each copy has on offer."""
        if not self.single.task._has_offer:
            return np.ones((self.num_envs, self.single.task.actions), bool)
        offered = self.single.task._array_views["offered"]
        return np.asarray(self._blocks.take(np.arange(offered.start, offered.stop), axis=1) != 0)

    def render(self) -> Any:
        if self.render_mode is None:
            return tuple(self.single.render() for _ in range(self.num_envs))
        tasks = self._tasks if isinstance(self._tasks, list) else map(self.single.task._over, self._blocks)
        timelines = [task.draw(past) for task, past in zip(tasks, self._pasts, strict=True)]
        return tuple(drawing.rendered(timeline, self.render_mode) for timeline in timelines)

    def __setattr__(self, name: str, value: Any) -> None:
        if name[0] != "_" and "_tasks" in vars(self) and name in self.single.task.parameters():
            setattr(self.single, name, value)
            self._take_current_rules()
        super().__setattr__(name, value)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_engine": None, "_tasks": self._tasks if isinstance(self._tasks, list) else None}

    def _take_current_rules(self) -> None:
        world, before = self.single.world, self._tasks
        try:
            self._engine, self._tasks = vector_kernels.engine(world, self._blocks)
        except InvalidValueError as invalid:
            raise invalid.naming(world.task) from None
        if isinstance(before, list) and isinstance(self._tasks, list):  # plain tasks may keep more than tables
            for old, new in zip(before, self._tasks, strict=True):
                kept = vars(old).keys() - vars(new).keys() if old.parameters() != new.parameters() else vars(old)
                vars(new).update({name: vars(old)[name] for name in kept if name not in new._array_views})
        layout = world.layout
        self._limits = (layout.actions, min(layout.steps or 0, self._time_limit), layout.clock)
        self._metrics = world.task._metric_entries

    def _advance(self, actions: Ints) -> tuple[int, Any, Floats, Bools, Bools]:
        if self._engine is None:
            self._take_current_rules()
        assert self._engine
        count, layout = self.num_envs, self.single.world.layout
        observations, rewards = np.empty((count, layout.width), float if layout.is_flat else np.int64), np.empty(count)
        terminated, truncated = np.empty(count, bool), np.empty(count, bool)
        try:
            endings = self._engine(
                self._tasks, self._copies[:], self._limits, actions, observations, rewards, terminated, truncated
            )
        except InvalidValueError as invalid:
            raise invalid.naming(self.single.task) from None
        if endings < 0:
            index = np.flatnonzero((actions < 0) | (actions >= self._limits[0]))[0]
            last = self._limits[0] - 1
            raise ValueError(f"action {actions[index]} of env {index} is not a whole number from 0 to {last}")
        if layout.scaled:
            observations = layout.as_seen(observations)
        return (
            endings,
            observations if self.single_observation_space.shape else observations.ravel(),
            rewards,
            terminated,
            truncated,
        )

    def _restart(self, chosen: Bools) -> Any:
        """Start new episodes in the chosen copies, and return everyone's observations."""
        orders = self._copies.orders
        others = orders[~chosen]
        orders[:] = np.where(chosen, RESTART, WAIT)
        observations = self._advance(np.zeros(self.num_envs, np.int64))[1]
        orders[~chosen] = others
        for index in np.flatnonzero(chosen) if self._pasts else ():
            self._pasts[index] = Past(int(self._copies.states[index]))
        return observations

    def _restart_at_once(self, ended: Bools, observations: Any) -> tuple[Any, Info]:
        final = np.full(self.num_envs, None)
        final[ended] = np.fromiter(observations[ended], object, ended.sum())
        info = {"final_obs": final, "_final_obs": ended, "final_info": self._info(ended), "_final_info": ended.copy()}
        return self._restart(ended), self._info(self._everyone) | info

    def _waiting_for_reset(self) -> str | None:
        if self.autoreset_mode is AutoresetMode.DISABLED and len(ended := np.flatnonzero(self._copies.orders)):
            return f"after env {ended[0]} ended; reset it with options={{'reset_mask': ...}}"
        return None

    def _info(self, about: Bools) -> Info:
        task = self.single.task
        info: Info = {}
        for name, column in self._metrics.items():
            info[name] = self._blocks[:, column].copy()
        if task._has_feedback:
            info |= self.single.world.layout.feedback_as_info(self._blocks, task._array_views["_every_feedback"].start)
        if task._has_offer:
            info["action_mask"] = self.action_masks().view(np.int8)
        for name in tuple(info):
            if about is not self._everyone:
                info[name][~about] = 0
            info["_" + name] = about.copy()
        return info

    def _reset_mask(self, mask: Any) -> Bools:
        if not (isinstance(mask, np.ndarray) and mask.dtype == bool and mask.shape == (self.num_envs,)):
            raise ValueError(f"reset_mask must be a boolean array of shape ({self.num_envs},), not {mask!r}")
        if self._blocked == "before reset()" and not mask.all():
            raise gym.error.ResetNeeded("the first reset() must reset every env")
        return mask.copy()

    def _seed(self, seed: int | Sequence[int | None] | None, chosen: Bools) -> None:
        """Give env i the random stream of seed + i, or of seed[i]. An env without a seed goes on with its own."""
        count = self.num_envs
        seeded, numbers = np.zeros(count, bool), np.zeros(count, np.uint64)
        if isinstance(seed, Sequence | np.ndarray):
            if len(seed) != count:
                raise ValueError(f"{len(seed)} seeds were given for {count} envs")
            seeded[:] = [one is not None for one in seed]
            numbers[:] = [checks.whole("seed", 0 if one is None else one) % 2**64 for one in seed]
        elif seed is not None:
            super().reset(seed=checks.whole("seed", seed))
            seeded[:], numbers[:] = True, np.uint64(int(seed) % 2**64) + np.arange(count, dtype=np.uint64)
        if self._blocked == "before reset()":
            self._draw_keys()
        seeded &= chosen
        self._copies.keys[seeded] = compiled.next_step(compiled.substream(numbers[seeded], 0))

    def _draw_keys(self) -> None:
        self._copies.keys[:] = self.np_random.integers(2**64, size=self.num_envs, dtype=np.uint64)

    def _as_actions(self, actions: Any) -> Ints:
        given = np.asarray(actions)
        if given.shape != (self.num_envs,) or given.dtype.kind not in "iub":
            found = f"{given.dtype} of shape {given.shape}"
            raise ValueError(f"actions must be whole numbers of shape ({self.num_envs},), not {found}")
        return np.array(given, np.int64)

    def _remember(self, restarted: Bools, actions: Ints, rewards: Floats) -> None:
        info, states = self._info(self._everyone), self._copies.states.tolist()
        for index, past in enumerate(self._pasts):
            if restarted[index]:
                self._pasts[index] = Past(states[index])
            else:
                metrics = [(name, info[name][index]) for name in self._metrics]
                past.add(int(actions[index]), float(rewards[index]), states[index], metrics)
