import math

import numpy as np
import pytest
from coins import Coin, quiet_fit, tosses
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

import wishful_gym as wg
from wishful_gym.fitting.comparison import select_models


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


def test_the_held_out_difference_has_the_standard_error_of_a_paired_test():
    choices = np.random.default_rng(0).random((15, 40)) < 0.8
    trials = tosses([0] * 15, 40).assign(choice=choices.ravel().astype(int))
    fit = quiet_fit(trials, [Fair, Coin], held_out=0.25, free={"heads": (0.05, 0.95)})
    early, later = choices[:, :30].mean(axis=1).clip(0.05, 0.95), choices[:, 30:].sum(axis=1)
    gaps = later * np.log(0.55 / early) + (10 - later) * np.log(0.45 / (1 - early))
    table = fit.comparison.set_index("agent")
    assert list(table.index) == ["Coin", "Fair", "chance"]
    assert table.loc["Fair", "difference"] == pytest.approx(gaps.sum(), abs=1e-3)
    assert table.loc["Fair", "difference_se"] == pytest.approx(15 * stats.sem(gaps), abs=1e-3)
    assert table.loc["chance", "held_out_log_likelihood"] == pytest.approx(-150 * math.log(2))
    assert table.loc["Coin", "protected_exceedance"] > 0.99
    assert fit.verdict[0].startswith("Coin predicts held-out choices best")
