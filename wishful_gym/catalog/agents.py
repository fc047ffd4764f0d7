"""Agents by name, and the keywords that each takes."""

from typing import Any

from wishful_gym import agents, checks
from wishful_gym.agents import Agent
from wishful_gym.catalog.algorithms import SET_BY_US, TRAINING, algorithm_parameters, is_algorithm
from wishful_gym.catalog.keywords import keywords_of
from wishful_gym.catalog.workspace import Workspaces
from wishful_gym.fields import parameters_of
from wishful_gym.zoo import ALGORITHMS

AGENTS: dict[str, type[Agent]] = {
    name: kind
    for name in sorted(agents.__all__)
    if isinstance(kind := getattr(agents, name), type) and kind not in (Agent, agents.Learner, agents.BasePlanner)
}


def find_agent(name: str | type, workspaces: Workspaces | None = None) -> Any:
    """Return the class of an agent or an algorithm, or an algorithm's name as in `ALGORITHMS`.

    `name` is one of ours in any letter case, with or without underscores, or "module:Class" or "file.py:Class".
    """
    if isinstance(name, type):
        ours = name.__module__.startswith("stable_baselines3") and name.__name__ in ALGORITHMS
        return name.__name__ if ours else name
    known: dict[str, Any] = {**AGENTS, **{algorithm: algorithm for algorithm in ALGORITHMS}}
    bare = name.strip().lower().replace("_", "").replace("-", "")
    for candidate, found in known.items():
        if candidate.lower() == bare:
            return found
    place, attribute = split_agent_name(name)
    if place.startswith("wishful_gym.agents") and attribute in AGENTS:  # as a stored spec names one of ours
        return AGENTS[attribute]
    if not place:
        raise ValueError(checks.unknown("agent", name, known) + ", or your own as file.py:Class")
    workspace, module = (Workspaces() if workspaces is None else workspaces).locate(place)
    classes = {key: value for key, value in vars(workspace.load(module)).items() if isinstance(value, type)}
    return find_agent(classes[checks.one_of(f"class in {place}", attribute, classes)])


def split_agent_name(name: str) -> tuple[str, str]:
    """Return the file or module, if any, and the class."""
    place, _, attribute = name.strip().rpartition(":" if ":" in name else ".")
    return place, attribute


def agent_name(kind: Any) -> str:
    return kind if isinstance(kind, str) else str(kind.__name__)


def agent_keywords(kind: Any) -> dict[str, Any] | None:
    """Return the keywords that an agent takes, with their defaults, or None if it takes any."""
    if is_algorithm(kind):
        own = algorithm_parameters(kind)
        return TRAINING | {name: it.default for name, it in own.items() if name not in SET_BY_US}
    if kind in AGENTS.values():
        return {name: declared.default for name, declared in parameters_of(kind).items()}
    found = keywords_of(kind)
    return found and {name: default for name, default in list(found.items())[1:] if name != "seed"}
