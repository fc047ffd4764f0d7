"""What the ecosystem expects of every registered world."""

import copy
import inspect
import json
import pickle

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from plain import python
from stable_baselines3.common.env_checker import check_env as check_for_sb3

import wishful_gym as wg


def play(env, count, seed=None):
    """Return what `count` steps yield, across episodes."""
    if seed is not None:
        env.reset(seed=seed)
    seen = []
    for t in range(count):
        seen.append(env.step((t // 2 + 1) % env.action_space.n))
        if seen[-1][2] or seen[-1][3]:
            env.reset()
    return seen


@pytest.mark.filterwarnings("error")
def test_checkers_pass(env_id):
    check_env(gym.make(env_id).unwrapped)
    check_for_sb3(gym.make(env_id))


def test_an_episode_has_its_length_types_and_fresh_outputs(env_id):
    env = gym.make(env_id)
    steps = env.unwrapped.world.layout.steps
    _, first_info = env.reset(seed=0)
    kept, copies = [], []
    for _ in range(steps):
        kept.append(env.step(env.action_space.n - 1))
        copies.append(copy.deepcopy(kept[-1]))
    np.testing.assert_equal(kept, copies)
    for observation, reward, terminated, truncated, info in kept:
        assert observation in env.observation_space
        assert (type(reward), type(terminated), type(truncated)) == (float, bool, bool)
        assert {key: type(value) for key, value in info.items()} == dict.fromkeys(first_info, float)
    assert len({id(step[4]) for step in kept}) == steps
    assert [step[2] + step[3] for step in kept] == [0] * (steps - 1) + [1]
    assert kept[-1][2] == bool(env.unwrapped.world.layout.clock)
    with pytest.raises(gym.error.ResetNeeded, match="after the episode ended"):
        env.step(0)


@pytest.mark.parametrize("action", [-1, 99, 0.0, "0", None, [0], np.array([0])])
def test_a_bad_action_is_refused_and_changes_nothing(env_id, action):
    env, other = gym.make(env_id), gym.make(env_id)
    with pytest.raises(gym.error.ResetNeeded, match="before reset"):
        env.step(0)
    env.reset(seed=0)
    with pytest.raises(ValueError, match="is not a whole number from 0 to"):
        env.step(action)
    np.testing.assert_equal(play(env, 30), play(other, 30, seed=0))


def test_numpy_actions_are_accepted(env_id):
    results = []
    for action in (1, np.int8(1), np.array(1)):
        env = gym.make(env_id)
        env.reset(seed=0)
        results.append(env.step(action))
    np.testing.assert_equal(results[1:], results[:2])


def test_the_seed_decides_and_the_global_generator_is_left_alone(env_id):
    before, env = np.random.get_state()[1].copy(), gym.make(env_id)  # noqa: NPY002
    first = play(env, 300, seed=1)
    assert str(play(env, 300, seed=2)) != str(first) == str(play(env, 300, seed=1))
    np.testing.assert_array_equal(np.random.get_state()[1], before)  # noqa: NPY002


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
def test_a_copy_has_the_same_future(env_id, clone):
    env = gym.make(env_id)
    play(env, 7, seed=0)
    twin = clone(env)
    np.testing.assert_equal(play(env, 600), play(twin, 600))


def test_the_spec_is_plain_and_the_docstring_names_every_keyword(env_id):
    env = gym.make(env_id)
    assert json.loads(env.spec.to_json())["max_episode_steps"] is None
    for keyword in inspect.signature(type(env)).parameters.keys() - {"render_mode"}:
        assert f"`{keyword}`" in type(env).__doc__


def test_rendering_follows_the_episode_and_leaves_it_alone(env_id):
    for mode in ("ansi", "rgb_array"):
        env = gym.make(env_id, render_mode=mode)
        env.reset(seed=0)
        before = env.render()
        np.testing.assert_equal(play(env, 55), play(gym.make(env_id), 55, seed=0))
        after = env.render()
        assert np.shape(before) == np.shape(after)
        assert not np.array_equal(before, after)


def test_record_video(tmp_path):
    env = gym.wrappers.RecordVideo(gym.make("JobMarket-v0", years=5, render_mode="rgb_array"), str(tmp_path / "v"))
    play(env, 5, seed=0)
    env.close()
    assert next(tmp_path.glob("v/*.mp4")).stat().st_size > 1000


def test_a_fresh_process_steps_without_loading_anything_heavy():
    code = f"""
import sys, gymnasium as gym
for name in {list(wg.WORLDS)}:
    env = gym.make("wishful_gym:" + name, render_mode="rgb_array")
    env.reset(), env.step(0)
print(sorted(sys.modules.keys() & {{"numba", "pandas", "matplotlib", "torch", "scipy", "PIL"}}))
"""
    assert python(code).strip() == "[]"
