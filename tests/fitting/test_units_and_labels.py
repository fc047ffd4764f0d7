"""Other units, other labels, or another person's data must not change a conclusion that does not depend on them."""

import math

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from coins import Coin, quiet_fit, tosses

import wishful_gym as wg
from wishful_gym.agents import KalmanFilter, Learner, Planner, QLearning, parameter

METHODS = ("maximum_likelihood", "hierarchical")
BANDIT = "Lottery-v0", {"lotteries": [[(1, 0.7), (0, 0.3)], [(1, 0.4), (0, 0.6)]], "steps": 60}
# Each model's world, and how its people differ from its defaults.
MODELS = {
    "QLearning": (BANDIT, {"learning_rate": 0.3, "temperature": 0.3}),
    "MaxExpectedUtility": (BANDIT, {"slip": 0.2}),
    "RandomUtility": (BANDIT, {}),
    "RandomAction": (BANDIT, {}),
    "UCB": (BANDIT, {"slip": 0.2}),
    "ThompsonSampling": (BANDIT, {}),
    "TwoStepHybrid": (("TwoStep-v0", {"trials": 40}), {}),
    "KalmanFilter": (("RestlessBandit-v0", {"steps": 60}), {"temperature": 8}),
    "ProspectValence": (("IowaGambling-v0", {"steps": 60}), {"temperature": 0.6}),
    "Pavlovian": (("GoNoGo-v0", {"steps": 60}), {}),
    "ProspectTheory": (("Gambles-v0", {"steps": 60}), {"temperature": 2}),
    "SampledUtility": (("Gambles-v0", {"steps": 20}), {"samples": 3, "slip": 0.1}),
    "JobSeeker": (("DescribedJobMarket-v0", {}), {"temperature": 0.3}),
}
IN_REWARDS = {"temperature", "stickiness", "go_bias"}
KALMAN_IN_POINTS = {"prior_mean": 50, "prior_sd": 15, "noise": 4, "drift": 2.8}


def people(agent, env, runs=5, **keywords):
    trials = wg.simulate(agent, env, runs=runs, record=True, **keywords).trials()
    return trials.drop(columns=["world", "episode"])


def fitted(trials, name, method, unit=1, **keywords):
    fixed = {key: unit * it for key, it in KALMAN_IN_POINTS.items()} if name == "KalmanFilter" else {}
    return quiet_fit(trials, name, method=method, fixed=fixed, most_draws=100, starts=3, **keywords)


def assert_same_conclusions(first, second, within=0.5, only=slice(None)):
    """Unit-free estimates must agree, within this share of their intervals."""
    for name in set(first.population["parameter"] if first.has_population else ()) - IN_REWARDS:
        one, other = first.table[only], second.table[only]
        room = within * (one[f"{name}_high"] - one[f"{name}_low"]) + 1e-9
        assert not ((one[name] - other[name]).abs() > room).any(), name


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("name", MODELS)
@pytest.mark.slow
@pytest.mark.usefixtures("short_warm_up")
def test_conclusions_survive_other_units_other_labels_and_one_persons_windfall(name, method):
    (world, keywords), truth = MODELS[name]
    env = gym.make(world, **keywords)
    trials = people(getattr(wg.agents, name)(env, **truth), env)
    actions = list(trials["action"].cat.categories)
    usual, within = fitted(trials, name, method, actions=actions), 0.5 if method == "hierarchical" else 0.05

    amounts = ["reward", *trials.filter(regex="^(high|low|salaries)_")]
    backwards = [f"key {letter}" for letter in "zyxw"[: len(actions)]]
    other = trials.assign(**1000 * trials[amounts], action=trials["action"].cat.rename_categories(backwards))
    needs_order = name == "Pavlovian" or len(amounts) > 1
    changed = fitted(other, name, method, 1000, **({"actions": backwards} if needs_order else {}))
    pd.testing.assert_frame_equal(changed.log_evidence, usual.log_evidence, atol=0.02)
    assert changed.verdict == usual.verdict
    assert_same_conclusions(usual, changed, within)

    trials.loc[trials.index[-1], "reward"] = 200 * trials["reward"].max()  # which comes too late to teach anything
    assert_same_conclusions(usual, fitted(trials, name, method, actions=actions), within, only=slice(-1))


def test_adding_a_constant_to_the_rewards_and_the_start_changes_nothing():
    env = gym.make(BANDIT[0], **BANDIT[1])
    trials = people(QLearning(env, temperature=0.3, stickiness=0.2), env)
    first, second = (
        quiet_fit(trials.assign(reward=trials["reward"] + it), f"QLearning(stickiness=free, initial_value={it})")
        for it in (0, 100)
    )
    assert second.log_evidence.to_numpy() == pytest.approx(first.log_evidence.to_numpy(), abs=0.01)


@pytest.mark.slow
def test_the_probability_of_a_difference_is_that_of_the_parameter_and_not_of_its_unit_free_form():
    env = gym.make("Gambles-v0")
    agents = [
        wg.agents.ProspectTheory(env, curvature=it, loss_aversion=2, temperature=it * 20**it / 10) for it in (0.6, 1)
    ]
    trials = pd.concat([people(it, env, seed=kind).assign(kind=kind) for kind, it in enumerate(agents)])
    for row in quiet_fit(
        trials, "ProspectTheory", env=env, subject=["kind", "subject"], group="kind"
    ).differences.itertuples():
        assert (row.low < 0 < row.high) == (0.025 < row.probability_greater < 0.975)


def test_that_covers_every_built_in_learner_that_can_be_fitted():
    fittable = {name for name, kind in wg.catalog.agents.AGENTS.items() if not getattr(kind, "why_not_fitted", None)}
    assert fittable - {"Planner", "UniformRandom", "FixedPolicy", "ReactivePolicy"} == set(MODELS)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.slow
@pytest.mark.usefixtures("short_warm_up")
def test_a_planners_conclusions_survive_other_units_and_labels(method):
    fits = []
    for unit, keys in (("top_salary", ["keep", "quit"]), ("dollars", ["z", "a"])):
        env = gym.make("JobMarket-v0", years=6, reward_unit=unit)
        trials = wg.simulate(Planner(env, horizon=3, bias=1, slip=0.1), env, runs=4, episodes=10, record=True).trials()
        trials["action"] = trials["action"].cat.rename_categories(keys)
        fits.append(fitted(trials, "Planner", method, env=env, actions=keys))
    pd.testing.assert_frame_equal(fits[0].table, fits[1].table)
    pd.testing.assert_frame_equal(fits[0].population, fits[1].population)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    ("name", "truth"),
    [
        ("QLearning", {"learning_rate": 0.002, "temperature": 0.004}),
        ("KalmanFilter", {"bonus": 6, "temperature": 10}),
        ("ProspectValence", {"curvature": 1.4, "loss_aversion": 0.2, "temperature": 1}),
        ("Pavlovian", {"go_bias": 1.8, "pavlovian": 3, "temperature": 1.5}),
    ],
)
@pytest.mark.slow
@pytest.mark.usefixtures("short_warm_up")
def test_no_default_range_holds_back_unusual_people(name, truth, method):
    (world, keywords), _ = MODELS[name]
    env, (extreme, value) = gym.make(world, **keywords | {"steps": 1500}), max(truth.items(), key=lambda it: it[1])
    agent = getattr(wg.agents, name)(env, **truth)
    fixed = {key: it for key, it in agent.parameters().items() if key != extreme and it is not None}
    fit = quiet_fit(people(agent, env, runs=3), name, env=env, fixed=fixed, method=method, most_draws=100)
    assert fit.table[extreme].median() == pytest.approx(value, rel=0.3)
    assert not any("RANGE" in it for it in fit.warnings)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.slow
def test_a_range_of_ones_own_that_binds_is_named_first(method, tmp_path):
    class Modest(Coin):
        heads: float = parameter(0.3, 0, 1, fit_range=(0, 0.5))

    trials, options = tosses([80, 70, 75, 20], 100), {"method": method, "most_draws": 2000}
    for fit in (quiet_fit(trials, Modest, **options), quiet_fit(trials, Coin, free={"heads": (0, 0.5)}, **options)):
        assert repr(fit).startswith("RANGE BINDS")
        assert "3 of 4 participants press against the upper end of the range of heads, 0.5" in fit.warnings[0]
        assert fit.converged
    assert not quiet_fit(trials, Coin, free={"heads": (0.1, 0.9)}, **options).warnings
    assert not quiet_fit(tosses([0, 0, 100], 100), Coin, **options).warnings


@pytest.mark.slow
def test_a_parameter_may_lie_far_beyond_its_usual_values():
    class Keen(Learner):
        odds: float = parameter(1.0, 0, usual=(0.5, 2), scale="log")

        def probabilities(self, state, out):
            out[0], out[1] = 1 / (1 + self.odds), self.odds / (1 + self.odds)

    assert quiet_fit(tosses([990, 1], 1000), Keen).table["odds"].tolist() == pytest.approx([99, 1 / 999], rel=0.01)


def test_a_unit_free_fit_gives_profile_intervals_of_the_parameters_themselves():
    env = gym.make("Gambles-v0")
    trials = people(wg.agents.ProspectTheory(env, temperature=1.5), env, runs=1, episodes=8)
    row = quiet_fit(trials, "ProspectTheory", env=env).table.iloc[0]
    for name in ("temperature", "loss_aversion"):
        for end in ("low", "high"):
            refit = quiet_fit(trials, "ProspectTheory", env=env, fixed={name: row[f"{name}_{end}"]}).table
            assert row["log_likelihood"] - refit["log_likelihood"].item() == pytest.approx(1.92, abs=0.1)


def test_defaults_in_units_of_reward_are_asked_for_where_they_do_not_suit():
    env = gym.make(BANDIT[0], **BANDIT[1] | {"steps": 300})
    suited = {"prior_mean": 0.5, "prior_sd": 0.3, "noise": 0.5, "drift": 0.05}
    trials = people(KalmanFilter(env, bonus=1, temperature=0.1, **suited), env, runs=12)
    for call in (quiet_fit, wg.likelihood):
        with pytest.raises(ValueError, match="prior_sd, noise, drift suit rewards from 0 to 100"):
            call(trials, "KalmanFilter(prior_mean=0.5)")
    assert quiet_fit(trials, "KalmanFilter", fixed=suited).table["bonus"].median() == pytest.approx(1, abs=0.4)


@pytest.mark.parametrize(("low", "high", "asks"), [(0, 1, True), (-1, 0, True), (-5, 5, False)])
@pytest.mark.parametrize("agent", ["QLearning(negative_learning_rate=free)", "QLearning(stickiness=free)"])
def test_two_rates_and_stickiness_ask_where_values_start_unless_0_is_midway(agent, low, high, asks):
    trials = tosses([25, 26], 50, reward=[low, high] * 49 + [low, 1000])
    quiet_fit(trials, "QLearning")
    quiet_fit(trials, agent, fixed={"initial_value": 0})
    if asks:
        with pytest.raises(ValueError, match=f"'initial_value': {(low + high) / 2:g}}} for a neutral start"):
            quiet_fit(trials, agent)
    else:
        assert quiet_fit(trials, agent).table["initial_value"].eq(0).all()


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.usefixtures("short_warm_up")
def test_a_horizon_that_reaches_the_end_of_a_career_is_open_above(method):
    env = gym.make("JobMarket-v0", years=4)
    careers = wg.simulate(Planner(env, horizon=10, bias=0.3, slip=0.05), env, runs=2, episodes=80, record=True)
    table = quiet_fit(careers.trials(), "Planner(bias=0.3)", method=method, most_draws=50).table
    assert table[["horizon_low", "horizon_high"]].to_numpy().tolist() == [[4, math.inf]] * 2


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.usefixtures("short_warm_up")
def test_the_likelihood_is_the_fits_when_people_are_paid_in_different_units(method):
    env = gym.make(BANDIT[0], **BANDIT[1])
    trials = people(QLearning(env, temperature=0.3), env, runs=2)
    trials["reward"] *= np.where(trials["subject"], 10, 1)
    table = quiet_fit(trials, "RandomAction", method=method, most_draws=20).table
    each_own = wg.likelihood(trials, "RandomAction")(table[["prior"]].to_numpy()[None])
    assert each_own[0] == pytest.approx(table["log_likelihood"].tolist())
    alone = wg.likelihood(trials[:60], "RandomAction")([table["prior"][0]])
    assert alone.item() == pytest.approx(table["log_likelihood"][0])


def test_a_kalman_filter_may_decay_to_another_mean_than_its_first():
    env = gym.make("RestlessBandit-v0")
    agent = KalmanFilter(env, prior_mean=80, decay_centre=40, decay=0.75)
    agent.step(0, 0, 50.0, 0)
    assert agent.means[0, 1] == pytest.approx(0.75 * 80 + 0.25 * 40)
