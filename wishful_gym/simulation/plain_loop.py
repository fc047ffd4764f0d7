"""The ordinary Gymnasium loop, for any agent with `act` in any env."""

import math
from typing import Any

from wishful_gym.agents.policies import PolicyAgent
from wishful_gym.borrowing import Memo, independent_copy
from wishful_gym.seeding import seed_global_generators
from wishful_gym.simulation.stepping import Account, Episode


def run(agent: Any, account: Account) -> Any:
    """Let a copy of the agent live each run. Return the last one."""
    runs, episodes = account.summaries.shape
    with account.open_env() as (env, memo):
        for run in range(runs):
            if account.world.models > 1:
                env = account.member(run)
            seed = account.seeds(run)[1]
            own = _newborn(agent, memo, seed)
            seed_global_generators(seed)
            for number in range(episodes):
                _live(own, Episode(account, env, run, number))
    return own


def _live(agent: Any, episode: Episode) -> None:
    learns = hasattr(agent, "step")
    while not episode.ended:
        observation = episode.observation
        action = agent.act(observation)
        reward, terminated, truncated = episode.step(action)
        if learns:
            agent.step(observation, action, reward, episode.observation, terminated, truncated)
    episode.close(agent.information() if hasattr(agent, "information") else math.nan)


def _newborn(agent: Any, memo: Memo, seed: int) -> Any:
    """Return a copy of the agent with random numbers of its own. If it keeps the env, it keeps the one stepped."""
    own = independent_copy(agent, memo, seed)
    if isinstance(own, PolicyAgent):
        own.clock = [0]
    if hasattr(own, "reseed"):
        own.reseed(seed)
    return own
