"""Observations for networks: float32, with every known range mapped onto -1 to 1."""

from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pytest
from plain import episode

import wishful_gym as wg
from wishful_gym.agents import JobSeeker, Planner, ProspectTheory, feature


class Gauge(wg.Task):
    states, actions, steps, top = 1, 2, 5, 30
    level: np.ndarray = feature(low=10, high="top")
    unbounded: np.ndarray = feature()

    def begin(self, rng):
        self.level[0], self.unbounded[0] = 15, 1234
        return 0

    def move(self, state, action, rng):
        self.level[0] += 5
        return 0, 7.0, False


def test_each_range_is_mapped_onto_minus_one_to_one(env_id):
    plain, scaled = (gym.make(env_id, last_step=True, scaled=it) for it in (False, True))
    space = scaled.observation_space
    assert space.dtype == np.float32 and (space.low == -1).all() and (space.high == 1).all()
    pairs = [[env.reset(seed=0)[0] for env in (plain, scaled)]]
    pairs += [[env.step(t % 2)[0] for env in (plain, scaled)] for t in range(12)]
    raw, seen = np.swapaxes(pairs, 0, 1)
    assert all(observation in space for _, observation in pairs)
    for column in np.flatnonzero(np.ptp(raw, axis=0)):
        assert np.corrcoef(raw[:, column], seen[:, column])[0, 1] == pytest.approx(1)


def test_a_feature_is_scaled_only_if_it_declares_its_range(registry):
    wg.register("Gauge-v0", Gauge)
    env = gym.make("Gauge-v0", scaled=True, last_step=True)
    assert env.reset()[0].tolist() == [1, -0.5, 1234, -1, -1, 0]
    assert env.step(1)[0].tolist() == [1, 0, 1234, -1, 1, 7]
    assert env.observation_space.high.tolist() == [1, 1, np.inf, 1, 1, np.inf]
    with pytest.raises(AssertionError, match=r"`level` is \[35.\], with the bounds 10 and 30"):
        wg.check_world(Gauge)


def test_the_clock_runs_from_minus_one_to_one():
    env = gym.make("JobMarket-v0", scaled=True, years=4)
    assert [env.reset()[0][-1], *(env.step(0)[0][-1] for _ in range(4))] == [-1, -0.5, 0, 0.5, 1]


@pytest.mark.parametrize(
    ("env_id", "kind"),
    [("JobMarket-v0", Planner), ("Gambles-v0", ProspectTheory), ("DescribedJobMarket-v0", JobSeeker)],
)
@pytest.mark.slow
def test_our_agents_choose_alike_in_a_scaled_world(env_id, kind, tmp_path):
    plain, scaled = gym.make(env_id), gym.make(env_id, scaled=True)
    kind(scaled, seed=0).save(tmp_path / "agent")
    assert episode(plain, kind(plain, seed=0), 1) == episode(scaled, kind.load(tmp_path / "agent", scaled), 1)
    with pytest.raises(ValueError, match="built for an env with scaled=False"):
        wg.simulate(kind(plain), scaled)


def test_a_policy_of_scaled_observations_is_scored_exactly():
    plain, scaled = gym.make("JobMarket-v0"), gym.make("JobMarket-v0", scaled=True, last_step=True)
    raw = wg.as_policy(lambda seen: np.eye(2)[1 * ((seen[:, 0] < 3) & (seen[:, 1] < 30))], plain)
    same = wg.as_policy(lambda seen: np.eye(2)[1 * ((seen[:, :3].max(axis=1) > 0) & (seen[:, -1] < 0.49))], scaled)
    assert wg.expected_return(same, scaled) == pytest.approx(wg.expected_return(raw, plain))


@pytest.mark.slow
def test_a_scaled_world_keeps_the_contracts():
    assert "the vector env agrees with the single env" in wg.check_world("Gambles-v0", scaled=True, last_step=True)


@pytest.mark.parametrize("trained_scaled", [True, False])
def test_a_model_is_refused_where_observations_are_scaled_otherwise(trained_scaled):
    own, other = (gym.make("Gambles-v0", steps=3, scaled=it) for it in (trained_scaled, not trained_scaled))
    model = SimpleNamespace(observation_space=own.observation_space, action_space=own.action_space)
    model.predict = lambda seen, **_: (np.zeros(len(seen), int), None)
    assert wg.simulate(model, own, runs=2).mean == 0
    with pytest.raises(ValueError, match="the `scaled` keyword"):
        wg.simulate(model, other, runs=2)
