import grids
import pandas as pd
import pytest

import wishful_gym as wg


def quiet(*arguments, **keywords):
    return wg.design(*arguments, show=lambda _: None, **keywords)


@pytest.mark.slow
def test_picked_markets_leave_the_spread_that_a_grid_posterior_finds():
    calls = grids.markets(200)
    study = quiet(calls, "JobSeeker", blocks=10, about=["bias", "horizon"], population=grids.SEEKERS)
    picked = grids.posterior_sds([it.world for it in study.blocks], grids.career, grids.SEEKERS)
    random = grids.at_random(calls, 10, grids.career, grids.SEEKERS)
    assert picked["bias"] <= 0.21 and random["bias"] == pytest.approx(0.30, abs=0.03)
    for name, row in study.spread.set_index("parameter").iterrows():
        assert (row["picked"], row["random"]) == pytest.approx((picked[name], random[name]), rel=0.15)


@pytest.mark.slow
def test_picked_gambles_beat_random_ones():
    calls, about = grids.gambles(150), ["curvature", "loss_aversion"]
    study = quiet(calls, "ProspectTheory", blocks=30, about=about, population=grids.GAMBLERS)
    picked = grids.posterior_sds([it.world for it in study.blocks], grids.gamble, grids.GAMBLERS)
    random = grids.at_random(calls, 30, grids.gamble, grids.GAMBLERS)
    assert all(picked[name] < 0.85 * random[name] for name in about)


@pytest.mark.slow
def test_each_level_gets_its_own_picks_for_a_learner_and_they_follow_from_the_seed():
    worlds = [f"Lottery-v0(lotteries=[[(1, 0.7), (0, 0.3)], [(1, 0.3), (0, 0.7)]], steps={it})" for it in (1, 60, 2)]
    candidates = [{"world": it, "labels": {"drug": level}} for level in ("on", "off") for it in worlds]
    shown, told = [], []
    keys = {"blocks": {"on": 1, "off": 2}, "about": "learning_rate"}
    study = wg.design(candidates, "QLearning", **keys, show=shown.append, progress=told.append)
    assert [it.level for it in study.blocks] == ["on", "off", "off"]
    assert study.blocks[0].world == study.blocks[1].world == worlds[1]
    assert told == sorted(told) and told[-1] == 1 and "learning_rate" in shown[0]
    pd.testing.assert_frame_equal(study.spread, quiet(candidates, "QLearning", **keys).spread)


@pytest.mark.slow
def test_a_planner_is_shown_the_career_in_which_its_horizon_matters():
    calls = ["JobMarket-v0(years=1)", "JobMarket-v0(years=10)"]
    study = quiet(calls, "Planner(bias=0, slip=0.05)", blocks=1)
    assert [it.world for it in study.blocks] == calls[1:]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"blocks": 4}, "from 3 candidates must be at most 3"),
        ({"blocks": {"long": 1}}, "each of the levels"),
        ({"about": "bais"}, "did you mean 'bias'"),
        ({"population": {"horizon": [4, 8]}}, r"must be \(mean, sd\)"),
        ({"population": {"bias": 0.4}}, r"must be \(mean, sd\)"),
        ({"population": {"temperature": (-1, 1)}}, "temperature must be at least 0"),
        ({"population": {"bias": (0, -1)}}, "sd of bias"),
    ],
)
def test_bad_requests_are_refused(keys, message):
    with pytest.raises(ValueError, match=message):
        quiet(grids.markets(3), "JobSeeker", **{"blocks": 1} | keys)
