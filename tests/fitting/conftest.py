import pytest


@pytest.fixture
def short_warm_up(monkeypatch):
    """For fits that need not converge, where the full warm-up would take most of the time.

    A warm-up only tunes the proposals, so the chains draw from the same posterior after a short one.
    """
    monkeypatch.setattr("wishful_gym.fitting.bayes.convergence.WARM_UP", (10, 10))
