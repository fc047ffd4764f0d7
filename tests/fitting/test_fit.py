import math

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from scipy import optimize

import wishful_gym as wg
from wishful_gym.agents import Learner, Planner, QLearning, constant, parameter
from wishful_gym.catalog.agents import AGENTS

BANDIT = gym.make("Lottery-v0", lotteries=[[(1, 0.7), (0, 0.3)], [(1, 0.4), (0, 0.6)]], steps=60)
JOBS = gym.make("JobMarket-v0")


def trials_of(agent, env=BANDIT, **keywords):
    return wg.simulate(agent, env, record=True, **{"runs": 1} | keywords).trials()


def in_blocks(runs, **parameters):
    trials = trials_of(QLearning(BANDIT, discount=0, **parameters), runs=runs)
    return trials.assign(block=trials["subject"], subject="one").drop(columns=["next_state", "terminated"])


def rescorla_wagner_loss(trials, good, bad, beta):
    loss = 0.0
    for _, block in trials.groupby("block"):
        values = [0.0, 0.0]
        for action, reward in zip(block["action"].cat.codes, block["reward"], strict=True):
            loss += math.log1p(math.exp(beta * (values[1 - action] - values[action])))
            values[action] += (good if reward >= values[action] else bad) * (reward - values[action])
    return loss


@pytest.mark.slow
def test_the_fit_is_the_optimum_of_a_plain_likelihood_and_recovers_the_truth():
    trials = in_blocks(60, learning_rate=0.4, negative_learning_rate=0.1, temperature=0.2)
    result = wg.fit(trials, "qlearning(negative_learning_rate=free, initial_value=0)", starts=4)
    row = result.table.iloc[0]
    best = optimize.minimize(
        lambda it: rescorla_wagner_loss(trials, *it), [0.4, 0.1, 5], bounds=[(0, 1), (0, 1), (0, 100)]
    )
    found = [row["learning_rate"], row["negative_learning_rate"], 1 / row["temperature"]]
    assert -row["log_likelihood"] == pytest.approx(best.fun, abs=1e-4)
    assert found == pytest.approx(best.x, rel=0.01)
    assert found == pytest.approx([0.4, 0.1, 5], rel=0.3)
    assert (row["aic"], row["bic"]) == pytest.approx((2 * best.fun + 6, 2 * best.fun + 3 * math.log(3600)))
    assert result.trials["log_likelihood"].sum() == pytest.approx(row["log_likelihood"])
    assert result.group["agent"].tolist()[1] == "chance"
    assert result.group["log_likelihood"][1] == pytest.approx(-3600 * math.log(2))

    early = wg.fit(trials[trials["block"] < 42], result.table["agent"][0], starts=4).table.iloc[0]
    early = early["learning_rate"], early["negative_learning_rate"], 1 / early["temperature"]
    # So many choices leave a narrow posterior, whose average predicts nearly as its peak does.
    later = rescorla_wagner_loss(trials[trials["block"] >= 42], *early)
    assert -result.held_out["held_out_log_likelihood"].item() == pytest.approx(later, abs=1)


@pytest.mark.parametrize("kind", wg.agents.GENERAL_LEARNERS)
def test_the_agent_fitted_is_the_agent_simulated(kind):
    env = gym.make("Tabular-v0")
    agent, logs = kind(env, slip=0.2), []
    trials = trials_of(agent, env, episodes=3)
    codes = [trials[name].cat.codes for name in ("state", "action", "next_state")]
    for state, action, after, reward, terminated in zip(*codes, trials["reward"], trials["terminated"], strict=True):
        logs.append(math.log(agent.action_probabilities(state)[action]))
        agent.step(state, action, reward, after, terminated)
    assert wg.fit(trials, kind, env=env, fixed=agent.parameters()).trials["log_likelihood"].tolist() == pytest.approx(
        logs
    )


def test_a_deterministic_rule_needs_slip_and_gets_it_by_default():
    trials = trials_of(AGENTS["UCB"](BANDIT, slip=0.2), episodes=20)
    table = wg.fit(trials, ["ucb", "ucb(slip=0)"]).table
    assert table["slip"][0] == pytest.approx(0.2, abs=0.04)
    assert table["log_likelihood"][1] == -math.inf
    assert table["impossible_choices"][1] / 1200 == pytest.approx(table["slip"][0], abs=0.01)


def test_bounds_and_plateaus_are_flagged():
    trials = in_blocks(10, learning_rate=0.8, temperature=0.2)
    row = wg.fit(trials, QLearning, free={"learning_rate": (0, 0.2)}).table.iloc[0]
    assert (row["learning_rate"], row["at_bound"]) == (0.2, "learning_rate")
    row = wg.fit(trials, QLearning, fixed={"learning_rate": 0}).table.iloc[0]
    assert row["on_plateau"] == "temperature"
    assert math.isnan(row["temperature"])


@pytest.mark.slow
def test_a_constant_that_depends_on_a_parameter_is_not_frozen():
    class Leaning(Learner):
        lean: float = parameter(0.5, 0, 1)
        other: float = constant()

        def prepare(self):
            self.other = 1 - self.lean

        def probabilities(self, state, out):
            out[0], out[1] = self.other, 1 - self.other

    trials = pd.DataFrame({"choice": [0, 1, 1, 1], "reward": 0})
    assert wg.fit(trials, Leaning, starts=1, held_out=0).table["lean"].item() == pytest.approx(0.75, abs=1e-4)


def test_a_planner_gets_a_set_of_values_and_never_a_point_from_a_plateau():
    agent = Planner(JOBS, horizon=5, bias=0.5, slip=0.1)
    trials = trials_of(agent, JOBS, episodes=200)
    row = wg.fit(trials, "Planner", free={"horizon": (1, 12), "bias": (-2, 2)}).table.iloc[0]
    assert row["slip"] == pytest.approx(0.1, abs=0.015)
    assert row["horizon"] == 5
    assert math.isnan(row["bias"])
    assert row["bias_low"] <= 0.5 <= row["bias_high"]
    assert row["indistinguishable"] == f"horizon 5 with bias {row['bias_low']:.3g} to {row['bias_high']:.3g}"
    same = [
        np.array_equal(Planner(JOBS, horizon=5, bias=row[it], slip=0.1).table(), agent.table())
        for it in ("bias_low", "bias_high")
    ]
    assert same == [True, True]


@pytest.mark.slow
def test_a_planners_default_fit_tells_mild_pessimism_from_strong_and_holds_zero_salary():
    trials = trials_of(Planner(JOBS, horizon=10, bias=-0.1, slip=0.1), JOBS, episodes=200)
    row = wg.fit(trials, "Planner", held_out=0).table.iloc[0]
    assert -1 < row["bias_low"] <= -0.1 <= row["bias_high"] < 1
    assert (row["parameters"], row["zero_salary"]) == (3, 0.5)


def test_a_softmax_planner_is_recovered():
    trials = trials_of(Planner(JOBS, horizon=4, temperature=0.03), JOBS, episodes=100)
    row = wg.fit(trials, "Planner(temperature=free, horizon=4, bias=0, slip=0)").table.iloc[0]
    assert row["temperature"] == pytest.approx(0.03, rel=0.15)


@pytest.mark.parametrize(
    ("agents", "keywords", "message"),
    [
        ("QLerning", {}, "did you mean 'QLearning'"),
        ("ppo", {}, "cannot be fitted"),
        ("QLearning", {"fixed": {"temprature": 1}}, "did you mean 'temperature'"),
        ("QLearning", {"fixed": {"discount": 0.5}}, "needs a column `next_state`"),
        ("QLearning", {"free": {"learning_rate": (0, 2)}}, "at most 1"),
        ("RandomUtility", {"free": ["memory"]}, "not a number"),
        ("QLearning(learning_rate=__import__('os'))", {}, "cannot read"),
        ("Planner", {"world": False}, "unknown action"),
    ],
)
def test_bad_requests_are_named(agents, keywords, message):
    with pytest.raises(ValueError, match=message):
        wg.fit(in_blocks(1), agents, **keywords)


@pytest.mark.slow
def test_recovery_and_confusion(tmp_path):
    env = gym.make("Lottery-v0", **BANDIT.spec.kwargs | {"steps": 400})
    free = {"temperature": (0.1, 0.5), "slip": (0.05, 0.3)}
    result = wg.recover(
        ["QLearning(discount=0, slip=0)", "UCB"], env, participants=12, free=free, starts=2, out=tmp_path
    )
    assert (np.diag(result.confusion) > 0.9).all()
    assert result.confusion.sum(axis=1).tolist() == pytest.approx([1, 1])
    assert (result.summary["rank_correlation"] > 0.75).all()
    assert {"recovery.csv", "confusion.csv", "report.html"} <= {path.name for path in tmp_path.iterdir()}


@pytest.mark.parametrize("unit", [0.01, 100, 1e6])
def test_the_unit_of_reward_changes_only_the_unit_of_the_estimates(unit):
    trials = in_blocks(5, learning_rate=0.3, temperature=0.2, stickiness=0.15)
    fits = [
        wg.fit(
            trials.assign(reward=size * trials["reward"]), "QLearning(stickiness=free, initial_value=0)", held_out=0
        ).table.iloc[0]
        for size in (1, unit)
    ]
    for name, factor in (("log_likelihood", 1), ("learning_rate", 1), ("temperature", unit), ("stickiness", unit)):
        assert fits[1][name] == pytest.approx(factor * fits[0][name], rel=0.01)


def test_a_bandit_fits_the_same_with_or_without_next_states_and_defaults_are_reported():
    trials = trials_of(QLearning(BANDIT, temperature=0.2))
    full, bare = (wg.fit(it, "QLearning").table for it in (trials, trials.drop(columns=["next_state", "terminated"])))
    pd.testing.assert_frame_equal(full, bare)
    assert full[["initial_value", "stickiness", "slip"]].to_numpy().tolist() == [[0, 0, 0]]


def test_memory_filled_outside_begin_is_fitted_too():
    class Hopeful(QLearning):
        def forget(self):
            super().forget()
            self.values[:] = 5

    trials, agents = trials_of(QLearning(BANDIT)), [Hopeful, "QLearning(initial_value=5)"]
    first, second = wg.fit(trials, agents, fixed={"temperature": 0.3, "learning_rate": 0.2}).table["log_likelihood"]
    assert first == pytest.approx(second)


@pytest.mark.parametrize(
    ("agents", "keywords", "message"),
    [
        (QLearning(BANDIT), {}, "cannot be a QLearning object"),
        ([{"name": QLearning}], {}, "cannot be a dict object"),
        (QLearning, {"prior": {}}, "did you mean 'priors'"),
        (QLearning, {"method": "hierarchical", "priors": (0, 1)}, "must be a dict"),
    ],
)
def test_a_slip_of_the_pen_is_named(agents, keywords, message):
    with pytest.raises((TypeError, ValueError), match=message):
        wg.fit(in_blocks(1), agents, **keywords)
