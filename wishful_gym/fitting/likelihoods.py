"""How likely a participant's choices are under a model, from the very functions that make the agent act."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from wishful_gym import compiled
from wishful_gym.agents import Learner
from wishful_gym.agents.form import check_probabilities, form_of
from wishful_gym.agents.policies import PolicyAgent
from wishful_gym.checks import Floats
from wishful_gym.fitting.models import Model, value_at
from wishful_gym.simulation.exact import can_be_scored_exactly
from wishful_gym.worlds.world import world_of

FLOOR = 1e-300  # keeps the optimiser's objective finite where a choice is impossible
NUDGE = 1e-7
NO_GRADIENT = np.zeros(0)
Objective = Callable[[Floats, Floats], float]


class Likelihood:
    """Steps the agent through the choices in Python. This works for any agent."""

    is_compiled = False

    def __init__(self, model: Model, env: Any) -> None:
        self.model, self.env, self.layout = model, env, world_of(env).layout

    def probabilities(self, values: dict[str, float], choices: np.ndarray) -> Floats:
        """Return the probability of each action before each choice, shape (choices, actions)."""
        agent = self.model.build(self.env, values)
        if can_be_scored_exactly(agent):
            return policy_probabilities(agent, choices)
        rows = np.zeros((len(choices), self.layout.actions))
        for index, (state, action, after, t, _, reward, terminated, last, first) in enumerate(choices.tolist()):
            agent = self.model.build(self.env, values) if first and index else agent
            seen = self._observation(state, t)
            rows[index] = agent.action_probabilities(seen)
            check_probabilities(rows[index])
            if hasattr(agent, "step"):
                agent.step(seen, action, reward, self._observation(after, t + 1), terminated, last and not terminated)
        return rows

    def objective(self, choices: np.ndarray) -> Objective:
        """Return (positions, gradient) -> the negative log-likelihood. It fills `gradient`, which may be empty."""

        def loss(positions: Floats) -> float:
            return -float(
                log_likelihoods(self.probabilities(self.model.values(positions), choices), choices, FLOOR).sum()
            )

        def with_gradient(positions: Floats, gradient: Floats) -> float:
            here, steps = loss(positions), np.diag(np.where(positions > 0.5, -NUDGE, NUDGE))
            gradient[:] = [(loss(positions + step) - here) / step.sum() for step in steps[: len(gradient)]]
            return here

        return with_gradient

    def _observation(self, state: int, t: int) -> Any:
        layout = self.layout
        if len(layout.shape) == 1 and not layout.clock and not layout.offsets:
            return state
        parts = np.add(np.unravel_index(state, layout.shape), layout.offsets or 0)
        return np.append(parts, t) if layout.clock else parts if len(parts) > 1 else int(parts[0])


class CompiledLikelihood(Likelihood):
    """Runs a Learner's own `probabilities` and `update` in one compiled loop."""

    is_compiled = True

    def __init__(self, model: Model, env: Any, agent: Learner) -> None:
        super().__init__(model, env)
        self._agent, self._names = agent, form_of(type(agent)).settings
        self._kernels = _kernels(form_of(type(agent)).parts, compiled.few(agent.actions))
        spans = [[self._names.index(name), it.low, it.high, it.scale, it.unit] for name, it in model.free.items()]
        self._spans = np.array(spans, float).reshape(-1, 5)

    def probabilities(self, values: dict[str, float], choices: np.ndarray) -> Floats:
        workspace, rows = self._workspace(), np.zeros((len(choices), self.layout.actions))
        for name, value in values.items():
            workspace[0][self._names.index(name)] = value
        self._kernels[0](workspace, choices, rows)
        return rows

    def objective(self, choices: np.ndarray) -> Objective:
        arguments = (self._workspace(), choices, np.zeros((1, self.layout.actions)), self._spans)
        return functools.partial(self._kernels[1], *arguments)

    def _workspace(self) -> tuple[Any, ...]:
        mind = self._agent.mind(0)
        assert mind is not None
        memory, tables = mind.own_memory()
        return mind.fixed[0], mind.fixed[1], tables, memory


def likelihood_of(model: Model, env: Any) -> Likelihood:
    """Return the fastest likelihood that is right for the model."""
    agents = [model.build(env, model.values(np.full(len(model.free), position))) for position in (0.3, 0.6)]
    minds = [agent.mind(0) if isinstance(agent, Learner) else None for agent in agents]
    if minds[0] and minds[1] and not any(span.whole for span in model.free.values()):
        # The loop changes parameters without calling `prepare` again, so nothing it works out may depend on them.
        constants = zip(minds[0].fixed[1], minds[1].fixed[1], strict=True)
        if all(np.array_equal(*pair) for pair in constants) and all(map(_is_as_begun, agents)):
            return CompiledLikelihood(model, env, agents[0])
    return Likelihood(model, env)


def _is_as_begun(agent: Learner) -> bool:
    """Whether `begin` alone fills a newborn's tables, since that is all that the loop calls."""
    names = form_of(type(agent)).tables
    twin = agent.with_tables([np.zeros_like(getattr(agent, name)) for name in names])
    twin.begin()
    return all(np.array_equal(getattr(agent, name), getattr(twin, name), equal_nan=True) for name in names)


def policy_probabilities(agent: PolicyAgent, choices: np.ndarray) -> Floats:
    steps = agent.world.layout.steps
    if agent.policy.timed and steps and (late := choices["t"] >= steps).any():
        raise ValueError(
            f"row {choices['line'][late][0]} is step {choices['t'][late][0]} of an episode that lasts {steps}:"
            " mark episodes with a column `episode` or `block`, or give the env with its true length"
        )
    return agent.policy.probabilities(choices["t"], choices["state"])[..., 0]


def log_likelihoods(probabilities: Floats, choices: np.ndarray, floor: float = 0.0) -> Floats:
    with np.errstate(divide="ignore"):
        return np.asarray(np.log(np.maximum(probabilities[np.arange(len(choices)), choices["action"]], floor)))


@functools.cache
def _kernels(agent: compiled.Parts, few_actions: int) -> tuple[compiled.Kernel, compiled.Kernel]:
    def replay(workspace: Any, choices: Any, rows: Floats) -> float:
        """Return the negative log-likelihood. `rows` gets each choice's probabilities if it has room for all."""
        settings, constants, tables, memory = workspace
        if few_actions and rows.shape[1] != few_actions:  # never so, but now the compiler knows the length
            return math.nan
        me = agent.assemble(settings, constants, tables, rows.shape[1])
        loss, product = 0.0, 1.0
        for index in range(len(choices)):
            choice, out = choices[index], rows[index * (len(rows) > 1)]
            if choice.starts_block:
                for entry in range(len(memory)):
                    memory[entry] = 0.0
                agent.begin(me)
            agent.weigh(me, choice.state, out)
            probability = max(out[choice.action], FLOOR)
            if product * probability < 1e-200:  # a logarithm costs more than the rest of a trial
                loss, product = loss - math.log(product), 1.0
            product *= probability
            agent.update(me, choice.state, choice.action, choice.reward, choice.next_state, choice.terminated)
        return loss - math.log(product)

    def loss_at(
        workspace: Any, choices: Any, rows: Floats, spans: Floats, positions: Floats, gradient: Floats
    ) -> float:
        here = 0.0
        for nudged in range(-1, len(gradient)):
            step = -NUDGE if positions[nudged] > 0.5 else NUDGE
            for index in range(len(positions)):
                setting, low, high, scale, unit = spans[index]
                workspace[0][int(setting)] = value_at(
                    positions[index] + step * (index == nudged), low, high, scale, unit
                )
            loss = shared.replay(workspace, choices, rows)
            if nudged < 0:
                here = loss
            else:
                gradient[nudged] = (loss - here) / step
        return here

    def probabilities(workspace: Any, choices: Any, rows: Floats) -> None:
        shared.replay(workspace, choices, rows)

    shared = compiled.Parts(f"replay_{few_actions}", replay=replay)
    return compiled.kernel(probabilities, agent, shared), compiled.kernel(loss_at, agent, shared)
