"""A spec, checked and laid out as the worlds and agents that it ranges over."""

import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import gymnasium as gym
from pydantic import ConfigDict, TypeAdapter, ValidationError

from wishful_gym import checks
from wishful_gym.agents import Agent
from wishful_gym.agents.parameters import parameters_of
from wishful_gym.envs.sampled_job_market import SampledJobMarketEnv, check_size
from wishful_gym.experiments import catalog
from wishful_gym.experiments.settings import Setting, settings_of, shown
from wishful_gym.experiments.spec import BYTES_PER_ROW, AgentEntry, Entry, Spec, SpecError, WorldEntry

UNBIASED = {"bias": 0, "value_bias": 0, "beliefs": "realistic"}


class Plan:
    """Raises `SpecError` for any mistake that can be found without doing the work."""

    def __init__(self, spec: Spec) -> None:
        self.spec = spec
        self.world_count = sum(entry.size for entry in spec.worlds)
        rows = self.world_count * sum(entry.size for entry in spec.agents)
        checks.fits_in_memory(f"a sweep of {rows:,} cells", rows * BYTES_PER_ROW)
        self._ids = [_check_world(entry, f"worlds[{index}]") for index, entry in enumerate(spec.worlds)]
        for world in self.worlds():
            with _at(f"worlds[{world.entry}]"):
                _try_world(world)
        self.agents: list[Setting] = []
        for index, entry in enumerate(spec.agents):
            kind = _check_agent(entry, f"agents[{index}]")
            self.agents += settings_of(entry, kind, entry.label or catalog.agent_name(kind), index)
            self._try_names(entry, kind, f"agents[{index}]")
        self.baselines = self._baselines()
        trainings = sum(agent.is_trained for agent in self.agents) * (spec.seeds - 1)
        self.cell_count = self.world_count * (len(self.agents) + trainings)
        checks.fits_in_memory(f"a sweep of {self.cell_count:,} cells", self.cell_count * BYTES_PER_ROW)

    def worlds(self) -> Iterator[Setting]:
        for index, (entry, env_id) in enumerate(zip(self.spec.worlds, self._ids, strict=True)):
            yield from settings_of(entry, env_id, entry.label or env_id, index)

    def _try_names(self, entry: AgentEntry, kind: Any, place: str) -> None:
        """Catch a misspelt name, such as of beliefs, that only a world can tell from a good one."""
        for name, value, where in _values(entry, place):
            if kind in catalog.AGENTS.values() and isinstance(value, str) and parameters_of(kind)[name].kind is None:
                errors = []
                for world in self.worlds():
                    try:
                        kind(gym.make(world.kind, **world.keywords), **{name: value})
                        break
                    except (TypeError, ValueError) as error:
                        errors.append(error)
                else:
                    raise SpecError(f"{where}: {errors[0]}")

    def _baselines(self) -> dict[Setting, Setting]:
        """Return the agent that each agent's gain is measured from."""
        wanted = self.spec.baseline
        if wanted is None:
            varied = [entry.vary for entry in self.spec.agents]
            wanted = {
                name: value
                for name, value in UNBIASED.items()
                if any(value in [shown(name, it, 0) for it in vary.get(name, [])] for vary in varied)
            }
            if not wanted:
                return dict.fromkeys(self.agents, self.agents[0]) if len(self.agents) > 1 else {}
        if isinstance(wanted, str):
            named = [agent for agent in self.agents if wanted.lower() in (agent.label.lower(), str(agent).lower())]
            if not named:
                raise SpecError(checks.unknown("baseline", wanted, {agent.label for agent in self.agents}))
            if len(named) > 1:
                raise SpecError(f"baseline {wanted!r} fits {len(named)} agents: give the one you mean a label")
            return dict.fromkeys(self.agents, named[0])

        def key(agent: Setting, changes: dict[str, Any]) -> tuple[Any, ...]:
            return agent.entry, *((agent.columns | changes)[name] for name in agent.varied)

        for name in wanted:
            with _at("baseline"):
                checks.one_of("varied parameter", name, {it for agent in self.agents for it in agent.varied})
        changes = {name: shown(name, value, 0) for name, value in wanted.items()}
        by_key = {key(agent, {}): agent for agent in self.agents}
        found = {agent: by_key.get(key(agent, changes)) for agent in self.agents if changes.keys() & agent.varied}
        if not any(found.values()):
            raise SpecError(f"baseline: no agent has {wanted}; add those values to `vary`")
        return {agent: baseline for agent, baseline in found.items() if baseline}


@contextmanager
def _at(place: str) -> Iterator[None]:
    try:
        yield
    except (TypeError, ValueError, KeyError, ModuleNotFoundError, gym.error.Error) as error:
        raise SpecError(f"{place}: {str(error).partition(' was raised from the environment')[0]}") from None


def _values(entry: Entry, place: str) -> Iterator[tuple[str, Any, str]]:
    for name, value in entry.fixed.items():
        yield name, value, f"{place}.{name}"
    for name, values in entry.vary.items():
        if name in entry.fixed:
            raise SpecError(f"{place}: {name} is both fixed and varied")
        for position, value in enumerate(values):
            yield name, value, f"{place}.vary.{name}[{position}]"


def _check_names(entry: Entry, known: dict[str, Any] | None, place: str) -> None:
    for name, _, where in _values(entry, place):
        if known is not None and name not in known:
            raise SpecError(f"{where}: " + checks.unknown("parameter", name, [*known, *type(entry).model_fields]))


def _check_world(entry: WorldEntry, place: str) -> str:
    with _at(f"{place}.id"):
        env_id, known = catalog.world_id(entry.id), catalog.world_keywords(entry.id)
    _check_names(entry, None if known is None else known | {"max_episode_steps": None}, place)
    return env_id


def _try_world(world: Setting) -> None:
    env = gym.make(world.kind, **world.keywords)
    if world.markets:
        if not isinstance(env, SampledJobMarketEnv):
            raise ValueError("markets applies to SampledJobMarket-v0 alone, with no max_episode_steps")
        check_size(world.markets, env.mdp.states)


def _check_agent(entry: AgentEntry, place: str) -> Any:
    with _at(f"{place}.name"):
        kind = catalog.find_agent(entry.name)
        known = catalog.agent_keywords(kind)
    _check_names(entry, known, place)
    for name, value, where in _values(entry, place):
        with _at(where):
            if isinstance(kind, str):
                _check_training(kind, name, value)
            elif issubclass(kind, Agent) and name in parameters_of(kind):
                parameters_of(kind)[name].checked(name, value)
    return kind


def _check_training(algorithm: str, name: str, value: Any) -> None:
    if name in ("total_timesteps", "n_envs"):
        checks.whole(name, value, 1)
        return
    own = inspect.signature(catalog.algorithm_class(algorithm)).parameters
    expected = own[name].annotation if name in own else type(catalog.TRAINING[name])
    try:
        TypeAdapter(expected, config=ConfigDict(strict=True, arbitrary_types_allowed=True)).validate_python(value)
    except ValidationError as error:
        raise TypeError(f"{error.errors()[0]['msg'].replace('Input should', 'must')}, not {value!r}") from None
