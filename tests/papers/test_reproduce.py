import html

import numpy as np
import pandas as pd
import pytest
from plain import DATA, cli, scalars

import wishful_gym as wg
from wishful_gym.papers.neumann2014.experiments import Results


@pytest.fixture(scope="module")
def quick_look(tmp_path_factory):
    """What the command prints, and the folder that it writes."""
    folder = tmp_path_factory.mktemp("look")
    done = cli("reproduce", "--quick", "--out", "out", cwd=folder)
    assert done.returncode == 0, done.stderr
    return " ".join(done.stdout.split()), folder / "out"


@pytest.mark.slow
def test_a_gain_with_exponential_salaries_counts_against_the_paper(quick_look):
    claims = pd.read_csv(quick_look[1] / "claims.csv")
    assert claims.loc[claims["claim"].str.contains("exponential"), "verdict"].tolist() == ["fails"]


def test_the_report_opens_with_what_holds_and_what_does_not(quick_look):
    _, out = quick_look
    opening = html.unescape((out / "report.html").read_text(encoding="utf-8").partition("<details>")[0])
    assert_summarises(opening, pd.read_csv(out / "claims.csv"))


def test_the_terminal_opens_with_the_same_and_then_lists_every_claim(quick_look):
    printed, out = quick_look
    claims = pd.read_csv(out / "claims.csv")
    opening, _, listing = printed.partition("every claim")
    assert "quick look" in opening
    assert_summarises(opening, claims)
    for row in claims.itertuples():
        assert f"{row.verdict} {row.passed}/{row.comparisons} {row.topic}: {row.claim}" in listing


def assert_summarises(text, claims):
    assert text.count("Agreement with the paper is best with") == 2
    for _, rows in claims.groupby("paper"):
        assert f"of the paper's {len(rows)} claims, {(rows['verdict'] == 'holds').sum()} hold," in text
    failing = claims[claims["verdict"].str.endswith("fails")]
    assert len(failing) > 0
    for row in failing.itertuples():
        assert f"{row.claim} ({row.topic}: {row.verdict} {row.passed}/{row.comparisons})" in text


@pytest.mark.slow
def test_the_command_writes_everything_and_guards_its_folder(quick_look):
    _, out = quick_look
    claims = pd.read_csv(out / "claims.csv").set_index("claim")
    assert len(claims) == 42
    assert claims.index.is_unique
    changes = claims.loc["The highly optimistic agent beats the realist at small horizons.", "changes_with_reading"]
    assert changes.startswith("fails 0/3 with a uniform start")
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
    refused = cli("reproduce", "--quick", "--seed", "1", "--out", "out", cwd=out.parent)
    assert "holds other results" in refused.stderr
    assert (out / "neumann2014.csv").read_bytes() == before


@pytest.mark.slow
def test_the_same_reproduction_twice_just_works(tmp_path, monkeypatch, brief_belavkin):
    monkeypatch.setattr("wishful_gym.papers.belavkin2005.study.QUICK_RUNS", [4, 4, 4, 4])
    first, second = (wg.reproduce("belavkin2005", out=tmp_path, quick=True) for _ in range(2))
    pd.testing.assert_frame_equal(first, second)
    assert list(first) == list(pd.read_csv(tmp_path / "claims.csv"))
    assert first.attrs["summary"] == second.attrs["summary"]
    assert all(len(list(run.iterdir())) == 1 for run in tmp_path.glob("tensorboard/*/*"))


@pytest.mark.slow
def test_simulations_2_to_4_match_the_reference():
    results = Results("unemployed", "block", 1000, 0, lambda: None)
    keys = ["simulation", "salaries", "alpha", "beliefs", "bias", "horizon"]
    both = pd.read_csv(DATA / "simulations2to4.csv").merge(results.table.astype({"bias": float}), on=keys)
    assert len(both) == 57
    for name in ("share", "gain"):
        theirs = both[f"{name}_se_x"]
        error = np.hypot(theirs, np.maximum(both[f"{name}_se_y"], theirs * np.sqrt(10)))
        assert ((both[f"{name}_x"] - both[f"{name}_y"]).abs() <= 5 * error).all()
