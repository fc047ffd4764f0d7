"""Tasks in which a choice ends the episode."""

import gymnasium as gym
import numpy as np
import pytest
from coins import quiet_fit

import wishful_gym as wg
from wishful_gym.agents import Learner, parameter, table

STOP_OR_GO = wg.MDP(
    [[[0, 1], [0.7, 0.3]], [[0, 1], [0, 1]]], [[0, 1], [0, 0]], steps=50, start=0, terminal=[False, True]
)
ENV = gym.make("Tabular-v0", mdp=STOP_OR_GO)


class Tiring(Learner):
    fatigue: float = parameter(0.05, 0, 0.2)
    episodes: np.ndarray = table(1)

    def probabilities(self, state, out):
        out[1] = 0.9 / (1 + self.fatigue * self.episodes[0])
        out[0] = 1 - out[1]

    def update(self, state, action, reward, next_state, terminated):
        self.episodes[0] += terminated


@pytest.fixture(scope="module")
def trials():
    return wg.simulate(Tiring(ENV), ENV, runs=2, episodes=30, record=True).trials().drop(columns="world")


@pytest.mark.parametrize("dropped", [["terminated"], ["terminated", "next_state"]])
@pytest.mark.slow
def test_endings_are_asked_for_if_they_matter_and_no_column_has_them(trials, dropped):
    bare = trials.drop(columns=dropped)
    with pytest.raises(ValueError, match="terminated='end_of_episode'"):
        quiet_fit(bare, Tiring)
    told, full = quiet_fit(bare, Tiring, terminated="end_of_episode"), quiet_fit(trials, Tiring)
    assert told.table["fatigue"].tolist() == pytest.approx(full.table["fatigue"].tolist())
    assert quiet_fit(bare, Tiring, terminated=False).table["log_likelihood"].sum() < full.table["log_likelihood"].sum()


@pytest.mark.slow
def test_a_condition_for_endings_may_speak_of_the_action(trials):
    read = wg.read_trials(trials.rename(columns={"terminated": "over"}), terminated="action == 'action 0' or over")
    assert read.table()["terminated"].tolist() == trials["terminated"].tolist()


@pytest.mark.slow
def test_such_a_task_is_simulated_by_its_rules_or_not_at_all(trials, tmp_path):
    with pytest.raises(ValueError, match="give the env"):
        quiet_fit(trials, Tiring, out=tmp_path).simulate()
    assert "were not simulated" in (tmp_path / "report.html").read_text()
    episodes = quiet_fit(trials, Tiring, env=ENV).simulate(Tiring).groupby(["subject", "episode"])["terminated"]
    assert episodes.sum().tolist() == episodes.last().tolist() == [True] * 60
