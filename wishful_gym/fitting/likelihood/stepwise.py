"""How likely participants' choices are under a model, by stepping the agent through them in Python."""

import inspect
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from wishful_gym.agents import Agent, Learner
from wishful_gym.agents.choosing import check_probabilities
from wishful_gym.core.checks import Floats, Ints
from wishful_gym.core.declared import InvalidValueError
from wishful_gym.fitting.likelihood.models import Model
from wishful_gym.simulation.exact import can_be_scored_exactly
from wishful_gym.trials.trials import Played, Trials
from wishful_gym.worlds.world import world_of

FLOOR = 1e-300  # keeps a loss finite where a choice is impossible, so that a search can find its way out
Losses = Callable[[Floats], Floats]
ByRow = Mapping[int, dict[str, float]]  # the values of the parameters that change within people, at each `row`


class Likelihood:
    """This works for any agent. A loss is a negative log-likelihood. A subject is an index into `by_subject`."""

    is_compiled = False

    def __init__(self, model: Model, data: Trials) -> None:
        self.model, self.data = model, data
        self.people, self.layout = list(data.by_subject.values()), world_of(data.env).layout
        self.worlds_of = [tuple(pd.unique(choices["world"]).tolist()) for choices in self.people]
        self.world_index = first_alike(map(frozenset, self.worlds_of))
        """For each subject, the first who has the same worlds."""

    def on(self, data: Trials) -> "Likelihood":
        """Return the same model's likelihood for other trials of the same people."""
        return type(self)(self.model, data)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.model, self.data)

    def losses(self, values: Floats, subject: Ints, floor: float = FLOOR) -> Floats:
        """Return a loss for each row of free parameters, and the person in that row of `subject`.

        A subject whose first step starts no block goes on with the memory that the row before has left.
        """
        out, stepwise = np.empty(len(subject)), None
        for row, person in enumerate(subject):
            moments = list(self.replay(self.model.named(values[row]), person, None, stepwise))
            stepwise, rows = moments[-1][0], np.array([probabilities for _, probabilities in moments])
            out[row] = -log_likelihoods(rows, self.people[person], floor).sum()
        return out

    def rounded(self, positions: Floats) -> Floats:
        """Return the positions at which to compute the losses for these, where not every one can be afforded."""
        return positions

    def of(self, subject: int) -> Losses:
        """Return `losses` for one person."""
        return lambda values: self.losses(values, np.full(len(values), subject))

    def probabilities(self, values: dict[str, float], subject: int) -> Floats:
        """Return the probability of each action before each choice, shape (choices, actions)."""
        return self.stepped(values, subject)

    def stepped(self, values: dict[str, float], subject: int, by_row: ByRow | None = None) -> Floats:
        """Return `probabilities` by stepping the agent, whose parameters may change on the way."""
        return np.array([probabilities for _, probabilities in self.replay(values, subject, by_row)])

    def replay(
        self, values: dict[str, float], subject: int, by_row: ByRow | None, stepwise: "StepwiseAgent | None" = None
    ) -> Iterator[tuple["StepwiseAgent", Floats]]:
        """Yield the agent as it is at each choice, and its probabilities."""
        for choice in self.people[subject]:
            now = values | by_row.get(choice["row"], {}) if by_row else values
            env = self.data.envs[choice["world"]]
            if choice["starts_block"] or stepwise is None:
                stepwise = StepwiseAgent(self.model, env, now)
            stepwise.use(env, now)
            shown = self.data.shown[choice["row"]]
            yield stepwise, stepwise.probabilities(choice["state"], int(choice["t"]), shown)
            stepwise.learn(choice, shown)


def first_alike(keys: Iterable[Hashable]) -> Ints:
    """Return, for each key, the place where it first occurs."""
    firsts: dict[Hashable, int] = {}
    return np.array([firsts.setdefault(key, place) for place, key in enumerate(keys)])


def rows_alike(keys: Floats) -> dict[tuple[float, ...], Ints]:
    """Return the numbers of the rows that hold each key."""
    order = np.lexsort(keys.T)
    parts = np.split(order, 1 + np.flatnonzero((keys[order[1:]] != keys[order[:-1]]).any(axis=1)))
    return {tuple(keys[rows[0]].tolist()): rows for rows in parts if len(rows)}


def log_likelihoods(probabilities: Floats, choices: np.ndarray, floor: float = 0.0) -> Floats:
    """Return each choice's log-likelihood, which is 0 if it is not scored."""
    given = np.maximum(probabilities[np.arange(len(choices)), choices["action"]], floor)
    with np.errstate(divide="ignore"):
        return np.where(choices["is_scored"], np.log(given), 0.0)


def learns(agent: Any) -> bool:
    if isinstance(agent, Learner) and not agent._overrides("step"):
        return agent._learns
    return hasattr(agent, "step") and not can_be_scored_exactly(agent)


def carried_into(env: Played, agent: Any) -> Any:
    """Return the agent with all that it knew and has learnt. Of its new world it is told only how long episodes are."""
    if isinstance(agent, Agent):
        vars(agent)["world"] = world_of(env)
    return agent


class StepwiseAgent:
    """An agent that is shown steps with the fields of `STEP`, and their features and feedback end to end."""

    def __init__(self, model: Model, env: Played, values: dict[str, float]) -> None:
        self.agent = agent = model.build(env, values)
        self._model, self._env, self._values, self._layout = model, env, values, world_of(env).layout
        self._takes_info = hasattr(agent, "step") and "info" in inspect.signature(agent.step).parameters
        self._keeps_time = hasattr(agent, "_is_fresh") and hasattr(agent, "clock")

    def use(self, env: Played, values: dict[str, float]) -> None:
        """Go on in this world with these parameters, and the same memory."""
        if env is not self._env:
            self._env, self._layout = env, world_of(env).layout
            self.agent = carried_into(env, self.agent) if learns(self.agent) else self._model.build(env, self._values)
        if values == self._values:
            return
        if can_be_scored_exactly(self.agent):  # it has no memory
            self.agent = self._model.build(env, values)
        else:
            for name in (name for name in values if values[name] != self._values[name]):
                setattr(self.agent, name, values[name])
        self._values = values

    def probabilities(self, state: int, t: int, shown: Floats) -> Floats:
        if self._keeps_time:  # so that missed trials do not delay it
            self.agent.clock = [t]
        self._features = shown[: self._layout.feature_count]
        self._observation = self._layout.observation(state, t, self._features)
        found = np.asarray(self.agent.action_probabilities(self._observation), float)
        try:
            check_probabilities(found, "action_probabilities")
        except InvalidValueError as invalid:
            raise invalid.naming(self.agent) from None
        return found

    def learn(self, choice: np.void, shown: Floats) -> None:
        """Take in what followed the choice for which `probabilities` was last called."""
        if not (hasattr(self.agent, "step") and choice["teaches"]):
            return
        layout, terminated = self._layout, bool(choice["terminated"])
        after = layout.observation(choice["next_state"], int(choice["t"]) + 1, self._features)
        truncated = bool(choice["ends_episode"]) and not terminated
        extras = {"info": layout.feedback_as_info(shown[layout.feature_count :])} if self._takes_info else {}
        action, reward = int(choice["action"]), float(choice["reward"])
        self.agent.step(self._observation, action, reward, after, terminated, truncated, **extras)
