"""The exact expected return of an agent that does not learn."""

from typing import Any

from wishful_gym.agents import sb3
from wishful_gym.agents.base import Agent
from wishful_gym.agents.policies import PolicyAgent
from wishful_gym.checks import Floats
from wishful_gym.mdp.model import MDP
from wishful_gym.mdp.policy import evaluate
from wishful_gym.world import World, world_of
from wishful_gym.wrappers import Env


def expected_return(agent: Any, env: Env | MDP | World, *, deterministic: bool = False) -> float | Floats:
    """Return the agent's expected return from one episode in `env`, computed exactly: one value for each MDP.

    The agent is one of ours that does not learn, or a Stable-Baselines3 model. `deterministic` scores such a
    model's most likely actions rather than its sampled ones.
    """
    agent, world = meet(agent, env, deterministic)
    # A model stays one only in a world with no MDP, and asking for that says why there is none.
    if not (can_be_scored_exactly(agent) or sb3.is_model(agent)):
        hint = ", or freeze it with agent.frozen()" if hasattr(agent, "frozen") else ""
        raise TypeError(f"{type(agent).__name__} may learn, so it has no exact return: use wg.simulate{hint}")
    mdp = world.mdp
    values = mdp.from_start(evaluate(mdp, agent.policy))
    return values if mdp.batch_shape else float(values[0])


def can_be_scored_exactly(agent: Any) -> bool:
    return isinstance(agent, PolicyAgent) and agent.is_plain_policy


def meet(agent: Any, env: Env | MDP | World, deterministic: bool) -> tuple[Any, World]:
    """Return the agent, as one of ours if it can be, and the true world, checked to fit each other."""
    if isinstance(agent, type) or not (hasattr(agent, "act") or sb3.is_model(agent)):
        raise TypeError(f"expected an agent (an object with `act`) and then an env, not {agent!r}")
    world = world_of(env, agent.world.layout.steps if isinstance(agent, Agent) else None)
    if sb3.is_model(agent):
        return sb3.as_policy(agent, world, deterministic=deterministic) if world.layout.shape else agent, world
    if deterministic:
        raise ValueError("deterministic applies to Stable-Baselines3 models; other agents keep their randomness")
    if isinstance(agent, Agent):
        if agent.world.layout.shape and not world.layout.shape:
            raise ValueError(f"the agent was built for discrete observations, and here {world.reason}")
        agent.world.layout.check_agrees_with(world.layout)
    if isinstance(agent, PolicyAgent) and (models := agent.policy.choices.shape[-1]) not in (1, world.models):
        raise ValueError(f"the agent was built for a batch of {models:,} MDPs, but here are {world.models:,}")
    return agent, world
