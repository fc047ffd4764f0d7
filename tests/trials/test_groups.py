import gymnasium as gym
import pandas as pd
import pytest

import wishful_gym as wg
from wishful_gym.agents import QLearning
from wishful_gym.worlds.world import world_of

GAIN = gym.make("Lottery-v0", lotteries=[[(1, 0.7), (0, 0.3)], [(1, 0.3), (0, 0.7)]], steps=6)
LOSS = gym.make("Lottery-v0", lotteries=[[(0, 0.7), (-2, 0.3)], [(0, 0.3), (-2, 0.7)]], steps=4)


def two_conditions():
    parts = {"Gain": GAIN, "Loss": LOSS}
    played = {name: wg.simulate(QLearning(env), env, runs=3, record=True).trials() for name, env in parts.items()}
    return pd.concat([table.assign(condition=name) for name, table in played.items()], ignore_index=True)


def test_interleaved_conditions_are_learnt_apart_and_are_no_states():
    rows = {"subject": "a", "condition": ["x", "Y", "X", "y"], "choice": [1, 2, 2, 1], "reward": [1, 2, 3, 4]}
    trials = wg.read_trials(pd.DataFrame(rows), group="condition")
    table = trials.table()
    assert table[["subject", "group", "reward"]].to_numpy().tolist() == [
        ["a", "x", 1],
        ["a", "x", 3],
        ["a", "y", 2],
        ["a", "y", 4],
    ]
    assert table["starts_block"].tolist() == [True, False, True, False]
    assert len(trials.state_names) == 1
    assert "1 people are in several" in str(trials)


@pytest.mark.parametrize("env", [{"gain": GAIN, "LOSS": LOSS}, None])
@pytest.mark.slow
def test_each_condition_has_the_world_that_is_given_or_recorded(env):
    trials = wg.read_trials(two_conditions(), group="condition", env=env)
    lowest = [world_of(trials.first_env(it)).reward_range[0] for it in range(6)]
    assert lowest == [{"gain": 0, "loss": -2}[group] for group in trials.subjects()["group"]]
    assert trials.table()["reward"].tolist() == two_conditions()["reward"].tolist()


@pytest.mark.parametrize(
    ("change", "keywords", "message"),
    [
        ({"condition": ["a"] * 29 + [""]}, {}, "the group is empty"),
        ({"condition": "a"}, {}, "nothing to compare"),
        ({}, {"unscored": "condition == 'Loss'", "world": False}, "group 'loss' is empty"),
        ({}, {"env": {"gain": GAIN, "loss": LOSS, "neutral": GAIN}}, "'neutral' has an env but no trials"),
        ({}, {"env": {"gain": GAIN}}, "'loss' has no env"),
        ({}, {"env": {"gain": GAIN, "loss": GAIN}}, "never pays this reward"),
        ({}, {"env": {"gain": GAIN}, "group": False, "block": "condition"}, "name it with `group`"),
    ],
)
def test_a_group_that_cannot_be_compared_is_named(change, keywords, message):
    with pytest.raises(ValueError, match=message):
        wg.read_trials(two_conditions().assign(**change), **{"group": "condition"} | keywords)
