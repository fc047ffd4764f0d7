"""The contracts of an agent."""

import copy
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

from wishful_gym.agents import Agent
from wishful_gym.catalog.worlds import WorldName, as_world
from wishful_gym.contracts.checking import (
    EPISODES,
    MOST_STEPS,
    are_equal,
    clones,
    no_global_draws,
    require,
    require_alike,
    run,
)
from wishful_gym.core.checks import Floats
from wishful_gym.core.rollout import AgentActor, Episode, Transition, rollout
from wishful_gym.core.wrappers import Env
from wishful_gym.simulation.sampled import simulate
from wishful_gym.worlds.world import world_of


def check_agent(agent_class: type[Agent], env: Env | WorldName | None = None, **keywords: Any) -> list[str]:
    """Check that an agent keeps every contract, and return their names.

    The first that it breaks raises an `AssertionError`, which gives the contract and the cause.

    Args:
        agent_class: a subclass of `Agent`, such as a `Learner` or a `BasePlanner`.
        env: where to check it: an env, an id, a call or a subclass of `Task`. By default, `JobMarket-v0`.
        keywords: the agent's own, `seed` aside.
    """
    if not (isinstance(agent_class, type) and issubclass(agent_class, Agent)):
        raise TypeError(f"expected a subclass of Agent, not {agent_class!r}")
    own_env = copy.deepcopy(env) if isinstance(env, gym.Env) else as_world(env or "JobMarket-v0")
    steps = world_of(own_env).layout.steps
    if steps is None or steps > MOST_STEPS:
        own_env = gym.wrappers.TimeLimit(own_env, MOST_STEPS)
    case = Case(agent_class, own_env, keywords)
    case.fresh()  # so that a wrong keyword or env raises its usual error
    return run(agent_class.__name__, CONTRACTS, case)


@dataclass(frozen=True)
class Case:
    """An agent's class, and where and how it is to be checked."""

    agent_class: type[Agent]
    env: Env
    keywords: dict[str, Any]

    def fresh(self) -> Agent:
        return self.agent_class(self.env, seed=0, **self.keywords)

    def experienced(self) -> Agent:
        agent = self.fresh()
        list(self.play(agent, [0]))
        return agent

    def play(self, agent: Agent, seeds: Iterable[int], is_fresh: bool = False) -> Iterator[Transition]:
        """Play an episode for each seed. Each step is yielded before the agent learns from it."""
        return rollout(AgentActor(agent), self.env, [Episode(seed=seed, is_fresh=is_fresh) for seed in seeds])

    def future(self, agent: Agent) -> list[tuple[int, Floats]]:
        """Return its actions and their probabilities over some further episodes."""
        steps = self.play(agent, range(1, 6))
        return [(int(step.action), np.array(agent.action_probabilities(step.observation), float)) for step in steps]


def check_probabilities(case: Case) -> None:
    agent = case.fresh()
    for step in case.play(agent, range(5)):
        given = np.asarray(agent.action_probabilities(step.observation))
        is_valid = given.shape == (agent.actions,) and given.min() >= 0 and abs(given.sum() - 1) <= 1e-6
        if not is_valid:
            raise AssertionError(f"it gives {given} at the observation {step.observation}")
        offered = step.info.get("action_mask", np.ones(agent.actions))
        if given[offered == 0].any() or not offered[step.action]:
            raise AssertionError(f"it gives {given} and takes action {step.action} when the offer is {offered}")


def check_seed(case: Case) -> None:
    with no_global_draws():
        first, second = case.future(case.fresh()), case.future(case.fresh())
    require(are_equal(first, second), "two agents with the same seed chose differently")


def check_acting(case: Case) -> None:
    rng = np.random.default_rng(0)
    for agent in (case.fresh(), case.experienced()):
        observation, _ = case.env.reset(seed=1)
        taken = [agent.act(observation) for _ in range(5000)]
        # The probabilities are asked for each time, since an agent may draw them at random.
        drawn = [np.cumsum(agent.action_probabilities(observation)).searchsorted(rng.random()) for _ in taken]
        samples = {"`act`": np.c_[taken], "draws from `action_probabilities`": np.c_[drawn]}
        require_alike(["the action"], samples)


def check_copies(case: Case) -> None:
    agent = case.experienced()
    twins = clones(agent)
    with tempfile.TemporaryDirectory() as folder:
        agent.save(Path(folder, "agent.npz"))
        twins["a saved agent"] = case.agent_class.load(Path(folder, "agent.npz"))
    expected = case.future(agent)
    for name, twin in twins.items():
        require(are_equal(case.future(twin), expected), f"{name} goes on to choose differently from the original")


def check_simulating_changes_nothing(case: Case) -> None:
    expected = case.future(case.experienced())
    agent = case.experienced()
    simulate(agent, case.env, runs=3)
    require(are_equal(case.future(agent), expected), "it chooses differently once it has been simulated")


def check_simulator(case: Case) -> None:
    agent, by_hand = case.fresh(), []
    result = simulate(agent, case.env, runs=EPISODES)
    for seed in range(EPISODES):
        agent.reseed(seed)
        rewards = [float(step.reward) for step in case.play(agent, [seed], is_fresh=True)]
        by_hand.append((sum(rewards), len(rewards)))
    simulated = np.column_stack([result.returns, result.lengths])
    samples = {"the simulator": simulated, "a loop that calls `forget` before each episode": np.array(by_hand)}
    require_alike(["an episode's return", "an episode's length"], samples)


CONTRACTS = {
    "its probabilities are valid and keep to the offer": check_probabilities,
    "the seed decides": check_seed,
    "it acts by its probabilities": check_acting,
    "a copy has the same future": check_copies,
    "simulating leaves it unchanged": check_simulating_changes_nothing,
    "the simulator agrees with a loop by hand": check_simulator,
}
