"""Expected returns that are computed from an MDP, for agents that do not learn."""

from dataclasses import dataclass, replace
from typing import Any

import gymnasium as gym
import numpy as np

from wishful_gym import compiled
from wishful_gym.agents.base import Agent
from wishful_gym.agents.bridge import TrainedModel, as_policy, is_model, tabulated, why_no_table
from wishful_gym.agents.learners.base import Learner
from wishful_gym.agents.learners.reactive import ReactivePolicy
from wishful_gym.agents.planners.planner import Planner
from wishful_gym.agents.planners.searcher import Searcher
from wishful_gym.agents.policies import PolicyAgent
from wishful_gym.catalog.worlds import WorldName, as_world
from wishful_gym.compiled import Lanes, copy_in, substream, unowned
from wishful_gym.compiled.objects import BITS, MEMBERS
from wishful_gym.core import checks
from wishful_gym.core.checks import Floats, Ints
from wishful_gym.core.wrappers import Env
from wishful_gym.mdp.model import MDP
from wishful_gym.mdp.outcomes import nearest_of
from wishful_gym.mdp.policy import Policy, evaluate, slipped
from wishful_gym.simulation.result import Estimate
from wishful_gym.worlds.world import World, world_of

MAX_TOTAL_STEPS = 1e12  # hours of compiled steps
MOST_TABULATED = 1_000_000  # observations; with more, stepping a model is quicker than asking it about each
MOST_AT_ONCE = 1_000_000  # searches


def expected_return(agent: Any, env: Env | MDP | World | WorldName, *, deterministic: bool = False) -> float | Floats:
    """Return the agent's expected return from one episode in `env`, computed exactly: one value for each MDP.

    The world needs an MDP, which may be hidden behind the observation, as the reward world's is.
    The agent is one of ours that does not learn, or a Stable-Baselines3 model. `deterministic` scores such a
    model's most likely actions rather than its sampled ones.
    """
    env = as_world(env)
    agent, world = resolve(agent, env, deterministic)
    if not (is_table(agent) or isinstance(agent, TrainedModel)):
        hint = ", or freeze it with agent.frozen()" if hasattr(agent, "frozen") else ""
        if isinstance(agent, Searcher):
            raise TypeError(f"{type(agent).__name__} searches at random, so use wg.search_return")
        raise TypeError(f"{type(agent).__name__} may learn, so it has no exact return: use wg.simulate{hint}")
    mdp, seen = world.revealed()
    if isinstance(agent, TrainedModel):
        agent = as_policy(agent.model, env, deterministic=deterministic)
    if isinstance(agent, ReactivePolicy):
        return _reactive_return(agent, mdp, seen)
    policy = agent.policy
    if not world.has_mdp and policy.choices.shape[-2] > 1:
        policy = replace(policy, choices=np.ascontiguousarray(policy.choices[..., seen, :]))
    values = mdp.from_start(evaluate(mdp, policy))
    return values if mdp.batch_shape else float(values[0])


def ceiling(env: Env | MDP | World | WorldName) -> float | Floats:
    """Return the best expected return of an episode: the optimum, or that of an oracle who sees what is hidden."""
    world = world_of(as_world(env))
    if (reward := world.oracle_reward) is not None:
        return reward * (world.layout.steps or 0)
    if world.has_task and not world.can_be_revealed:
        raise ValueError(f"no exact model: {world.reason}. A ceiling may also come from `oracle_reward` or `revealed`")
    mdp, _ = world.revealed()
    return expected_return(Planner(mdp), mdp)


def _reactive_return(agent: ReactivePolicy, mdp: MDP, seen: Ints) -> float:
    """Go back from the last step, with a value for each hidden state and each last action and reward."""
    outcomes, rewards = mdp.outcomes, mdp.outcomes.outcome_rewards[:, 0]
    checks.fits_in_memory("a policy of the hidden states", 16 * mdp.states * agent.meant[0, 0].size)
    next_pasts = 1 + outcomes.rows % mdp.actions * len(agent.payoffs) + nearest_of(agent.payoffs, rewards)
    taken = slipped(agent.meant, agent.slip, mdp.actions)
    values = np.zeros((mdp.states, taken.shape[2]))
    for t in reversed(range(mdp.steps)):
        worth = outcomes.probabilities[:, 0] * (rewards + values[outcomes.successors, next_pasts])
        action_values = np.bincount(outcomes.rows, worth).reshape(mdp.states, mdp.actions)
        values = np.einsum("spa,sa->sp", taken[t % len(taken), seen], action_values)
    return float(mdp.start @ values[:, 0])


def can_be_scored_exactly(agent: Any) -> bool:
    return isinstance(agent, PolicyAgent) and agent.is_plain_policy


def is_table(agent: Any) -> bool:
    """Whether the agent only looks its choice up, by the state, the time and perhaps the last step."""
    return can_be_scored_exactly(agent) or type(agent) is ReactivePolicy


def resolve(agent: Any, env: Env | MDP | World, deterministic: bool, vec_normalize: Any = None) -> tuple[Any, World]:
    """Return the agent and the true world, checked to fit each other. A model becomes a table if it can."""
    if is_model(agent):
        return _resolve_model(TrainedModel(agent, deterministic, vec_normalize), env)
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
    if isinstance(agent, Learner) and getattr(agent, "is_batch", False) and agent.world.models != world.models:
        raise ValueError(f"the agent was built for a batch of {agent.world.models:,} MDPs, not of {world.models:,}")
    return agent, world


def _resolve_model(model: TrainedModel, env: Env | MDP | World) -> tuple[Any, World]:
    world = world_of(env)
    layout = world.layout
    if isinstance(env, gym.Env):
        model.check_fits(env.observation_space, env.action_space)
    else:
        model.check_fits(layout.observation_space(), gym.spaces.Discrete(layout.actions))
    observations = layout.states * max(1, layout.clock)
    if "previous_step" in layout.feature_entries and len(layout.features) == 1 and world.reward_values is not None:
        is_listable = observations * layout.actions**2 * len(world.reward_values) <= MOST_TABULATED // 100
    else:
        is_listable = layout.is_listable and observations <= MOST_TABULATED
    if is_listable and world.has_task and not why_no_table(model, env):
        return tabulated(model.probabilities, world), world
    return model, world


@dataclass(frozen=True, repr=False)
class Searched:
    """The result of `search_return`."""

    returns: Floats
    """The exact return of each table of searches, shape (repeats, members of the batch)."""
    cost: float
    """The mean number of steps that a search simulated, over all times and all states that are not terminal."""

    @property
    def samples(self) -> Floats:
        """The independent values behind the mean: one for each member of a batch, or else for each repeat."""
        return np.asarray(self.returns.mean(axis=0) if self.returns.shape[1] > 1 else self.returns[:, 0])

    @property
    def mean(self) -> float:
        """The expected return."""
        return Estimate.of(self.samples).mean

    @property
    def standard_error(self) -> float:
        """That of `mean`."""
        return Estimate.of(self.samples).standard_error

    def __repr__(self) -> str:
        return f"Searched(mean={self.mean:.6g}, standard_error={self.standard_error:.2g}, cost={self.cost:.4g})"


def search_return(
    agent: Searcher, env: Env | MDP | World | WorldName, *, repeats: int | None = None, seed: int = 0
) -> Searched:
    """Return the expected return of `SparseSampling` or `TreeSearch`, with far less noise than `simulate` has.

    It searches once at every time and state, and evaluates that table exactly. An episode never meets one time twice,
    so it cannot tell the table from fresh searches, and the score is unbiased.

    Args:
        env: the true world, which needs an MDP.
        repeats: how many independent tables of searches to evaluate. By default 200, or 1 in a batch.
    """
    if not is_plain_searcher(agent):
        raise TypeError(f"expected a SparseSampling or a TreeSearch, not a {type(agent).__name__}: use wg.simulate")
    mdp = resolve(agent, as_world(env), False)[1].mdp
    members = mdp.outcomes.models
    repeats = checks.whole("repeats", (1 if members > 1 else 200) if repeats is None else repeats, 1)
    size = mdp.steps * mdp.states * members
    checks.fits_in_memory(f"a search at each time and state of {mdp}", 24 * size + 8 * repeats * members)
    if (total := repeats * size * agent.cost) > MAX_TOTAL_STEPS:
        raise ValueError(f"{total:.3g} simulated steps are over the limit of {MAX_TOTAL_STEPS:g} for one score")

    key, times = compiled.seed_key(seed), np.arange(mdp.steps, dtype=np.uint32)
    returns, cost, at_once = [], 0.0, max(1, MOST_AT_ONCE // size)
    for first in range(0, repeats, at_once):
        plans, costs = _searched(agent, mdp, key, range(first, min(repeats, first + at_once)))
        returns += [mdp.from_start(evaluate(mdp, Policy(plan, times, mdp.actions, agent.slip))) for plan in plans]
        cost += costs.sum(dtype=float)
    return Searched(np.array(returns), cost / max(1, repeats * mdp.steps * members * (~mdp.terminal).sum()))


def is_plain_searcher(agent: object) -> bool:
    return isinstance(agent, Searcher) and compiled.is_ours(type(agent)) and not agent._overrides("probabilities")


def search_each(searchers: Lanes, job: tuple[Any, ...], first: int, last: int) -> None:
    """Search for entries `first` up to `last` of the plans, each with a key of its own."""
    searchers, (key, offset, steps, members, is_terminal, plans, costs) = unowned((searchers, job))
    for index in range(first, last):
        place, searchers[MEMBERS][0] = divmod(index, members)
        rule, state = divmod(place, len(is_terminal))
        if not is_terminal[state]:
            searchers[BITS][0] = substream(key, offset + index)
            plans[index], costs[index] = copy_in(searchers, 0).decide(state, rule % steps)


def _searched(agent: Searcher, mdp: MDP, key: np.uint64, repeats: range) -> tuple[Ints, Ints]:
    """Return the actions found and their costs, shape (repeats, times, states, members)."""
    members, packed = mdp.outcomes.models, compiled.Packed(agent, "decide")
    plans, costs = np.zeros((2, len(repeats), mdp.steps, mdp.states, members), np.int32)
    kernel = compiled.kernel(search_each, copy_in=packed.copy_in)
    job = (key, repeats.start * plans[0].size, mdp.steps, members, mdp.terminal, plans.ravel(), costs.ravel())

    def work(first: int, last: int) -> None:
        with np.errstate(over="ignore"):
            kernel(packed.lanes(compiled.aligned((1, len(agent._every_array)))), job, first, last)

    compiled.in_parallel(work, plans.size, agent._step_cost / 4 + 10)
    return plans, costs
