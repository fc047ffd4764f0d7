import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from plain import random_tables

import wishful_gym as wg
from wishful_gym.mdp import sampling


@given(st.integers(0, 10**6), st.integers(1, 40))
def test_a_chance_picks_what_a_search_of_the_row_would(seed, states):
    transitions, rewards = random_tables(seed, states, 2, batch=(2,), by_outcome=True)
    tables = sampling.tables(wg.MDP(transitions * (1 - 1e-7), rewards, steps=1))
    tables = (tables[0], tables[1].view(np.recarray), *tables[2:])  # fields as attributes, as Numba has them
    rng = np.random.default_rng(seed)
    for chance in [0.0, np.nextafter(1, 0), *rng.random(20)]:
        model, state, action = rng.integers([2, states, 2])
        row = transitions[model, state, action]
        after, reward, _, _ = sampling.move(tables, model, None, state, action, chance)
        assert after == min(np.searchsorted(row.cumsum(), chance, "right"), np.flatnonzero(row)[-1])
        assert reward == rewards[model, state, action, after]
