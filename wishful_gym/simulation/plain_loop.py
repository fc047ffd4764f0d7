"""The ordinary Gymnasium loop, for any agent with `act` in any env."""

import copy
import math
from typing import Any

import numpy as np

from wishful_gym.agents import sb3
from wishful_gym.agents.base import Agent, pick
from wishful_gym.agents.policies import PolicyAgent
from wishful_gym.envs.base import WorldEnv
from wishful_gym.envs.tabular import TabularEnv
from wishful_gym.mdp.model import MDP
from wishful_gym.simulation.compiled_loop import luck_of
from wishful_gym.simulation.seeding import global_generators, reseed_generators
from wishful_gym.world import World

ENDLESS = 1_000_000  # steps after which an episode with no time limit is taken never to end


class _ModelAgent:
    """A Stable-Baselines3 model whose observations cannot be listed, drawing from a stream of its own."""

    def __init__(self, model: Any, deterministic: bool, seed: int) -> None:
        self.model, self.deterministic, self.generator = model, deterministic, np.random.default_rng(seed)

    def act(self, observation: Any) -> int:
        probabilities = sb3.probabilities(self.model, np.asarray(observation)[None], self.deterministic)[0]
        return int(pick(probabilities, self.generator.random()))


def run(agent: Any, env: Any, world: World, key: np.uint64, episodes: Any, trials: Any, deterministic: bool) -> Any:
    """Fill `episodes`, shape (runs, episodes), and `trials` unless it is empty. Return the last run's agent."""
    needs_env = isinstance(env, MDP | World)
    env = None if needs_env else copy.deepcopy(env)
    for run in range(len(episodes)):
        if needs_env and (run == 0 or world.models > 1):
            env = TabularEnv(world.mdp[run % world.models] if world.mdp.batch_shape else world.mdp)
        luck, choice = np.random.SeedSequence([int(key), run]).generate_state(2, np.uint64).tolist()
        own = _newborn(agent, choice, deterministic)
        with global_generators(choice):
            for episode in range(episodes.shape[1]):
                if isinstance(core := env.unwrapped, WorldEnv):
                    core.luck = luck_of(key, run, episode, world.layout.steps or 0)
                recorded = trials[run, episode] if len(trials) else None
                episodes[run, episode] = _episode(own, env, world, luck + episode, recorded)
    return own


def _episode(agent: Any, env: Any, world: World, seed: int, recorded: Any) -> tuple[float, ...]:
    layout, learn = world.layout, getattr(agent, "step", lambda *_: None)
    per_place = math.prod(layout.shape[1:]) if world.rule else 1
    observation, _ = env.reset(seed=seed)
    state = layout.read(observation)[0]
    total, notes, moves, t, ended = 0.0, 0.0, 0, 0, False
    while not ended:
        action = agent.act(observation)
        next_observation, reward, terminated, truncated, info = env.step(action)
        truncated = truncated or (t + 1 == layout.steps and not terminated)
        learn(observation, action, reward, next_observation, terminated, truncated)
        next_state = layout.read(next_observation)[0]
        if recorded is not None:
            recorded[t] = state, action, reward, next_state, terminated
        total, notes = total + float(reward), notes + info.get(world.note, 0.0)
        moves += state // per_place != next_state // per_place
        observation, state, t, ended = next_observation, next_state, t + 1, terminated or truncated
        if layout.steps is None and t == ENDLESS:
            raise RuntimeError(f"an episode has not ended after {t:,} steps: give the env a TimeLimit")
    return total, t, notes, moves, agent.information() if hasattr(agent, "information") else math.nan


def _newborn(agent: Any, seed: int, deterministic: bool) -> Any:
    """Return a copy of the agent with random numbers of its own."""
    if sb3.is_model(agent):
        return _ModelAgent(agent, deterministic, seed)
    copies: dict[int, Any] = {}
    if isinstance(agent, Agent):
        copies[id(agent.world)] = agent.world
    if isinstance(agent, PolicyAgent):
        copies |= {id(agent.policy): agent.policy, id(agent.clock): [0]}
    own = copy.deepcopy(agent, copies)
    reseed_generators(copies.values(), seed)
    if isinstance(own, Agent):
        own.reseed(seed)
    return own
