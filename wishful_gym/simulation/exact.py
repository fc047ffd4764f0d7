"""The exact expected return of an agent that does not learn."""

from typing import Any

import gymnasium as gym

from wishful_gym.agents.base import Agent
from wishful_gym.agents.bridge.sb3 import TrainedModel, is_model
from wishful_gym.agents.bridge.tabulating import as_policy, tabulated, why_no_table
from wishful_gym.agents.policies import PolicyAgent
from wishful_gym.checks import Floats
from wishful_gym.mdp.model import MDP
from wishful_gym.mdp.policy import evaluate
from wishful_gym.worlds.world import World, world_of
from wishful_gym.wrappers import Env

MOST_TABULATED = 1_000_000  # observations; with more, stepping a model is quicker than asking it about each


def expected_return(agent: Any, env: Env | MDP | World, *, deterministic: bool = False) -> float | Floats:
    """Return the agent's expected return from one episode in `env`, computed exactly: one value for each MDP.

    The agent is one of ours that does not learn, or a Stable-Baselines3 model. `deterministic` scores such a
    model's most likely actions rather than its sampled ones.
    """
    agent, world = meet(agent, env, deterministic)
    if not (can_be_scored_exactly(agent) or isinstance(agent, TrainedModel)):
        hint = ", or freeze it with agent.frozen()" if hasattr(agent, "frozen") else ""
        raise TypeError(f"{type(agent).__name__} may learn, so it has no exact return: use wg.simulate{hint}")
    mdp = world.mdp
    if isinstance(agent, TrainedModel):
        agent = as_policy(agent.model, env, deterministic=deterministic)
    values = mdp.from_start(evaluate(mdp, agent.policy))
    return values if mdp.batch_shape else float(values[0])


def can_be_scored_exactly(agent: Any) -> bool:
    return isinstance(agent, PolicyAgent) and agent.is_plain_policy


def meet(agent: Any, env: Env | MDP | World, deterministic: bool, vec_normalize: Any = None) -> tuple[Any, World]:
    """Return the agent and the true world, checked to fit each other. A model becomes a table if it can."""
    if is_model(agent):
        return _meet_model(TrainedModel(agent, deterministic, vec_normalize), env)
    if isinstance(agent, type) or not hasattr(agent, "act"):
        hint = "; for a function, pass wg.as_policy(function, env)" if callable(agent) else ""
        raise TypeError(f"expected an agent (an object with `act`) and then an env, not {agent!r}{hint}")
    if deterministic:
        raise ValueError("deterministic applies to Stable-Baselines3 models; other agents keep their randomness")
    if vec_normalize is not None:
        raise ValueError("vec_normalize applies to Stable-Baselines3 models")
    world = world_of(env, agent.world.layout.steps if isinstance(agent, Agent) else None)
    if isinstance(agent, Agent):
        if agent.world.layout.shape and not world.layout.shape:
            raise ValueError(f"the agent was built for discrete observations, and here {world.reason}")
        agent.world.layout.check_agrees_with(world.layout)
    if isinstance(agent, PolicyAgent) and (models := agent.policy.choices.shape[-1]) not in (1, world.models):
        raise ValueError(f"the agent was built for a batch of {models:,} MDPs, but here are {world.models:,}")
    return agent, world


def _meet_model(model: TrainedModel, env: Env | MDP | World) -> tuple[Any, World]:
    world = world_of(env)
    layout = world.layout
    if isinstance(env, gym.Env):
        model.check_fits(env.observation_space, env.action_space)
    else:
        model.check_fits(layout.observation_space(), gym.spaces.Discrete(layout.actions))
    is_listable = layout.is_listable and layout.states * max(1, layout.clock) <= MOST_TABULATED
    if is_listable and world.has_task and not why_no_table(model, env):
        return tabulated(model.probabilities, world), world
    return model, world
