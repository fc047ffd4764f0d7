import math
import pickle

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from coins import Coin, quiet_fit, tosses
from scipy import optimize, stats

import wishful_gym as wg
from wishful_gym.agents import Learner, Planner, QLearning, parameter

BANDIT = gym.make("Lottery-v0", lotteries=[[(1, 0.7), (0, 0.3)], [(1, 0.4), (0, 0.6)]], steps=120)


def people(runs, env=BANDIT, **parameters):
    return wg.simulate(QLearning(env, **parameters), env, runs=runs, record=True).trials()


def on_a_grid(likelihood, *axes):
    points = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1)
    return likelihood(points.reshape(-1, len(axes))).reshape(*points.shape[:-1], -1)


@pytest.mark.slow
def test_a_step_like_likelihood_is_maximised():
    trials, agent = people(20, learning_rate=0.3, epsilon=0.2), "QLearning(epsilon=free, temperature=0)"
    best = on_a_grid(wg.likelihood(trials, agent), np.linspace(0, 1, 401), np.linspace(0.02, 0.6, 30)).max(axis=(0, 1))
    assert (quiet_fit(trials, agent).table["log_likelihood"] > best - 0.5).all()


def test_the_interval_of_a_binomial_is_the_likelihood_ratio_interval():
    row = quiet_fit(tosses([12], 50), Coin).table.iloc[0]

    def drop(heads):
        return stats.binom.logpmf(12, 50, heads) - stats.binom.logpmf(12, 50, 0.24) + 1.92

    ends = optimize.brentq(drop, 0.01, 0.24), optimize.brentq(drop, 0.24, 0.99)
    assert row[["heads", "heads_low", "heads_high"]].tolist() == pytest.approx([0.24, *ends], abs=1e-3)
    assert row[["at_bound", "on_plateau", "trades_off"]].tolist() == ["", "", ""]


@pytest.mark.slow
def test_intervals_are_those_of_the_profile_likelihood():
    trials = people(8, learning_rate=0.3, temperature=0.2)
    rates, temperatures = np.linspace(0, 1, 201) ** 2, np.geomspace(0.01, 100, 250)
    logs = on_a_grid(wg.likelihood(trials, "QLearning"), rates, temperatures)
    table = quiet_fit(trials, "QLearning").table
    for who, row in table.iterrows():
        close_rates, close_temperatures = np.nonzero(logs[..., who] > row["log_likelihood"] - 1.92)
        found = row[["learning_rate_low", "learning_rate_high", "temperature_low", "temperature_high"]].tolist()
        assert found[:2] == pytest.approx(rates[[close_rates.min(), close_rates.max()]], abs=0.012)
        assert found[2:] == pytest.approx(temperatures[[close_temperatures.min(), close_temperatures.max()]], rel=0.06)


@pytest.mark.slow
def test_parameters_that_trade_off_exactly_are_flagged_and_get_no_estimate():
    class Product(Learner):
        first: float = parameter(0.5, 0, 1)
        second: float = parameter(0.5, 0, 1)
        other: float = parameter(0.5, 0, 1)

        def probabilities(self, state, out):
            out[1] = self.other if state else self.first * self.second
            out[0] = 1 - out[1]

    row = quiet_fit(tosses([160], 400, state=np.arange(400) % 2), Product).table.iloc[0]
    assert row["trades_off"] == row["on_plateau"] == "first second"
    assert row[["first", "second", "other"]].tolist() == pytest.approx([math.nan, math.nan, 0.4], nan_ok=True, abs=1e-4)
    assert (row["first_low"], row["first_high"]) == pytest.approx((0.334, 1), abs=0.005)


@pytest.mark.parametrize("most", [40, 100_000])
@pytest.mark.slow
def test_a_whole_number_is_found_in_a_small_range_and_in_a_large_one(most):
    class Die(Learner):
        sides: int = parameter(2, 2, most, whole=True, scale="log")

        def probabilities(self, state, out):
            out[0], out[1] = 1 - 1 / self.sides, 1 / self.sides

    row = quiet_fit(tosses([100], 700), Die).table.iloc[0]
    assert row[["sides", "sides_low", "sides_high"]].tolist() == [7, 6, 8]


@pytest.mark.parametrize("agent", ["QLearning", "QLearning(stickiness=free, initial_value=0)", "UCB", "RandomUtility"])
def test_nobody_elses_rewards_change_a_fit(agent):
    trials = people(2, learning_rate=0.3, temperature=0.02)[["subject", "action", "reward"]]
    trials.loc[trials.index[-1], "reward"] = 1000
    together, alone = (
        quiet_fit(it, agent, actions=list(trials["action"].cat.categories)) for it in (trials, trials[:120])
    )
    pd.testing.assert_series_equal(together.table.iloc[0], alone.table.iloc[0])


class Noisy(Coin):
    def probabilities(self, state, out):
        out[int(self.rng.random() < self.heads)] = 1


class GloballyNoisy(Coin):
    def probabilities(self, state, out):
        out[int(np.random.random() < self.heads)] = 1  # noqa: NPY002


@pytest.mark.parametrize("agent", [Noisy, GloballyNoisy])
def test_probabilities_that_are_drawn_at_random_are_refused(agent):
    with pytest.raises(ValueError, match="depend on random numbers"):
        quiet_fit(tosses([12], 50), agent)


@pytest.mark.slow
def test_the_defaults_that_were_in_effect_are_reported():
    line = gym.make("RewardWorld-v0", steps=30)
    found = [quiet_fit(people(1, env), "QLearning").table.iloc[0] for env in (line, BANDIT)]
    found.append(quiet_fit(people(1, line), "QLearning", next_state=False, terminated=False).table.iloc[0])
    assert [(row["discount"], row["epsilon"]) for row in found] == [(0.9, 0), (0, 0), (0, 0)]


@pytest.mark.slow
def test_a_planners_slip_has_an_interval_and_a_soft_plan_is_refined_between_grid_points():
    jobs = gym.make("JobMarket-v0")
    trials = wg.simulate(Planner(jobs, horizon=4, temperature=0.03, slip=0.05), jobs, runs=1, episodes=50, record=True)
    agent = "Planner(temperature=free, horizon=4, bias=0)"
    row, likelihood = quiet_fit(trials.trials(), agent).table.iloc[0], wg.likelihood(trials.trials(), agent)
    start = [row[name] for name in likelihood.parameters]
    best = optimize.minimize(lambda it: -likelihood(np.abs(it))[0], start, method="Nelder-Mead")
    assert row["log_likelihood"] == pytest.approx(-best.fun, abs=1e-3)
    assert row["slip_low"] < 0.05 < row["slip_high"] < 0.2


@pytest.mark.slow
def test_the_public_likelihood_takes_one_set_shared_sets_or_each_persons_own():
    likelihood, heads = wg.likelihood(tosses([3, 10], 10), Coin), np.array([3, 10])

    def exact(chance):
        return stats.binom.logpmf(heads, 10, chance) - np.log([120, 1])

    assert (likelihood.parameters, likelihood.subjects, likelihood.ranges) == (["heads"], ["0", "1"], {"heads": (0, 1)})
    assert likelihood([0.2]) == pytest.approx(exact(0.2))
    assert likelihood([[0.2], [1.0]]) == pytest.approx(exact([[0.2], [1.0]]))
    assert pickle.loads(pickle.dumps(likelihood))([[[0.2], [0.7]]]) == pytest.approx(exact([[0.2, 0.7]]))
    assert likelihood({"heads": [0.2, 1.0]}) == pytest.approx(exact([[0.2], [1.0]]))
    for values, message in (
        ({"tails": 1}, "not ..tails"),
        ([1.5], "at most 1"),
        ([math.nan], "NaN"),
        ([0.1, 0.2], r"must have shape \(1,\)"),
    ):
        with pytest.raises(ValueError, match=message):
            likelihood(values)


def test_a_fit_does_not_prepare_a_learner_for_every_evaluation():
    prepared = []

    class Counted(Coin):
        def prepare(self):
            prepared.append(1)

    assert quiet_fit(tosses([12], 50), Counted).table["heads"].item() == pytest.approx(0.24, abs=1e-3)
    assert len(prepared) < 30


def test_an_agent_with_a_constructor_of_its_own_need_not_take_a_seed():
    class Leaning(wg.agents.Agent):
        def __init__(self, env, heads=0.5):
            super().__init__(env)
            self.heads = heads

        def action_probabilities(self, observation, t=None):
            return [1 - self.heads, self.heads]

    table = quiet_fit(tosses([3], 12), Leaning, free={"heads": (0, 1)}).table
    assert table["heads"].item() == pytest.approx(0.25, abs=1e-3)


@pytest.mark.slow
def test_a_narrow_peak_is_found_though_every_candidate_near_it_is_far_behind_another_peak():
    env = gym.make("GoNoGo-v0")
    agent = wg.agents.Pavlovian(
        env, temperature=0.0165641, learning_rate=0.1269047, go_bias=-0.5619246, pavlovian=-0.4666029
    )
    trials = wg.simulate(agent, env, runs=1, seed=1025, record=True).trials()
    usual, thorough = (quiet_fit(trials, "Pavlovian", starts=it).table["log_likelihood"].item() for it in (10, 100))
    assert usual > thorough - 0.01 > -4


@pytest.mark.slow
def test_one_person_who_always_won_does_not_stop_a_fit_with_binary_memory():
    trials = tosses([3, 2], 4, reward=[1, 1, 1, 1, 0, 1, 0, 1])
    assert np.isfinite(quiet_fit(trials, "RandomAction(memory='binary')").table["log_likelihood"]).all()


@pytest.mark.slow
def test_an_unusual_whole_number_is_found_though_it_leads_only_with_another_slip():
    env = gym.make("Gambles-v0")
    agent = wg.agents.SampledUtility(env, samples=9, slip=0.06)
    trials = wg.simulate(agent, env, runs=8, record=True, seed=3).trials()
    likelihood = wg.likelihood(trials, "SampledUtility")
    assert likelihood.parameters == ["slip", "samples"]
    best = on_a_grid(likelihood, np.linspace(0, 0.3, 31), np.arange(1, 31)).max(axis=(0, 1))
    assert (quiet_fit(trials, "SampledUtility").table["log_likelihood"] > best - 0.01).all()
