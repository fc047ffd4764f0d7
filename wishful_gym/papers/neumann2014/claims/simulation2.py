"""Simulation 2: sampled salaries."""

from itertools import product

from wishful_gym.papers.claims import Claims, Comparisons, behind
from wishful_gym.papers.neumann2014.claims.measures import PLANNING, SMALL, gains, panels, with_others
from wishful_gym.papers.neumann2014.experiments import Results

SIMULATION_2 = Claims[Results]("Simulation 2")


@SIMULATION_2.add("The highly optimistic agent is worst, for every salary distribution.")
def _(results: Results) -> Comparisons:
    """All three other agents are ahead of it, at every horizon from 2."""
    for panel, horizon in product(panels(2), PLANNING):
        yield behind(f"{panel}, horizon {horizon}", *with_others(results, panel, "highly_optimistic", horizon))


@SIMULATION_2.add("The optimist is slightly ahead at horizons 2, 4 and 5.")
def _(results: Results) -> Comparisons:
    """The optimist is ahead of the realist at those horizons, for every salary distribution."""
    return (gains(results, panel, "optimistic", horizon) for panel, horizon in product(panels(2), SMALL))
