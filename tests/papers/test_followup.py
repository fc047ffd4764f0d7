from types import SimpleNamespace

import gymnasium as gym
import pandas as pd
import pytest

import wishful_gym as wg
from wishful_gym.papers.followup.findings import effect


def test_a_conclusion_follows_its_interval():
    cases = {(0.1, 0.3): "gains", (-0.3, -0.1): "loses", (-0.1, 0.3): "makes no clear difference"}
    for (low, high), words in cases.items():
        assert effect(SimpleNamespace(gain=(low + high) / 2, gain_low=low, gain_high=high)).startswith(words)


@pytest.mark.slow
def test_the_quick_study_writes_what_it_found(tmp_path):
    found = wg.reproduce("followup", out=tmp_path / "study", quick=True)
    report = (tmp_path / "study/report.html").read_text(encoding="utf-8")
    assert found["question"].nunique() == 8 and all(question in report for question in found["question"])
    rows = pd.read_csv(tmp_path / "study/frontier.csv").set_index(["world", "planner", "horizon", "effort", "bias"])
    assert abs(rows.loc[("the paper's market", "SparseSampling", 2, 1, 0), "share"] - 0.0494) < 0.002
    shallow = rows.loc["sampled markets", "SparseSampling", 2, 1, 1]
    assert shallow["gain_low"] < 0.06 < shallow["gain_high"] and shallow["gain_low"] > 0

    leaf = pd.read_csv(tmp_path / "study/leaf.csv").set_index(["world", "rival", "planner", "horizon", "effort"])
    assert leaf.loc[("sampled markets", "bias 1", "TreeSearch", 5, 32), "gain_high"] < 0
    jobs = gym.make("JobMarket-v0")
    realist, optimist = (
        wg.expected_return(wg.agents.Planner(jobs, horizon=2, replan="receding", slip=0.05, **keywords), jobs)
        for keywords in ({"leaf": "stay"}, {"bias": 1})
    )
    gain = leaf.loc[("the paper's market", "bias 1", "Planner", 2, 0), "gain"]
    assert gain == pytest.approx((realist - optimist) / 40) and gain < 0


@pytest.mark.slow
def test_a_wishful_world_makes_a_network_an_optimist(tmp_path, monkeypatch):
    monkeypatch.setattr("wishful_gym.benchmarking.running.QUICK_STEPS", 62_000)
    monkeypatch.setattr("wishful_gym.papers.followup.deep_rl.QUICK_DISCOUNTS", (0.6,))
    found = wg.reproduce("followup_deep_rl", out=tmp_path, quick=True)
    table = pd.read_csv(tmp_path / "deep_rl.csv").set_index(["discount", "tilt"])
    assert table.loc[(0.6, 1), "gain"] > 0 == table.loc[(0.6, 0), "gain"]
    assert table.loc[(0.6, 1), "fitted_optimism"] > table.loc[(0.6, 0), "fitted_optimism"]
    assert found["finding"][0] in (tmp_path / "report.html").read_text()
