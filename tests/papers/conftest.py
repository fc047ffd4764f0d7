import pytest


@pytest.fixture
def brief_belavkin(monkeypatch):
    """Leave out the study's figures, and the extra runs behind the error of a return, which it never reports."""
    monkeypatch.setattr("wishful_gym.papers.belavkin2005.study._figures", lambda _: {})
    monkeypatch.setattr("wishful_gym.simulation.sampled.SPREAD_STEPS", 0)
