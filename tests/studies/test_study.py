from collections import Counter

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from coins import Coin, quiet_fit
from gauge import two_phases
from plain import assert_mean
from typer.testing import CliRunner

import wishful_gym as wg
from wishful_gym.cli import app

FILE = """
title = "Short and long careers"
order = "counterbalanced"

[[blocks]]
world = "DescribedJobMarket-v0(years=4)"
episodes = 3
labels = { length = "short" }

[[blocks]]
world = "DescribedJobMarket-v0(years=20)"
labels = { length = "long" }
"""
ARMS = ["Lottery-v0(lotteries=[[(1, 1)], [(0, 1)]], steps=6)", "Lottery-v0(lotteries=[[(0, 1)], [(1, 1)]], steps=9)"]
MARKETS = [f"SampledJobMarket-v0(market_seed={seed}, years={years})" for seed, years in ((1, 5), (2, 9), (3, 7))]


def test_a_saved_study_is_the_same_study(write, tmp_path):
    write({"a.toml": "\ufeff" + FILE.replace("Short", 'A \\"quoted\\"\\n[labels]').replace("\n[", "\r\n[")})
    study = wg.Study.load("a.toml")
    study.save("b.toml")
    assert wg.Study.load("b.toml") == study
    assert [(it.episodes, it.labels) for it in study.blocks] == [(3, {"length": "short"}), (1, {"length": "long"})]
    assert (tmp_path / "b.toml").read_text().startswith("format_version = 1\n")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("episodes", "episode", "block 1: unknown key 'episode'; did you mean 'episodes'"),
        ("episodes = 3", "episodes = 0", "block 1, episodes: must be greater"),
        ("episodes = 3", "episodes = true", "block 1, episodes: must be a valid integer"),
        ("episodes = 3", "carry_on = true", "block 1, carry_on: there is no block before"),
        ("years=20", "yeras=20", "block 2, world: unknown parameter .*did you mean 'years'"),
        ("years=20", "jobs=3", "block 2, world: the worlds must have the same states"),
        ("DescribedJobMarket-v0(years=20)", "CartPole-v1", "block 2, world: unknown Task"),
        ('world = "DescribedJobMarket-v0(years=20)"', "", "block 2, world is missing"),
        ('length = "long"', 'lenght = "long"', "block 2, labels: has"),
        ('length = "long"', 'length = ""', "block 2, labels: 'length' must have"),
        ("length =", "Reward =", "block 1, labels: the trials have a column 'reward'"),
        ('"counterbalanced"', '"random"', "order: must be 'fixed'"),
        ("episodes = 3", "pause = 3", "block 1: pause is a key of the whole study"),
        ("title", "titel", "did you mean 'title'"),
        ("title", "format_version = 9\ntitle", "format_version"),
        ("[[blocks]]", "[[block]]", "did you mean 'blocks'"),
        ("episodes = 3", "episodes = = 3", "not valid TOML"),
    ],
)
def test_a_mistake_is_refused_with_its_block_and_key(write, old, new, message):
    write({"study.toml": FILE.replace(old, new)})
    with pytest.raises(ValueError, match=message):
        wg.Study.load("study.toml")


@pytest.mark.parametrize("world", ["mine.py:Mine", "mine:Mine", "mine:Mine-v0(steps=2)"])
def test_a_study_file_runs_no_code(write, tmp_path, world):
    write({"mine.py": "open('ran', 'w')", "study.toml": f'[[blocks]]\nworld = "{world}"'})
    with pytest.raises(ValueError, match=r"block 1, world: .* runs no code.*wg.register"):
        wg.Study.load("study.toml")
    assert not (tmp_path / "ran").exists()


def test_counterbalancing_rotates_the_levels_and_shuffles_within_them():
    blocks = [{"world": ARMS[0], "labels": {"drug": level}} for level in "aabbcc"]
    blocks.insert(1, {"world": ARMS[1], "labels": {"drug": "a"}, "carry_on": True})
    study, rng = wg.Study(blocks=blocks, order="counterbalanced"), np.random.default_rng(0)
    orders = [study.order_for(participant, rng) for participant in range(60)]
    levels = Counter("".join(dict.fromkeys(study.blocks[it].level for it in order)) for order in orders)
    assert levels == {"abc": 20, "bca": 20, "cab": 20}
    assert all(sorted(order) == list(range(7)) and order[order.index(0) + 1] == 1 for order in orders)
    assert 15 < sum(order.index(3) < order.index(4) for order in orders) < 45
    assert wg.Study(blocks=blocks).order_for(1, rng) == list(range(7))


@pytest.mark.slow
def test_simulated_trials_are_read_with_no_flags_whatever_their_labels_are_called(tmp_path):
    labels = [{"condition": it, "loss": 5 * number, "outcome": "=x"} for number, it in enumerate("ab")]
    study = wg.Study(blocks=[{"world": it, "episodes": 2, "labels": own} for it, own in zip(ARMS, labels, strict=True)])
    table = study.simulate("QLearning", participants=3)
    pd.testing.assert_frame_equal(table, study.simulate("QLearning", participants=3))
    assert not table.equals(study.simulate("QLearning", participants=3, seed=1))
    assert table.groupby(["block", "condition", "world"]).size().to_dict() == {
        (0, "a", ARMS[0]): 36,
        (1, "b", ARMS[1]): 54,
    }
    table.to_csv(tmp_path / "trials.csv", index=False)
    read = wg.read_trials(tmp_path / "trials.csv")
    assert (read.columns["state"], read.columns["reward"], read.steps["starts_block"].sum()) == ("state", "reward", 6)


def by_hand(table, build, carry_on=False):
    """Return each subject's log-likelihood, by stepping agents through the rows."""
    totals = []
    for _, own in table.groupby("subject"):
        agent, total = None, 0.0
        for call, rows in own.groupby("world", sort=False):
            env = wg.Study(blocks=[call]).envs[call]
            agent, world = agent if carry_on and agent else build(env), env.unwrapped.world
            for row in rows.itertuples():
                state, action = world.state_names.index(row.state), world.action_names.index(row.action)
                seen = agent.world.layout.observation(state, 0 if carry_on else row.t, np.zeros(0))
                total += np.log(agent.action_probabilities(seen)[action])
                agent.step(seen, action, row.reward, seen, True)
        totals.append(total)
    return totals


@pytest.mark.parametrize("carry_on", [False, True])
@pytest.mark.slow
def test_a_learner_starts_afresh_in_each_block_unless_that_carries_on(carry_on):
    study = wg.Study(blocks=[ARMS[0], {"world": ARMS[1], "carry_on": carry_on}])
    table = study.simulate("QLearning(learning_rate=0.5, temperature=0.2)", participants=200)
    first_after_reversal = table[(table["study_block"] == 2) & (table["t"] == 0)]
    stays = (first_after_reversal["action"] == table["action"].cat.categories[0]).mean()
    assert stays > 0.9 if carry_on else 0.38 < stays < 0.62
    table = table[table["subject"].astype(int) < 3]
    found = wg.likelihood(table, "QLearning", fixed={"discount": 0})({"learning_rate": 0.3, "temperature": 0.4})
    expected = by_hand(table, lambda env: wg.agents.QLearning(env, learning_rate=0.3, temperature=0.4), carry_on)
    assert found == pytest.approx(expected)


@pytest.mark.slow
def test_a_planner_plans_in_each_blocks_own_world():
    study = wg.Study(blocks=[{"world": it, "episodes": 6} for it in MARKETS], order="shuffled")
    table = study.simulate("Planner(horizon=4, slip=0.1)", participants=3)
    values = {"horizon": 3, "bias": 0.5, "slip": 0.2}
    expected = by_hand(table, lambda env: wg.agents.Planner(env, **values))
    assert wg.likelihood(table, "Planner")(values) == pytest.approx(expected)
    assert wg.likelihood(table.drop(columns="block"), "Planner")(values) == pytest.approx(expected)
    fit = quiet_fit(table, "Planner(bias=0)")
    assert (fit.table["horizon_low"] <= 4).all() and (fit.table["horizon_high"] >= 4).all()
    again = fit.simulate()
    assert again["t"].tolist() == table["t"].tolist()
    assert again["world"].factorize()[0].tolist() == table["world"].factorize()[0].tolist()
    assert wg.read_trials(again).steps.shape == (len(table),)


class Knowing(wg.agents.Learner):
    """Reads its world when it is built, and has a whole number, so that no two worlds share a learner."""

    weight: float = wg.agents.parameter(0.5, 0, 1)
    power: int = wg.agents.parameter(1, 1, 3, whole=True)

    def prepare(self):
        self.length = float(self.world.layout.steps)

    def probabilities(self, state, out):
        out[1] = self.weight / self.length**self.power
        out[0] = 1 - out[1]


@pytest.mark.slow
def test_a_compiled_learner_is_built_for_each_world():
    table = wg.Study(blocks=ARMS, order="shuffled").simulate(Knowing, participants=4)
    expected = by_hand(table, lambda env: Knowing(env, weight=0.8, power=2))
    for trials in (table, table.drop(columns="block")):
        likelihood = wg.likelihood(trials, Knowing)
        assert likelihood._inner.is_compiled
        assert likelihood({"weight": 0.8, "power": 2}) == pytest.approx(expected)


def test_a_file_is_checked_against_each_rows_own_world():
    rows = {"subject": 1, "episode": [0, 0, 1, 1], "action": [0, 1, 0, 1], "reward": [1, 0, 0, 1]}
    table = pd.DataFrame(rows | {"world": np.repeat(ARMS, 2)})
    read = wg.read_trials(table)
    assert [read.envs[it].unwrapped.world.layout.steps for it in read.steps["world"]] == [6, 6, 9, 9]
    with pytest.raises(ValueError, match="the world changes within an episode"):
        wg.read_trials(table.assign(episode=0))
    with pytest.raises(ValueError, match="never pays"):
        wg.likelihood(table.assign(reward=[1, 0, 1, 0]), "Planner")
    with pytest.raises(ValueError, match="not known here"):
        wg.read_trials(table.assign(world=np.repeat([ARMS[0], "Other-v0"], 2)))


class PlainCoin:
    def __init__(self, env, heads=0.5):
        self.heads = heads

    def action_probabilities(self, observation):
        return [1 - self.heads, self.heads]


@pytest.mark.parametrize(("agent", "free"), [(Coin, ()), (PlainCoin, {"heads": (0, 1)})])
@pytest.mark.slow
def test_planted_effects_have_their_means_and_leave_the_populations(agent, free):
    planted = {"heads": {"phase=after": (0.2, 0.05), "age": (0.05, 0), "diagnosis=ill": (-0.1, 0)}}
    covariates = {"age": (40, 10), "diagnosis": ["well", "ill"]}
    keys = {"population": {"heads": (0.5, 0.02)}, "planted": planted, "covariates": covariates, "free": free}
    table = two_phases(50).simulate(agent, participants=200, **keys)
    table["heads"] = table["reward"]
    people = table.pivot_table("heads", ["subject", "age", "diagnosis"], "phase").reset_index()
    mean, is_ill = (people["after"] + people["before"]) / 2, people["diagnosis"] == "ill"
    assert is_ill.sum() == 100
    assert_mean(people["after"] - people["before"], 0.2)
    assert_mean(mean - 0.05 * (people["age"] - 40) / 10 + 0.1 * (is_ill - 0.5), 0.5)
    slopes = np.linalg.lstsq(np.column_stack([people["age"], is_ill, np.ones(200)]), mean)[0]
    assert slopes[:2] == pytest.approx([0.005, -0.1], rel=0.25)


@pytest.mark.slow
def test_an_agent_keeps_the_values_that_are_not_named():
    agent = Coin(gym.make("Lottery-v0"), heads=0.9)
    assert_mean(two_phases(50).simulate(agent)["reward"], 0.9)
    by_phase = two_phases(50).simulate(Coin, planted={"heads": {"phase=after": (0.8, 0)}}).groupby("phase")["reward"]
    assert_mean(by_phase.get_group("before"), 0.1)


OWN = """
import wishful_gym as wg
from wishful_gym.agents import Learner, feature, parameter

class Offer(wg.Task):
    states, actions, steps = 1, 2, 4
    size: float = parameter(1.0, 0, 9)
    shown: list = feature()

    def begin(self, rng):
        self.shown[0] = self.size
        return 0

    def move(self, state, action, rng):
        return 0, 1.0 * action, False

class Threshold(Learner):
    level: float = parameter(3.0, 2, 4)
    shown: list = feature()

    def probabilities(self, state, out):
        out[1] = 1 / (1 + 20.0 ** (self.level - self.shown[0]))
        out[0] = 1 - out[1]
"""


@pytest.mark.slow
def test_the_commands_design_and_size_a_study_of_ones_own(write, registry, tmp_path):
    blocks = "".join(f'[[blocks]]\nworld = "Offer(size={size})"\n' for size in (0, 9, 3, 8))
    write({"mine.py": OWN, "all.toml": blocks})
    own = ["--agent", "mine.py:Threshold", "--load", "mine.py:Offer"]

    def run(*words):
        return CliRunner().invoke(app, list(words), catch_exceptions=False).output

    with pytest.raises(ValueError, match=r"unknown Task 'Offer'.*--load"):
        run("design", "all.toml", *own[:2], "--blocks", "1", "--out", "study.toml")
    assert "posterior sd" in run("design", "all.toml", *own, "--blocks", "1", "--out", "study.toml")
    assert [it.world for it in wg.Study.load("study.toml").blocks] == ["Offer(size=3)"]
    with pytest.raises(FileExistsError):
        run("design", "all.toml", *own, "--blocks", "1", "--out", "study.toml")
    flags = ["--planted", "level:age=0.4,0", "--covariate", "age=30,5", "--population", "level=3,0.2"]
    run("power", "study.toml", *own, *flags, "--participants", "30", "--studies", "20", "--workers", "1", "--out", "p")
    assert pd.read_csv("p/power.csv")["power"].item() > 0.8
    assert (tmp_path / "p/power.png").exists() and "false positives" in (tmp_path / "p/report.html").read_text()


class Follower(wg.agents.Learner):
    """Its only memory is the feedback."""

    paid: np.ndarray = wg.agents.feedback("actions")

    def probabilities(self, state, out):
        for action in range(self.actions):
            out[action] = 1.0 if self.paid[action] == 1 else 0.001
        out /= out.sum()


@pytest.mark.slow
def test_feedback_alone_is_a_memory_that_carries_on_in_a_world_with_offers():
    world = "PairedBandit-v0(steps=1, odds=[1, 1])"
    table = wg.Study(blocks=[world, {"world": world, "carry_on": True}]).simulate(Follower, participants=30)
    assert (table.groupby("subject")["action"].nunique() == 1).all() and table["action"].nunique() == 2


@pytest.mark.parametrize(
    ("levels", "term"), [(["A", "b ", "a"], "dose=B"), ([1, 2.5], "dose=2.5"), ([False, True], "dose=true")]
)
@pytest.mark.slow
def test_a_level_is_planted_as_a_trial_file_spells_it_around_the_agents_own_value(levels, term):
    world = two_phases(20).blocks[0].world
    study = wg.Study(
        blocks=[{"world": world, "episodes": np.int64(2), "labels": {"dose": it}} for it in np.array(levels)]
    )
    table = study.simulate(Coin(gym.make(world.partition("(")[0]), heads=0.3), planted={"heads": {term: (0.4, 0)}})
    assert_mean(table["reward"][table["study_block"] == 2], 0.5)
    assert_mean(table["reward"][table["study_block"] != 2], 0.1)


@pytest.mark.parametrize(
    ("people", "keyword"),
    [
        ({"population": {"learning_rate": (0.2,)}}, "`population`"),
        ({"planted": {"learning_rate": {"age": (0.1, 0)}}}, "`covariates`"),
    ],
)
def test_a_simulation_in_python_names_keywords_and_not_flags(people, keyword):
    with pytest.raises(ValueError, match=keyword):
        wg.Study(blocks=ARMS[:1]).simulate("QLearning", **people)
