"""The ordinary Gymnasium loop, for any agent with `act` in any env."""

import math
from typing import Any

from wishful_gym.agents.policies import PolicyAgent
from wishful_gym.borrowing import Memo, independent_copy
from wishful_gym.seeding import seed_global_generators
from wishful_gym.simulation.stepping import Account
from wishful_gym.wrappers import Env


def run(agent: Any, account: Account) -> Any:
    """Let a copy of the agent live each run. Return the last one."""
    runs, episodes = account.summaries.shape
    with account.open_env() as (env, memo):
        for run in range(runs):
            if account.world.models > 1:
                env = account.member(run)
            seed = int(account.agent_seeds[run])
            own = _newborn(agent, memo, seed)
            seed_global_generators(seed)
            for episode in range(episodes):
                _live(own, env, account, run, episode)
    return own


def _live(agent: Any, env: Env, account: Account, run: int, episode: int) -> None:
    layout, note, learns = account.world.layout, account.world.note, hasattr(agent, "step")
    observation = account.reset(env, run, episode)
    state = layout.read(observation)[0]
    total, notes, moves, length, ended = 0.0, 0.0, 0, 0, False
    while not ended:
        action = agent.act(observation)
        next_observation, reward, terminated, truncated, info = env.step(action)
        length += 1
        truncated = truncated or (length == account.cut_at and not terminated)
        if learns:
            agent.step(observation, action, reward, next_observation, terminated, truncated)
        next_state = layout.read(next_observation)[0]
        if account.record:
            account.steps_taken[run, episode].append((state, action, reward, next_state, terminated))
        total += float(reward)
        notes += info[note] if note else 0.0
        moves += state // account.states_per_place != next_state // account.states_per_place
        observation, state, ended = next_observation, next_state, terminated or truncated
        account.check_length(length)
    information = agent.information() if hasattr(agent, "information") else math.nan
    account.summaries[run, episode] = total, length, notes, moves, information


def _newborn(agent: Any, memo: Memo, seed: int) -> Any:
    """Return a copy of the agent with random numbers of its own. If it keeps the env, it keeps the one stepped."""
    own = independent_copy(agent, memo, seed)
    if isinstance(own, PolicyAgent):
        own.clock = [0]
    if hasattr(own, "reseed"):
        own.reseed(seed)
    return own
