"""Declared designs, each against a likelihood worked out here."""

import math
import subprocess
import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from own_worlds import Regretful

import wishful_gym as wg
from wishful_gym.agents import table

Q = "QLearning(learning_rate=0.3, temperature=0.2, initial_value=0.5)"


def totals(trials, agent=Q, **said):
    return wg.fit(trials, agent, held_out=0, **said).table.set_index("subject")["log_likelihood"]


def paired_bandit(seed=0):
    rng = np.random.default_rng(seed)
    arms = np.array([rng.permutation(4)[:2] + 1 for _ in range(90)])
    frame = pd.DataFrame({"ppt": np.repeat(["a", "b", "c"], 30), "trial": list(range(30)) * 3})
    frame["left"], frame["right"], frame["response"] = *arms.T, rng.integers(2, size=90)
    return frame.assign(feedback=rng.integers(2, size=90), forced=rng.random(90) < 0.2, quiet=rng.random(90) < 0.2)


def by_hand(frame, unscored=False, untaught=False):
    total, values = 0.0, {}
    for row in frame.itertuples():
        chosen, other = (row.right, row.left) if row.response else (row.left, row.right)
        mine, theirs = (values.get((row.ppt, arm), 0.5) for arm in (chosen, other))
        if not (unscored and row.forced):
            total -= math.log1p(math.exp((theirs - mine) / 0.2))
        if not (untaught and row.quiet):
            values[row.ppt, chosen] = mine + 0.3 * (row.feedback - mine)
    return total


@pytest.mark.slow
def test_options_by_position_by_name_and_by_menu_agree():
    frame, options = paired_bandit(), ["left", "right"]
    expected = pytest.approx(by_hand(frame))
    assert totals(frame, options=options).sum() == expected
    keys = frame.assign(response=np.where(frame["response"], "j", "f"))
    assert totals(keys, options=options, actions=["f", "j"]).sum() == expected
    named = frame.assign(response=np.where(frame["response"], frame["right"], frame["left"]))
    assert totals(named, options=options).sum() == expected
    named["condition"] = named.pop("left").astype(str) + "v" + named.pop("right").astype(str)
    menus = {"condition": {pair: pair.split("v") for pair in named["condition"]}}
    assert totals(named, menus=menus).sum() == expected
    chance = wg.fit(frame, Q, options=options).table["chance_log_likelihood"].sum()
    assert chance == pytest.approx(-90 * math.log(2))


def test_a_choice_that_may_be_a_position_or_a_name_is_refused():
    frame = pd.DataFrame({"left": [1, 2], "right": [2, 1], "choice": [2, 1]})
    with pytest.raises(ValueError, match="`chosen_by`"):
        wg.read_trials(frame, options=["left", "right"])
    readings = [wg.read_trials(frame, options=["left", "right"], chosen_by=way) for way in ("name", "position")]
    assert [trials.steps["action"].tolist() for trials in readings] == [[1, 0], [1, 1]]


class PlainQ(wg.agents.QLearning):
    def step(self, *arguments):  # which keeps the likelihood in Python
        super().step(*arguments)


@pytest.mark.parametrize("kind", [wg.agents.QLearning, PlainQ])
def test_unscored_trials_teach_and_trials_without_feedback_are_scored(kind):
    frame = paired_bandit()
    blanked = frame.assign(feedback=frame["feedback"].mask(frame["quiet"]))
    said = {"options": ["left", "right"], "unscored": "forced", "no_feedback": "quiet == 1"}
    fit = wg.fit(blanked, kind, fixed={"learning_rate": 0.3, "temperature": 0.2, "initial_value": 0.5}, **said)
    assert fit.table["log_likelihood"].sum() == pytest.approx(by_hand(frame, unscored=True, untaught=True))
    assert fit.table["trials"].sum() == len(fit.trials) == (~frame["forced"]).sum()
    assert fit.table["chance_log_likelihood"].sum() == pytest.approx(-len(fit.trials) * math.log(2))


def test_a_row_with_stages_is_its_steps_and_a_missed_one_is_dropped_whole():
    rows = [(1, 2, 2, 1), (2, 3, 0, 0), (2, 3, 1, 0), (1, 0, 0, 0), (0, 0, 0, 0), (1, 2, 1, 1)]
    frame = pd.DataFrame(rows, columns=["choice_1", "state", "choice_2", "reward"])
    stages = [{"action": "choice_1"}, {"state": "state", "action": "choice_2", "reward": "reward"}]
    with pytest.raises(ValueError, match="`missing`"):
        wg.read_trials(frame, stages=stages)
    trials = wg.read_trials(frame, stages=stages, missing=[0])
    steps = trials.steps[["state", "action", "reward", "terminated"]].tolist()
    assert steps == [(0, 0, 0, 0), (1, 1, 1, 1), (0, 1, 0, 0), (2, 0, 0, 1), (0, 0, 0, 0), (1, 0, 1, 1)]
    assert trials.steps["next_state"][::2].tolist() == [1, 2, 1] and trials.missed == 3


def test_features_come_from_expressions_and_follow_the_options():
    frame = pd.DataFrame({"left": ["x", "z"], "right": ["y", "x"], "choice": [0, 1], "gain": [5, 6], "loss": [2, None]})
    table = wg.read_trials(frame, options=["left", "right"], features={"paid": ["gain", "-loss"]}).table()
    expected = [[5, -2, np.nan], [np.nan, np.nan, 6]]
    np.testing.assert_array_equal(table[["paid_0", "paid_1", "paid_2"]], expected)


def test_features_for_each_action_need_the_order_of_the_actions():
    frame = pd.DataFrame({"choice": ["safe", "risky"], "reward": 1, "p": 1, "q": 2})
    said = {"features": {"prize": ["p", "q"], "paid": ["p", "q"]}}
    with pytest.raises(ValueError, match="`actions`"):
        wg.fit(frame, Regretful, **said)
    with pytest.raises(ValueError, match=r"features=..prize.: ..COLUMN., .COLUMN"):
        wg.fit(frame, Regretful, actions=["safe", "risky"])


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.slow
def test_no_likelihood_depends_on_the_order_of_columns_or_people_or_on_labels(seed):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({"subject": np.repeat(list("abcd"), 40), "trial": list(range(40)) * 4})
    frame = frame.assign(
        cue=rng.integers(3, size=160), choice=rng.integers(1, 4, 160), reward=rng.integers(2, size=160)
    )
    changed = frame.sample(frac=1, random_state=seed)[rng.permutation(frame.columns)]
    changed["cue"] = rng.permutation(["owl", "fox", "bee"])[changed["cue"]]
    changed["choice"] = rng.permutation(["up", "down", "left"])[changed["choice"] - 1]
    for agent in (Q, "RandomUtility(prior=0.5)"):
        pd.testing.assert_series_equal(totals(frame, agent), totals(changed, agent).sort_index())


def careers(**keywords):
    env = gym.make("JobMarket-v0", **keywords)
    return wg.simulate(wg.agents.Planner(env, horizon=3, slip=0.2), env, runs=2, episodes=3, record=True).trials()


@pytest.mark.slow
def test_recorded_trials_name_their_world_and_fit_back_with_no_keywords(tmp_path):
    careers(years=5).to_csv(tmp_path / "trials.csv", index=False)
    fit = wg.fit(tmp_path / "trials.csv", "Planner(bias=0)")
    assert "World: JobMarket-v0(years=5), from the file" in str(fit.data)
    assert wg.likelihood(tmp_path / "trials.csv", "Planner(bias=0)").ranges["horizon"][1] == 5

    env = gym.make("Reversal-v0", steps=30)
    trials = wg.simulate(Regretful(env), env, runs=2, record=True).trials()
    assert trials["world"].unique().tolist() == ["Reversal-v0(steps=30)"]
    known, unknown = (totals(it, Regretful, fixed={"rate": 0.3}) for it in (trials, trials.drop(columns="world")))
    pd.testing.assert_series_equal(known, unknown)


def test_trials_that_the_assumed_world_could_not_have_produced_are_refused():
    with pytest.raises(ValueError, match=r"row 4: this episode is shorter than the 40 steps.*`env`"):
        wg.fit(careers(years=5).drop(columns="world"), "Planner")
    with pytest.raises(ValueError, match="after an episode's 40 steps"):
        wg.fit(careers(years=50).drop(columns="world"), "Planner")
    usual = careers().drop(columns="world")
    with pytest.raises(ValueError, match=r"row \d+: the world never pays"):
        wg.fit(usual.assign(reward=usual["reward"] * 2), "Planner")
    with pytest.raises(ValueError, match="never leads here"):
        wg.fit(usual.assign(action="keep").drop(columns="reward"), "Planner")
    with pytest.raises(ValueError, match="not known here"):
        wg.fit(usual.assign(world="Unheard-v0"), "Planner")


def command(*words):
    return subprocess.run(
        [Path(sys.executable).with_name("wishful-gym"), "fit", *words], capture_output=True, text=True
    )


@pytest.mark.slow
def test_the_command_checks_a_file_with_flags_or_with_a_task_file(tmp_path):
    paired_bandit().to_csv(path := tmp_path / "pairs.csv", index=False)
    (tmp_path / "task.toml").write_text('options = ["left", "right"]\nwhere = "trial > 0"\nunscored = "forced"\n')
    by_flags = command(path, "--check", "--options", "left,right", "--where", "trial > 0", "--unscored", "forced")
    assert by_flags.stdout == command(path, "--check", "--task", tmp_path / "task.toml").stdout
    for words in ("People: 3", "0 picks left", "3 for which trial > 0 does not hold", "vary: quiet", "offered 3"):
        assert words in by_flags.stdout
    assert "--reward is given 2 times" in command(path, "--check", "--reward", "a", "--reward", "b").stderr


@pytest.mark.slow
def test_a_fit_says_what_it_read_first_and_its_report_repeats_that(tmp_path, capsys):
    frame = paired_bandit().rename(columns={"quiet": "<b>quiet</b>"})
    wg.fit(frame, Q, options=["left", "right"], out=tmp_path / "fit")
    assert "Unused columns that vary: forced, <b>quiet</b>" in capsys.readouterr().err
    assert "forced, &lt;b&gt;quiet" in (tmp_path / "fit" / "report.html").read_text()


def test_relabelled_recordings_say_how_to_leave_their_world_out():
    trials = careers(years=5)
    trials["action"] = trials["action"].cat.rename_categories(["stay", "go"])
    with pytest.raises(ValueError, match="world=False"):
        wg.read_trials(trials)
    assert wg.read_trials(trials, world=False).action_names == ["go", "stay"]


def test_short_careers_are_not_taken_for_the_start_of_long_ones():
    mixed = pd.concat([careers().assign(subject=lambda it: it["subject"] + 2), careers(years=4)]).drop(columns="world")
    for trials in (mixed, mixed.drop(columns="terminated"), mixed.drop(columns=["terminated", "episode"])):
        with pytest.raises(ValueError, match="row 243: this episode is shorter"):
            wg.likelihood(trials, "Planner")
    for said in ({}, {"terminated": "end_of_episode"}):
        with pytest.raises(ValueError, match="row 243: the world never terminates here"):
            wg.read_trials(mixed, env="JobMarket-v0", **said)
    assert len(wg.read_trials(mixed, env="JobMarket-v0", terminated=False).steps) == 264


def test_a_missed_last_trial_or_a_terminal_state_is_no_impossible_ending():
    usual = careers().drop(columns=["world", "terminated"])
    usual["action"] = usual["action"].mask(usual["t"] == 39)
    assert wg.likelihood(usual, "Planner", terminated="end_of_episode").subjects == ["0", "1"]
    mdp = wg.MDP.from_lists([[[(1.0, 0, 0.0)], [(1.0, 1, 0.0)]], [[(1.0, 1, 0.0)]] * 2], steps=9, terminal=[1])
    frame = pd.DataFrame({"state": 0, "action": [0, 1], "terminated": [False, True]})
    assert wg.read_trials(frame, env=mdp).steps["terminated"].tolist() == [False, True]
    with pytest.raises(ValueError, match="never terminates here"):
        wg.read_trials(frame.assign(action=0), env=mdp)


def test_trials_that_were_read_first_fit_as_the_file_does(tmp_path):
    frame = pd.DataFrame({"choice": [0, 1, 1, 0], "gain": [10, 30, 20, 12], "loss": [9, 5, 6, 20]})
    said = {"features": {"high": ["0", "gain"], "low": ["0", "-loss"], "chance": ["1", "0.5"]}}
    frame.to_csv(path := tmp_path / "bets.csv", index=False)
    trials = wg.read_trials(path, **said)
    path.unlink()
    agent = "ProspectTheory(curvature=1, loss_aversion=2, temperature=4)"
    worth = (frame["gain"] - 2 * frame["loss"]) / 2 * (2 * frame["choice"] - 1)
    assert totals(trials, agent).item() == pytest.approx(-np.log1p(np.exp(-worth / 4)).sum())
    with pytest.raises(ValueError, match="no columns high_0, high_1 hold high"):
        wg.fit(wg.read_trials(frame, env="Gambles-v0"), agent)


class Repeater(wg.agents.Learner):
    last = table()

    def probabilities(self, state, out):
        out[:] = 0.2
        out[int(self.last[0])] = 0.8

    def update(self, state, action, reward, next_state, terminated):
        self.last[0] = action


@pytest.mark.slow
def test_a_learner_needs_no_reward_if_the_user_says_there_is_none():
    frame = pd.DataFrame({"choice": [0, 1, 1]})
    with pytest.raises(ValueError, match="reward=False"):
        wg.likelihood(frame, Repeater)
    assert wg.likelihood(frame, Repeater, reward=False)([]).item() == pytest.approx(math.log(0.8 * 0.2 * 0.8))


def relabelled(name, env, column, labels):
    """Return simulated trials with no world, before and after a column gets other labels."""
    env = gym.make(env)
    trials = wg.simulate(getattr(wg.agents, name)(env), env, runs=1, seed=0, record=True).trials()
    changed = trials.drop(columns=["world", "next_state"])
    return trials, changed.assign(**{column: np.array(labels)[trials[column].cat.codes]})


@pytest.mark.parametrize(
    ("name", "env", "role", "labels", "is_clear"),
    [
        ("Pavlovian", "GoNoGo-v0", "action", ["nogo", "go"], True),
        ("Pavlovian", "GoNoGo-v0", "action", ["No Go", "GO"], True),
        ("Pavlovian", "GoNoGo-v0", "action", [0, 1], True),
        ("Pavlovian", "GoNoGo-v0", "action", [False, True], True),
        ("Pavlovian", "GoNoGo-v0", "action", ["withhold", "press"], False),
        ("Pavlovian", "GoNoGo-v0", "action", [2, 1], False),
        ("TwoStepHybrid", "TwoStep-v0", "state", ["first_stage", "left room", "right room"], True),
        ("TwoStepHybrid", "TwoStep-v0", "state", ["start", "blue", "pink"], False),
        ("TwoStepHybrid", "TwoStep-v0", "state", [2, 0, 1], False),
    ],
)
@pytest.mark.slow
def test_an_agent_that_treats_labels_unequally_gets_them_by_name_or_asks(name, env, role, labels, is_clear):
    trials, changed = relabelled(name, env, role, labels)
    values = [0.3] * len(wg.likelihood(trials, name).parameters)
    expected = pytest.approx(wg.likelihood(trials, name)(values))
    assert wg.likelihood(changed, name, **{f"{role}s": labels})(values) == expected
    for source in (changed, wg.read_trials(changed)):
        if is_clear:
            assert wg.likelihood(source, name)(values) == expected
        else:
            with pytest.raises(ValueError, match=f"in the agent's order with `{role}s`"):
                wg.fit(source, ["QLearning", name])


def test_a_declared_order_that_contradicts_the_names_is_refused():
    _, changed = relabelled("Pavlovian", "GoNoGo-v0", "action", ["", "go"])
    with pytest.raises(ValueError, match="to mean no-go, go, in that order, but they are go, no-go"):
        wg.likelihood(changed, "Pavlovian", actions=["go", ""])


def test_a_batchs_trials_say_that_they_come_from_one():
    markets = wg.sample_job_markets(3, seed=0)
    trials = wg.simulate(wg.agents.Planner(markets), markets, runs=3, record=True).trials()
    assert trials["world"].unique().tolist() == ["a batch of 3 MDPs"]


def test_new_stimuli_are_asked_about_whatever_their_column_is_called():
    rng, pairs = np.random.default_rng(0), [("cat", "dog"), ("sun", "moon")]
    rows = [(who, rng.choice(pair), 1) for who in range(4) for pair in pairs[:: (-1) ** who] for _ in range(20)]
    trials = pd.DataFrame(rows, columns=["subject", "choice", "reward"])
    with pytest.raises(ValueError, match="later only among others"):
        wg.read_trials(trials)
    assert len(wg.read_trials(trials.groupby("subject").sample(frac=1, random_state=0)).action_names) == 4
