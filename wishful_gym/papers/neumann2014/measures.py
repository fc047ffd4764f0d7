"""The comparisons and measures that several simulations' claims share."""

import numpy as np

from wishful_gym.core.checks import Floats
from wishful_gym.papers.claims import Comparison, ahead, behind, is_ahead, lead
from wishful_gym.papers.neumann2014.experiments import HORIZONS, PANELS, Panel, Results

SMALL = (2, 4, 5)
LONG = (20, 40)
PLANNING = HORIZONS[1:]  # the horizons at which beliefs matter
RESOLUTION = 0.01  # of share: about what the paper's figures can show


def panels(simulation: int, *alphas: float) -> list[Panel]:
    return [it for it in PANELS if it.simulation == simulation and (not alphas or it.alpha in alphas)]


def named(agent: str | int) -> str:
    return agent.replace("_", " ") if isinstance(agent, str) else f"bias {agent}"


def with_others(results: Results, panel: Panel, agent: str | int, horizon: int) -> list[Floats]:
    """Return the agent's shares, followed by those of each other agent."""
    others = [other for other in panel.agents if other != agent]
    return [results.share(panel, one, horizon) for one in (agent, *others)]


def gains(results: Results, panel: Panel, agent: str | int, horizon: int) -> Comparison:
    own, realist = results.share(panel, agent, horizon), results.share(panel, panel.realist, horizon)
    return ahead(f"{panel}, {named(agent)}, horizon {horizon}", own, realist)


def loses(results: Results, panel: Panel, agent: str | int, horizon: int) -> Comparison:
    own, realist = results.share(panel, agent, horizon), results.share(panel, panel.realist, horizon)
    return behind(f"{panel}, {named(agent)}, horizon {horizon}", own, realist)


def has_gain(results: Results, panel: Panel, agent: str | int, horizon: int) -> bool:
    return is_ahead(lead(results.share(panel, agent, horizon), results.share(panel, panel.realist, horizon)))


def peak_gain(results: Results, panel: Panel) -> Floats:
    """Return, market by market, the gain of the optimist and horizon that gain most on average."""
    return max((results.gain(panel, agent, horizon) for agent in panel.optimists for horizon in PLANNING), key=np.mean)


def spread(results: Results, panel: Panel, horizon: int) -> Floats:
    """Return, market by market, the lead of the agent that is best on average over the one that is worst."""
    shares = [results.share(panel, agent, horizon) for agent in panel.agents]
    return max(shares, key=np.mean) - min(shares, key=np.mean)
