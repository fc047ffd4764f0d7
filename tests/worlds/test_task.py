"""A user's own world, through every way of stepping it."""

import copy
import pickle

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from own_worlds import Pairs, Regretful, Reversal
from plain import assert_mean, random_tables
from sb3_contrib import MaskablePPO
from stable_baselines3 import PPO

import wishful_gym as wg
from wishful_gym.agents import FixedPolicy, Planner, UniformRandom, constant, feature, parameter, table
from wishful_gym.studies.play import play


def make(task, **keywords):
    wg.register("Mine-v0", task)
    return gym.make("Mine-v0", **keywords)


class Drawn(wg.Task):
    """A random MDP, with a hidden bonus that is the same all through an episode and has mean 0."""

    states: int = parameter(3, 2, whole=True)
    actions: int = parameter(2, 1, whole=True)
    which: int = parameter(0, 0, whole=True)
    steps = 6
    odds: np.ndarray = constant()
    pay: np.ndarray = constant()
    bonus: np.ndarray = table(1)

    def prepare(self):
        self.odds, self.pay = random_tables(self.which, self.states, self.actions)

    def begin(self, rng):
        self.bonus[0] = rng.normal(scale=0.5)
        return rng.integers(1, self.states)

    def move(self, state, action, rng):
        chance, after = rng.random(), 0
        while chance >= self.odds[state, action, after] and after < self.states - 1:
            chance, after = chance - self.odds[state, action, after], after + 1
        return after, self.pay[state, action] + self.bonus[0], after == 0


@settings(max_examples=12)
@given(st.integers(0, 10**6), st.integers(2, 5), st.integers(1, 4))
@pytest.mark.slow
def test_every_engine_gives_a_random_task_its_exact_return(which, states, actions):
    keywords = {"which": which, "states": states, "actions": actions}
    env, (odds, pay) = make(Drawn, **keywords), random_tables(which, states, actions)
    choices, values = np.random.default_rng(which).integers(actions, size=states), np.zeros(states)
    for _ in range(6):
        values = (pay + odds @ values)[np.arange(states), choices] * (np.arange(states) > 0)

    result = wg.simulate(FixedPolicy(env, choices), env, runs=20_000)
    assert result.compiled
    assert_mean(result.returns, values[1:].mean())

    envs = gym.make_vec("Mine-v0", 20_000, **keywords)
    (observations, _), returns, under_way = envs.reset(seed=which), 0, True
    for _ in range(6):
        observations, rewards, terminated, _, _ = envs.step(choices[observations])
        returns, under_way = returns + under_way * rewards, under_way & ~terminated
    assert_mean(returns, values[1:].mean())

    returns = np.zeros(2000)
    for run in range(len(returns)):
        state, ended = env.reset(seed=which if run == 0 else None)[0], False
        while not ended:
            state, reward, terminated, truncated, _ = env.step(choices[state])
            returns[run], ended = returns[run] + reward, terminated or truncated
    assert_mean(returns, values[1:].mean())


def test_features_travel_in_the_observation_and_feedback_in_info():
    env = gym.make("Reversal-v0")
    observation, info = env.reset(seed=0)
    assert observation.tolist() == [1, 1, 1]
    assert (info["paid"].tolist(), info["paid_mask"].tolist()) == ([0, 0], [False, False])
    for _ in range(20):
        after, reward, _, _, info = env.step(1)
        assert reward == info["paid"][1] in (0, observation[2])
        assert after[1:].tolist() == env.task.prize.tolist()
        observation = after


@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
@pytest.mark.slow
def test_a_vector_env_has_the_observations_and_info_of_single_ones(mode):
    ours = gym.make_vec("Pairs-v0", 3, autoreset_mode=mode, max_episode_steps=4)
    theirs = gym.make_vec("Pairs-v0", 3, "sync", {"autoreset_mode": mode}, max_episode_steps=4)

    def forms(info):
        return {key: forms(it) if isinstance(it, dict) else (it.shape, it.dtype) for key, it in info.items()}

    assert forms(ours.reset(seed=0)[1]) == forms(theirs.reset(seed=0)[1])
    for _ in range(9):
        actions = ours.action_masks().argmax(axis=1)
        observations, rewards, _, _, info = ours.step(actions)
        assert forms(info) == forms(theirs.step(actions)[4])
        assert observations in ours.observation_space
        np.testing.assert_array_equal(observations[:, 1:], info["action_mask"])
        np.testing.assert_array_equal(info.get("final_info", info)["outcome"].sum(axis=1), rewards)


def test_an_action_that_is_not_on_offer_pays_and_reveals_nothing():
    env = gym.make("Pairs-v0")
    observation, info = env.reset(seed=0)
    assert info["action_mask"].tolist() == env.action_masks().tolist() == observation[1:].tolist()
    after, reward, _, _, info = env.step(int(env.action_masks().argmin()))
    assert (after.tolist(), reward, info["outcome_mask"].any()) == (observation.tolist(), 0, False)


@pytest.mark.slow
def test_deep_rl_trains_on_the_id_and_a_masked_model_keeps_to_the_offer():
    PPO("MlpPolicy", "Reversal-v0", n_steps=64, n_epochs=1).learn(64)
    model = MaskablePPO("MlpPolicy", wg.make_sb3_vec_env("Pairs-v0", 4), n_steps=16, n_epochs=1).learn(64)
    steps = wg.simulate(model, gym.make("Pairs-v0"), runs=5, record=True).recorded
    assert np.take_along_axis(steps["offered"], steps["action"][..., None], axis=-1).all()


@pytest.mark.slow
def test_what_a_step_draws_does_not_shift_the_luck_of_later_steps():
    class Wasteful(wg.Task):
        states, actions, steps = 1, 2, 30

        def move(self, state, action, rng):
            reward = rng.random()
            for _ in range(5 * action):
                rng.normal()
            return 0, reward, False

    env = make(Wasteful)
    first, second = (wg.simulate(FixedPolicy(env, [action]), env, runs=9).returns for action in (0, 1))
    np.testing.assert_array_equal(first, second)
    assert len(set(first.flat)) == 9


class Faulty(wg.Task):
    """From step `late` on, it gives the `state` or the `reward`, and offers `offer` actions."""

    states, actions, steps = 2, 2, 700
    late: int = parameter(0, 0, whole=True)
    state: float = 0.0
    reward: float = 0.0
    offer: int = parameter(2, 0, whole=True)
    t: np.ndarray = table(1)
    offered: np.ndarray = feature("actions")

    def move(self, state, action, rng):
        self.t[0] += 1
        if self.t[0] <= self.late:
            return 0.0, 0.0, False
        self.offered[self.offer :] = 0
        return self.state, self.reward * np.inf if self.reward else 0.0, False


@pytest.mark.parametrize("late", [0, 600])  # the second is past any trial in plain Python
@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"state": 2.0}, "the state 2.0"),
        ({"state": -1.0}, "the state -1.0"),
        ({"state": 0.5}, "the state 0.5"),
        ({"reward": 1.0}, "the reward inf"),
        ({"offer": 0}, r"no action on offer: `offered` is \[0.0, 0.0\]"),
    ],
)
@pytest.mark.slow
def test_a_bad_outcome_names_the_class_the_method_and_the_value(late, keywords, message):
    env = make(Faulty, late=late, **keywords)

    def step_through(envs, action):
        envs.reset()
        for _ in range(700):
            envs.step(action)

    for run in (
        lambda: step_through(env, 0),
        lambda: step_through(gym.make_vec("Mine-v0", 2, late=late, **keywords), [0, 0]),
        lambda: wg.simulate(UniformRandom(env), env, runs=2),
    ):
        with pytest.raises(ValueError, match=f"Faulty.move .*{message}"):
            run()


@pytest.mark.parametrize(
    ("first", "outcome", "message"),
    [
        (None, (0, 0, False), "begin returned the state None"),
        (0, (0, np.nan, False), "move returned the reward nan"),
        (0, (0, None, False), "move returned the reward None"),
        (0, (0, 1.0), r"move returned \(0, 1.0\), not the next state"),
        (0, None, "move returned None"),
        (0, 0, "move returned 0"),
        (0, ("left", 0, False), "move returned the state 'left'"),
        (0, (np.nan, 0, False), "move returned the state nan"),
    ],
)
@pytest.mark.slow
def test_other_mistakes_are_named_too(first, outcome, message):
    class Careless(wg.Task):
        states, actions, steps = 1, 1, 3

        def begin(self, rng):
            return first

        def move(self, state, action, rng):
            return outcome

    env = make(Careless)
    for run in (lambda: (env.reset(), env.step(0)), lambda: wg.simulate(UniformRandom(env), env)):
        with pytest.raises(ValueError, match=f"Careless.{message}"):
            run()


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ({"states": 1, "steps": 3}, "how many actions"),
        ({"states": 0, "actions": 1, "steps": 3}, "states must be at least 1"),
        ({"states": 1, "actions": 2, "steps": 3, "offered": table(2)}, "offered is reserved"),
        ({"states": 1, "actions": 2, "steps": 3, "reward": feature(1)}, "a trial file's own column"),
        ({"states": 1, "actions": 2, "steps": 3, "cue": feature("arms")}, "the axis 'arms'"),
    ],
)
def test_a_bad_declaration_is_named(body, message):
    with pytest.raises((TypeError, ValueError), match=message):
        make(type("Careless", (wg.Task,), body))


@pytest.mark.slow
def test_a_fraction_in_a_table_is_kept_by_every_engine():
    class Growing(wg.Task):
        states, actions, steps = 1, 1, 100
        crop: np.ndarray = table(1)

        def move(self, state, action, rng):
            self.crop[0] += 0.05
            reward = self.crop[0]
            self.crop[0] = 0
            return 0, reward, False

    env, envs = make(Growing), gym.make_vec("Mine-v0", 2)
    env.reset(), envs.reset()
    totals = [sum(env.step(0)[1] for _ in range(100)), sum(envs.step([0, 0])[1][0] for _ in range(100))]
    assert [*totals, wg.simulate(UniformRandom(env), env).mean] == pytest.approx([5, 5, 5])


@pytest.mark.slow
def test_a_task_that_cannot_be_compiled_runs_everywhere_as_python(caplog):
    class Deck(wg.Task):
        states, actions, steps = 1, 1, 3

        def begin(self, rng):
            self.cards = {"left": [1, 2, 4]}
            return 0

        def move(self, state, action, rng):
            return 0, self.cards["left"].pop(rng.integers(len(self.cards["left"]))), False

    env, envs = make(Deck), gym.make_vec("Mine-v0", 20)
    result = wg.simulate(UniformRandom(env), env, runs=5)
    assert (result.compiled, result.mean) == (False, 7)
    envs.reset(seed=0)
    first = envs.step(np.zeros(20, int))[1]
    envs.reset(options={"reset_mask": np.arange(20) == 0})
    envs = copy.deepcopy(envs)
    rest = sum(envs.step(np.zeros(20, int))[1] for _ in range(2))
    assert (set(first), set((first + rest)[1:])) == ({1, 2, 4}, {7})
    assert "Deck runs as plain Python, since Numba cannot compile it" in caplog.text


@pytest.mark.slow
def test_setting_a_parameter_on_the_env_takes_effect_or_is_refused():
    env = gym.wrappers.RecordEpisodeStatistics(gym.make("RewardWorld-v0", size=1, rate=0))
    env.reset(seed=0)
    env.set_wrapper_attr("rate", 1.0)
    assert env.step(0)[1] == env.unwrapped.rate == gym.make(env.unwrapped.spec).unwrapped.rate == 1
    assert wg.simulate(UniformRandom(env), env, runs=2).mean == 1000

    jobs = gym.make("JobMarket-v0", start="waiter", render_mode="ansi")
    jobs.salaries = [1, 2, 3, 4, 5]
    jobs.reset()
    assert jobs.step(0)[4] == {"earned": 2}
    assert "$2" in jobs.render()
    with pytest.raises(ValueError, match="read-only"):
        jobs.salaries[0] = 9
    with pytest.raises(AttributeError, match="would change the env's spaces"):
        jobs.years = 9
    with pytest.raises(AttributeError, match="cannot be set"):
        gym.make("SampledJobMarket-v0").salaries = [1, 2, 3, 4, 5]
    with pytest.raises(AttributeError, match="Set it on the env"):
        jobs.task.years = 9
    with pytest.raises(ValueError, match="at most 1"):
        env.unwrapped.rate = 2


@pytest.mark.slow
def test_setting_a_parameter_on_many_envs_takes_effect():
    envs, for_sb3 = gym.make_vec("RewardWorld-v0", 2, size=1, rate=0), wg.make_sb3_vec_env("RewardWorld-v0", 2, size=1)
    envs.reset(), for_sb3.reset()
    envs.rate = 1.0
    for_sb3.set_attr("rate", 1.0)
    assert envs.step([0, 0])[1].tolist() == for_sb3.step(np.zeros(2, int))[1].tolist() == [1, 1]


@pytest.mark.slow
def test_a_published_mdp_serves_planners_but_not_a_subclass_with_other_rules():
    class Coin(wg.Task):
        states, actions, steps = 1, 2, 10

        def move(self, state, action, rng):
            return 0, action + rng.normal(), False

        def as_mdp(self):
            return wg.MDP([[[1], [1]]], [[0, 1]], steps=self.steps)

    class Taxed(Coin):
        def move(self, state, action, rng):
            return 0, -1.0 * action, False

    env = make(Coin)
    assert wg.expected_return(Planner(env), env) == 10
    assert wg.simulate(Planner(env), env, runs=4000).standard_error == pytest.approx(np.sqrt(10 / 4000), rel=0.1)
    with pytest.raises(ValueError, match="Taxed changes the rules, but not `as_mdp`"):
        Planner(make(Taxed))


def test_a_users_env_survives_pickling():
    env = gym.make("Reversal-v0")
    env.reset(seed=0), env.step(0)
    twin = pickle.loads(pickle.dumps(env))
    np.testing.assert_equal([twin.step(1) for _ in range(9)], [env.step(1) for _ in range(9)])


@pytest.mark.slow
def test_a_person_plays_a_task_and_is_fitted(tmp_path):
    shown = []
    play("Reversal-v0(steps=5)", tmp_path / "me.csv", "me", 1, 0, lambda _: "1", shown.append)
    assert "Option A:\n    Prize: 1\nOption B:\n    Prize: 1" in shown[1]
    assert wg.fit(tmp_path / "me.csv", Regretful, env=gym.make("Reversal-v0", steps=5)).table["trials"].item() == 5

    asked = []
    play("Pairs-v0", tmp_path / "pairs.csv", "me", 1, 0, lambda menu: asked.append(menu) or menu[1], shown.append)
    assert {menu.count("Option") for menu in asked} == {2}
    assert (Pairs.steps, Reversal.steps) == (len(asked), 200)


@pytest.mark.slow
def test_a_sweep_with_logs_takes_a_learner_that_chooses_by_features(tmp_path):
    table = wg.sweep(worlds="Reversal-v0", agents=[Regretful], runs=20, out=tmp_path / "out")
    assert table["return"].item() > 100
