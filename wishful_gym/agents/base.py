"""What every agent is: action probabilities, plus an update if it learns."""

import copy
from collections.abc import Callable
from dataclasses import KW_ONLY, InitVar, dataclass
from typing import Any, NamedTuple, Self, dataclass_transform

import numpy as np

from wishful_gym import checks, compiled
from wishful_gym.agents import saving
from wishful_gym.checks import Floats
from wishful_gym.fields import constant, parameters_of, table
from wishful_gym.mdp.model import MDP
from wishful_gym.storage import PathLike
from wishful_gym.worlds.world import World, draw_chances, world_of
from wishful_gym.wrappers import Env


class Mind(NamedTuple):
    """An agent as compiled loops take it. Its `parts` are these functions:

    assemble(*fixed, tables, actions) -> me
    choose(me, state, t, model, chance, out) -> action
    update(me, state, action, reward, next_state, terminated)
    information(me) -> float
    """

    parts: compiled.Parts
    fixed: tuple[Any, ...]
    tables: tuple[Floats, ...]
    """The arrays that `update` writes to."""

    def own_memory(self) -> tuple[Floats, tuple[Floats, ...]]:
        """Return a copy of the tables for one thread: as one flat array, and as views of it."""
        memory = compiled.scratch(np.concatenate([np.zeros(0), *(table.ravel() for table in self.tables)]))
        pieces = np.split(memory, np.cumsum([table.size for table in self.tables], dtype=int))
        return memory, tuple(piece.reshape(table.shape) for piece, table in zip(pieces, self.tables, strict=False))


def pick(probabilities: Any, chance: float) -> int:
    """Return the action on which a chance in [0, 1) falls. Rounding never selects an impossible one."""
    total = 0.0
    for action in range(len(probabilities)):
        total += probabilities[action]
    target, running, passed = chance * total, 0.0, 0
    for action in range(len(probabilities) - 1):
        running += probabilities[action]
        passed += running <= target
    return passed


@dataclass_transform(kw_only_default=True, eq_default=False, field_specifiers=(table, constant))
@dataclass(eq=False)
class Agent:
    """The base of all agents. A subclass is a dataclass whose fields are its keywords.

    Define `action_probabilities`, and `step` and `forget` if the agent learns. Subclass `Learner` instead
    to have it compiled.

    Args:
        env: the env, or MDP, that the agent believes it lives in.
        seed: fixes the agent's own choices. It shares no random numbers with an env given the same seed.
    """

    env: InitVar[Env | MDP | World]
    _: KW_ONLY
    seed: int | None = None

    def __init_subclass__(cls) -> None:
        dataclass(cls, kw_only=True, eq=False)
        if "action_probabilities" in vars(cls) and "act" not in vars(cls) and not compiled.is_ours(cls):
            cls.act = Agent.act  # type: ignore[method-assign]  # no shortcut may bypass the override

    def __post_init__(self, env: Env | MDP | World) -> None:
        for name, declaration in parameters_of(type(self)).items():
            value = declaration.checked(name, getattr(self, name))
            vars(self)[name] = copy.deepcopy(value)
        self.world = world_of(env)
        if not self.world.layout.actions:
            raise ValueError(f"{type(self).__name__} needs an env with Discrete actions that count from 0")
        self.states, self.actions = self.world.layout.states, self.world.layout.actions
        self._read, self._bare_states = self.world.layout.read, self.world.layout.bare_states
        self.reseed(self.seed)
        self.prepare()
        self.forget()

    def prepare(self) -> None:
        """Work out, once, whatever follows from the parameters and the world."""

    def forget(self) -> None:
        """Return to the state of a newborn agent."""

    def reseed(self, seed: int | None) -> None:
        """Start the agent's random numbers afresh."""
        vars(self)["seed"] = None if seed is None else checks.whole("seed", seed)
        self._generator = np.random.default_rng(np.random.SeedSequence(self.seed, spawn_key=[2]))
        self._chances: list[float] = []

    def action_probabilities(self, observation: Any, t: int | None = None) -> Floats:
        """Return the probability of each action. `t` gives the time where the observation does not."""
        raise NotImplementedError(f"{type(self).__name__} must define action_probabilities")

    def act(self, observation: Any) -> int:
        """Draw an action from `action_probabilities`."""
        return self._draw(self.action_probabilities(observation))

    def step(
        self,
        observation: Any,
        action: int,
        reward: float,
        next_observation: Any,
        terminated: bool = False,
        truncated: bool = False,
    ) -> None:
        """Take in what followed an action."""

    def predict(
        self, observation: Any, state: Any = None, episode_start: Any = None, deterministic: bool = False
    ) -> tuple[Any, Any]:
        """Act as a Stable-Baselines3 model does, on one observation or a batch, without learning.

        `deterministic` is ignored: slips and random rules are part of the agent. The `state` returned counts
        each env's steps since its `episode_start`.
        """
        given = np.asarray(observation)
        one = self.world.layout.observation_space().shape if self.world.layout.shape else given.shape[-1:]
        starts = None if episode_start is None else np.atleast_1d(episode_start)
        batched = given.shape not in (one, ()) or (
            given.ndim == 1 and starts is not None and starts.shape == one != (1,)
        )
        rows = given if batched else given[None]
        times = np.zeros(len(rows), int) if state is None else np.array(state[0])
        if starts is not None:
            times[starts.astype(bool)] = 0
        actions = np.array([self._draw(self._probabilities_at(*pair)) for pair in zip(rows, times, strict=True)])
        return actions if batched else actions.reshape(()), (times + 1,)

    def parameters(self) -> dict[str, Any]:
        """Return the keywords that the agent was built with, `seed` aside."""
        return {name: getattr(self, name) for name in parameters_of(type(self))}

    def mind(self, steps: int) -> Mind | None:
        """Return the agent in the form that compiled loops take, or None if only Python can run it."""
        return None

    def save(self, path: PathLike) -> None:
        """Write the agent, with all that it has learnt and its place in its random stream."""
        saving.save(self, path)

    @classmethod
    def load(cls, path: PathLike, env: Env | MDP | None = None) -> Self:
        """Read a saved agent, running no code from the file. If `env` is given, check that the agent fits it."""
        agent: Self = saving.load(cls, path)
        if env is not None:
            agent.world.layout.check_agrees_with(world_of(env).layout)
        return agent

    def __setattr__(self, name: str, value: Any) -> None:
        if "world" in vars(self) and name in parameters_of(type(self)):
            value = parameters_of(type(self))[name].checked(name, value)
            vars(self)[name], previous = value, getattr(self, name)
            try:
                self._parameter_changed(name)
            except Exception:
                vars(self)[name] = previous
                raise
        elif name == "seed" and "world" in vars(self):
            self.reseed(value)
        else:
            vars(self)[name] = value

    def _parameter_changed(self, name: str) -> None:
        self.prepare()

    def _probabilities_at(self, observation: Any, steps_taken: int) -> Floats:
        return self.action_probabilities(observation)

    def _draw(self, probabilities: Any) -> int:
        listed = np.asarray(probabilities, float).tolist()
        if np.shape(probabilities) != (self.actions,) or not (min(listed) >= 0 and abs(sum(listed) - 1) < 1e-6):
            raise ValueError(f"{type(self).__name__} gave {listed} as the probabilities of {self.actions} actions")
        return pick(listed, (self._chances or self._more_chances()).pop())

    def _more_chances(self) -> list[float]:
        self._chances += draw_chances(self._generator)
        return self._chances

    def _overrides(self, *methods: str) -> bool:
        """Whether a user has replaced any of these methods, so that our compiled forms would not match."""
        found: list[Callable[..., Any]] = [getattr(self, method) for method in methods]
        return not all(map(compiled.is_ours, found))
