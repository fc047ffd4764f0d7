"""What the ecosystem expects of every registered world."""

import copy
import inspect
import json

import gymnasium as gym
import numpy as np
import pytest
from own_worlds import Reversal
from plain import python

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
@pytest.mark.slow
def test_every_contract_is_kept(env_id):
    checked = wg.check_world(env_id)
    assert {"Stable-Baselines3's checker passes", "rewards are as declared"} < set(checked)
    assert ("its MDP agrees with its rules" in checked) == hasattr(gym.make(env_id).unwrapped, "mdp")


@pytest.mark.slow
def test_the_reward_world_keeps_them_when_it_shows_its_rewards():
    assert "its MDP agrees with its rules" in wg.check_world("RewardWorld-v0", observe="all", size=3, steps=30)


def test_an_episode_lasts_all_its_steps_and_terminates_only_on_a_clock(env_id):
    env = gym.make(env_id)
    layout = env.unwrapped.world.layout
    env.reset(seed=0)
    kept = [env.step(env.action_space.n - 1) for _ in range(layout.steps)]
    assert [step[2] + step[3] for step in kept] == [0] * (layout.steps - 1) + [1]
    assert kept[-1][2] == bool(layout.clock or "years_left" in layout.feature_entries)
    kind = np.ndarray if layout.feedback else float
    assert all(type(value) is kind for value in kept[-1][4].values())
    with pytest.raises(gym.error.ResetNeeded, match="after the episode ended"):
        env.step(0)


def test_a_refusal_says_what_is_wrong(env_id):
    env = gym.make(env_id)
    with pytest.raises(gym.error.ResetNeeded, match="before reset"):
        env.step(0)
    env.reset(seed=0)
    with pytest.raises(ValueError, match="is not a whole number from 0 to"):
        env.step(99)


def test_numpy_actions_are_accepted(env_id):
    results = []
    for action in (1, np.int8(1), np.array(1)):
        env = gym.make(env_id)
        env.reset(seed=0)
        results.append(env.step(action))
    np.testing.assert_equal(results[1:], results[:2])


def test_another_seed_gives_other_luck(env_id):
    env = gym.make(env_id)
    assert str(play(env, 300, seed=1)) != str(play(env, 300, seed=2))


def test_the_spec_is_plain_and_the_docstring_names_every_keyword(env_id):
    env = gym.make(env_id)
    assert json.loads(env.spec.to_json())["id"] == env_id and gym.spec(env_id).max_episode_steps is None
    for keyword in inspect.signature(type(env)).parameters.keys() - {"render_mode"}:
        assert f"`{keyword}`" in type(env).__doc__ or f"`{keyword}=True`" in wg.Task.__doc__


def test_rendering_follows_the_episode(env_id):
    for mode in ("ansi", "rgb_array"):
        env = gym.make(env_id, render_mode=mode)
        env.reset(seed=0)
        before = env.render()
        play(env, 55)
        assert not np.array_equal(before, env.render())


@pytest.mark.slow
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


def test_time_aware_observation_knows_the_length_of_an_episode(env_id):
    env = gym.wrappers.TimeAwareObservation(gym.make(env_id), normalize_time=True)
    env.reset(seed=0)
    assert env.step(0)[0][-1] == pytest.approx(1 / env.unwrapped.world.layout.steps)


def test_the_spec_follows_a_change_of_length():
    env = gym.make("Lottery-v0", steps=3)
    env.steps = 7
    assert (env.spec.max_episode_steps, env.spec.kwargs) == (7, {"steps": 7})


def test_a_registered_task_is_made_again_from_its_json(registry):
    wg.register("Reversal-v0", Reversal, last_step=True)
    for spec in (gym.spec("Reversal-v0"), gym.make("Reversal-v0").spec):
        again = gym.envs.registration.EnvSpec.from_json(spec.to_json())
        for env in (gym.make(again).unwrapped, gym.make_vec(again, 2).single):
            assert type(env.task) is Reversal and env.last_step


def test_a_first_frame_draws_no_empty_line(env_id, monkeypatch):
    """Pillow 13 refuses one."""
    lengths = []
    monkeypatch.setattr("PIL.ImageDraw.ImageDraw.line", lambda _, points, *__: lengths.append(len(points)))
    env = gym.make(env_id, render_mode="rgb_array")
    env.reset(seed=0)
    env.render()
    assert min(lengths) > 1


def test_copies_of_an_env_share_its_caches_and_nothing_else():
    env = gym.make("JobMarket-v0").unwrapped
    env.reset(seed=0)
    twin = copy.deepcopy(env)
    steps = [twin.step(1) for _ in range(20)]
    assert twin._observed is env._observed and twin._remembered is env._remembered
    expected = copy.deepcopy(steps)
    for observation, *_, info in steps:
        observation[:], info["earned"] = -1, -1
    np.testing.assert_equal([env.step(1) for _ in range(20)], expected)
