"""Effects and correlations, against a likelihood that is written out here, closed forms, and a known truth."""

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from coins import Coin, quiet_fit, tosses
from phases import LEARNER, RANGES, study
from scipy import stats
from scipy.special import expit, logsumexp, ndtr

import wishful_gym as wg
from wishful_gym.agents import Learner, Planner, parameter, table
from wishful_gym.fitting.bayes import convergence
from wishful_gym.fitting.bayes.hierarchy import Hierarchy, Prior
from wishful_gym.fitting.bayes.sampler import Draws, Sampler
from wishful_gym.fitting.likelihood.formulas import parse_effects

TRIALS, PEOPLE = study(0, people=8, trials=40)


def quick(formula="age + phase", trials=TRIALS, people=PEOPLE, agent=LEARNER, name="learning_rate", **keywords):
    return quiet_fit(trials, agent, people=people, effects={name: formula}, **{"most_draws": 20} | keywords)


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    trials, people = study(1, people=60, age=0.4, phase=0.7, interaction=0.8)
    options = {"free": RANGES, "correlated": True, "held_out": 0.2, "out": tmp_path_factory.mktemp("effects") / "fit"}
    agents = [LEARNER, "QLearning(initial_value=0.5, discount=0, effects={})"]
    return quick("age + diagnosis * phase", trials, people, agents, most_draws=10_000, **options)


@pytest.mark.slow
def test_planted_effects_come_back_and_the_agent_with_them_wins(fitted):
    effects = fitted.effects.set_index("term")
    group, phase = "diagnosis[patient - control]", "phase[volatile - stable]"
    truth = pd.Series({"age": 0.4, group: 0, phase: 0.7, f"{group}:{phase}": 0.8})
    assert fitted.converged and list(effects.index) == list(truth.index)
    assert ((effects["estimate"] - truth).abs() < 0.7 * (effects["high"] - effects["low"])).all()
    assert (effects["low"][truth > 0] > 0).all()
    assert effects["sigma"].dropna().to_dict() == {phase: pytest.approx(0.5, abs=0.25)}
    mu = fitted.population["mu"][0]
    assert effects["change"][phase] == pytest.approx(
        np.diff(ndtr(mu + effects["estimate"][phase] * np.array([-0.5, 0.5])))[0], abs=0.01
    )
    assert fitted.comparison["agent"][0] == LEARNER and "clearly" in fitted.verdict[0]
    assert {"effects.csv", "correlations.csv", "parameters_1_effects.png"} < {it.name for it in fitted.folder.iterdir()}
    assert fitted.posteriors[LEARNER].posterior["effect"].mean(["chain", "draw"]).values == pytest.approx(
        effects["estimate"].to_numpy()
    )


@pytest.mark.slow
@pytest.mark.usefixtures("short_warm_up")
def test_simulations_and_their_recovery_follow_the_effects(fitted):
    again = quiet_fit(
        fitted.simulate(LEARNER).drop(columns="agent"),
        LEARNER,
        free=RANGES,
        effects={"learning_rate": "age + phase"},
        most_draws=100,
    )
    assert again.effects["estimate"].tolist() == pytest.approx([0.4, 0.7], abs=0.25)
    found = quick(trials=study(2, 30, phase=1)[0], people=study(2, 30)[1], most_draws=100).recover().effects
    assert found["estimate"].tolist() == pytest.approx(found["true"].tolist(), abs=0.35) and found["true"][1] > 0.6


class Prepared(Learner):
    """`prepare` reads its rate, so each value needs a new learner."""

    learning_rate: float = parameter(0.3, 0, 1)
    values: np.ndarray = table("actions")

    def prepare(self):
        self.rate = 1.0 * self.learning_rate

    def begin(self):
        self.values[:] = 0.5

    def probabilities(self, state, out):
        out[1] = 1 / (1 + np.exp(-5 * (self.values[1] - self.values[0])))
        out[0] = 1 - out[1]

    def update(self, state, action, reward, next_state, terminated):
        self.values[action] += self.rate * (reward - self.values[action])


class Plain:
    def __init__(self, env, learning_rate=0.3):
        self.learning_rate, self.values = learning_rate, [0.5, 0.5]

    def action_probabilities(self, observation):
        second = expit(5 * (self.values[1] - self.values[0]))
        return [1 - second, second]

    def step(self, observation, action, reward, after, terminated, truncated):
        self.values[action] += self.learning_rate * (reward - self.values[action])


def written_out(trials, rates):
    values, total = [0.5, 0.5], 0
    for action, reward, rate in zip(trials["choice"], trials["reward"], rates, strict=True):
        total += np.log(expit(5 * (values[action] - values[1 - action])))
        values[action] += rate * (reward - values[action])
    return total


@pytest.mark.slow
@pytest.mark.parametrize(
    ("agent", "points"),
    [("QLearning(initial_value=0.5, discount=0, temperature=0.2)", 3001), (Prepared, 3), (Plain, 3)],
)
@pytest.mark.parametrize("column", ["phase", "trial"])
def test_the_memory_carries_on_when_a_parameter_changes(agent, points, column, monkeypatch):
    monkeypatch.setattr("wishful_gym.fitting.bayes.hierarchical.check", lambda _: None)
    monkeypatch.setattr("wishful_gym.fitting.estimating.estimate_all", stop)
    with pytest.raises(Stop) as stopped:
        quick(column, agent=agent, free={"learning_rate": (0, 1)})
    (population,), x = stopped.value.args[0].populations, np.random.default_rng(0).normal(size=(8, points, 2))
    found = population.log_likelihood(x)
    codes = (TRIALS["phase"] == "volatile") - 0.5 if column == "phase" else stats.zscore(TRIALS["trial"], ddof=1)
    for person, own in TRIALS.assign(code=codes).groupby("subject"):
        rates = ndtr(x[person, :, :1] + x[person, :, 1:] * own["code"].to_numpy())
        assert found[person] == pytest.approx(written_out(own, rates.T) + np.zeros(points))


class Stop(Exception):
    pass


def stop(prepared, *_):
    raise Stop(prepared[0])


@pytest.mark.usefixtures("short_warm_up")
def test_the_trials_hold_the_rate_that_their_likelihood_rests_on():
    fit = quick(agent="QLearning(initial_value=0.5, discount=0, temperature=0.2)")
    rates = fit.trials["learning_rate"][:40]
    assert rates.nunique() == 2
    assert fit.table["log_likelihood"][0] == pytest.approx(written_out(TRIALS[:40], rates))


@pytest.mark.slow
def test_without_data_the_sampler_returns_the_prior():
    hierarchy = Hierarchy(np.c_[np.ones((6, 3)), np.linspace(-1, 2, 6)], np.array([0, 1, 2, 0]), [Prior()] * 3, True)
    start = Draws(np.tile([0.0] * 4 + [1] * 3 + [0] * 3, (4, 1)), np.random.default_rng(0).normal(size=(6, 4, 3)))
    sampler = Sampler(lambda _: lambda x: np.zeros(x.shape[:2]), start, hierarchy, np.random.default_rng(0))
    convergence.warm_up([sampler], lambda _: None)
    theta = np.concatenate([sampler.draw().theta for _ in range(1200)])
    (beta, sigma, _), root = hierarchy.split(theta), hierarchy.root(theta)
    correlations = ((root @ root.mT) / sigma[:, None] / sigma[..., None])[:, [0, 0, 1], [1, 2, 2]]
    assert beta.std(axis=0) == pytest.approx(1, abs=0.08) and sigma.mean(axis=0) == pytest.approx(0.798, abs=0.07)
    assert correlations.std(axis=0) == pytest.approx(stats.beta(2.5, 2.5, -1, 2).std(), abs=0.025)


@pytest.mark.slow
@pytest.mark.parametrize("correlated", [False, True])
def test_the_evidence_and_the_posterior_are_those_of_brute_force(correlated):
    rng, people = np.random.default_rng(0), 10
    age = stats.zscore(rng.normal(size=people), ddof=1)
    heads = rng.binomial(
        10, ndtr(0.5 * age[:, None] + rng.normal(0, 0.7, (people, 1)) + rng.normal([-0.2, 0.2], 0.4, (people, 2)))
    )
    trials = tosses(heads.ravel(), 10).assign(visit=lambda it: it["subject"] % 2, subject=lambda it: it["subject"] // 2)
    fit = quiet_fit(
        trials.assign(age=age[trials["subject"]]), Coin, effects={"heads": "age + visit"}, correlated=correlated
    )

    count = 40_000
    beta, sigma = rng.normal(0, 0.5, (3, count, 1)), np.abs(rng.normal(size=(2, count, 1)))
    link = (2 * rng.beta(2, 2, (count, 1)) - 1) * correlated
    logs = (stats.norm.logpdf(beta) - stats.norm.logpdf(beta, 0, 0.5)).sum(axis=0)[:, 0]
    nodes, weights = np.polynomial.hermite_e.hermegauss(11)
    first, second, weights = np.repeat(nodes, 11), np.tile(nodes, 11), np.outer(weights, weights).ravel() / (2 * np.pi)
    gap = beta[2] + sigma[1] * (link * first + np.sqrt(1 - link**2) * second)
    for years, own in zip(age, heads, strict=True):
        before, after = (ndtr(beta[0] + beta[1] * years + sigma[0] * first + side * gap) for side in (-0.5, 0.5))
        logs += np.log(
            (before ** own[0] * (1 - before) ** (10 - own[0]) * after ** own[1] * (1 - after) ** (10 - own[1]))
            @ weights
            + 1e-300
        )
    posterior = np.exp(logs - logsumexp(logs))
    assert fit.log_evidence.sum().item() == pytest.approx(logsumexp(logs) - np.log(count), abs=0.6)
    assert fit.effects["estimate"].tolist() == pytest.approx(beta[1:, :, 0] @ posterior, abs=0.04)
    if correlated:
        means, gaps = sigma[0] ** 2, sigma[1] ** 2 / 4
        retest = (means - gaps) / np.sqrt((means + gaps) ** 2 - 4 * link**2 * means * gaps)
        assert fit.correlations["estimate"].tolist() == pytest.approx(posterior @ np.hstack([link, retest]), abs=0.06)


@pytest.mark.slow
@pytest.mark.usefixtures("short_warm_up")
def test_a_planners_horizon_may_depend_on_a_column_within_people():
    env = gym.make("JobMarket-v0", years=6)
    parts = [
        wg.simulate(Planner(env, horizon=4, bias=1, slip=slip), env, runs=4, episodes=15, record=True)
        .trials()
        .assign(load=load, episode=lambda it, load=load: it["episode"] + 15 * load)
        for load, slip in enumerate((0.05, 0.5))
    ]
    fit = quiet_fit(pd.concat(parts), "Planner(bias=1)", effects={"slip": "load", "horizon": "load"}, most_draws=100)
    slip, horizon = fit.effects.itertuples()
    assert slip.low > 0 and horizon.low < 0 < horizon.high


@pytest.mark.usefixtures("short_warm_up")
def test_each_level_of_a_larger_factor_is_set_against_their_mean():
    trials = tosses([20] * 4 + [50] * 4 + [80] * 4, 100, site=np.repeat(["A", "B", "C"], 400))
    effects = quiet_fit(trials, Coin, effects={"heads": "site"}, most_draws=100).effects
    assert effects["term"].tolist() == ["site[a - mean]", "site[b - mean]", "site[c - mean]"]
    assert effects["change"].tolist() == pytest.approx([-0.3, 0, 0.3], abs=0.03)


@pytest.mark.parametrize("group", ["diagnosis", "phase"])
@pytest.mark.usefixtures("short_warm_up")
def test_groups_and_effects_go_together(group):
    fit = quick("age", TRIALS.merge(PEOPLE), None, group=group, correlated=group == "diagnosis")
    assert len(fit.differences) == 2
    assert fit.effects.get("group", pd.Series()).tolist() == (["control", "patient"] if group == "diagnosis" else [])


def test_a_formula_is_expanded_as_in_r():
    assert parse_effects({"x": "a*b + `c d` + b:a"}) == {"x": [("a",), ("b",), ("c d",), ("a", "b")]}


@pytest.mark.usefixtures("short_warm_up")
def test_people_are_read_as_trials_are(tmp_path):
    messy = PEOPLE[::-1].assign(subject=lambda it: it["subject"].map("sub-{:02}".format))
    messy = messy.rename(columns={"subject": "participant_id", "age": "Age"})
    text = messy.to_csv(sep=";", decimal=",", index=False)
    (tmp_path / "people.csv").write_text(f"Our participants\n\n{text};;\nsub-99;n/a;n/a\n", "utf-16")
    clean = quick().effects
    pd.testing.assert_frame_equal(quick(people=tmp_path / "people.csv").effects, clean)
    pd.testing.assert_frame_equal(quick(trials=wg.read_trials(TRIALS.merge(PEOPLE)), people=None).effects, clean)


class Stale(Plain):
    def __init__(self, env, learning_rate=0.3):
        super().__init__(env, learning_rate)
        self.kept = 1 - learning_rate

    def step(self, observation, action, reward, after, terminated, truncated):
        self.values[action] = self.kept * self.values[action] + self.learning_rate * reward


class Sized(Coin):
    slots: int = parameter(2, 1, 8, whole=True)
    memory: np.ndarray = table("slots")


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"formula": "aeg"}, "unknown column 'aeg' in the effects. Did you mean 'age'"),
        ({"formula": "__import__('os')"}, "unknown column"),
        ({"formula": "age * (phase + diagnosis)"}, "with no brackets"),
        ({"people": None}, "Is it in a file for `people`"),
        ({"agent": "QLearning(learning_rate=0.3)"}, "apply to no agent"),
        ({"agent": Stale, "free": {"learning_rate": (0, 1)}}, "is not read from its attribute at each step"),
        ({"formula": "age +"}, "cannot read the formula"),
        ({"name": "rate"}, "unknown parameter 'rate'"),
        ({"people": PEOPLE[1:]}, "missing from the people: 0"),
        ({"people": pd.concat([PEOPLE, PEOPLE[3:4]])}, "subject '3' is among the people twice"),
        ({"people": PEOPLE.assign(age=PEOPLE["age"].where(PEOPLE.index != 2))}, "row 2: age is empty"),
        ({"people": PEOPLE.assign(age=["unknown", *range(7)])}, "age 'unknown' is not a number"),
        ({"people": PEOPLE.assign(age=30)}, "age has one value for everyone"),
        ({"trials": TRIALS.assign(age=TRIALS["subject"])}, "both have a column 'age', and disagree"),
        (
            {"formula": "age + months", "people": PEOPLE.assign(months=12 * PEOPLE["age"])},
            "months cannot be told apart from learning_rate: age",
        ),
        ({"formula": "phase", "group": "phase"}, "cannot be told apart from learning_rate: group"),
        ({"agent": "QLearning", "name": "initial_value"}, "initial_value acts only when QLearning starts"),
        ({"agent": Sized, "name": "slots"}, "slots acts only when Sized starts, shapes its memory"),
        ({"fixed": {"learning_rate": 0.3}}, "learning_rate is fixed"),
        ({"method": "maximum_likelihood"}, "need the hierarchical method"),
        ({"trials": TRIALS[:160], "correlated": True}, "3 correlated coefficients need at least 5"),
    ],
)
def test_bad_input_is_refused_with_its_cause(keywords, message):
    with pytest.raises(ValueError, match=message):
        quick(**keywords)


@pytest.mark.usefixtures("short_warm_up")
def test_one_birthday_leaves_everyone_at_their_own_age():
    trials = tosses([10, 30, 50, 70, 90], 100).assign(age=lambda it: 20 + 10 * it["subject"] + (it.index == 99))
    fit = quiet_fit(trials, Coin, effects={"heads": "age"}, most_draws=100)
    assert fit.table["heads"].tolist() == pytest.approx([0.1, 0.3, 0.5, 0.7, 0.9], abs=0.04)
    assert fit.data.summary()["Covariates"] == "age (20 to 60; varies within 1 people)"


@pytest.mark.usefixtures("short_warm_up")
def test_a_number_stays_one_across_worlds():
    trials = TRIALS.assign(dose=np.repeat([0, 10, 0, 10, 0, 5, 10, 5], 40), site=np.repeat(["a", "b"], 160))
    worlds = {
        site: gym.make("Lottery-v0", lotteries=[[(1, it), (0, 1 - it)]] * 2) for site, it in (("a", 0.5), ("b", 0.4))
    }
    assert quick("dose", trials, None, group="site", env=worlds).effects["term"].tolist() == ["dose", "dose"]


@pytest.mark.usefixtures("short_warm_up")
def test_a_start_may_differ_between_blocks():
    assert len(quick("phase", agent="QLearning", name="initial_value", block="phase").effects) == 1
