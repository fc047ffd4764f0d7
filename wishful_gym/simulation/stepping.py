"""Episodes that are stepped from Python, and the account that is kept of them."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from wishful_gym.borrowing import Memo, borrowed
from wishful_gym.envs.base import WorldEnv
from wishful_gym.envs.tabular import TabularEnv
from wishful_gym.mdp.model import MDP
from wishful_gym.seeding import global_generators
from wishful_gym.simulation.compiled_loop import luck_of
from wishful_gym.simulation.result import TRIAL
from wishful_gym.world import World, ends_by_itself
from wishful_gym.wrappers import Env

ENDLESS = 1_000_000  # steps after which an episode that should have ended is taken never to


class Account:
    """What the episodes of one simulation share: the world, the seed, and where their totals go."""

    def __init__(self, env: Env | MDP | World, world: World, key: np.uint64, summaries: np.ndarray, record: bool):
        self.world, self.key, self.summaries, self.record = world, key, summaries, record
        self.env = None if isinstance(env, MDP | World) else env
        # An env with no length of its own lasts as long as the agent believes. Any other says when it ends.
        self.cut_at = world.layout.steps if self.env is not None and not ends_by_itself(self.env) else None
        self.steps_taken: dict[tuple[int, int], np.ndarray] = {}

    @contextmanager
    def open_env(self) -> Iterator[tuple[Env, Memo]]:
        """Yield the env of the first run, as `borrowed` does, with the global generators seeded."""
        with global_generators(int(self.key)):
            if self.env is None:
                yield self.member(0), {}
            else:
                with borrowed(self.env) as lent:
                    yield lent

    def member(self, run: int) -> Env:
        """Return an env for the MDP that a run lives in."""
        mdp = self.world.mdp
        return TabularEnv(mdp[run % len(mdp)] if mdp.batch_shape else mdp)

    def seeds(self, run: int) -> list[int]:
        """Return the seeds of a run's env and of its agent."""
        seeds: list[int] = np.random.SeedSequence([int(self.key), run]).generate_state(2, np.uint64).tolist()
        return seeds

    def trials(self) -> np.ndarray:
        """Return the recorded steps, shape (runs, episodes, steps)."""
        longest = max([self.world.layout.steps or 0, *map(len, self.steps_taken.values())])
        trials = np.zeros((*self.summaries.shape, longest), TRIAL)
        for (run, episode), steps in self.steps_taken.items():
            trials[run, episode, : len(steps)] = steps
        return trials


class Episode:
    """One episode under way."""

    def __init__(self, account: Account, env: Env, run: int, number: int) -> None:
        self.account, self.env, self.run, self.number = account, env, run, number
        world, core = account.world, env.unwrapped
        if isinstance(core, WorldEnv):
            steps = (world if world.rule else core.world).layout.steps
            core.luck = luck_of(account.key, run, number, steps or 0)
        self.observation, _ = env.reset(seed=account.seeds(run)[0] + number)
        self.length, self.ended = 0, False
        self._total, self._notes, self._moves = 0.0, 0.0, 0
        self._state = world.layout.read(self.observation)[0]
        self._states_per_place = math.prod(world.layout.shape[1:]) if world.rule else 1
        self._limit = ENDLESS + 2 * (world.layout.steps or 0)
        self._steps: list[tuple[Any, ...]] = []

    def step(self, action: Any) -> tuple[float, bool, bool]:
        """Take the action, and return the reward, and whether the episode was terminated or truncated."""
        self.observation, reward, terminated, truncated, info = self.env.step(action)
        self.length += 1
        self._total += float(reward)
        truncated = truncated or (self.length == self.account.cut_at and not terminated)
        self.ended = terminated or truncated
        if self.account.world.layout.shape:
            self._follow_state(action, float(reward), terminated, info)
        if self.length == self._limit:
            raise RuntimeError(f"an episode has not ended after {self.length:,} steps: give the env a TimeLimit")
        return reward, terminated, truncated  # type: ignore[return-value]

    def close(self, information: float = math.nan) -> None:
        where = self.run, self.number
        self.account.summaries[where] = self._total, self.length, self._notes, self._moves, information
        if self.account.record:
            self.account.steps_taken[where] = np.array(self._steps, TRIAL)

    def _follow_state(self, action: Any, reward: float, terminated: bool, info: dict[str, Any]) -> None:
        world, before = self.account.world, self._state
        self._state = world.layout.read(self.observation)[0]
        self._moves += before // self._states_per_place != self._state // self._states_per_place
        self._notes += info[world.note] if world.note else 0.0
        if self.account.record:
            self._steps.append((before, action, reward, self._state, terminated))
