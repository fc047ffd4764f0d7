"""What the paper says, as comparisons. Each docstring is the test that the report prints."""

import itertools
from collections.abc import Iterator

import gymnasium as gym
import numpy as np

from wishful_gym.agents import Planner
from wishful_gym.checks import Floats
from wishful_gym.envs.job_market import QUIT
from wishful_gym.envs.sampled_job_market import SALARY_DISTRIBUTIONS
from wishful_gym.papers.claims import Claims, Comparison, ahead, behind, is_ahead, lead, signed
from wishful_gym.papers.neumann2014.experiments import ALPHAS, BELIEFS, HORIZONS, PANELS, Panel, Results
from wishful_gym.simulation.result import Estimate

CLAIMS = Claims()
SMALL, LONG, PLANNING = (2, 4, 5), (20, 40), HORIZONS[1:]
RESOLUTION = 0.01  # of share: about what the paper's figures can show
ONE = Panel(1)
Comparisons = Iterator[Comparison]


def panels(simulation: int, *alphas: float) -> list[Panel]:
    return [it for it in PANELS if it.simulation == simulation and (not alphas or it.alpha in alphas)]


def named(agent: str | int) -> str:
    return agent.replace("_", " ") if isinstance(agent, str) else f"bias {agent}"


def others(results: Results, panel: Panel, agent: str | int, horizon: int) -> list[Floats]:
    return [results.share(panel, other, horizon) for other in panel.agents if other != agent]


def gains(results: Results, panel: Panel, agent: str | int, horizon: int) -> Comparison:
    shares = (results.share(panel, one, horizon) for one in (agent, panel.realist))
    return ahead(f"{panel}, {named(agent)}, horizon {horizon}", *shares)


def no_gain(results: Results, panel: Panel, agent: str | int, horizons: tuple[int, ...]) -> Comparison:
    best = max(horizons, key=lambda horizon: results.gain(panel, agent, horizon).mean())
    gain = lead(results.share(panel, agent, best), results.share(panel, panel.realist, best))
    figures = f"largest gain {signed(gain)}, at horizon {best}"
    return Comparison(f"{panel}, {named(agent)} does not gain", figures, gain.mean <= RESOLUTION)


def peak_gain(results: Results, panel: Panel) -> Floats:
    """Return, market by market, the gain of the optimist and horizon that gain most on average."""
    return max((results.gain(panel, agent, horizon) for agent in panel.optimists for horizon in PLANNING), key=np.mean)


def spread(results: Results, panel: Panel, horizon: int) -> float:
    return float(np.ptp([results.share(panel, agent, horizon).mean() for agent in panel.agents]))


def has_gain(results: Results, panel: Panel, agent: str | int, horizon: int) -> bool:
    return is_ahead(lead(results.share(panel, agent, horizon), results.share(panel, panel.realist, horizon)))


@CLAIMS.add("Simulation 1", "At horizon 1 all agents plan to keep their job.")
def _(results: Results) -> Comparisons:
    """No agent's plan, slips aside, quits in any job or year."""
    for beliefs in BELIEFS:
        plan = Planner(gym.make("JobMarket-v0"), horizon=1, beliefs=beliefs, replan=results.replan).table()[..., QUIT]
        yield Comparison(named(beliefs), f"quits in {plan.sum():.0f} of {plan.size} jobs and years", not plan.any())


@CLAIMS.add("Simulation 1", "The optimist beats the realist at small horizons.")
def _(results: Results) -> Comparisons:
    """The optimist is ahead of the realist at horizons 2, 4 and 5."""
    return (gains(results, ONE, "optimistic", horizon) for horizon in SMALL)


@CLAIMS.add("Simulation 1", "So does the highly optimistic agent.")
def _(results: Results) -> Comparisons:
    """The highly optimistic agent is ahead of the realist at horizons 2, 4 and 5."""
    return (gains(results, ONE, "highly_optimistic", horizon) for horizon in SMALL)


@CLAIMS.add("Simulation 1", "At long horizons the realist wins.")
def _(results: Results) -> Comparisons:
    """The realist is ahead of all three other agents at horizons 20 and 40."""
    for horizon in LONG:
        realist = results.share(ONE, "realistic", horizon)
        yield ahead(f"horizon {horizon}", realist, *others(results, ONE, "realistic", horizon))


@CLAIMS.add("Simulation 1", "Pessimism never helps.")
def _(results: Results) -> Comparisons:
    """The pessimist is ahead of the realist at no horizon."""
    for horizon in HORIZONS:
        comparison = gains(results, ONE, "pessimistic", horizon)
        yield comparison._replace(passed=not comparison.passed)


@CLAIMS.add("Simulation 2", "The highly optimistic agent is worst, for every salary distribution.")
def _(results: Results) -> Comparisons:
    """All three other agents are ahead of it, at every horizon from 2."""
    for panel, horizon in itertools.product(panels(2), PLANNING):
        own = results.share(panel, "highly_optimistic", horizon)
        yield behind(f"{panel}, horizon {horizon}", own, *others(results, panel, "highly_optimistic", horizon))


@CLAIMS.add("Simulation 2", "The optimist is slightly ahead at horizons 2, 4 and 5.")
def _(results: Results) -> Comparisons:
    """The optimist is ahead of the realist at those horizons, for every salary distribution."""
    return (gains(results, panel, "optimistic", horizon) for panel in panels(2) for horizon in SMALL)


@CLAIMS.add("Simulation 3", "At alpha 0.01 all agents do about the same.")
def _(results: Results) -> Comparisons:
    """The best and the worst agent's shares are within 0.01, at every horizon from 2."""
    for panel, horizon in itertools.product(panels(3, 0.01), PLANNING):
        width = spread(results, panel, horizon)
        yield Comparison(f"{panel}, horizon {horizon}", f"best minus worst {width:.4f}", width <= RESOLUTION)


@CLAIMS.add("Simulation 3", "At alpha 0.1 both extremes lose, and bias 5 is the worst.")
def _(results: Results) -> Comparisons:
    """At every horizon from 2, the realist is ahead of bias -5, and all other agents are ahead of bias 5."""
    for panel, horizon in itertools.product(panels(3, 0.1), PLANNING):
        lowest, realist, highest = (results.share(panel, bias, horizon) for bias in (-5, 0, 5))
        yield behind(f"{panel}, horizon {horizon}, bias -5 loses", lowest, realist)
        yield behind(f"{panel}, horizon {horizon}, bias 5 is worst", highest, *others(results, panel, 5, horizon))


@CLAIMS.add(
    "Simulation 3",
    "At alpha 0.1 bias 1 gains with uniform salaries (horizons 2 and 4) and power-law ones (2), not with exponential.",
)
def _(results: Results) -> Comparisons:
    """Bias 1 is ahead of the realist in those three cases, and gains at most 0.01 with exponential salaries."""
    for salaries, horizon in (("uniform", 2), ("uniform", 4), ("power_law", 2)):
        yield gains(results, Panel(3, salaries, 0.1), 1, horizon)
    yield no_gain(results, Panel(3, "exponential", 0.1), 1, PLANNING)


@CLAIMS.add(
    "Simulation 3", "Optimism gains more as alpha grows; bias 5 leads at the shortest horizons, then is overtaken."
)
def _(results: Results) -> Comparisons:
    """The largest gain of any optimist is ahead of that at the next lower alpha. At alpha 1 and 10, bias 5 is
    ahead of all other agents at horizon 2, and both bias 1 and the realist are ahead of it at horizon 40."""
    for salaries, (lower, higher) in itertools.product(SALARY_DISTRIBUTIONS, itertools.pairwise(ALPHAS)):
        panel = Panel(3, salaries, higher)
        peaks = peak_gain(results, panel), peak_gain(results, Panel(3, salaries, lower))
        yield ahead(f"{panel} gains more than alpha {lower}", *peaks)
    for panel in panels(3, 1, 10):
        yield ahead(f"{panel}, bias 5 leads at horizon 2", results.share(panel, 5, 2), *others(results, panel, 5, 2))
        yield behind(f"{panel}, bias 5 trails at horizon 40", *(results.share(panel, bias, 40) for bias in (5, 1, 0)))


@CLAIMS.add(
    "Simulation 4",
    "Earnings exceed Simulation 3's; optimism gains at short horizons from alpha 0.1; pessimism never does.",
)
def _(results: Results) -> Comparisons:
    """The mean share over agents and horizons is ahead of Simulation 3's. From alpha 0.1, the better optimist is
    ahead of the realist at horizons 2, 4 and 5. No pessimist gains more than 0.01 at any horizon."""

    def overall(panel: Panel) -> Floats:
        shares = [results.share(panel, agent, horizon) for agent in panel.agents for horizon in HORIZONS]
        return np.asarray(np.mean(shares, axis=0))

    for panel in panels(4):
        yield ahead(f"{panel} earns more than Simulation 3", overall(panel), overall(panel._replace(simulation=3)))
    for panel, horizon in itertools.product(panels(4, 0.1, 1, 10), SMALL):
        _, better = max((results.share(panel, bias, horizon).mean(), bias) for bias in panel.optimists)
        yield gains(results, panel, better, horizon)
    for panel, bias in itertools.product(panels(4), (-1, -5)):
        yield no_gain(results, panel, bias, PLANNING)


@CLAIMS.add("Simulation 4", "Gains are larger from alpha 1, and bias 1 keeps its gain to longer horizons than bias 5.")
def _(results: Results) -> Comparisons:
    """The largest gain of any optimist at alpha 1 and 10 is ahead of that at alpha 0.1. From alpha 0.1, the
    longest horizon at which bias 1 is ahead of the realist exceeds that of bias 5."""
    for panel in panels(4, 1, 10):
        peaks = peak_gain(results, panel), peak_gain(results, panel._replace(alpha=0.1))
        yield ahead(f"{panel} gains more than alpha 0.1", *peaks)
    for panel in panels(4, 0.1, 1, 10):
        mild, strong = (
            max((it for it in PLANNING if has_gain(results, panel, bias, it)), default=0) for bias in (1, 5)
        )
        yield Comparison(f"{panel}, bias 1 lasts longer", f"to horizon {mild} against {strong}", mild > strong)


@CLAIMS.add("Simulation 4", "At alpha 0.01 a longer horizon helps, unlike in Simulation 3, yet agents differ least.")
def _(results: Results) -> Comparisons:
    """From horizon 1 to 40 the realist gains more than 0.01, and at most that in Simulation 3. The widest gap
    between agents at any horizon is smaller than at every other alpha."""
    for panel in panels(4, 0.01):
        for one, should_help in ((panel, True), (panel._replace(simulation=3), False)):
            rise = lead(results.share(one, 0, 40), results.share(one, 0, 1))
            case = f"{one}, a longer horizon {'helps' if should_help else 'does not help'}"
            yield Comparison(case, signed(rise), (rise.mean > RESOLUTION) == should_help)
        own, *rest = (max(spread(results, panel._replace(alpha=alpha), it) for it in PLANNING) for alpha in ALPHAS)
        yield Comparison(f"{panel}, agents differ least", f"{own:.4f} against {min(rest):.4f}", own < min(rest))


@CLAIMS.add("Simulations 2-4", "The three salary distributions rank the agents alike.")
def _(results: Results) -> Comparisons:
    """At each horizon from 2, no agent is ahead of another under one distribution and behind it under another."""
    for panel, horizon in itertools.product([it for it in PANELS if it.salaries == "uniform"], PLANNING):
        swapped = []
        for pair in itertools.combinations(panel.agents, 2):
            leads = [
                lead(*(results.share(panel._replace(salaries=salaries), agent, horizon) for agent in pair))
                for salaries in SALARY_DISTRIBUTIONS
            ]
            if any(map(is_ahead, leads)) and any(is_ahead(Estimate(-it.mean, *it[1:])) for it in leads):
                swapped.append(" and ".join(map(named, pair)))
        figures = f"{'; '.join(swapped)} change places" if swapped else "no two change places"
        yield Comparison(f"{panel._replace(salaries=None)}, horizon {horizon}", figures, not swapped)


@CLAIMS.add("All simulations", "After its peak, the gain from optimism shrinks with the horizon and turns into a loss.")
def _(results: Results) -> Comparisons:
    """For each optimist that is ever ahead of the realist: after its best horizon no gain is both positive and
    ahead of the one before, and at horizon 40 the realist is ahead."""
    for panel in PANELS:
        for agent in panel.optimists:
            if any(has_gain(results, panel, agent, horizon) for horizon in PLANNING):
                curve = [results.gain(panel, agent, horizon) for horizon in PLANNING]
                curve = curve[int(np.argmax(np.mean(curve, axis=1))) :]
                rises = any(
                    after.mean() > 0 and is_ahead(lead(after, before)) for before, after in itertools.pairwise(curve)
                )
                figures = ", ".join(f"{gain.mean():+z.4f}" for gain in curve)
                yield Comparison(
                    f"{panel}, {named(agent)}", figures, not rises and is_ahead(lead(0 * curve[-1], curve[-1]))
                )


@CLAIMS.add("All simulations", "Receding plans give very similar results.")
def _(results: Results) -> Comparisons:
    """At every horizon, an agent's share with receding plans is within 0.01 of its share with block plans."""
    differences = iter(
        (results.table["share"] - results.other_plans["share"]).abs().to_numpy().reshape(-1, len(HORIZONS))
    )
    for panel in PANELS:
        for agent, row in zip(panel.agents, differences, strict=False):
            figures = f"largest difference {row.max():.4f}, at horizon {HORIZONS[row.argmax()]}"
            yield Comparison(f"{panel}, {named(agent)}", figures, row.max() <= RESOLUTION)
