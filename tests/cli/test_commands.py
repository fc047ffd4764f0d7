import json
import re
import threading

import gymnasium as gym
import pandas as pd
import pytest
from plain import cli, python
from typer.testing import CliRunner

import wishful_gym as wg
from wishful_gym.catalog.agents import AGENTS
from wishful_gym.cli import app, terminal
from wishful_gym.studies.play import _meant, play

SPEC = """
runs = 10
[[worlds]]
id = "JobMarket-v0"
[[agents]]
name = "Planner"
slip = 0.05
vary = { beliefs = ["realistic", "optimistic"], horizon = [2, 5] }
"""


@pytest.mark.slow
def test_flags_and_a_spec_and_its_record_give_the_same_results(tmp_path, monkeypatch, no_figures):
    (tmp_path / "spec.toml").write_bytes(b"\xef\xbb\xbf" + SPEC.replace("\n", "\r\n").encode())
    flags = [
        "--env",
        "jobmarket-v0",
        "--agent",
        "planner(slip=0.05)",
        "--vary",
        "beliefs=realistic,optimistic",
        "--vary",
        "horizon=2,5",
    ]
    done = cli("run", *flags, "--out", "a", cwd=tmp_path)  # in a process of its own, which draws the figures
    assert "2.233" in done.stdout, done.stderr
    monkeypatch.chdir(tmp_path)
    for out, arguments in (("b", ["spec.toml"]), ("c", ["a/spec.json", "--workers", "1"])):
        done = CliRunner().invoke(app, ["run", *arguments, "--out", out], catch_exceptions=False)
        assert "2.233" in done.stdout, done.stderr
    assert len({(tmp_path / out / "results.csv").read_text() for out in "abc"}) == 1
    record = json.loads((tmp_path / "a/spec.json").read_text())
    assert (record["format_version"], record["versions"]["wishful_gym"]) == (2, wg.__version__)
    assert (tmp_path / "a/gains.png").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", "bad.toml"], "bad.toml: agents[0].slipp: unknown parameter 'slipp'; did you mean 'slip'?"),
        (["run", "--env", "Lottery-v0", "--agent", "[red]x"], "unknown agent '[red]x'"),
        (["reproduce", "neuman"], "did you mean 'neumann2014'"),
        (["fit", "missing.csv", "--agent", "ucb"], "missing.csv"),
    ],
)
@pytest.mark.slow
def test_a_mistake_gets_one_line(tmp_path, arguments, message):
    (tmp_path / "bad.toml").write_text(SPEC.replace("slip", "slipp"))
    done = cli(*arguments, cwd=tmp_path)
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert message in done.stderr
    assert not (tmp_path / "results").exists()


@pytest.mark.slow
def test_any_label_prints_harmlessly_in_any_encoding(tmp_path, monkeypatch):
    label = r"\u5b66\u001b[2J"
    agents = f'{{name = "UniformRandom", label = "{label}"}}, {{name = "Planner", label = "{label}!"}}'
    spec = f'runs = 2\nworlds = [{{id = "RewardWorld-v0", label = "{label}"}}]\nagents = [{agents}]'
    (tmp_path / "spec.toml").write_text(spec)
    monkeypatch.setenv("PYTHONIOENCODING", "cp1252")
    done = cli("run", "spec.toml", cwd=tmp_path)
    assert all(r"\u5b66\x1b[2J" in text and "\x1b" not in text for text in (done.stdout, done.stderr))
    assert "no exact model" in done.stderr


def test_a_printed_command_is_quoted_for_the_system(monkeypatch):
    for platform, expected in (("linux", r"tensorboard 'a b\c'"), ("win32", r'tensorboard "a b\c"')):
        monkeypatch.setattr("sys.platform", platform)
        assert terminal.command("tensorboard", r"a b\c") == expected


@pytest.mark.slow
def test_without_the_rl_extra(tmp_path):
    code = """
import sys
sys.modules["torch"] = sys.modules["stable_baselines3"] = None
import gymnasium as gym, wishful_gym as wg
from wishful_gym.cli import main
wg.zoo.load("dqn", gym.make("JobMarket-v0"))
for sys.argv[1:] in (["list"], ["run", "--env", "JobMarket-v0", "--agent", "ppo"]):
    try:
        main()
    except SystemExit as stop:
        print(stop)
"""
    printed = python(code, cwd=tmp_path)
    assert 'pip install ".[rl]"' in printed
    assert all(name in printed for name in [*wg.WORLDS, *AGENTS, "horizon=None"])


@pytest.mark.slow
def test_play_keeps_what_was_played_and_fit_reads_it(tmp_path):
    done = cli(
        "play",
        "JobMarket-v0(years=6)",
        "--out",
        "me.csv",
        "--subject",
        "=me",
        cwd=tmp_path,
        typed="q\n1\nwhat\nKeep\nx\n",
    )
    assert all(name in done.stdout for name in ("you", "the optimum", "RandomUtility")), done.stderr
    assert pd.read_csv(tmp_path / "me.csv")["action"].tolist() == ["quit", "quit", "keep"]
    assert "already exists" in cli("play", "JobMarket-v0", "--out", "me.csv", cwd=tmp_path).stderr
    done = cli(
        "fit", "me.csv", "--agent", "planner", "--set", "bias=0", "--agent", "QLEARNING", "--out", "fit", cwd=tmp_path
    )
    fits = pd.read_csv(tmp_path / "fit/fits.csv")
    assert fits[["subject", "agent", "trials"]].to_numpy().tolist() == [
        ["'=me", "Planner", 3],
        ["'=me", "QLearning", 3],
    ]
    assert fits["horizon_low"][0] <= 6
    assert fits["horizon_high"][0] in (*range(1, 6), float("inf"))


@pytest.mark.slow
def test_every_world_can_be_played_without_seeing_what_is_hidden(env_id, tmp_path, monkeypatch):
    monkeypatch.setattr("wishful_gym.studies.play.GENERAL_LEARNERS", ())  # six more kernels for each world
    # The trial file is written again after every choice, so long episodes take seconds.
    monkeypatch.setattr("wishful_gym.studies.play.MOST_HUMAN_STEPS", 100)
    world = "TwoStep-v0(trials=25)" if env_id == "TwoStep-v0" else env_id

    def last_on_offer(menu):
        return re.findall(r"\[(\d+)\]", menu)[-1]

    shown = []
    ranking = play(world, tmp_path / "me.csv", "me", 2, 0, last_on_offer, shown.append).set_index("player")["return"]
    assert ranking["you"] == pytest.approx(pd.read_csv(tmp_path / "me.csv")["reward"].sum())
    assert ranking.filter(regex="optimum|ceiling").item() + 1e-9 >= ranking["choosing at random"]
    is_fair = env_id in ("IowaGambling-v0", "GoNoGo-v0")
    assert ranking["choosing at random"] == pytest.approx(0) if is_fair else ranking["choosing at random"] > 0
    assert not re.search("★]|go to|avoid", "".join(shown))


def test_the_rivals_are_compiled_while_the_person_thinks(tmp_path, monkeypatch):
    simulated = threading.Event()
    monkeypatch.setattr("wishful_gym.studies.play.simulate", lambda *_, **__: simulated.set() or 1 / 0)

    def leave_once_that_has_begun(menu):
        assert simulated.wait(60)
        return "x"

    assert play("Lottery-v0", tmp_path / "me.csv", "me", 1, 0, leave_once_that_has_begun, lambda _: None) is None


@pytest.mark.parametrize("world", ["JobMarket-v0(years=6)", "Lottery-v0"])
@pytest.mark.slow
def test_nobody_expects_more_than_the_optimum_of_a_game_left_early(world, tmp_path, monkeypatch):
    monkeypatch.setattr("wishful_gym.studies.play.GENERAL_LEARNERS", (wg.agents.QLearning,))
    answers = iter("111x")
    ranking = play(world, tmp_path / "me.csv", "me", 1, 0, lambda _: next(answers), lambda _: None)
    best = ranking[ranking["player"] != "you"].iloc[0]
    three_steps = gym.make(world.partition("(")[0], max_episode_steps=3)
    assert (best["player"], best["return"]) == ("the optimum", pytest.approx(wg.solve(three_steps).start_value))


@pytest.mark.parametrize("unit", ["top_salary", "dollars"])
@pytest.mark.slow
def test_a_career_ends_in_the_dollars_that_it_was_played_in(unit, tmp_path, monkeypatch):
    monkeypatch.setattr("wishful_gym.studies.play.GENERAL_LEARNERS", ())
    world = f"JobMarket-v0(years=2, start='waiter', reward_unit='{unit}')"
    ranking = play(world, tmp_path / "me.csv", "me", 1, 0, lambda _: "keep", lambda _: None)
    assert ranking.set_index("player")["dollars"]["you"] == pytest.approx(60_000)


@pytest.mark.parametrize(
    ("names", "answer", "meant"),
    [
        (["no go", "go"], "go", [1]),
        (["option 1", "option 2"], "2", []),
        (["Deck C", "Deck D"], "d", [1]),
        (["Keep", "Quit"], "k", [0]),
        (["left door", "right door"], "do", [0, 1]),
    ],
)
def test_an_answer_in_the_terminal_is_a_number_or_a_name(names, answer, meant):
    assert _meant(answer, [wg.Option(*it) for it in enumerate(names)]) == meant


def test_the_version_is_shown(tmp_path):
    assert cli("--version", cwd=tmp_path).stdout.strip() == wg.__version__
