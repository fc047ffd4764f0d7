"""Nothing that was fitted is lost, mixed with other results, or replaced unasked."""

import pandas as pd
import pytest
from coins import Coin, quiet_fit, tosses

import wishful_gym as wg
from wishful_gym.fitting import estimating

TRIALS = tosses([3, 9, 12], 20, reward=[0, 1, 1] * 20)
MINE = """
from wishful_gym.agents import Agent

class Mine(Agent):
    def action_probabilities(self, observation, t=None):
        return [{0}, 1 - {0}]
"""


@pytest.fixture(autouse=True)
def quick_figures(monkeypatch):
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda _, path, **__: path.write_bytes(b"picture"))


@pytest.fixture
def fitted(monkeypatch):
    """List the agents as they are fitted. Ctrl-C is pressed during UCB's first fit."""
    labels, estimate = [], estimating.estimate

    def noting(evidence, progress):
        labels.append(evidence.likelihood.model.label)
        if labels[-1] == "UCB" and labels.count("UCB") == 1:
            raise KeyboardInterrupt
        return estimate(evidence, progress)

    monkeypatch.setattr(estimating, "estimate", noting)
    return labels


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.glob("[!.]*")}


@pytest.mark.slow
@pytest.mark.usefixtures("short_warm_up")
def test_every_agent_is_checked_before_any_is_fitted_and_a_corrected_call_finds_the_folder_free(tmp_path, fitted):
    options = {"method": "hierarchical", "most_draws": 20, "out": tmp_path}
    with pytest.raises(ValueError, match="impossible"):
        quiet_fit(TRIALS, ["QLearning", "MaxExpectedUtility(slip=0)"], **options)
    assert not fitted
    assert quiet_fit(TRIALS, ["QLearning", "MaxExpectedUtility"], **options).folder == tmp_path


@pytest.mark.parametrize("method", ["maximum_likelihood", "hierarchical"])
@pytest.mark.slow
@pytest.mark.usefixtures("short_warm_up")
def test_an_interruption_costs_only_the_fit_under_way(method, tmp_path, fitted):
    options = {"method": method, "most_draws": 20, "held_out": 0.3}
    with pytest.raises(KeyboardInterrupt):
        quiet_fit(TRIALS, ["QLearning", "UCB"], out=tmp_path / "a", **options)
    assert not contents(tmp_path / "a")
    quiet_fit(TRIALS, ["QLearning", "UCB"], out=tmp_path / "a", **options)
    assert fitted == ["QLearning", "UCB", "UCB"]
    quiet_fit(TRIALS, ["QLearning", "UCB"], out=tmp_path / "b", **options)
    assert contents(tmp_path / "a") == contents(tmp_path / "b")


@pytest.mark.slow
def test_a_kept_fit_is_not_taken_for_that_of_other_data(tmp_path, fitted):
    with pytest.raises(KeyboardInterrupt):
        quiet_fit(TRIALS, ["QLearning", "UCB"], out=tmp_path)
    quiet_fit(TRIALS.assign(reward=1 - TRIALS["reward"]), "QLearning", out=tmp_path)
    assert fitted.count("QLearning") == 2


@pytest.mark.parametrize(("answer", "fits"), [("reuse", 1), ("fresh", 2)])
@pytest.mark.slow
def test_after_an_interruption_ones_own_agent_is_reused_only_if_asked(answer, fits, tmp_path, fitted):
    with pytest.raises(KeyboardInterrupt):
        quiet_fit(TRIALS, [Coin, "UCB"], out=tmp_path)
    with pytest.raises(ValueError, match=r"reuse=True.*fresh=True"):
        quiet_fit(TRIALS, [Coin, "UCB"], out=tmp_path)
    quiet_fit(TRIALS, [Coin, "UCB"], out=tmp_path, **{answer: True})
    assert fitted.count("Coin") == fits


def test_fresh_drops_kept_fits_at_once_and_another_class_of_one_name_is_not_reused(write, tmp_path, fitted):
    write({"a.py": MINE.format(0.5), "b.py": MINE.format(0.25)})
    with pytest.raises(KeyboardInterrupt):
        quiet_fit(TRIALS, ["a.py:Mine", "UCB"], out="fit")
    for agent, answer in (("b.py:Mine", "reuse"), ("a.py:Mine", "fresh")):
        fitted.clear()
        with pytest.raises(KeyboardInterrupt):
            quiet_fit(TRIALS, [agent, "UCB"], out="fit", **{answer: True})
        assert fitted == ["Mine", "UCB"]
    assert len(list(tmp_path.glob("fit/.unfinished/*"))) == 1


@pytest.mark.slow
def test_an_edited_agent_never_replaces_its_earlier_results_unasked(write, tmp_path):
    write({"mine.py": MINE.format(0.5)})
    for _ in range(2):
        quiet_fit(TRIALS, "mine.py:Mine", out="fit")
    write({"mine.py": MINE.format(0.25), "fit/notes.txt": "mine"})
    before = contents(tmp_path / "fit")
    with pytest.raises(FileExistsError, match=r"new ones are in .*fit-2"):
        quiet_fit(TRIALS, "mine.py:Mine", out="fit")
    assert contents(tmp_path / "fit") == before
    quiet_fit(TRIALS, "mine.py:Mine", out="fit", fresh=True)
    assert contents(tmp_path / "fit") == contents(tmp_path / "fit-2") | {"notes.txt": b"mine"} != before


@pytest.mark.parametrize("trouble", [KeyboardInterrupt, RuntimeError])
@pytest.mark.slow
def test_trouble_with_the_figures_leaves_the_old_results_whole_and_keeps_the_fit(
    trouble, tmp_path, monkeypatch, fitted
):
    def fail(*_):
        raise trouble

    quiet_fit(TRIALS, ["QLearning", Coin], out=tmp_path)
    before = contents(tmp_path)
    with monkeypatch.context() as patch:
        patch.setattr("wishful_gym.fitting.report.fit_page.calibration", fail)
        if trouble is KeyboardInterrupt:
            with pytest.raises(KeyboardInterrupt):
                quiet_fit(TRIALS, "QLearning", out=tmp_path, fresh=True)
        else:
            fit = quiet_fit(TRIALS, "QLearning", out=tmp_path, fresh=True)
            assert (fit.folder, len(fit.table)) == (None, 3)
    assert contents(tmp_path) == before
    quiet_fit(TRIALS, "QLearning", out=tmp_path, fresh=True, reuse=True)
    assert fitted.count("QLearning") == 2
    assert before.keys() - contents(tmp_path).keys() == {"parameters_2.png", "parameters_2.pdf"}


@pytest.mark.slow
def test_more_draws_replace_an_unconverged_fit_and_fewer_never_replace_a_converged_one(tmp_path):
    options = {"method": "hierarchical", "out": tmp_path / "fit"}
    assert not quiet_fit(TRIALS, Coin, most_draws=20, **options).converged
    good = quiet_fit(TRIALS, Coin, **options)
    with pytest.raises(FileExistsError):
        quiet_fit(TRIALS, Coin, most_draws=20, **options)
    assert pd.read_csv(tmp_path / "fit/fits.csv")["heads"].tolist() == pytest.approx(good.table["heads"].tolist())


@pytest.mark.slow
def test_a_kill_while_results_are_swapped_leaves_no_mixture_and_the_next_run_completes_it(tmp_path, monkeypatch):
    wg.recover(Coin, participants=3, out=tmp_path)
    old, replace, moved = contents(tmp_path), type(tmp_path).replace, []

    def die_midway(path, target):
        moved.extend([path] * (path.parent.name == ".ready"))
        if len(moved) > 2:
            raise SystemExit
        return replace(path, target)

    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(type(tmp_path), "replace", die_midway)
        wg.recover(Coin, participants=4, out=tmp_path, fresh=True)
    assert len(contents(tmp_path)) == 2 < len(old)
    with pytest.raises(FileExistsError, match="participants"):
        wg.recover(Coin, participants=3, out=tmp_path)
    assert len(pd.read_csv(tmp_path / "recovery.csv")) == 4
