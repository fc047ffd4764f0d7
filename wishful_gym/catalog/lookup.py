"""The one import with which the rest of the package finds a world or an agent by its name."""

from wishful_gym.catalog.agents import AGENTS, agent_keywords, agent_name, find_agent, split_agent_name
from wishful_gym.catalog.worlds import (
    find_world,
    loaded,
    make_world,
    world_id,
    world_keywords,
    world_spec,
)

__all__ = [
    "AGENTS",
    "agent_keywords",
    "agent_name",
    "find_agent",
    "find_world",
    "loaded",
    "make_world",
    "split_agent_name",
    "world_id",
    "world_keywords",
    "world_spec",
]
