"""From an agent and trials to the fastest likelihood that is right for them."""

import contextlib
import itertools
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from wishful_gym import compiled
from wishful_gym.agents import BasePlanner, Learner
from wishful_gym.catalog.agents import AgentCall
from wishful_gym.catalog.calls import keywords_of
from wishful_gym.catalog.loading import one_call
from wishful_gym.core.checks import Floats
from wishful_gym.core.flags import naming_keywords
from wishful_gym.core.seeding import global_generators
from wishful_gym.core.storage import PathLike
from wishful_gym.fitting.likelihood.learners import CompiledLikelihood
from wishful_gym.fitting.likelihood.models import Free, Model, models_for, parse_agents, shown_to
from wishful_gym.fitting.likelihood.policies import PolicyLikelihood
from wishful_gym.fitting.likelihood.stepwise import Likelihood, StepwiseAgent
from wishful_gym.simulation.exact import can_be_scored_exactly
from wishful_gym.simulation.result import Result
from wishful_gym.trials.io.description import END_OF_EPISODE, Description, described
from wishful_gym.trials.io.sheet import Source
from wishful_gym.trials.reading.covariates import with_people
from wishful_gym.trials.reading.numbering import as_meant
from wishful_gym.trials.reading.reader import read
from wishful_gym.trials.reading.worlds import Worlds
from wishful_gym.trials.trials import Trials
from wishful_gym.worlds.world import world_of

TRIAL_CHOICES = 300


class LogLikelihood:
    """The result of `likelihood`. Call it with parameters, to get each participant's log-likelihood.

    Attributes:
        parameters: the names of the free parameters, in the order of the last axis.
        ranges: the least and the greatest value that `fit` would try for each.
        subjects: the participants, in the order of the result's last axis.
    """

    def __init__(self, inner: Likelihood) -> None:
        self._inner = inner
        self.parameters, self.subjects = list(inner.model.free), list(inner.data.by_subject)
        self.ranges = {name: tuple(span.ends) for name, span in inner.model.free.items()}

    def __call__(self, values: ArrayLike | Mapping[str, ArrayLike] | pd.DataFrame) -> Floats:
        """Return shape (sets, subjects), with -inf where a choice is impossible.

        `values` has shape (sets, subjects, parameters), or (sets, parameters) if everyone shares each set.
        One set, of shape (parameters,), gives shape (subjects,). A dict or a DataFrame gives the last axis by name.
        """
        if isinstance(values, Mapping | pd.DataFrame | pd.Series):
            if sorted(names := [str(name) for name, _ in values.items()]) != sorted(self.parameters):
                raise ValueError(f"the parameters are {self.parameters}, not {names}")
            values = np.stack(np.broadcast_arrays(*(values[name] for name in self.parameters)), axis=-1)
        given, people, count = np.asarray(values, float), len(self.subjects), len(self.parameters)
        if given.shape not in ((count,), (*given.shape[:1], count), (*given.shape[:1], people, count)):
            shapes = f"({count},), (sets, {count}) or (sets, {people}, {count})"
            raise ValueError(f"the values of {self.parameters} must have shape {shapes}, not {given.shape}")
        sets = len(given) if given.ndim > 1 else 1
        each = given if given.ndim == 3 else given.reshape(sets, 1, count)
        rows = np.broadcast_to(each, (sets, people, count)).reshape(sets * people, count).copy()
        self._check(rows)
        found = -self._inner.losses(rows, np.tile(np.arange(people), sets), 0.0)
        return found.reshape(sets, people) if given.ndim > 1 else found

    def _check(self, rows: Floats) -> None:
        model = self._inner.model
        for (name, span), column in zip(model.free.items(), rows.T, strict=True):
            if span.whole and (column % 1 != 0).any():
                raise ValueError(f"{name} must be a whole number, not {column[column % 1 != 0][0]}")
            if len(column) and name in model.declared:
                for extreme in (column.min(), column.max()):
                    model.declared[name].checked(name, span.as_kind(extreme))


@naming_keywords()
def likelihood(
    trials: Source | Trials | Result,
    agent: str | type,
    *,
    fixed: Mapping[str, Any] | None = None,
    free: Free = (),
    env: Worlds = None,
    task: PathLike | None = None,
    **description: Any,
) -> LogLikelihood:
    """Return an agent's compiled log-likelihood as a function of a batch of parameters, for a sampler of your own.

    The arguments are those of `fit`.
    """
    with one_call():
        parsed = parse_agents([agent])
        data = trials_for(parsed, trials, described(task, description), env)
    (model,) = models_for(parsed, fixed or {}, free, data)
    model.check_defaults(data)
    return LogLikelihood(likelihood_of(model, data))


def trials_for(
    agents: list[AgentCall],
    source: Source | Trials | Result,
    description: Description,
    env: Worlds,
    columns: Sequence[str] = (),
    people: Source | None = None,
) -> Trials:
    """Read the trials with the features that these agents want, and with a world if one of them plans."""
    kinds = [agent.kind for agent in agents]
    wanted, default_env = shown_to(kinds), "JobMarket-v0" if any(issubclass(it, BasePlanner) for it in kinds) else None
    if isinstance(source, Result):
        if env is not None or description != Description():
            raise ValueError("a simulation knows its own world and steps: to say more about them, pass result.trials()")
        source = Trials.from_result(source)
    elif not isinstance(source, Trials):
        source = read(source, description, env, wanted, default_env, columns)
    elif env is not None or description != Description():
        raise ValueError("these trials have been read already: give the env and the columns to read_trials")
    elif source.for_agents and (wanted.keys() - {"offered"} or default_env or columns):
        source = source.for_agents(wanted, default_env, columns)
    for kind, role in itertools.product(kinds, ("action", "state")):
        source = as_meant(source, role, getattr(kind, f"{role}_meanings", ()))
    if columns or people is not None:
        source = with_people(source, people, columns)
    return source.with_own_rewards()


def likelihood_of(model: Model, data: Trials) -> Likelihood:
    """Return the likelihood, or refuse a model that has none for these trials."""
    example = model.build(data.first_env(), model.middle)
    learns = issubclass(model.kind, Learner) and model.kind.update is not Learner.update
    if learns and not data.has("reward") and "reward" not in data.declared:
        raise ValueError(f"{model.label} learns, and no column holds rewards: give --reward=COLUMN, or --reward=none")
    if getattr(example, "_needs_next_state", False) and not data.has_next_states:
        raise ValueError(f"{model.label} needs a column `next_state`: without one, each trial stands alone")
    if any(world.models > 1 for world in data.worlds):
        raise ValueError("choices are made in one world, not in a batch of MDPs")

    sample = _sample_of(data)
    if not compiled.is_ours(model.kind):
        _refuse_random_probabilities(model, sample)
        _refuse_open_endings(model, sample)
    if can_be_scored_exactly(example) and "offered" not in world_of(data.env).layout.feature_entries:
        return PolicyLikelihood(model, data)
    if _compiles(model, sample, example):
        return CompiledLikelihood(model, data)
    return Likelihood(model, data)


def _sample_of(data: Trials) -> Trials:
    """Return a copy of the first participant's first choices, on which to try a model out."""
    name, choices = next(iter(data.by_subject.items()))
    return replace(data, by_subject={name: choices[:TRIAL_CHOICES].copy()})


def refuse_change_within_blocks(model: Model, data: Trials, name: str) -> None:
    """Refuse a parameter unless an agent that is set to a value then acts as one that was built with it."""
    low, high = (model.middle | {name: model.free[name].at(it)} for it in (0.3, 0.7))
    plain = Likelihood(model, _sample_of(data))
    plain.people[0]["starts_block"] = False
    other = StepwiseAgent(model, data.first_env(), low)
    with contextlib.suppress(AttributeError):  # which is how our agents refuse the change
        if np.allclose([row for _, row in plain.replay(high, 0, None, other)], plain.stepped(high, 0), 1e-9, 1e-12):
            return
    raise ValueError(
        f"{name} acts only when {model.label} starts, shapes its memory, or is not read from its attribute at each"
        " step, so it cannot change within a block: leave out that effect, or give its column to --block too"
    )


def _refuse_random_probabilities(model: Model, sample: Trials) -> None:
    """Its likelihood would be an integral over its draws, and a search would fit the luck of one."""
    runs = []
    for seed in range(3):
        seeded = {"seed": seed} if "seed" in (keywords_of(model.kind) or ()) else {}
        with global_generators(seed):
            runs.append(Likelihood(replace(model, fixed=model.fixed | seeded), sample).probabilities(model.middle, 0))
    if not np.allclose(runs[0], runs[1:], 1e-9, 1e-12):
        raise ValueError(
            f"{model.label} cannot be fitted: its probabilities depend on random numbers that it draws."
            " Give the probability of each action with those draws averaged out, as a softmax does for noisy values"
        )


def _refuse_open_endings(model: Model, sample: Trials) -> None:
    """A file with episodes may not say that their last steps terminate. Ask, if it matters to this agent."""
    if not sample.endings_are_open:
        return
    as_read, other = Likelihood(model, sample), Likelihood(model, _sample_of(sample))
    other.people[0]["terminated"] = other.people[0]["ends_episode"]
    if not np.allclose(as_read.probabilities(model.middle, 0), other.probabilities(model.middle, 0), 1e-9, 1e-12):
        usual = "no step" if sample.has("next_state") else "every row"
        raise ValueError(
            f"{model.label} depends on which steps are `terminated`, and no column says. Name one, or say"
            f" --terminated={END_OF_EPISODE} if the last step of each episode is, or --terminated=none if {usual} is"
        )


def _compiles(model: Model, sample: Trials, learner: Any) -> bool:
    if not isinstance(learner, Learner) or learner._overrides("step", "action_probabilities", "forget"):
        return False
    if not learner._is_fresh():  # its constructor has filled its tables, and the loop would not
        return False
    try:
        fast = CompiledLikelihood(model, sample)
    except compiled.CannotCompileError as error:
        compiled.explain([learner], error)
        return False

    def run(likelihood: Likelihood) -> list[Floats]:
        return [likelihood.probabilities(model.values([it] * len(model.free)), 0) for it in (0.3, 0.6)]

    plain = Likelihood(model, sample)
    return compiled.matches_python([fast.kernel], [learner], lambda: run(plain), lambda: run(fast), sample.steps)
