"""The ordinary Gymnasium loop, for any agent with `act` in any env."""

import copy
import math
import random
from typing import Any

import gymnasium as gym
import numpy as np

from wishful_gym.agents import sb3
from wishful_gym.agents.base import Agent, pick
from wishful_gym.agents.policies import PolicyAgent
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
    env, layout = copy.deepcopy(env), world.layout
    per_place = math.prod(layout.shape[1:]) if world.rule else 1
    for run in range(len(episodes)):
        luck, choice = np.random.SeedSequence([int(key), run]).generate_state(2, np.uint64).tolist()
        own = _newborn(agent, choice, deterministic)
        learn = getattr(own, "step", lambda *_: None)
        for episode in range(episodes.shape[1]):
            observation, _ = env.reset(seed=luck + episode)
            state = layout.read(observation)[0]
            total, notes, moves, t, ended = 0.0, 0.0, 0, 0, False
            while not ended:
                action = own.act(observation)
                next_observation, reward, terminated, truncated, info = env.step(action)
                truncated = truncated or t + 1 == layout.steps
                learn(observation, action, reward, next_observation, terminated, truncated)
                next_state = layout.read(next_observation)[0]
                if len(trials):
                    trials[run, episode, t] = state, action, reward, next_state, terminated
                total, notes = total + float(reward), notes + info.get(world.note, 0.0)
                moves += state // per_place != next_state // per_place
                observation, state, t, ended = next_observation, next_state, t + 1, terminated or truncated
                if layout.steps is None and t == ENDLESS:
                    raise RuntimeError(f"an episode has not ended after {t:,} steps: give the env a TimeLimit")
            information = own.information() if hasattr(own, "information") else math.nan
            episodes[run, episode] = total, t, notes, moves, information
    return own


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
    # Copies that kept a user's own generators would all make the same choices, and shrink the error bar.
    seeds = random.Random(seed)
    for part in copies.values():
        if isinstance(part, np.random.Generator | gym.Space):
            bits = (part.np_random if isinstance(part, gym.Space) else part).bit_generator
            bits.state = type(bits)(seeds.getrandbits(64)).state
        elif isinstance(part, np.random.RandomState | random.Random):
            part.seed(seeds.getrandbits(32))
    if isinstance(own, Agent):
        own.reseed(seed)
    return own
