"""What the paper says, as comparisons. Each docstring is the test that the report prints."""

from itertools import combinations, pairwise, product

import gymnasium as gym
import numpy as np

from wishful_gym.agents import Planner
from wishful_gym.core.checks import Floats
from wishful_gym.papers.claims import Claims, Comparison, Comparisons, ahead, behind, denied, is_ahead, lead, signed
from wishful_gym.papers.neumann2014.experiments import ALPHAS, BELIEFS, HORIZONS, PANELS, Panel, Results
from wishful_gym.papers.neumann2014.measures import (
    LONG,
    PLANNING,
    RESOLUTION,
    SMALL,
    gains,
    has_gain,
    loses,
    named,
    panels,
    peak_gain,
    spread,
    with_others,
)
from wishful_gym.worlds.builtin.job_market import QUIT
from wishful_gym.worlds.builtin.sampled_job_market import SALARY_DISTRIBUTIONS

ONE = Panel(1)
SIMULATION_1 = Claims[Results]("Simulation 1")


@SIMULATION_1.add("At horizon 1 all agents plan to keep their job.")
def _(results: Results) -> Comparisons:
    """No agent's plan, slips aside, quits in any job or year."""
    for beliefs in BELIEFS:
        plan = Planner(gym.make("JobMarket-v0"), horizon=1, beliefs=beliefs, replan=results.replan).table()[..., QUIT]
        yield Comparison(named(beliefs), f"quits in {plan.sum():.0f} of {plan.size} jobs and years", not plan.any())


@SIMULATION_1.add("The optimist beats the realist at small horizons.", main=True)
def _(results: Results) -> Comparisons:
    """The optimist is ahead of the realist at horizons 2, 4 and 5."""
    return (gains(results, ONE, "optimistic", horizon) for horizon in SMALL)


@SIMULATION_1.add("The highly optimistic agent beats the realist at small horizons.")
def _(results: Results) -> Comparisons:
    """The highly optimistic agent is ahead of the realist at horizons 2, 4 and 5."""
    return (gains(results, ONE, "highly_optimistic", horizon) for horizon in SMALL)


@SIMULATION_1.add("At long horizons the realist wins.")
def _(results: Results) -> Comparisons:
    """The realist is ahead of all three other agents at horizons 20 and 40."""
    return (ahead(f"horizon {horizon}", *with_others(results, ONE, "realistic", horizon)) for horizon in LONG)


@SIMULATION_1.add("Pessimism never helps.")
def _(results: Results) -> Comparisons:
    """At each horizon, the pessimist is not ahead of the realist."""
    return (denied(gains(results, ONE, "pessimistic", horizon)) for horizon in HORIZONS)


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


SIMULATION_3 = Claims[Results]("Simulation 3")


@SIMULATION_3.add("At alpha 0.01 all agents do about the same.")
def _(results: Results) -> Comparisons:
    """The best and the worst agent's shares are within 0.01, at every horizon from 2."""
    for panel, horizon in product(panels(3, 0.01), PLANNING):
        width = float(spread(results, panel, horizon).mean())
        yield Comparison(f"{panel}, horizon {horizon}", f"best minus worst {width:.4f}", width <= RESOLUTION)


@SIMULATION_3.add("At alpha 0.01 the horizon has very little impact.")
def _(results: Results) -> Comparisons:
    """The realist's shares at horizons 1 and 40 are about the same: within 0.01."""
    for panel in panels(3, 0.01):
        rise = lead(results.share(panel, panel.realist, 40), results.share(panel, panel.realist, 1))
        yield Comparison(str(panel), signed(rise), abs(rise.mean) <= RESOLUTION)


@SIMULATION_3.add("At alpha 0.1 bias -5 loses.")
def _(results: Results) -> Comparisons:
    """The realist is ahead of bias -5 at every horizon from 2."""
    return (loses(results, panel, -5, horizon) for panel, horizon in product(panels(3, 0.1), PLANNING))


@SIMULATION_3.add("At alpha 0.1 bias 5 loses.")
def _(results: Results) -> Comparisons:
    """The realist is ahead of bias 5 at every horizon from 2."""
    return (loses(results, panel, 5, horizon) for panel, horizon in product(panels(3, 0.1), PLANNING))


@SIMULATION_3.add("At alpha 0.1 bias 5 is the worst.")
def _(results: Results) -> Comparisons:
    """All four other agents are ahead of bias 5, at every horizon from 2."""
    for panel, horizon in product(panels(3, 0.1), PLANNING):
        yield behind(f"{panel}, horizon {horizon}", *with_others(results, panel, 5, horizon))


@SIMULATION_3.add("At alpha 0.1 bias 1 gains with uniform salaries.")
def _(results: Results) -> Comparisons:
    """Bias 1 is ahead of the realist at horizons 2 and 4, which the paper names."""
    return (gains(results, Panel(3, "uniform", 0.1), 1, horizon) for horizon in (2, 4))


@SIMULATION_3.add("At alpha 0.1 bias 1 gains with power-law salaries.")
def _(results: Results) -> Comparisons:
    """Bias 1 is ahead of the realist at horizon 2, which the paper names."""
    yield gains(results, Panel(3, "power_law", 0.1), 1, 2)


@SIMULATION_3.add("At alpha 0.1 bias 1 does not gain with exponential salaries.")
def _(results: Results) -> Comparisons:
    """Bias 1 is not ahead of the realist at horizons 2, 4 and 5, the small ones at which the paper finds its gains."""
    return (denied(gains(results, Panel(3, "exponential", 0.1), 1, horizon)) for horizon in SMALL)


@SIMULATION_3.add("Optimism gains more as alpha grows beyond 0.1.")
def _(results: Results) -> Comparisons:
    """The largest gain of any optimist at alpha 1 is ahead of that at 0.1, and at alpha 10 of that at 1."""
    for salaries, (lower, higher) in product(SALARY_DISTRIBUTIONS, pairwise((0.1, 1, 10))):
        before, after = Panel(3, salaries, lower), Panel(3, salaries, higher)
        yield ahead(f"{after} against {lower}", peak_gain(results, after), peak_gain(results, before))


@SIMULATION_3.add("From alpha 1, bias 5 leads at the shortest horizons.")
def _(results: Results) -> Comparisons:
    """At alpha 1 and 10, bias 5 is ahead of all other agents at horizon 2."""
    return (ahead(str(panel), *with_others(results, panel, 5, 2)) for panel in panels(3, 1, 10))


@SIMULATION_3.add("From alpha 1, bias 5 is overtaken at longer horizons.")
def _(results: Results) -> Comparisons:
    """At alpha 1 and 10, both bias 1 and the realist are ahead of bias 5 at horizon 40."""
    for panel in panels(3, 1, 10):
        yield behind(str(panel), *(results.share(panel, bias, 40) for bias in (5, 1, 0)))


SIMULATION_4 = Claims[Results]("Simulation 4")


@SIMULATION_4.add("Earnings exceed Simulation 3's.")
def _(results: Results) -> Comparisons:
    """The mean share over agents and horizons is ahead of Simulation 3's."""

    def overall(panel: Panel) -> Floats:
        shares = [results.share(panel, agent, horizon) for agent, horizon in product(panel.agents, HORIZONS)]
        return np.asarray(np.mean(shares, axis=0))

    return (ahead(str(panel), overall(panel), overall(panel._replace(simulation=3))) for panel in panels(4))


@SIMULATION_4.add("From alpha 0.1, mild optimism (bias 1) gains at small horizons.", main=True)
def _(results: Results) -> Comparisons:
    """At alpha 0.1, 1 and 10, bias 1 is ahead of the realist at horizons 2, 4 and 5."""
    return (gains(results, panel, 1, horizon) for panel, horizon in product(panels(4, 0.1, 1, 10), SMALL))


@SIMULATION_4.add("From alpha 0.1, extreme optimism (bias 5) gains at small horizons.")
def _(results: Results) -> Comparisons:
    """At alpha 0.1, 1 and 10, bias 5 is ahead of the realist at horizons 2, 4 and 5."""
    return (gains(results, panel, 5, horizon) for panel, horizon in product(panels(4, 0.1, 1, 10), SMALL))


@SIMULATION_4.add("Pessimism never gains.")
def _(results: Results) -> Comparisons:
    """At each horizon from 2, bias -1 and bias -5 are not ahead of the realist."""
    for panel, bias, horizon in product(panels(4), (-1, -5), PLANNING):
        yield denied(gains(results, panel, bias, horizon))


@SIMULATION_4.add("Gains are larger from alpha 1.")
def _(results: Results) -> Comparisons:
    """The largest gain of any optimist at alpha 1 and 10 is ahead of that at alpha 0.1."""
    for panel in panels(4, 1, 10):
        yield ahead(f"{panel} against 0.1", peak_gain(results, panel), peak_gain(results, panel._replace(alpha=0.1)))


@SIMULATION_4.add("Bias 1 keeps its gain to longer horizons than bias 5.")
def _(results: Results) -> Comparisons:
    """From alpha 0.1, the longest horizon at which bias 1 is ahead of the realist exceeds that of bias 5."""

    def last_gain(panel: Panel, bias: int) -> int:
        return max((horizon for horizon in PLANNING if has_gain(results, panel, bias, horizon)), default=0)

    for panel in panels(4, 0.1, 1, 10):
        mild, strong = last_gain(panel, 1), last_gain(panel, 5)
        yield Comparison(str(panel), f"to horizon {mild} against {strong}", mild > strong)


@SIMULATION_4.add("At alpha 0.01 a longer horizon helps.")
def _(results: Results) -> Comparisons:
    """The realist's share at horizon 40 is ahead of its share at horizon 1."""
    for panel in panels(4, 0.01):
        yield ahead(str(panel), results.share(panel, panel.realist, 40), results.share(panel, panel.realist, 1))


@SIMULATION_4.add("Agents differ least at alpha 0.01.")
def _(results: Results) -> Comparisons:
    """The widest gap between two agents at any horizon is ahead, at every other alpha, of that at alpha 0.01."""

    def widest(panel: Panel) -> Floats:
        return max((spread(results, panel, horizon) for horizon in PLANNING), key=np.mean)

    for panel in panels(4, 0.01):
        others = [widest(panel._replace(alpha=alpha)) for alpha in ALPHAS if alpha != panel.alpha]
        yield behind(str(panel), widest(panel), *others)


OVERALL = Claims[Results]("Across simulations")


def gaining_optimists(results: Results) -> list[tuple[Panel, str | int]]:
    optimists = [(panel, agent) for panel in PANELS for agent in panel.optimists]
    return [(panel, agent) for panel, agent in optimists if any(has_gain(results, panel, agent, it) for it in PLANNING)]


@OVERALL.add("The three salary distributions rank the agents alike.")
def _(results: Results) -> Comparisons:
    """In Simulations 2 to 4, at each horizon from 2, no agent is ahead of another under one distribution and behind
    it under another."""

    def ever_ahead(panel: Panel, first: str | int, second: str | int, horizon: int) -> bool:
        variants = [panel._replace(salaries=salaries) for salaries in SALARY_DISTRIBUTIONS]
        leads = [lead(results.share(it, first, horizon), results.share(it, second, horizon)) for it in variants]
        return any(map(is_ahead, leads))

    settings = [panel._replace(salaries=None) for panel in PANELS if panel.salaries == "uniform"]
    for panel, horizon in product(settings, PLANNING):
        swapped = [
            f"{named(first)} and {named(second)}"
            for first, second in combinations(panel.agents, 2)
            if ever_ahead(panel, first, second, horizon) and ever_ahead(panel, second, first, horizon)
        ]
        figures = f"{'; '.join(swapped)} change places" if swapped else "no two change places"
        yield Comparison(f"{panel}, horizon {horizon}", figures, not swapped)


@OVERALL.add("After its peak, the gain from optimism shrinks with the horizon.", main=True)
def _(results: Results) -> Comparisons:
    """From an optimist's best horizon on, wherever it is ahead of the realist, that gain is ahead of its gain at the
    next horizon."""
    for panel, agent in gaining_optimists(results):
        curve = {horizon: results.gain(panel, agent, horizon) for horizon in PLANNING}
        peak = max(curve, key=lambda horizon: curve[horizon].mean())
        for shorter, longer in pairwise(PLANNING):
            if shorter >= peak and has_gain(results, panel, agent, shorter):
                yield ahead(f"{panel}, {named(agent)}, horizon {shorter} to {longer}", curve[shorter], curve[longer])


@OVERALL.add("In the end, the gain from optimism turns into a loss.", main=True)
def _(results: Results) -> Comparisons:
    """At horizon 40, the realist is ahead of each optimist that is ahead of it at any horizon."""
    return (loses(results, panel, agent, 40) for panel, agent in gaining_optimists(results))


@OVERALL.add("Receding plans give very similar results.")
def _(results: Results) -> Comparisons:
    """At every horizon, an agent's share with receding plans is within 0.01 of its share with block plans."""
    differences = (results.table["share"] - results.other_plans["share"]).abs().to_numpy()
    agents = [(panel, agent) for panel in PANELS for agent in panel.agents]  # in the order of the tables' rows
    for (panel, agent), row in zip(agents, differences.reshape(-1, len(HORIZONS)), strict=True):
        figures = f"largest difference {row.max():.4f}, at horizon {HORIZONS[row.argmax()]}"
        yield Comparison(f"{panel}, {named(agent)}", figures, row.max() <= RESOLUTION)


CLAIMS = [SIMULATION_1, SIMULATION_2, SIMULATION_3, SIMULATION_4, OVERALL]
