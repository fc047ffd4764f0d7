"""What the loops that step an env from Python share."""

import math
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from wishful_gym.borrowing import Memo, borrowed
from wishful_gym.compiled import substream
from wishful_gym.envs.single import WorldEnv
from wishful_gym.mdp.model import MDP
from wishful_gym.seeding import global_generators
from wishful_gym.simulation.compiled_loop import CHOICE, LUCK, luck_of
from wishful_gym.simulation.result import TRIAL
from wishful_gym.worlds.tabular import TabularEnv
from wishful_gym.worlds.world import World, ends_by_itself
from wishful_gym.wrappers import Env

ENDLESS = 1_000_000  # steps after which an episode that should have ended is taken never to


class Account:
    """What the episodes of one simulation share: the world, the seed, and where their totals go."""

    def __init__(self, env: Env | MDP | World, world: World, key: np.uint64, summaries: np.ndarray, record: bool):
        self.world, self.key, self.summaries, self.record = world, key, summaries, record
        self.env = None if isinstance(env, MDP | World) else env
        # An env with no length of its own lasts as long as the agent believes. Any other says when it ends.
        self.cut_at = world.layout.steps if self.env is not None and not ends_by_itself(self.env) else None
        self.most_steps = ENDLESS + 2 * (world.layout.steps or 0)
        self.states_per_place = math.prod(world.layout.shape[1:]) if world.rule else 1
        run_keys = substream(key, np.arange(len(summaries)))
        self.env_seeds, self.agent_seeds = substream(run_keys, np.array([[LUCK], [CHOICE]]))
        self.steps_taken: dict[tuple[int, int], list[tuple[Any, ...]]] = defaultdict(list)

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

    def reset(self, env: Env, run: int, episode: int) -> Any:
        """Start an episode with the luck that is its own, and return its first observation."""
        if isinstance(core := env.unwrapped, WorldEnv):
            steps = (self.world if self.world.rule else core.world).layout.steps
            core.luck = luck_of(self.key, run, episode, steps or 0)
        return env.reset(seed=(int(self.env_seeds[run]) + episode) % 2**32)[0]

    def check_length(self, length: int) -> None:
        if length > self.most_steps:
            raise RuntimeError(f"an episode has not ended after {length:,} steps: give the env a TimeLimit")

    def trials(self) -> np.ndarray:
        """Return the recorded steps, shape (runs, episodes, steps)."""
        longest = max([self.world.layout.steps or 0, *map(len, self.steps_taken.values())])
        trials = np.zeros((*self.summaries.shape, longest), TRIAL)
        for (run, episode), steps in self.steps_taken.items():
            trials[run, episode, : len(steps)] = steps
        return trials
