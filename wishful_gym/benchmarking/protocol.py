"""How one agent is trained, scored and recorded in one task, with one seed."""

import tempfile
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from wishful_gym import zoo
from wishful_gym.agents import Learner
from wishful_gym.agents.bridge import TrainedModel
from wishful_gym.benchmarking.profiling import record
from wishful_gym.benchmarking.suite import SUITE, SuiteTask
from wishful_gym.benchmarking.traits import TRAITS
from wishful_gym.core.declared import is_ours, is_raised_by_us
from wishful_gym.core.fields import parameters_of
from wishful_gym.core.seeding import seed_global_generators
from wishful_gym.envs.vector import TaskVectorEnv
from wishful_gym.output.logs import Log
from wishful_gym.output.messages import Progress, say
from wishful_gym.simulation.exact import expected_return, is_table
from wishful_gym.simulation.sampled import simulate
from wishful_gym.sweeps import scoring
from wishful_gym.sweeps.cells import Cell, Score
from wishful_gym.sweeps.measuring import log_runs
from wishful_gym.sweeps.training.trained import derived_seed
from wishful_gym.sweeps.worlds import BuiltWorld
from wishful_gym.worlds.world import World

LEAST_SCORED_STEPS, MOST_SCORED_STEPS, MOST_ENVS = 20_000, 500_000, 1024


def score_cell(steps: int, cell: Cell, built: BuiltWorld, log: Log, progress: Progress) -> Score:
    """Return the mean return, and the episodes that the profile needs. `steps` is the budget."""
    name, length = cell.world.label, built.world.layout.steps or 1
    episodes = min(max(steps, LEAST_SCORED_STEPS), MOST_SCORED_STEPS) // length
    luck = derived_seed(cell.seed, list(SUITE).index(name), 2)
    if not cell.agent.is_trained:
        return _of_agent(cell, built, log, steps // length, episodes, luck)
    with scoring.training(cell, built, log, progress) as trained:
        seed_global_generators(luck)
        mean = mean_return(TrainedModel(trained.model), built.world, episodes, luck)
        facts = {"recorded": record(trained.model, trained.env, luck)} if name in TRAITS else {}
        log.evaluation(mean, SUITE[name].ceiling, trained.steps)
        return Score({"return": np.array([mean])}, facts, _saved(trained.policy, cell), trained.policy)


def mean_return(model: TrainedModel, world: World, episodes: int, seed: int) -> float:
    """Step the model in a vector env. Every episode of the suite has the full length, so all end together."""
    envs = TaskVectorEnv(type(world.task), min(episodes, MOST_ENVS), "Disabled", **world.task.parameters())
    totals = []
    with model.evaluating():
        for first in range(0, episodes, envs.num_envs):
            observations, state, total = envs.reset(seed=seed + first)[0], None, 0.0
            for t in range(world.layout.steps or 0):
                starts, masks = np.full(envs.num_envs, t == 0), envs.action_masks() if model.takes_masks else None
                actions, state = model.predict(observations, state, starts, masks)
                observations, rewards, *_ = envs.step(actions)
                total += rewards.mean()
            totals.append(total)
    return float(np.mean(totals))


def _saved(policy: Any, cell: Cell) -> dict[str, bytes]:
    """Return the files in which a policy saves itself, if it can."""
    with tempfile.TemporaryDirectory() as folder:
        try:
            if hasattr(policy, "save"):
                policy.save(str(Path(folder, "model")))
        except Exception as error:  # its score is worth having without them
            say(f"The model of {cell} was not saved: {error!r}")
            return {}
        return {str(path.relative_to(folder)): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def _of_agent(cell: Cell, built: BuiltWorld, log: Log, before: int, episodes: int, luck: int) -> Score:
    """Score an agent that acts for itself. Where it can keep what it learns, it plays `before` episodes first."""
    task, world = SUITE[cell.world.label], built.world
    with ExitStack() as stack:
        try:
            agent, env = stack.enter_context(scoring.building(_suited(cell, task, world), built))
        except ValueError as error:
            if not is_raised_by_us(error):  # a mistake in the user's constructor
                raise
            return Score({}, {"note": str(error)})
        has_read_mdp = "mdp" in getattr(agent, "__dict__", {})  # where an agent keeps it once it has asked for it
        facts: dict[str, Any] = {"given_model": has_read_mdp}
        if is_table(agent) and world.can_be_revealed:
            mean = float(expected_return(agent, world))
        elif task.is_redrawn:
            mean = simulate(agent, env, runs=episodes, seed=luck).mean
        else:
            run = simulate(agent, env, runs=1, episodes=before + episodes, seed=luck)
            log_runs(agent, run, 0, task.ceiling, log)
            mean, agent = float(run.returns[0, before:].mean()), run.last_agent
        for step in () if log.latest_step else (0, before * (world.layout.steps or 0)):
            log.returns(mean, task.ceiling, step)
        if cell.world.label in TRAITS:
            facts["recorded"] = record(agent, env, luck + 1)
    return Score({"return": np.array([mean])}, facts, policy=agent)


def _suited(cell: Cell, task: SuiteTask, world: World) -> Cell:
    """Give a learner the suite's settings, for those parameters of ours that the user has left as they are."""
    kind, given = cell.agent.kind, cell.agent.keywords
    if not issubclass(kind, Learner):
        return cell
    ours = next(parent for parent in kind.__mro__ if is_ours(parent))
    settings = zoo.suite_settings(ours.__name__)
    if "epsilon" not in given:  # what a step at the ceiling gains over a random one
        settings["temperature"] = (task.ceiling - task.random) / (world.layout.steps or 1)
    inherited = [name for name, declared in parameters_of(ours).items() if parameters_of(kind)[name] is declared]
    keywords = {name: value for name, value in settings.items() if name in inherited} | given
    return replace(cell, agent=replace(cell.agent, keywords=keywords))
