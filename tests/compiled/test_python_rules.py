"""A user's compiled code fails where Python does, whatever its names, and nobody else's code is changed."""

import collections
import math
import types
from math import sqrt
from pathlib import Path

import gymnasium as gym
import numba
import numpy as np
import pytest

import wishful_gym as wg
from wishful_gym import agents, compiled
from wishful_gym.agents import Learner, parameter, table
from wishful_gym.compiled.sources import source_of

SURE = gym.make("Lottery-v0", lotteries=[[(0, 1)], [(1, 1)]], steps=100)
config = types.ModuleType("config")
config.LEANING = 0.0


def as_kernel(function):
    def call(*arguments):
        return users(*arguments)  # noqa: F821

    call = types.FunctionType(call.__code__, {"users": function})  # from another module, as our kernels are
    return compiled.Kernel(source_of(call))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("function", "error"),
    [
        (lambda x: 1 / x, ZeroDivisionError),
        (lambda x: 7 % int(x), ZeroDivisionError),
        (lambda x: math.log(x), ValueError),
        (lambda x: sqrt(x - 1), ValueError),
        (lambda x: math.pow(x, -1.0), ValueError),
    ],
)
def test_arithmetic_raises_as_in_python(function, error):
    kernel = as_kernel(function)
    assert kernel(4.0) == function(4.0)
    for version in (function, kernel):
        with pytest.raises(error):
            version(0.0)


@pytest.mark.slow
def test_an_operation_in_place_reads_its_operand_before_it_writes():
    def level(pay, row):
        pay -= pay[0]
        row[1:] += row[:-1]
        row[::2] += row[:2]
        row *= pay[1]

    plain, fast = ((np.arange(1.0, 13).reshape(3, 4), np.arange(1.0, 5)) for _ in range(2))
    level(*plain)
    as_kernel(level)(*fast)
    np.testing.assert_equal(fast, plain)


@pytest.mark.slow
def test_helpers_may_have_any_name_and_take_keywords():
    class Named(Learner):
        _seen: np.ndarray = table(1)
        pay: np.ndarray = table(2, 2)
        gains = np.array([[1.0, 2.0], [3.0, 5.0]])

        def update(self, state, action, reward, next_state, terminated):
            self.pay += self.gains
            self.pay -= self.pay[0]

        def choose(self, out):  # SoftmaxLearner's has other arguments
            out[self.index(up=float(self.rng.random() < 2))] = 1

        def index(self, down=0.0, up=0.0):
            return int(up - down + self._seen[0])

        def probabilities(self, state, out):
            self.choose(out)

    agents.KalmanFilter(SURE).act(0)
    result = wg.simulate(Named(SURE), SURE, runs=2)
    assert (result.compiled, result.mean) == (True, 100)
    assert result.last_agent.pay.tolist() == [[0, 0], [200, 300]]


@pytest.mark.slow
def test_a_warning_names_the_call_that_cannot_be_compiled(caplog):
    class Multiplying(Learner):
        def probabilities(self, state, out):
            out[int(np.prod(out, axis=0, keepdims=True)[0])] = 1

    assert not wg.simulate(Multiplying(SURE), SURE, runs=2).compiled
    assert "found for signature: prod(array(float64, 1d, C), axis=" in caplog.text


def test_a_module_that_is_taken_as_a_whole_is_not_compiled(caplog, monkeypatch):
    class Aliased(Learner):
        def probabilities(self, state, out):
            settings = config
            out[0], out[1] = 1 - settings.LEANING, settings.LEANING

    assert wg.simulate(Aliased(SURE), SURE, runs=2).mean == 0
    monkeypatch.setattr(config, "LEANING", 1.0)
    assert wg.simulate(Aliased(SURE), SURE, runs=2).mean == 100
    assert "probabilities uses config, whose edits cannot be seen" in caplog.text


@pytest.mark.slow
def test_other_peoples_named_tuples_are_left_alone():
    agents.QLearning(SURE).act(0)

    @numba.njit
    def assign(pair):
        pair.values = np.ones(2)

    with pytest.raises((numba.NumbaError, NotImplementedError)):
        assign(collections.namedtuple("Pair", "values size")(np.zeros(2), 2))


def test_code_in_a_folder_whose_name_begins_like_ours_is_a_users():
    source = "class Stubborn(QLearning):\n def act(self, observation): return 0"
    file = f"{Path(wg.__file__).parent}_lab/agents.py"
    exec(compile(source, file, "exec"), scope := {"QLearning": agents.QLearning, "__name__": "wishful_gym_lab.agents"})
    assert wg.simulate(scope["Stubborn"](SURE), SURE, runs=2).mean == 0


def test_an_override_counts_whatever_its_class_is_called_and_wherever_it_comes_from():
    source = "class ThompsonSampling(Ours):\n def probabilities(self, state, out): out[0] = 1"
    exec(source, scope := {"Ours": agents.ThompsonSampling})

    class First:
        def action_probabilities(self, observation, t=None):
            return np.array([1.0, 0.0])

    class Mixed(First, agents.QLearning):
        pass

    for agent in (scope["ThompsonSampling"](SURE, seed=0), Mixed(SURE, seed=0)):
        assert {agent.act(0) for _ in range(30)} == {0}


@pytest.mark.parametrize(
    ("base", "name", "declare"),
    [
        (Learner, name, lambda: parameter(0.5))
        for name in ("forget", "step", "load", "clock", "states", "offered", "mdp")
    ]
    + [(Learner, name, table) for name in ("information", "slip", "rng")]
    + [(wg.Task, name, lambda: 0.5) for name in ("move", "draw", "state_count", "previous_step")]
    + [(wg.Task, name, table) for name in ("signature", "clocked", "flat")],
)
def test_a_declaration_that_collides_is_refused_by_name(base, name, declare):
    with pytest.raises(TypeError, match=rf"Mine\.{name} takes a name"):
        type("Mine", (base,), {name: declare(), "__annotations__": {name: float}})


def shift(row, short):
    row[1:] = row[:-1]
    row[:2] = row[1:3]
    row[3:] = short
    row[::2] = 0.5 * row[0]


@pytest.mark.slow
def test_assigning_to_a_slice_overlaps_broadcasts_and_fails_as_in_numpy():
    kernel = as_kernel(shift)
    for short in (np.array([8.0]), np.array([7.0, 8.0, 9.0])):
        found, expected = np.arange(1.0, 7), np.arange(1.0, 7)
        kernel(found, short), shift(expected, short)
        assert found.tolist() == expected.tolist()
    with pytest.raises(ValueError, match="could not broadcast"):
        kernel(np.ones(6), np.ones(2))


@pytest.mark.slow
def test_a_compiled_helper_can_print(capfd):
    """Printing needs the Python environment of a function that has no machine code of its own."""

    def talkative(x):
        print("x is", x)
        return 2 * x

    assert as_kernel(talkative)(4) == 8
    assert capfd.readouterr().out == "x is 4\n"
