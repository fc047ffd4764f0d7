import gymnasium as gym
import numpy as np
import pytest
from plain import random_tables
from scipy import sparse

import wishful_gym as wg

P, R = random_tables(0)


def changed(array, index, value):
    copy = array.copy()
    copy[index] = value
    return copy


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"transitions": changed(P, (2, 1), 0.99 * P[2, 1])}, r"row 2 for action 1 sums to 0.99, not 1"),
        ({"transitions": changed(P, (2, 1), 0)}, "sums to 0, not 1"),
        ({"transitions": changed(P, (1, 0), [1.5, -0.5, 0, 0])}, "negative probability, -0.5"),
        ({"transitions": changed(P, (0, 1, 2), np.nan)}, r"transitions\[0, 1, 2\] is NaN"),
        ({"rewards": changed(R, (3, 0), np.inf)}, r"rewards\[3, 0\] is inf"),
        ({"transitions": P[:, :, :3]}, "must have shape"),
        ({"transitions": [[1], [1, 2]]}, "rows of equal length"),
        ({"transitions": "abc"}, "array of numbers"),
        ({"rewards": R.T}, "rewards must have shape"),
        ({"steps": 0}, "steps must be at least 1"),
        ({"steps": 2.5}, "whole number"),
        ({"start": 4}, "start must be at most 3"),
        ({"start": [0.5, 0.4, 0, 0]}, "start sums to 0.9"),
        ({"start": "unifrom"}, "did you mean 'uniform'"),
        ({"terminal": [7]}, "terminal state must be at most 3"),
        ({"terminal": [0, 0, 0, 1]}, "True and False"),
        ({"salaries": [1, 2, -3, 4]}, "negative"),
        ({"state_names": ["a", "a", "b", "c"]}, "4 different names"),
        ({"transitions": sparse.csr_array(np.ones((5, 4)) / 4)}, r"states \* actions"),
    ],
)
def test_bad_input_is_named(keywords, message):
    with pytest.raises((ValueError, TypeError), match=message):
        wg.MDP(**{"transitions": P, "rewards": R, "steps": 3} | keywords)


def test_tables_are_copied_and_read_only():
    transitions, rewards = P.copy(), R.copy()
    mdp = wg.MDP(transitions, rewards, steps=3)
    transitions[:], rewards[:] = 0, 0
    np.testing.assert_allclose(mdp.transitions, P)
    np.testing.assert_array_equal(mdp.rewards, R)
    for table in (mdp.transitions, mdp.rewards, mdp.start):
        with pytest.raises(ValueError, match="read-only"):
            table[0] = 1


@pytest.mark.parametrize("by_outcome", [False, True])
@pytest.mark.parametrize(
    "form",
    [
        lambda table: sparse.csr_matrix(table.reshape(-1, 4)),
        lambda table: [sparse.csc_array(table[:, action]) for action in range(3)],
        sparse.coo_array,
    ],
)
def test_sparse_forms_equal_the_dense_one(form, by_outcome):
    transitions, rewards = random_tables(1, by_outcome=by_outcome)
    dense = wg.MDP(transitions, rewards, steps=5, terminal=[2])
    thin = wg.MDP(form(transitions), form(rewards) if by_outcome else rewards, steps=5, terminal=[2])
    np.testing.assert_allclose(thin.transitions, dense.transitions)
    np.testing.assert_allclose(wg.solve(thin).values, wg.solve(dense).values)


def test_a_batch_holds_its_members():
    transitions, rewards = random_tables(2, batch=(3,))
    batch = wg.MDP(transitions, rewards, steps=3)
    assert len(batch) == len(list(batch)) == 3
    np.testing.assert_allclose(batch[-1].transitions, transitions[2])
    np.testing.assert_allclose(batch.rewards, rewards)


def test_terminal_rows_are_ignored():
    mdp = wg.MDP([[[0, 1]], [[0, 0]]], [[-1], [99]], steps=10, terminal=[1])
    assert wg.solve(mdp).start_value == -1
    assert mdp.reward_values.tolist() == [-1]


def test_a_damaged_table_never_reaches_compiled_code():
    content = wg.MDP(P, R, steps=3).to_dict()
    for name, damage in [
        ("successors", lambda it: it + 1),
        ("starts", lambda it: it[::-1]),
        ("rewards", lambda it: it[1:]),
    ]:
        with pytest.raises(ValueError, match=r"outside|do not fit"):
            wg.MDP.from_dict(content | {"outcomes": content["outcomes"] | {name: damage(content["outcomes"][name])}})


@pytest.mark.parametrize(
    "build",
    [
        lambda: wg.MDP(np.broadcast_to(1e-5, (10**5, 4, 10**5)), np.zeros((10**5, 4)), steps=1),
        lambda: wg.solve(wg.MDP(sparse.eye_array(10**5), np.zeros((10**5, 1)), steps=10**6)),
        lambda: wg.sample_job_markets(10**9),
        lambda: gym.make_vec("JobMarket-v0", 10**9),
    ],
)
def test_too_large_is_refused_with_its_size(build):
    with pytest.raises(ValueError, match=r"would need [\d,.]+ GB of memory, over the limit of 4 GB"):
        build()


def test_terminal_states_by_name_and_nothing_changes_afterwards():
    mdp = wg.MDP(np.full((2, 1, 2), 0.5), [[1], [1]], steps=2, state_names=["on", "off"], terminal={"off"})
    assert mdp.terminal.tolist() == [False, True]
    with pytest.raises(AttributeError, match="cannot change"):
        mdp.steps = 3
    with pytest.raises(ValueError, match="read-only"):
        wg.agents.Planner(mdp).policy.choices[:] = 0
