import runpy

import gymnasium as gym
import numpy as np
import pytest
from plain import ROOT

import wishful_gym as wg


def test_the_zoos_ppo_is_near_the_optimum():
    env = gym.make("JobMarket-v0", reward_unit="dollars")
    values = [wg.expected_return(wg.zoo.load("ppo", env, training=training), env) for training in range(5)]
    assert np.median(values) >= 0.95 * 4_593_334
    assert len(set(values)) == 5
    assert wg.zoo.settings("ppo", "JobMarket-v0")["total_timesteps"] <= 5_000_000


def test_a_policy_is_not_handed_out_for_another_world():
    for env in (gym.make("JobMarket-v0", salaries=[5, 4, 3, 2, 1]), gym.make("RewardWorld-v0", rate=0.5)):
        with pytest.raises(ValueError, match="no policy for this env"):
            wg.zoo.load("ppo", env)


def test_the_leaderboard_is_current():
    table = runpy.run_path(str(ROOT / "agents/leaderboard.py"))["leaderboard"]()
    assert table in (ROOT / "agents/README.md").read_text(encoding="utf-8")


def test_a_time_limit_leaves_a_policys_first_years():
    whole, short = (wg.zoo.load("ppo", gym.make("JobMarket-v0", max_episode_steps=it)) for it in (None, 7))
    np.testing.assert_array_equal(short.table(), whole.table()[:7])
