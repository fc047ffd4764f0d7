import _thread
import signal
import threading

import arviz
import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from coins import Coin, quiet_fit, tosses
from scipy import special, stats

import wishful_gym as wg
from wishful_gym.agents import Agent, Learner, Planner, QLearning, parameter
from wishful_gym.fitting.bayes import convergence
from wishful_gym.fitting.bayes.hierarchy import Hierarchy, Prior
from wishful_gym.fitting.bayes.sampler import Draws, Sampler

pytestmark = pytest.mark.filterwarnings(r"ignore:\s*ArviZ is undergoing")
HEADS, TOSSES = np.array([2, 9, 11, 14, 17, 12]), 20


def hierarchical(trials, agents=Coin, **keywords):
    return quiet_fit(trials, agents, method="hierarchical", **keywords)


def by_quadrature(heads, count, mean=0.0, sd=1.0, spread=1.0):
    """Return the posterior on a grid of mu and sigma, those, and each person's chances and likelihoods at each node."""
    mu, sigma = np.meshgrid(np.linspace(-3, 3, 121), np.linspace(0.0125, 3.9875, 160), indexing="ij")
    chances = special.ndtr(mu[..., None] + sigma[..., None] * special.ndtri((np.arange(200) + 0.5) / 200))
    likelihoods = np.array([chances**own * (1 - chances) ** (count - own) for own in heads])
    weights = likelihoods.mean(axis=-1).prod(axis=0) * stats.norm.pdf(mu, mean, sd) * stats.norm.pdf(sigma, 0, spread)
    return weights / weights.sum(), mu, sigma, chances, likelihoods


@pytest.mark.parametrize("prior", [(0, 1, 1), (-0.5, 0.2, 0.3)])
@pytest.mark.slow
def test_the_posterior_and_the_evidence_are_those_of_numerical_integration(prior):
    fit = hierarchical(tosses(HEADS, TOSSES), priors={"heads": prior})
    weights, mu, sigma, chances, likelihoods = by_quadrature(HEADS, TOSSES, *prior)
    row = fit.population.iloc[0]
    for name, grid in (("mu", mu), ("sigma", sigma)):
        mean = (weights * grid).sum()
        sd = np.sqrt((weights * (grid - mean) ** 2).sum())
        assert row[name] == pytest.approx(mean, abs=sd / 6)
        assert row[f"{name}_sd"] == pytest.approx(sd, rel=0.15)
    means = (weights * (chances * likelihoods).sum(axis=-1) / likelihoods.sum(axis=-1)).sum(axis=(1, 2))
    assert fit.table["heads"].tolist() == pytest.approx(means, abs=0.012)
    densities = stats.norm.pdf(mu, *prior[:2]) * stats.halfnorm.pdf(sigma, 0, prior[2]) * 0.05 * 0.025
    evidence = np.log((densities * likelihoods.mean(axis=-1).prod(axis=0)).sum())
    assert fit.log_evidence["Coin"].sum() == pytest.approx(evidence, abs=0.2)


@pytest.mark.slow
def test_the_held_out_score_is_the_posterior_predictive_probability():
    later = np.array([1, 4, 2, 3, 5, 0])
    trials = pd.concat([tosses(HEADS, TOSSES), tosses(later, 5)]).sort_values("subject", kind="stable")
    weights, _, _, chances, likelihoods = by_quadrature(HEADS, TOSSES)
    of_later = np.array([chances**own * (1 - chances) ** (5 - own) for own in later])
    exact = np.log((weights * (of_later * likelihoods).sum(axis=-1) / likelihoods.sum(axis=-1)).sum(axis=(1, 2)))
    assert hierarchical(trials, held_out=0.2).table["held_out_log_likelihood"].tolist() == pytest.approx(exact, abs=0.2)


@pytest.mark.slow
@pytest.mark.usefixtures("short_warm_up")
def test_simulation_based_calibration():
    """With the truth drawn from the prior, 90% intervals must hold it 90% of the time."""
    rng, covered = np.random.default_rng(0), {"heads_mu": [], "heads_sigma": [], "heads": []}
    for seed in range(60):
        mu, sigma = rng.normal(), abs(rng.normal())
        chances = special.ndtr(rng.normal(mu, sigma, 5))
        fit = hierarchical(tosses(rng.binomial(15, chances), 15), actions=[0, 1], seed=seed, most_draws=100)
        for name, true in zip(covered, (mu, sigma, chances), strict=True):
            low, high = np.quantile(fit.posterior.posterior[name], [0.05, 0.95], axis=(0, 1))
            covered[name].append(np.mean((low < true) & (true < high)))
    assert np.mean(covered["heads_mu"] + covered["heads_sigma"]) == pytest.approx(0.9, abs=0.06)
    assert np.mean(covered["heads"]) == pytest.approx(0.9, abs=0.04)


@pytest.mark.slow
def test_arviz_agrees_that_it_has_converged_and_with_the_table():
    fit = hierarchical(tosses(HEADS, TOSSES))
    assert fit.converged
    summary = arviz.summary(fit.posterior, round_to="none")
    assert summary["r_hat"].max() < 1.01
    assert summary["ess_bulk"].min() > 400
    assert summary["mean"][[f"heads[{who}]" for who in range(6)]].tolist() == pytest.approx(fit.table["heads"].tolist())
    assert (fit.table["heads_low"] < fit.table["heads"]).all()
    assert "0 to 1, evenly" in repr(fit)


@pytest.mark.slow
@pytest.mark.usefixtures("short_warm_up")
def test_a_fit_that_has_not_converged_says_so_first(tmp_path, caplog):
    fit = hierarchical(tosses(HEADS, TOSSES), most_draws=20, out=tmp_path)
    assert not fit.converged
    assert repr(fit).startswith("NOT CONVERGED")
    assert "NOT CONVERGED" in caplog.text
    page = (tmp_path / "report.html").read_text()
    assert page.index("NOT CONVERGED") < page.index("has the highest evidence")


@pytest.mark.slow
@pytest.mark.usefixtures("short_warm_up")
def test_results_depend_on_the_seed_alone(monkeypatch):
    bandit = gym.make("Lottery-v0", lotteries=[[(1, 0.7), (0, 0.3)], [(1, 0.4), (0, 0.6)]], steps=200)
    trials = wg.simulate(QLearning(bandit, temperature=0.2), bandit, runs=12, record=True).trials()
    first, other = (hierarchical(trials, "QLearning", most_draws=20, seed=seed).table for seed in (0, 1))
    monkeypatch.setattr("wishful_gym.compiled.in_parallel", lambda work, count, *_: work(0, count))
    pd.testing.assert_frame_equal(hierarchical(trials, "QLearning", most_draws=20).table, first, check_exact=True)
    assert (first["learning_rate"] != other["learning_rate"]).all()


@pytest.mark.slow
def test_groups_of_people_are_populations_of_their_own():
    low = np.array([1, 4, 3, 7, 5])
    trials = tosses([*HEADS, *low], TOSSES, kind=np.repeat(["high"] * 6 + ["low"] * 5, TOSSES))
    fit = hierarchical(trials, group="kind")
    (high_weights, mu, *_), (low_weights, *_) = by_quadrature(HEADS, TOSSES), by_quadrature(low, TOSSES)
    row = fit.differences.iloc[0]
    assert (row["group"], row["minus"]) == ("low", "high")
    assert row["mu_difference"] == pytest.approx(((low_weights - high_weights) * mu).sum(), abs=0.06)
    assert row["low"] < row["difference"] < row["high"]
    assert fit.posterior.posterior["heads_difference"].sel(pair="low - high").median() == pytest.approx(
        row["difference"], abs=0.002
    )


@pytest.mark.slow
def test_a_small_effect_within_very_different_people_is_found_only_by_pairing():
    rng = np.random.default_rng(0)
    x = rng.normal(0, 0.8, (12, 1)) + np.array([-0.15, 0.15])
    trials = tosses(rng.binomial(200, special.ndtr(x)), 200, drug=np.tile(np.repeat(["off", "on"], 200), 12))
    apart = hierarchical(trials, group="drug").differences.iloc[0]
    fit = hierarchical(trials.assign(subject=trials["subject"] // 2), group="drug")
    paired = fit.differences.iloc[0]
    assert paired["mu_difference"] == pytest.approx(0.3, abs=0.09)
    assert paired["probability_greater"] > 0.999 > 0.95 > apart["probability_greater"]
    assert fit.table["heads"].tolist() == pytest.approx(special.ndtr(x).ravel(), abs=0.08)
    assert len(fit.log_evidence) == 12


@pytest.mark.slow
def test_planners_are_fitted_in_a_world_for_each_condition():
    worlds = {"short": gym.make("JobMarket-v0", years=6), "long": gym.make("JobMarket-v0", years=10)}
    slips, tables = {"short": 0.05, "long": 0.25}, []
    for name, env in worlds.items():
        lives = wg.simulate(Planner(env, horizon=3, slip=slips[name]), env, runs=5, episodes=30, record=True)
        tables.append(lives.trials().assign(length=name))
    fit = hierarchical(pd.concat(tables), "Planner(bias=0)", group="length", env=worlds, most_draws=200)
    assert fit.table["slip"].tolist() == pytest.approx(fit.table["group"].map(slips).tolist(), abs=0.06)
    assert ((fit.table["horizon_low"] <= 3) & (fit.table["horizon_high"] >= 3)).all()


@pytest.mark.slow
def test_an_agent_in_plain_python_gets_the_posterior_of_its_compiled_twin():
    class PlainCoin(Agent):
        heads: float = parameter(0.5, 0, 1)

        def action_probabilities(self, observation, t=None):
            return [1 - self.heads, self.heads]

    trials = tosses([1, 2], 3)
    plain, compiled = hierarchical(trials, PlainCoin), hierarchical(trials, Coin)
    pd.testing.assert_frame_equal(plain.log_evidence, compiled.log_evidence.set_axis(["PlainCoin"], axis=1), atol=1e-5)
    # The chains magnify rounding until they part, so each is held to the exact posterior, within four standard errors.
    weights, _, _, chances, likelihoods = by_quadrature([1, 2], 3)
    exact = (weights * (chances * likelihoods).sum(axis=-1) / likelihoods.sum(axis=-1)).sum(axis=(1, 2))
    for fit in (plain, compiled):
        assert fit.table["heads"].tolist() == pytest.approx(exact, abs=0.035)


class Stubborn(Learner):
    heads: float = parameter(0.5, 0, 1)

    def probabilities(self, state, out):
        out[1] = 1


@pytest.mark.parametrize(
    ("trials", "keywords", "message"),
    [
        (tosses([3], 9), {}, "at least two participants"),
        (tosses([3, 4, 5], 9, kind=["a"] * 18 + ["b"] * 9), {"group": "kind"}, "group 'b' has one participant"),
        (tosses([9, 4], 9), {"agents": Stubborn}, "participant '1' are impossible"),
        (tosses([3, 4], 9), {"priors": {"head": (0, 1)}}, "did you mean 'heads'"),
        (tosses([3, 4], 9), {"priors": {"heads": (0, -1)}}, "prior sd of heads must be at least"),
    ],
)
@pytest.mark.slow
def test_what_cannot_be_fitted_is_named(trials, keywords, message):
    with pytest.raises(ValueError, match=message):
        hierarchical(trials, **keywords)


@pytest.mark.parametrize("method", ["hierarchical", "maximum_likelihood"])
@pytest.mark.slow
def test_a_long_fit_reports_progress_and_hears_ctrl_c(method):
    bandit, shares, first = gym.make("Lottery-v0", steps=400), [], threading.Lock()
    trials = wg.simulate(QLearning(bandit, temperature=0.2), bandit, runs=60, record=True).trials()
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a job in the background ignores it

    def progress(done):
        shares.append(done)
        if first.acquire(blocking=False):
            _thread.interrupt_main()

    with pytest.raises(KeyboardInterrupt):
        quiet_fit(trials, "QLearning", method=method, progress=progress)
    assert 0 < max(shares) < 0.5


def test_a_person_with_a_narrow_peak_and_a_wide_one_visits_both_in_proportion():
    def log_likelihood(x):
        wide, narrow = stats.norm.logpdf(x, 0.5, 0.5).sum(axis=-1), stats.norm.logpdf(x, -1.5, 0.12).sum(axis=-1)
        return np.logaddexp(wide, narrow + 1)

    start = Draws(np.tile([0.0, 0, 1, 1], (4, 1)), np.zeros((2, 4, 2)))
    hierarchy = Hierarchy(np.ones((2, 2)), np.arange(2), [Prior(0, 0.001, 1)] * 2)
    sampler = Sampler(lambda _: log_likelihood, start, hierarchy, np.random.default_rng(0))
    sampler.centred_update = sampler.non_centred_update = sampler.non_centred_shift = lambda: None
    convergence.warm_up([sampler], lambda _: None)
    x = np.array([sampler.draw().x for _ in range(500)])
    wide, narrow = (stats.norm.pdf(at, 0, np.hypot(1, sd)) ** 2 for at, sd in ((0.5, 0.5), (-1.5, 0.12)))
    assert (np.abs(x + 1.5) < 0.45).all(axis=-1).mean() == pytest.approx(
        np.e * narrow / (wide + np.e * narrow), abs=0.04
    )
