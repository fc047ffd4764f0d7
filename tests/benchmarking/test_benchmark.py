"""The benchmark from end to end, with small budgets."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from plain import assert_mean, scalars
from typer.testing import CliRunner

import wishful_gym as wg
from wishful_gym.benchmarking.suite import SUITE
from wishful_gym.cli import app
from wishful_gym.sweeps.sweep import SweepError

pytestmark = pytest.mark.slow

MINE = """
import numpy as np

class Policy:
    def predict(self, observations, state, episode_start, deterministic):
        assert observations.dtype == np.float32 and not deterministic
        return np.ones(len(observations), int), None

    def save(self, path):
        open(path + ".txt", "w").write("always 1")

def train(make_envs, steps, seed, failing=None):
    if seed == failing:
        raise ArithmeticError("<b>diverged</b>")
    envs = make_envs(20)
    envs.reset()
    for _ in range(steps // 20):
        envs.step(np.ones(20, int))
    return Policy()
"""
SMALL = {"tasks": "river", "steps": 2000, "seeds": 2}


def swimming():
    env = SUITE["river"].make()
    return SUITE["river"].score(wg.expected_return(wg.agents.FixedPolicy(env, [1, 1, 1, 1]), env))


def test_a_function_is_scored_as_its_policy_deserves(write):
    write({"mine.py": MINE})
    result = wg.benchmark("mine.py:train", tasks=["river", "gambles"], steps=20_000, seeds=4)
    river, gambles = (result.scores.query(f"task == '{it}'")["score"] for it in ("river", "gambles"))
    assert_mean(river, swimming())
    assert_mean(gambles, (256 * (25 - 12.5) / 2 / 40 - 20) / (41.5625 - 20))
    assert river.nunique() == 4
    assert result.summary["score"][0] == pytest.approx((river.mean() + gambles.mean()) / 2)
    assert result.skills["skill"].tolist() == ["patience", "risk"]
    assert type(result.policies["mine.py:train", "river", 3]).__name__ == "Policy"


def test_an_agent_that_is_given_the_model_is_marked_and_one_that_cannot_play_has_no_score():
    result = wg.benchmark(["Planner", "UniformRandom"], tasks=["job_market", "paired"], steps=100_000, seeds=2)
    planner, random = (result.scores[result.scores["agent"] == it] for it in ("Planner", "UniformRandom"))
    assert planner["score"].tolist() == pytest.approx([1, 1, np.nan, np.nan], abs=1e-5, nan_ok=True)
    assert "no exact model" in planner["note"].iloc[-1] and not result.failures
    assert random["score"].abs().max() < 0.05
    summary = result.summary.set_index("agent")
    assert summary["given_model"].to_dict() == {"UniformRandom": False, "Planner": True}
    assert np.isnan(summary.loc["Planner", "score"])


def test_a_learner_lives_through_the_budget_only_where_it_can_keep_what_it_learns():
    result = wg.benchmark("UCB", tasks=["river", "go_no_go"], steps=4800, seeds=1)
    assert result.policies["UCB", "river", 0].tries.sum() == 4800 + 20_000
    assert result.policies["UCB", "go_no_go", 0].tries.sum() == 0


def test_a_learners_temperature_follows_the_task_unless_it_is_given():
    agents = ["QLearning", "QLearning(temperature=3)"]
    result = wg.benchmark(agents, tasks=["two_step", "go_no_go"], steps=100, seeds=1)
    temperatures = [[result.policies[it, task, 0].temperature for task in ("two_step", "go_no_go")] for it in agents]
    assert temperatures[0][1] / temperatures[0][0] == pytest.approx(0.3 / 0.055) and temperatures[1] == [3, 3]


def test_a_failure_is_named_and_the_rest_is_kept(write):
    write({"mine.py": MINE})
    flags = ["benchmark", "--agent", "mine.py:train(failing=1)", "--task", "river", "--steps", "2000", "--out", "out"]
    done = CliRunner().invoke(app, [*flags, "--seeds", "3"])
    assert done.exit_code == 1 and "seed=1 in river: ArithmeticError" in done.output
    assert 'mine.py", line 14, in train' in done.output
    assert pd.read_csv("out/scores.csv")["score"].notna().tolist() == [True, False, True]
    assert pd.read_csv("out/summary.csv")["score"].isna().all()
    assert "&lt;b&gt;diverged" in Path("out/report.html").read_text()
    with pytest.raises(SweepError, match="diverged"):
        wg.benchmark("mine.py:train(failing=0)", tasks="river", steps=20, seeds=1)


def test_an_interrupted_run_resumes_with_its_profile_and_loads_no_model(write, monkeypatch):
    def stop(done):
        if done > 0.75:
            raise KeyboardInterrupt

    monkeypatch.setattr("wishful_gym.benchmarking.profiling.EPISODES", 8)
    monkeypatch.setattr("wishful_gym.benchmarking.profiling.LEAST_STEPS", 0)
    write({"mine.py": MINE})
    job = SMALL | {"agents": ["JobSeeker(bias=1)", "mine.py:train"], "tasks": "described_market"}
    with pytest.raises(KeyboardInterrupt):
        wg.benchmark(**job, out="out", progress=stop)
    with pytest.raises(ValueError, match="reuse=True"):
        wg.benchmark(**job, out="out")
    resumed, unbroken = wg.benchmark(**job, out="out", reuse=True), wg.benchmark(**job)
    pd.testing.assert_frame_equal(resumed.scores, unbroken.scores)
    pd.testing.assert_frame_equal(resumed.profile, unbroken.profile)
    assert resumed.profile["estimate"].notna().any()
    assert list(resumed.policies) == [("mine.py:train", "described_market", 1)]
    with pytest.raises(KeyError, match=r"load it yourself from out/models/mine.py_train_seed=0"):
        resumed.policies["mine.py:train", "described_market", 0]
    assert [path.read_text() for path in Path("out").glob("models/*/model.txt")] == ["always 1"] * 2
    assert json.loads(Path("out/spec.json").read_text())["spec"]["suite"] == 1
    with pytest.raises(FileExistsError, match="differ in steps"):
        wg.benchmark(**job | {"steps": 4000}, out="out")


def test_workers_give_the_same_scores_and_hand_back_what_they_trained(write):
    from stable_baselines3 import PPO

    write({"mine.py": MINE})
    job = SMALL | {"agents": ["ppo(n_envs=8, n_steps=100, batch_size=800)", "mine.py:train"], "tasks": "reward_world"}
    here, there = wg.benchmark(**job), wg.benchmark(**job, workers=1, out="out")
    pd.testing.assert_frame_equal(here.scores, there.scores)
    key = there.scores["agent"][0], "reward_world", 0
    model, saved = there.policies[key], PPO.load(there.policies.folders[key] / "model.zip")
    assert 2000 < model.num_timesteps <= 2100
    assert (model.policy.parameters_to_vector() == saved.policy.parameters_to_vector()).all()
    assert type(there.policies["mine.py:train", "reward_world", 1]).__name__ == "Policy"


def test_every_kind_of_agent_has_a_curve_in_a_sampled_world(write):
    write({"mine.py": MINE})
    agents = ["a2c(n_envs=10)", "mine.py:train", "UCB"]
    wg.benchmark(agents, tasks="changing_market", steps=4000, seeds=1, out="out")
    lengths = [len(scalars(it)[0]["eval/mean_reward"]) for it in sorted(Path("out/tensorboard").iterdir())]
    assert len(lengths) == 3 and lengths[0] > 3 and lengths[1] == 2 and lengths[2] > 3


@pytest.mark.parametrize(
    ("keywords", "cause"),
    [
        ({"tasks": "two step"}, "did you mean 'two_step'"),
        ({"agents": "ppo(total_timesteps=5)"}, "give steps"),
        ({"agents": ["UCB", "ucb"]}, "two agents are called UCB"),
        ({"agents": "Pavlovian", "tasks": "paired"}, "no agent can play .* two actions"),
        ({"steps": 0}, "steps must be at least 1"),
        ({"tasks": []}, "at least one task"),
    ],
)
def test_a_mistake_is_named(keywords, cause):
    with pytest.raises(ValueError, match=cause):
        wg.benchmark(**SMALL | {"agents": "UCB"} | keywords)


def test_a_subclass_gets_the_settings_that_it_leaves_alone_and_its_own_mistakes_are_failures():
    class Quick(wg.agents.QLearning):
        learning_rate = 0.9

    class Buggy(wg.agents.QLearning):
        def prepare(self):
            np.zeros(3) + np.zeros(4)

    result = wg.benchmark([Quick, Buggy], tasks="go_no_go", steps=100, seeds=1)
    quick = result.policies["Quick", "go_no_go", 0]
    assert (quick.learning_rate, quick.temperature) == (0.9, 0.3)
    assert list(result.failures) == ["Buggy seed=0 in go_no_go"] and "Buggy has no score in go_no_go" in str(result)


def test_a_cluster_gives_the_same_scores(write):
    from distributed import Client

    write({"mine.py": MINE})
    with Client(n_workers=1, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as client:
        there = wg.benchmark("mine.py:train", **SMALL, executor=client.get_executor(pure=False))
    pd.testing.assert_frame_equal(there.scores, wg.benchmark("mine.py:train", **SMALL).scores)


def test_an_agent_is_ranked_among_the_baselines_that_played_all_its_tasks():
    both, one = (wg.benchmark("UCB", tasks=it, steps=100, seeds=1).ranking for it in (["river", "gambles"], "gambles"))
    assert {"UCB", "PPO (baseline)"} < set(both["agent"])
    assert set(one["agent"]) - set(both["agent"]) == {"ProspectTheory (baseline)"}
