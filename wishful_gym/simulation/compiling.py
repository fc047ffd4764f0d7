"""Whether an agent and a world can go through the compiled loop."""

from typing import Any

import numpy as np

from wishful_gym import compiled
from wishful_gym.agents import Learner
from wishful_gym.agents.policies import PolicyAgent
from wishful_gym.simulation import plain_loop
from wishful_gym.simulation.compiled_loop import Loop
from wishful_gym.simulation.follower import Follower
from wishful_gym.simulation.result import EPISODE
from wishful_gym.simulation.stepping import Account
from wishful_gym.worlds.world import World

TRIAL_STEPS = 500


def compiled_loop_for(agent: Any, world: World, key: np.uint64, episodes: int) -> Loop | None:
    """Return the loop, if there is one that does just what the Python says."""
    if not (world.has_task and isinstance(agent, Learner | PolicyAgent)):
        return None
    if agent.has_own("act", "step", "action_probabilities") or (isinstance(agent, Learner) and agent.has_own("forget")):
        return None
    steps = world.layout.steps or 1
    learner = agent if isinstance(agent, Learner) else Follower(world, policy=agent.policy, steps=steps)
    owners = [agent, world.task]
    try:
        loop = Loop(learner, world)
    except compiled.CannotCompileError as error:
        compiled.explain(owners, error)
        return None

    # The trial is the start of the first run, with a second episode if there is one.
    length = min(steps, TRIAL_STEPS // min(episodes, 2))
    summaries = np.zeros((1, min(episodes, TRIAL_STEPS // length)), EPISODE)

    def plain_run() -> list[Any]:
        account = Account(world, world.lasting(length), key, summaries, record=True)
        last = plain_loop.run(agent, account)
        return _outcome(account.trials(), summaries, last.every_array if agent is learner else [])

    def compiled_run() -> list[Any]:
        trials, learnt = loop.run(key, summaries, record=True, steps=length)
        return _outcome(trials, summaries, learnt if agent is learner else [])

    return loop if compiled.is_faithful(loop.kernel, owners, plain_run, compiled_run, repr(world.layout)) else None


def _outcome(trials: np.ndarray, summaries: np.ndarray, memory: Any) -> list[Any]:
    return [*(trials[name] for name in trials.dtype.names or ()), summaries["information"].copy(), memory]
