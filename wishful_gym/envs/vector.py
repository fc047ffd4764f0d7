"""Many copies of a world behind Gymnasium's vector interface, stepped in one compiled call."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode
from gymnasium.vector.utils import batch_space

from wishful_gym import checks, compiled
from wishful_gym.checks import Bools, Ints
from wishful_gym.envs.single import Past, Scene, Step, WorldEnv
from wishful_gym.envs.vector_kernels import ENDED, PLACE, kernels

_INT64 = np.dtype(np.int64)


class WorldVectorEnv(gym.vector.VectorEnv[Any, Any, Any]):
    """What `gym.make_vec` returns for each of our ids. Every array that it returns is new.

    Args:
        autoreset_mode: an `AutoresetMode`, or its value or name.
        max_episode_steps: truncates episodes, as `TimeLimit` does.
        keywords: the single env's.
    """

    def __init__(
        self,
        make_single: Callable[..., WorldEnv],
        num_envs: int = 1,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        max_episode_steps: int | None = None,
        **keywords: Any,
    ) -> None:
        self.num_envs = count = checks.whole("num_envs", num_envs, 1)
        self.single = single = make_single(**keywords)
        layout, rule = single.world.layout, single.rule
        checks.fits_in_memory(f"{count:,} envs", count * (200 + rule.marks + 32 * len(layout.shape)))
        if not isinstance(autoreset_mode, AutoresetMode):
            modes = {name: mode for mode in AutoresetMode for name in (mode.value, mode.name, mode.name.lower())}
            autoreset_mode = modes[checks.one_of("autoreset_mode", autoreset_mode, modes)]
        self.autoreset_mode, self.render_mode = autoreset_mode, single.render_mode
        self.metadata = {**single.metadata, "autoreset_mode": autoreset_mode}
        self.single_observation_space, self.single_action_space = single.observation_space, single.action_space
        self.observation_space = batch_space(single.observation_space, count)
        self.action_space = batch_space(single.action_space, count)

        steps = layout.steps or 0
        if max_episode_steps not in (None, -1):  # Gymnasium spells "no limit" both ways
            steps = min(steps, checks.whole("max_episode_steps", max_episode_steps, 1))
        self._keys, self._status = np.zeros(count, np.uint64), np.zeros((3, count), np.uint32)
        self._marks = np.zeros((count, rule.marks), np.uint8)
        self._world = (rule.tables, self._keys, self._status, self._marks, layout.actions, steps, layout.clock)
        self._shape = (count, *(single.observation_space.shape or ()))
        self._note, self._note_mask = single.world.note, f"_{single.world.note}"
        self._all = np.ones(count, bool)
        self._same_step = autoreset_mode is AutoresetMode.SAME_STEP
        self._pasts = [Past() for _ in range(count if self.render_mode else 0)]
        self._blocked: str | None = "before reset()"
        self._advance: compiled.Kernel = self._compile_and_advance

    @gym.vector.VectorEnv.np_random.setter  # type: ignore[attr-defined, untyped-decorator]
    def np_random(self, generator: np.random.Generator) -> None:
        self._np_random, self._np_random_seed = generator, -1
        self._draw_keys()

    def reset(
        self, *, seed: int | Sequence[int | None] | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Ints, dict[str, Any]]:
        chosen = self._reset_mask((options or {}).get("reset_mask", self._all))
        self._seed(seed, chosen)
        self._restart(chosen, observations := np.empty(self._shape, _INT64))
        self._blocked = self._waiting_for_reset()
        return observations, self._info(np.zeros(self.num_envs), chosen)

    def step(self, actions: Any) -> tuple[Ints, Any, Bools, Bools, dict[str, Any]]:
        count = self.num_envs
        if self._blocked:
            raise gym.error.ResetNeeded(f"step() was called {self._blocked}")
        if not (
            type(actions) is np.ndarray
            and actions.dtype is _INT64
            and actions.shape == (count,)
            and actions.strides == (8,)
        ):
            actions = self._plain(actions)
        before = self._status.copy() if self._pasts else None
        observations, rewards, notes = np.empty(self._shape, _INT64), np.empty(count), np.empty(count)
        terminated, truncated = np.empty(count, bool), np.empty(count, bool)
        endings = self._advance(actions, observations, rewards, notes, terminated, truncated)
        if endings < 0:
            self._refuse(actions)
        if before is not None:
            self._remember(before, actions, rewards, notes)
        info = {self._note: notes, self._note_mask: self._all.copy()} if self._note else {}
        if endings:
            self._end(terminated | truncated, observations, notes, info)
        return observations, rewards, terminated, truncated, info

    def render(self) -> Any:
        if self.render_mode is None:
            return tuple(self.single.render() for _ in range(self.num_envs))
        scenes = map(Scene, self._status[PLACE].tolist(), self._marks.tolist(), self._pasts)
        return tuple(map(self.single.show, scenes))

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_advance"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _advance=self._compile_and_advance)

    def _end(self, ended: Bools, observations: Ints, notes: Any, info: dict[str, Any]) -> None:
        if self._same_step:
            final = np.full(self.num_envs, None)
            final[ended] = np.fromiter(observations[ended], object, ended.sum())
            info.update(final_obs=final, _final_obs=ended, _final_info=ended.copy())
            info["final_info"] = self._info(np.where(ended, notes, 0.0), ended)
            notes[ended] = 0
            self._restart(ended, observations)
        else:
            self._blocked = self._waiting_for_reset()

    def _waiting_for_reset(self) -> str | None:
        if self.autoreset_mode is AutoresetMode.DISABLED and len(ended := np.flatnonzero(self._status[ENDED])):
            return f"after env {ended[0]} ended; reset it with options={{'reset_mask': ...}}"
        return None

    def _kernels(self) -> Any:
        return kernels(self.single.rule.begin, self.single.rule.move)

    def _compile_and_advance(self, *arrays: Any) -> Any:
        world = compiled.pinned(self._world)
        self._advance = functools.partial(compiled.bind(self._kernels().advance, world, *arrays), world)
        return self._advance(*arrays)

    def _restart(self, chosen: Bools, observations: Ints) -> None:
        self._kernels().restart(self._world, chosen, observations)
        for index in np.flatnonzero(chosen) if self._pasts else ():
            self._pasts[index] = Past()

    def _info(self, notes: Any, mask: Bools) -> dict[str, Any]:
        return {self._note: notes, self._note_mask: mask.copy()} if self._note else {}

    def _reset_mask(self, mask: Any) -> Bools:
        if not (isinstance(mask, np.ndarray) and mask.dtype == bool and mask.shape == (self.num_envs,)):
            raise ValueError(f"reset_mask must be a boolean array of shape ({self.num_envs},), not {mask!r}")
        if self._blocked == "before reset()" and not mask.all():
            raise gym.error.ResetNeeded("the first reset() must reset every env")
        return mask.copy()

    def _seed(self, seed: int | Sequence[int | None] | None, chosen: Bools) -> None:
        """Give env i the stream of seed + i, or of seed[i]. An env without a seed goes on with its own."""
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
        self._keys[seeded] = compiled.substream(numbers[seeded], 0)

    def _draw_keys(self) -> None:
        self._keys[:] = self.np_random.integers(2**64, size=self.num_envs, dtype=np.uint64)

    def _plain(self, actions: Any) -> Ints:
        given = np.asarray(actions)
        if given.shape != (self.num_envs,) or given.dtype.kind not in "iub":
            found = f"{given.dtype} of shape {given.shape}"
            raise ValueError(f"actions must be whole numbers of shape ({self.num_envs},), not {found}")
        return np.array(given, _INT64)

    def _refuse(self, actions: Ints) -> None:
        count = self.single.world.layout.actions
        index = np.flatnonzero((actions < 0) | (actions >= count))[0]
        raise ValueError(f"action {actions[index]} of env {index} is not a whole number from 0 to {count - 1}")

    def _remember(self, before: Any, actions: Ints, rewards: Any, notes: Any) -> None:
        steps = map(Step, before[PLACE].tolist(), actions.tolist(), rewards.tolist(), notes.tolist())
        for index, step in enumerate(steps):
            if before[ENDED, index]:
                self._pasts[index] = Past()
            else:
                self._pasts[index].add(step)
