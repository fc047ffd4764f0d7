"""Errors name keywords in Python, and flags at the command line."""

import pytest
from typer.testing import CliRunner

import wishful_gym as wg
from wishful_gym.cli import app
from wishful_gym.core.flags import for_caller


@pytest.mark.parametrize(
    ("advice", "in_python"),
    [
        ("say --block=COLUMN, or --block=none.", "say block='COLUMN', or block=False."),
        ("use --count-from or --fresh", "use `count_from` or fresh=True"),
        (
            "--set=initial_value=0.5, or --free=rate=low:high",
            "fixed={'initial_value': 0.5}, or free={'rate': (low, high)}",
        ),
        ("--reward='win + loss' (--where=task=a)", "reward='win + loss' (where='task=a')"),
        ("the choice '--x' in a--b", "the choice '--x' in a--b"),
    ],
)
def test_flags_become_keywords(advice, in_python):
    assert for_caller(advice) == in_python


def test_each_caller_gets_advice_that_works_as_it_is_written(write):
    write({"t.csv": "type,choice,reward\nx,1,1\ny,2,0\nx,1,0"})
    with pytest.raises(ValueError, match="say state='type', or state=False"):
        wg.read_trials("t.csv")
    with pytest.raises(ValueError, match="say --state='type', or --state=none"):
        CliRunner().invoke(app, ["fit", "t.csv", "--check"], catch_exceptions=False)
    assert CliRunner().invoke(app, ["fit", "t.csv", "--check", "--state=none"]).exit_code == 0
    assert wg.read_trials("t.csv", state=False).state_names == ["all trials"]
