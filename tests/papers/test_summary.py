from wishful_gym.papers.claims import Claim, Comparison, Verdict
from wishful_gym.papers.summary import best_reading, what_holds


def scored(*counts, main=()):
    """Return claims A, B and so on, each with its (passed, comparisons)."""
    return {
        Claim("Topic", f"{name}.", "", name in main): Verdict([Comparison("", "", it < passed) for it in range(count)])
        for name, (passed, count) in zip("ABCDEF", counts, strict=False)
    }


def test_the_summary_counts_all_and_quotes_main_claims_and_every_failure():
    assert what_holds(scored((3, 3), (1, 1), (1, 2), (1, 4), (0, 2), main="ACD")) == [
        ("Under our reading, of the paper's 5 claims, 2 hold, 1 is mixed, 1 mostly fails, and 1 fails.", ()),
        ("Of its main claims, these hold or mostly hold:", ["A. (Topic: holds 3/3)"]),
        ("Of its main claims, these are mixed:", ["C. (Topic: mixed 1/2)"]),
        ("Of all its claims, these fail or mostly fail:", ["D. (Topic: mostly fails 1/4)", "E. (Topic: fails 0/2)"]),
    ]
    assert what_holds(scored((3, 3), (2, 2))) == [("Under our reading, of the paper's 2 claims, 2 hold.", ())]


def test_every_claim_weighs_the_same_in_the_best_reading():
    readings = {"ours": scored((100, 100), (0, 1)), "theirs": scored((20, 100), (1, 1))}
    text = best_reading(readings, "9 runs").text
    assert "is best with theirs: 60%, against 50% with ours." in text
    assert text.endswith("scored on 9 runs.")


def test_readings_that_round_alike_tie():
    readings = {"ours": scored((800, 1000)), "worse": scored((1, 2)), "theirs": scored((801, 1000))}
    assert "best with ours and with theirs: a tie at 80%, against 50% with worse." in best_reading(readings, "").text
