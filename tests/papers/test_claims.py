"""The scoring rule, and the papers' claims under it."""

import copy

import numpy as np
import pytest

from wishful_gym.papers import claims
from wishful_gym.papers.belavkin2005 import claims as belavkin
from wishful_gym.papers.belavkin2005 import experiments as reward_world
from wishful_gym.papers.belavkin2005 import study as belavkin_study
from wishful_gym.papers.claims import Comparison, Verdict, ahead, behind
from wishful_gym.papers.neumann2014 import claims as neumann
from wishful_gym.papers.neumann2014.experiments import Results

NOISE = np.tile([1.0, -1.0], 200) * np.sqrt(399 / 400)  # a mean of 0, with a standard error of 0.05


@pytest.fixture(scope="module")
def markets():
    results = Results("unemployed", "block", len(NOISE), 0, lambda: None)
    results.other_plans = results.table
    return results


def verdicts(topics, results):
    return {claim.says: verdict for claim, verdict in claims.score(topics, results).items()}


@pytest.mark.parametrize(
    ("passed", "count", "word"),
    [
        (1, 1, "holds"),
        (300, 300, "holds"),
        (299, 300, "mostly holds"),
        (2, 3, "mostly holds"),
        (200, 300, "mostly holds"),
        (199, 300, "mixed"),
        (1, 2, "mixed"),
        (101, 300, "mixed"),
        (100, 300, "mostly fails"),
        (1, 3, "mostly fails"),
        (1, 300, "mostly fails"),
        (0, 300, "fails"),
    ],
)
def test_verdicts_are_graded_at_one_and_two_thirds(passed, count, word):
    verdict = Verdict([Comparison("", "", index < passed) for index in range(count)])
    assert str(verdict) == f"{word} {passed}/{count}"


def test_ahead_is_2_standard_errors_or_1e_9():
    assert [ahead("", NOISE + lead, 0 * NOISE).passed for lead in (0.099, 0.101)] == [False, True]
    assert [behind("", np.array([-lead]), np.zeros(1)).passed for lead in (1e-10, 1e-8)] == [False, True]


def test_the_figures_show_the_contest_that_decides_in_enough_digits():
    surely_behind, perhaps_behind = np.full(400, -1e-7), (NOISE - 0.09) / 10_000
    comparison = ahead("", np.zeros(400), surely_behind, perhaps_behind)
    assert not comparison.passed
    assert comparison.figures.endswith("+0.0000090 ± 0.0000050")


@pytest.mark.parametrize(("errors", "is_a_gain"), [(1.9, False), (2.1, True)])
@pytest.mark.slow
def test_the_same_lead_is_a_gain_in_every_claim_or_in_none(markets, errors, is_a_gain):
    lead = (NOISE + 0.05 * errors) / 1000  # far too small to see in a figure

    def share(panel, agent, horizon):
        return lead * (agent != panel.realist or (horizon, panel.alpha) == (40, 0.01))

    results = copy.copy(markets)
    results.share = share
    found = verdicts(neumann.CLAIMS, results)
    for says in (
        "At alpha 0.1 bias 1 gains with power-law salaries.",
        "From alpha 0.1, extreme optimism (bias 5) gains at small horizons.",
        "At alpha 0.01 a longer horizon helps.",
    ):
        assert found[says].word == ("holds" if is_a_gain else "fails")
    for says in (
        "At alpha 0.1 bias 1 does not gain with exponential salaries.",
        "Pessimism never helps.",
    ):
        assert found[says].word == ("fails" if is_a_gain else "holds")
    assert (found["Pessimism never gains."].word == "holds") != is_a_gain


def test_verdicts_follow_the_results(markets):
    upside_down = copy.copy(markets)
    upside_down.share = lambda *cell: -markets.share(*cell)
    before, after = verdicts(neumann.CLAIMS, markets), verdicts(neumann.CLAIMS, upside_down)
    for says in ("The highly optimistic agent beats the realist at small horizons.", "Earnings exceed Simulation 3's."):
        assert (before[says].word, after[says].word) == ("holds", "fails")


def test_belavkins_claims_read_only_the_memory_that_the_paper_tested():
    asked = set()

    class Recording:
        def samples(self, memory, pattern, rate, rule, measure="share"):
            asked.add((memory, measure))
            return 2 + NOISE

    claims.score(belavkin.CLAIMS, Recording())
    assert asked == {("states", "share"), ("states", "moving"), ("binary", "share"), ("binary", "information")}


@pytest.mark.slow
def test_the_first_runs_are_what_a_smaller_experiment_gives(monkeypatch):
    monkeypatch.setattr(reward_world, "RATES", (0.1,))
    many, few = (reward_world.Results(0.1, True, runs, 0, lambda _: None) for runs in (12, 4))
    cell = ("binary", "poor", 0.1, reward_world.RANDOM_UTILITY)
    np.testing.assert_array_equal(many.first_runs(4).samples(*cell), few.samples(*cell))
    assert len(many.samples(*cell)) == 12


@pytest.mark.slow
def test_readings_are_ranked_on_equal_numbers_of_runs(monkeypatch, brief_belavkin):
    same_reading = dict.fromkeys(belavkin_study.READINGS, (0.1, True))
    monkeypatch.setattr(belavkin_study, "READINGS", same_reading)
    monkeypatch.setattr(belavkin_study, "QUICK_RUNS", [40, 4, 4, 4])
    study = belavkin_study.study(0, True, lambda _: None)
    assert any(scored.changes for scored in study.scorecard)  # more runs alone change verdicts
    assert "a tie at" in study.summary[-1].text
    assert "against" not in study.summary[-1].text
