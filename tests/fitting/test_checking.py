import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from coins import quiet_fit

import wishful_gym as wg
from wishful_gym.agents import QLearning, TwoStepHybrid

BANDIT = gym.make("Lottery-v0", lotteries=[[(1, 0.8), (0, 0.2)], [(1, 0.3), (0, 0.7)]], steps=80)
AGENT = "QLearning(learning_rate=0.3, temperature=0.3)"


def people(env, runs, agent=None):
    agent = agent or QLearning(env, learning_rate=0.3, temperature=0.3)
    return wg.simulate(agent, env, runs=runs, record=True).trials()


@pytest.mark.parametrize("world", [None, False])
@pytest.mark.slow
def test_the_true_agent_behaves_as_the_people_did_whether_or_not_the_world_is_known(world):
    trials = people(BANDIT, 60)
    again = quiet_fit(trials, AGENT, world=world).simulate(runs=2)
    assert again.groupby(["run", "subject"]).size().eq(80).all()
    assert again["action"].cat.codes.mean() == pytest.approx(trials["action"].cat.codes.mean(), abs=0.025)
    assert again.groupby(again["action"].cat.codes)["reward"].mean().tolist() == pytest.approx([0.8, 0.3], abs=0.04)
    assert (again["action"].cat.codes[:4800] != trials["action"].cat.codes).mean() > 0.2


@pytest.mark.slow
def test_a_replay_keeps_each_persons_own_blocks_offers_and_forced_choices():
    trials = people(gym.make("PairedBandit-v0", steps=30), 3).drop(columns=["world", "next_state", "terminated"])[:-7]
    trials = trials.assign(block=trials["trial"] // 20, forced=trials["trial"] < 4, episode=0)
    fit = quiet_fit(trials, AGENT, unscored="forced", actions=list(trials["action"].cat.categories))
    again, offers = fit.simulate(), [f"offered_{arm}" for arm in range(4)]
    assert again[["block", *offers]].to_numpy().tolist() == trials[["block", *offers]].to_numpy().tolist()
    assert again[offers].to_numpy()[np.arange(83), again["action"].cat.codes].all()
    assert again["action"][trials["forced"]].tolist() == trials["action"][trials["forced"]].tolist()
    pd.testing.assert_frame_equal(again, fit.simulate())
    assert not again.equals(fit.simulate(seed=1))


@pytest.mark.slow
def test_a_second_stage_follows_from_the_agents_own_first_choice():
    env = gym.make("TwoStep-v0", trials=100, common=0.9)
    steps = people(env, 10, TwoStepHybrid(env))
    first, second = (steps[stage::2].reset_index() for stage in (0, 1))
    rows = first[["subject"]].assign(
        one=first["action"], room=second["state"], two=second["action"], won=second["reward"]
    )
    stages = [{"action": "one"}, {"state": "room", "action": "two", "reward": "won"}]
    again = quiet_fit(rows, "TwoStepHybrid", stages=stages, fixed=TwoStepHybrid(env).parameters()).simulate()
    assert (again["state"].cat.codes[::2] == 0).all()
    is_usual = again["state"].cat.codes[1::2].to_numpy() == 1 + again["action"].cat.codes[::2].to_numpy()
    assert is_usual.mean() == pytest.approx(0.9, abs=0.04)


@pytest.mark.slow
def test_simulated_trials_can_be_fitted_again():
    fit = quiet_fit(people(BANDIT, 2), "QLearning")
    again = quiet_fit(fit.simulate(), "QLearning")
    assert again.table["trials"].tolist() == [80, 80]
    assert again.data.world_words == fit.data.world_words


@pytest.mark.parametrize("method", ["maximum_likelihood", "hierarchical"])
@pytest.mark.slow
def test_recovery_on_the_peoples_own_designs(method, tmp_path):
    temperatures = np.geomspace(0.1, 2, 8)
    lives = [people(BANDIT, 3, QLearning(BANDIT, learning_rate=0.3, temperature=it)) for it in temperatures]
    trials = pd.concat([life.assign(block=life["subject"], subject=who) for who, life in enumerate(lives)])
    fit = quiet_fit(trials, ["QLearning(learning_rate=0.3)", "UCB"], method=method, most_draws=50)
    recovery = fit.recover(out=tmp_path)
    assert recovery.summary["rank_correlation"][0] > 0.8
    assert recovery.summary["within_range"][0] >= 0.75
    assert recovery.confusion.iloc[0, 0] > 0.7 > recovery.confusion.iloc[1, 0]
    assert (tmp_path / "report.html").exists()


@pytest.mark.slow
def test_tables_hold_what_the_learner_knew_before_each_choice(tmp_path):
    trials = pd.DataFrame({"choice": [1, 1, 2, 1], "reward": [1, 0, 1, 1], "block": [1, 1, 1, 2]})
    quiet_fit(trials, AGENT, tables=["values"], out=tmp_path)
    table = pd.read_csv(tmp_path / "trials.csv")
    assert table["values_0_0"].tolist() == pytest.approx([0, 0.3, 0.21, 0])
    assert table["values_chosen"].tolist() == pytest.approx([0, 0.3, 0, 0])
    with pytest.raises(ValueError, match="did you mean 'values'"):
        quiet_fit(trials, AGENT, tables=["value"])


@pytest.mark.slow
def test_with_no_known_task_the_measures_tell_a_learner_from_chance():
    trials = people(BANDIT, 30, QLearning(BANDIT, learning_rate=1, temperature=0.2))
    fit = quiet_fit(trials, ["QLearning", "QLearning(learning_rate=0)"], world=False)
    table = fit.signatures()["Repeating a choice"]
    last = table[table["visits to the state since then"] == 1].set_index(["source", "line"])[
        "share repeating the choice"
    ]
    stays = (trials["action"] == trials.groupby("subject")["action"].shift(-1))[trials["t"] < 79]
    assert last["people", "after a win"] == pytest.approx(stays[trials["reward"] == 1].mean())
    assert last["people", "after a loss"] == pytest.approx(stays[trials["reward"] == 0].mean())
    assert last["QLearning"].tolist() == pytest.approx(last["people"].tolist(), abs=0.06)
    assert last["QLearning(learning_rate=0)"].tolist() == pytest.approx([0.5, 0.5], abs=0.03)


@pytest.mark.parametrize("gains", [[10, 10, 10, 24], [7, 44, 120, 134]])
def test_a_feature_with_few_values_is_plotted_at_those_values(gains):
    env = gym.make("Gambles-v0", steps=40, problems=[[(0, 0, 1), (gain, -5, 0.5)] for gain in gains])
    trials = people(env, 2, wg.agents.UniformRandom(env))
    fit = quiet_fit(trials, "ProspectTheory(curvature=1, loss_aversion=1, temperature=50)")
    assert set(fit.signatures()["Choices by high_1"]["high_1"]) == set(gains)
