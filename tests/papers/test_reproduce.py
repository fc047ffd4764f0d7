import numpy as np
import pandas as pd
import pytest
from plain import DATA, cli, scalars

import wishful_gym as wg
from wishful_gym.papers.claims import Comparison, Verdict, ahead, behind
from wishful_gym.papers.neumann2014.claims import CLAIMS
from wishful_gym.papers.neumann2014.experiments import Results


def test_the_command_writes_everything_and_guards_its_folder(tmp_path):
    done = cli("reproduce", "--quick", "--out", "out", cwd=tmp_path)
    out = tmp_path / "out"
    claims = pd.read_csv(out / "claims.csv").set_index("claim")
    assert done.returncode == 0, done.stderr
    assert len(claims) == 25
    assert "partly 2/3" in done.stdout
    assert claims.loc["So does the highly optimistic agent.", "changes_with_reading"].startswith(
        "fails 0/3 with a uniform start"
    )
    assert len(list(out.glob("*figure*.png"))) == len(list(out.glob("*figure*.pdf"))) == 6
    page = (out / "report.html").read_text()
    assert page.count('src="data:image/png') == page.count("<img") == 6
    assert "0.0661" in page
    assert "gambles 80%" in page

    table = pd.read_csv(out / "neumann2014.csv")
    exact = pd.read_csv(DATA / "simulation1.csv").merge(
        table[table["simulation"] == 1], on=["replan", "start", "beliefs", "horizon"]
    )
    np.testing.assert_allclose(exact["share_x"], exact["share_y"], atol=1e-9)
    assert len(exact) == 42
    sampled = table.dropna(subset="sampled_share")
    assert ((sampled["sampled_share"] - sampled["share"]).abs() < 0.01).all()
    curve = scalars(out / "tensorboard/neumann2014/simulation=1,beliefs=optimistic")[0]["neumann2014/share_by_horizon"]
    assert curve[3] == (5, pytest.approx(0.05582, abs=1e-5))

    before = (out / "neumann2014.csv").read_bytes()
    refused = cli("reproduce", "--quick", "--seed", "1", "--out", "out", cwd=tmp_path)
    assert "holds other results" in refused.stderr
    assert (out / "neumann2014.csv").read_bytes() == before


def test_the_same_reproduction_twice_just_works(tmp_path):
    first, second = (wg.reproduce("belavkin2005", out=tmp_path, quick=True) for _ in range(2))
    pd.testing.assert_frame_equal(first, second)
    assert all(len(list(run.iterdir())) == 1 for run in tmp_path.glob("tensorboard/*/*"))


def test_simulations_2_to_4_match_the_reference_and_claims_follow_the_results():
    results = Results("unemployed", "block", 1000, 0, lambda: None)
    keys = ["simulation", "salaries", "alpha", "beliefs", "bias", "horizon"]
    both = pd.read_csv(DATA / "simulations2to4.csv").merge(results.table.astype({"bias": float}), on=keys)
    assert len(both) == 57
    for name in ("share", "gain"):
        theirs = both[f"{name}_se_x"]
        error = np.hypot(theirs, np.maximum(both[f"{name}_se_y"], theirs * np.sqrt(10)))
        assert ((both[f"{name}_x"] - both[f"{name}_y"]).abs() <= 5 * error).all()

    results.other_plans = results.table
    before = [verdict.word for verdict in CLAIMS.verdicts(results)]
    results._shares = {key: -share for key, share in results._shares.items()}
    after = [verdict.word for verdict in CLAIMS.verdicts(results)]
    assert [(before[index], after[index]) for index in (2, 5, 6)] == [("holds", "fails")] * 3


def test_scoring():
    noise = np.random.default_rng(0).normal(size=400)
    noise = (noise - noise.mean()) / noise.std(ddof=1)  # a standard error of 0.05
    assert [ahead("", noise + lead, 0 * noise).passed for lead in (0.099, 0.101)] == [False, True]
    assert [behind("", np.array([-lead]), np.zeros(1)).passed for lead in (1e-10, 1e-8)] == [False, True]
    verdicts = [Verdict([Comparison("", "", it) for it in passed]) for passed in ([True] * 2, [True, False], [False])]
    assert list(map(str, verdicts)) == ["holds 2/2", "partly 1/2", "fails 0/1"]
