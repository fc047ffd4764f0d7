import runpy
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from coins import Coin, quiet_fit
from gauge import POPULATION, paired_power, two_phases
from plain import ROOT
from scipy import special, stats

import wishful_gym as wg
from wishful_gym.studies import power as module

PLANTED = {"heads": {"phase=after": (0.06, 0.1)}}
pytestmark = pytest.mark.slow


def test_the_test_is_the_paired_t_test_where_people_are_measured_exactly():
    table = two_phases(5000).simulate(Coin, participants=12, population=POPULATION, planted=PLANTED)
    x = special.ndtri(table.pivot_table("reward", "subject", "phase"))
    expected = stats.ttest_rel(x["before"], x["after"])
    (row,) = wg.two_stage_test(table, Coin, effects={"heads": "phase"}).itertuples()
    assert row.term == "phase[before - after]"
    assert row.p_value == pytest.approx(expected.pvalue, rel=0.05)
    assert (row.low, row.high) == pytest.approx(expected.confidence_interval(), abs=0.005)


def test_unequal_information_makes_no_false_effect():
    """A paired test of posterior means would find one nearly always."""
    blocks = [two_phases(tosses).blocks[number] for number, tosses in enumerate((4, 200))]
    table = wg.Study(blocks=blocks).simulate(Coin, participants=600, population={"heads": (0.7, 0.1)})
    (row,) = wg.two_stage_test(table, Coin, effects={"heads": "phase"}).itertuples()
    assert row.low < 0 < row.high and abs(row.change) < 0.025


def test_power_agrees_with_the_closed_form():
    table = wg.power(two_phases(), Coin, planted=PLANTED, population=POPULATION, participants=[25, 8], studies=60)
    assert table["participants"].tolist() == [8, 25]
    for row in table.itertuples():
        assert row.power_low < paired_power(0.06, 0.1, row.participants) < row.power_high < row.power_low + 0.25
        assert row.false_positives_low < 0.05 < row.false_positives_high
        assert row.false_positives == pytest.approx(0.05, abs=0.025)


def test_power_for_groups_agrees_with_the_two_sample_t_test():
    keys = {"planted": {"heads": {"diagnosis=ill": (-0.06, 0)}}, "covariates": {"diagnosis": ["ill", "well"]}}
    (row,) = wg.power(two_phases(200), Coin, **keys, population=POPULATION, participants=40, studies=60).itertuples()
    shift = 0.06 / np.sqrt(0.08**2 + 0.24 / 400) * np.sqrt(10)
    assert row.power_low < stats.nct.sf(stats.t.isf(0.025, 38), 38, shift) < row.power_high
    assert row.false_positives < 0.08


def test_an_earlier_fit_can_be_the_population():
    earlier = quiet_fit(two_phases(200).simulate(Coin, participants=80, population={"heads": (0.7, 0.05)}), Coin)
    shares = two_phases(500).simulate(Coin, participants=200, population=earlier).groupby("subject")["reward"].mean()
    assert (shares.mean(), shares.std()) == pytest.approx((0.7, 0.05), abs=0.02)


@pytest.mark.parametrize(
    ("agent", "parameter", "is_own"),
    [(Coin, "heads", True), ("QLearning(temperature=1, learning_rate=0.5)", "slip", False)],
)
def test_an_interrupted_run_goes_on_and_gives_the_same_table(tmp_path, monkeypatch, agent, parameter, is_own):
    monkeypatch.setattr(module, "POOLS", 3)
    keys = {"planted": {parameter: {"phase=after": (0.1, 0.1)}}, "participants": 6, "studies": 20}
    with ThreadPoolExecutor(2) as executor:
        expected = wg.power(two_phases(20), agent, **keys, executor=executor)

    def interrupt(done):
        if done >= 0.5:
            raise KeyboardInterrupt

    def run(**more):
        told = []
        pd.testing.assert_frame_equal(
            wg.power(two_phases(20), agent, **keys, out=tmp_path, progress=told.append, **more), expected
        )
        return len(told)

    with pytest.raises(KeyboardInterrupt):
        wg.power(two_phases(20), agent, **keys, out=tmp_path, progress=interrupt)
    if is_own:
        with pytest.raises(ValueError, match="reuse=True"):
            run()
    assert [run(reuse=is_own), run(), run(fresh=True)] == [3, 6 * is_own, 6]
    with pytest.raises(FileExistsError, match="differ in seed"):
        run(seed=1)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"planted": {"heads": {"phaze=after": (1, 1)}}}, "did you mean 'phase'"),
        ({"planted": {"heads": {"phase=later": (1, 1)}}}, "unknown level of phase"),
        ({"planted": {"heads": {"phase": (1, 1)}}}, "as 'phase=before'"),
        ({"planted": {"heads": {"phase=after": 1}}}, r"\(mean, sd\)"),
        ({"planted": {"haeds": {"phase=after": (1, 1)}}}, "did you mean 'heads'"),
        ({"planted": {}}, "plant an effect"),
        ({"covariates": {"phase": (0, 1)}}, "rename 'phase'"),
        ({"covariates": {"sex": [0, 1]}}, "names of groups"),
        ({"participants": [2, 20]}, "participants must be at least 4"),
        ({"participants": 10_000, "studies": 100_000}, "memory"),
    ],
)
def test_bad_requests_are_refused(keys, message):
    with pytest.raises(ValueError, match=message):
        wg.power(two_phases(10), Coin, **{"planted": PLANTED, "participants": 10} | keys)


@pytest.fixture
def shipped(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(ROOT / "examples/optimism")
    return lambda name: runpy.run_path(str(ROOT / f"examples/optimism/{name}.py"))


def test_the_shipped_markets_come_from_their_scripts_candidates(shipped):
    script, study = shipped("pick_markets"), wg.Study.load(ROOT / "examples/optimism/study.toml")
    assert {it.world for it in study.blocks} <= {it["world"] for it in script["candidates"]()}


def test_the_registered_analysis_finds_the_planted_effect_and_is_what_is_sized(shipped, monkeypatch):
    plan = shipped("plan")
    trials = wg.Study.load(plan["STUDY"]).simulate("JobSeeker", population=plan["POPULATION"], planted=plan["PLANTED"])
    (row,) = shipped("analyse")["analyse"](trials).itertuples()
    assert row.p_value < 0.05 and row.change == pytest.approx(-0.2, abs=0.12)
    monkeypatch.setattr(module, "POOLS", 4)
    (sized,) = shipped("size")["size"]("all are risk averse", participants=[20], studies=20).itertuples()
    assert sized.false_positives < 0.15 < 0.35 < sized.power
