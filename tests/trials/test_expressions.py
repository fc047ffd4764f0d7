import numpy as np
import pandas as pd
import pytest

import wishful_gym as wg

FRAME = pd.DataFrame(
    {
        "choice": [1, 2, 1, 2],
        "a": [1, -2, 3, 0],
        "b c": [0.5, 4, 3, 1],
        "phase": ["Learn", "test", "learn", "test"],
        "rt": [10, "slow", 30, "slow"],
    }
)


@pytest.mark.parametrize(
    "text",
    ["(a + `b c`) / 100", "-a ** 2 % 3", "a // 2 - 1e-3", "0 < a <= `b c`", "a == `b c` or not a > 0", "a in [0, 3]"],
)
def test_expressions_mean_what_they_do_in_pandas(text):
    assert wg.read_trials(FRAME, reward=text).steps["reward"] == pytest.approx(np.array(FRAME.eval(text), float))


def test_text_is_compared_as_labels_and_logic_stops_early():
    for where in ("phase == 'learn' and rt < 20", "(phase != 'TEST') & (rt < 20)"):
        assert wg.read_trials(FRAME, where=where, actions=[1, 2]).steps["line"].tolist() == [0]
    with pytest.raises(ValueError, match="row 1: rt 'slow' is not a number"):
        wg.read_trials(FRAME, where="rt < 20")


@pytest.mark.parametrize(
    "text",
    [
        "open({path!r}, 'w')",
        "a.to_csv({path!r})",
        "__import__('os').mkdir({path!r})",
        "a.real",
        "a[0]",
        "[x for x in a]",
        "(lambda: 1)()",
        "@a",
        "a == 1 & a",
        "'x' * 10",
        "(" * 400 + "a" + ")" * 400,
        "a" + "+a" * 2000,
    ],
    ids=range(12),
)
def test_a_shared_task_file_runs_no_code(tmp_path, text):
    (tmp_path / "task.toml").write_text(f"reward = '''{text.format(path=str(tmp_path / 'made'))} '''")
    with pytest.raises(ValueError, match=r"cannot use|unknown column|too many parts"):
        wg.read_trials(FRAME, task=tmp_path / "task.toml")
    assert not (tmp_path / "made").exists()


def test_a_task_file_names_no_module_and_a_cell_is_never_evaluated(tmp_path):
    (tmp_path / "evil.py").write_text("raise SystemExit")
    (tmp_path / "task.toml").write_text(f"env = '{tmp_path / 'evil.py'}:World'")
    with pytest.raises(ValueError, match="only a registered Task"):
        wg.read_trials(FRAME, task=tmp_path / "task.toml")
    with pytest.raises(ValueError, match=r"'1\+1' is not a number"):
        wg.read_trials(FRAME.assign(reward="1+1"))


def test_a_huge_power_is_refused_at_once():
    with pytest.raises(ValueError, match="not finite"):
        wg.read_trials(FRAME, reward="9 ** 9 ** 9 ** 9")


def test_a_comparison_hides_neither_a_slip_nor_an_empty_cell():
    for condition in ("phase == 'tset'", "phase == 1"):
        with pytest.raises(ValueError, match="The cells are learn, test"):
            wg.read_trials(FRAME, unscored=condition)
    gaps = FRAME.assign(outcome=["win", None, "loss", "win"], fine=[None, -2, None, None])
    with pytest.raises(ValueError, match=r"row 1: .* is empty"):
        wg.read_trials(gaps, reward="outcome == 'win'")
    assert wg.read_trials(gaps, reward="a + (fine or 0)").steps["reward"].tolist() == [1, -4, 3, 0]
