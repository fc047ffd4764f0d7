import numpy as np
import pytest
from scipy import stats

from wishful_gym import compiled


def draws(rng, count):
    return np.array(
        [[rng.random(), rng.normal(3.0, scale=2.0), rng.integers(-2, 5), rng.integers(3)] for _ in range(count)]
    )


@pytest.mark.parametrize("rng", [compiled.Stream([12345]), compiled.BufferedStream(np.random.default_rng(0))])
def test_draws_have_their_distributions_and_are_unrelated(rng):
    found = draws(rng, 60_000)
    assert stats.kstest(found[:, 0], "uniform").pvalue > 1e-4
    assert stats.kstest(found[:, 1], stats.norm(3, 2).cdf).pvalue > 1e-4
    for column, values in ((2, range(-2, 5)), (3, range(3))):
        labels, counts = np.unique(found[:, column], return_counts=True)
        assert labels.tolist() == list(values)
        assert stats.chisquare(counts).pvalue > 1e-4
    assert np.abs(np.corrcoef(found.T) - np.eye(4)).max() < 0.02


def test_normal_draws_have_the_right_tails():
    normals = np.abs(compiled.Stream([1]).normal(size=400_000))
    for edge in (2.5, 3.3, 3.7, 4.0):  # the ziggurat's own tail starts at 3.65
        assert stats.binomtest(int((normals > edge).sum()), len(normals), 2 * stats.norm.sf(edge)).pvalue > 1e-4


def test_the_draws_within_a_step_fill_a_cube_evenly():
    key, points = 7, []
    for _ in range(40_000):
        key = compiled.next_step(key)
        points.append(compiled.Stream([compiled.mix(key)]).random(4))
    assert stats.chisquare(np.histogramdd(np.array(points), bins=6, range=[(0, 1)] * 4)[0].ravel()).pvalue > 1e-4
