import math

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from coins import Coin, quiet_fit, tosses
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

import wishful_gym as wg
from wishful_gym.fitting.checking.comparison import select_models

METHODS = ("maximum_likelihood", "hierarchical")


def test_decisive_evidence_gives_the_exact_dirichlet_posterior():
    counts = np.array([9, 5, 2])
    selection = select_models(1000.0 * np.repeat(np.eye(3), counts, axis=0))
    draws = np.random.default_rng(0).dirichlet(counts + 1, 400_000)
    assert selection.frequencies == pytest.approx(draws.mean(axis=0), abs=1e-3)
    assert selection.exceedance == pytest.approx(np.bincount(draws.argmax(axis=1)) / len(draws), abs=2e-3)
    if_unequal = 2 * special.factorial(counts).prod() / special.factorial(18)
    risk = 3.0**-16 / (3.0**-16 + if_unequal)
    assert selection.omnibus_risk == pytest.approx(risk)
    assert selection.protected_exceedance == pytest.approx((1 - risk) * selection.exceedance + risk / 3)


def test_moderate_evidence_comes_close_to_numerical_integration():
    logs = np.random.default_rng(0).normal([2, 0], 3, (30, 2))
    shares = (np.arange(2000) + 0.5) / 2000
    weights = np.prod(np.exp(logs[:, :1]) * shares + np.exp(logs[:, 1:]) * (1 - shares), axis=0)
    selection = select_models(logs)
    assert selection.frequencies[0] == pytest.approx(np.average(shares, weights=weights), abs=0.02)
    assert selection.exceedance[0] == pytest.approx(np.average(shares > 0.5, weights=weights), abs=0.03)


@given(st.integers(0, 1000), st.integers(2, 5))
def test_probabilities_sum_to_one_and_follow_their_models(seed, models):
    rng = np.random.default_rng(seed)
    logs, order = rng.normal(0, 5, (12, models)), rng.permutation(models)
    found = select_models(logs).protected_exceedance
    assert found.sum() == pytest.approx(1, abs=1e-4)
    shifted = logs[:, order] + rng.normal(0, 100, (12, 1))
    assert select_models(shifted).protected_exceedance == pytest.approx(found[order], abs=1e-4)


class Fair(wg.agents.Learner):
    def probabilities(self, state, out):
        out[0], out[1] = 0.45, 0.55


@pytest.mark.slow
def test_differences_have_the_standard_errors_of_paired_tests():
    choices = np.random.default_rng(0).random((15, 40)) < 0.8
    fit = quiet_fit(tosses([0] * 15, 40).assign(choice=choices.ravel().astype(int)), [Fair, Coin], held_out=0.25)
    table, later = fit.comparison.set_index("agent"), choices[:, 30:].sum(axis=1)
    assert list(table.index) == ["Coin", "Fair", "chance"]
    held_out = fit.held_out.query("agent == 'Coin'")["held_out_log_likelihood"]
    for prefix, heads, count, best in (
        ("", choices.sum(axis=1), 40, fit.log_evidence["Coin"]),
        ("held_out_", later, 10, held_out),
    ):
        gaps = heads * np.log(0.55) + (count - heads) * np.log(0.45) - best.to_numpy()
        assert table.loc["Fair", f"{prefix}difference"] == pytest.approx(gaps.sum())
        assert table.loc["Fair", f"{prefix}difference_se"] == pytest.approx(15 * stats.sem(gaps))
    assert table.loc["chance", "held_out_log_likelihood"] == pytest.approx(-150 * math.log(2))
    assert table.loc["Coin", "protected_exceedance"] > 0.99
    assert fit.verdict[0].startswith("Coin has the highest evidence: it is clearly better than Fair")


@pytest.mark.parametrize("heads", [[14], [3, 15], [2, 9, 11, 14, 17, 12], [12] * 30])
@pytest.mark.slow
def test_the_evidence_integrates_over_the_people_and_their_population(heads):
    mu, sigma = np.meshgrid(np.linspace(-4, 4, 161), np.arange(0.01, 4, 0.02), indexing="ij")
    chances = special.ndtr(mu[..., None] + sigma[..., None] * special.ndtri((np.arange(300) + 0.5) / 300))
    joint = stats.norm.pdf(mu) * stats.halfnorm.pdf(sigma) * 0.05 * 0.02
    for own, people in zip(*np.unique(heads, return_counts=True), strict=True):
        joint = joint * (chances**own * (1 - chances) ** (20 - own)).mean(axis=-1) ** people
    fit = quiet_fit(tosses(heads, 20), Coin)
    assert fit.log_evidence["Coin"].sum() == pytest.approx(np.log(joint.sum()), abs=0.35)
    mean = np.average(mu, weights=joint)
    sd = np.sqrt(np.average((mu - mean) ** 2, weights=joint))
    assert fit.population["mu"].item() == pytest.approx(mean, abs=sd / 5)
    assert fit.population["mu_sd"].item() == pytest.approx(sd, rel=0.2)


@pytest.mark.usefixtures("short_warm_up")
def test_both_methods_give_one_verdict():
    trials = tosses([2, 9, 11, 14, 17, 12], 20)
    alone, together = (quiet_fit(trials, [Fair, Coin], held_out=0.3, method=it, most_draws=20) for it in METHODS)
    pd.testing.assert_frame_equal(alone.comparison, together.comparison)


def study(seed, arms, people=24, trials=100, **typical):
    env = gym.make("Lottery-v0", lotteries=[[(1, it), (0, 1 - it)] for it in arms], steps=trials)
    rng, tables = np.random.default_rng(seed), []
    for subject in range(people):
        agent = wg.agents.QLearning(env, **{name: it * rng.lognormal(0, 0.3) for name, it in typical.items()})
        life = wg.simulate(agent, env, runs=1, seed=100 * seed + subject, record=True)
        tables.append(life.trials().assign(subject=subject))
    return pd.concat(tables)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.slow
def test_a_modest_effect_that_everyone_shares_is_found_and_an_absent_one_is_not(seed):
    agents = ["QLearning", "QLearning(stickiness=free, initial_value=0)"]
    for stickiness, true in zip((0, 0.15), agents, strict=True):
        trials = study(seed, (0.75, 0.25), learning_rate=0.3, temperature=0.2, stickiness=stickiness)
        assert quiet_fit(trials, agents).comparison["agent"].tolist()[::2] == [true, "chance"]


@pytest.mark.slow
def test_empty_estimates_are_counted_and_the_population_is_not_biased_by_them():
    fit = quiet_fit(study(0, (0.8, 0.2), people=100, learning_rate=0.35, temperature=1 / 12), "QLearning")
    empty = fit.table["learning_rate"].isna().sum()
    assert empty > 20
    assert f"learning_rate is left empty, since many values fit equally well, for {empty} of 100" in repr(fit)
    low, high = fit.population.set_index("parameter").loc["learning_rate", ["low", "high"]]
    assert 0.2 < low < 0.35 < high < 0.55


def test_rewards_that_teach_nothing_give_no_winner():
    fit = quiet_fit(tosses([3, 9, 12, 8], 20, reward=0), "QLearning", held_out=0.3)
    assert not any(word in " ".join(fit.verdict) for word in ("clearly", "probably", "strong"))
    assert fit.log_evidence["QLearning"].sum() == pytest.approx(-80 * math.log(2), abs=0.5)


def test_a_score_that_names_another_winner_says_why():
    changing = pd.concat([tosses([60] * 12, 70), tosses([6] * 12, 30)]).sort_values("subject", kind="stable")
    first, second = quiet_fit(changing, Coin, held_out=0.3).verdict
    assert first.startswith("Coin has the highest evidence")
    assert "chance is ahead" in second
    assert "people may change" in second
    alone = pd.concat([tosses([600], 700), tosses([60], 300)])
    assert "people may change" in quiet_fit(alone, Coin, held_out=0.3).verdict[1]
    few_extremes = tosses([500] * 20 + [1000] * 4, 1000)
    first, second = quiet_fit(few_extremes, ["coins:Coin(heads=0.55)", "coins:Coin(heads=0.6)"]).verdict
    assert first.startswith("Coin(heads=0.6) has")
    assert "Coin(heads=0.55) is the most frequent" in second
    assert "fits a minority much better" in second
