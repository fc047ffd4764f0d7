"""Setting up the compiled loop: whether an agent and a world can go through it, and the data that it is given."""

import threading
from collections.abc import Mapping
from typing import Any

import numpy as np

from wishful_gym import compiled
from wishful_gym.agents import Learner
from wishful_gym.agents.choosing import pick, slip_within
from wishful_gym.agents.policies import PolicyAgent
from wishful_gym.compiled import Lanes, aligned
from wishful_gym.compiled.linking import Format, format_of
from wishful_gym.compiled.objects import BITS, BLOCKS, MEMBERS, SETTINGS
from wishful_gym.core.checks import Floats, Ints
from wishful_gym.core.declared import InvalidValueError
from wishful_gym.core.fields import constant
from wishful_gym.mdp.policy import Policy, slipped
from wishful_gym.simulation import plain_loop
from wishful_gym.simulation.compiled_loop import (
    DRIVE,
    RUN_STATE,
    START,
    Buffers,
    Inputs,
    Shared,
    choose,
    choose_by_probabilities,
    drive,
    learner_turn,
    task_turn,
)
from wishful_gym.simulation.plain_loop import Recorder
from wishful_gym.simulation.result import EPISODE
from wishful_gym.worlds.steps import STEP, with_shown
from wishful_gym.worlds.world import World

MOST_LANES, MOST_FLOATS_IN_LANES = 64, 2048
MOST_COST_IN_LANES = 1e8  # of one step in all of them, after which Ctrl-C is heard
# A user's compiled code is verified over whole episodes, as far as Python gets in about a second.
LEAST_STEPS_VERIFIED, MOST_STEPS_VERIFIED, MOST_COST_VERIFIED = 500, 10_000, 1e6


class Loop:
    """The kernels for one learner and one world, as their code and values are now."""

    def __init__(self, learner: Learner, world: World) -> None:
        self.learner, self.world = learner, world
        self._learner, self._task = learner._packed(), compiled.Packed(world.task, "_start_episode", "_take_step")
        inputs = self._inputs(np.uint64(0), np.zeros((0, 0), EPISODE), False, 0)
        learners, tasks, (shared, _, _) = data = self._data(inputs, 1, 0)
        self._formats = [format_of(it) for it in data]
        # `shared` comes first in the driver's data, so the turns can read it from the same address.
        learners_at, tasks_at, shared_at = (format_of(it).read_at for it in (learners, tasks, shared))
        has_own_draw = learner._draws_directly or type(learner)._draw_action is not Learner._draw_action
        of_learner = {"copy_in": self._learner.copy_in, "choose": choose if has_own_draw else choose_by_probabilities}
        self.kernels = [
            compiled.kernel(learner_turn, None, lanes_at=learners_at, shared_at=shared_at, **of_learner),
            compiled.kernel(task_turn, copy_in=self._task.copy_in, lanes_at=tasks_at, shared_at=shared_at),
        ]

    def run(
        self,
        key: np.uint64,
        summaries: np.ndarray,
        record: bool,
        steps: int = 0,
        each: Mapping[str, Floats] | None = None,
    ) -> tuple[np.ndarray, Floats]:
        """Fill `summaries`, shape (runs, episodes). Return any recorded steps, and the last run's arrays.

        `steps` cuts episodes short. `each` gives every run its own value of real parameters that `prepare` ignores.
        """
        steps = steps or self.world.layout.steps or 0
        inputs = self._inputs(key, summaries, record, steps)
        floats = len(inputs.memory) + len(self.world.task._every_array)
        step_cost = self.learner._step_cost
        lanes = max(1, min(MOST_LANES, MOST_FLOATS_IN_LANES // floats, int(MOST_COST_IN_LANES // step_cost)))
        if each:
            own_values = [each.get(name, getattr(self.learner, name)) for name in self._learner.settings]
            columns = [np.broadcast_to(np.array(it, float), len(summaries)) for it in own_values]
            inputs, lanes = inputs._replace(settings=np.column_stack(columns)), 1
        learnt, own = np.empty_like(inputs.memory), threading.local()
        driver = compiled.kernel(drive, DRIVE, shared_at=self._formats[-1].read_at)

        def work(first: int, last: int) -> None:
            if not hasattr(own, "data"):
                own.data = self._data(inputs, lanes, steps)
                own.pinned = list(map(Format.pin, self._formats, own.data))
            learner_at, task_at, common = (it.address for it in own.pinned)
            learner = self.kernels[0].as_argument(learner_at, common, START, 0, 0)
            task = self.kernels[1].as_argument(task_at, common, START, 0, 0)
            driver(learner, learner_at, task, task_at, common, first, last)
            if last == len(summaries):
                learnt[:] = own.data[0][BLOCKS][(last - first - 1) % lanes]

        cost = summaries.shape[1] * steps * step_cost + floats
        try:
            compiled.in_parallel(work, len(summaries), cost, inputs.stop)
        except InvalidValueError as invalid:
            raise invalid.naming(self.learner, self.world.task) from None
        return with_shown(inputs.trials, inputs.shown, self.world.layout), learnt

    def _inputs(self, key: np.uint64, summaries: np.ndarray, record: bool, steps: int) -> Inputs:
        learner, recorded = self.learner, (*summaries.shape, steps) if record else (0, 0, 0)
        return Inputs(
            key=key,
            members=self.world.models,
            learns=learner._learns,
            is_fresh=learner._is_fresh(),
            memory=learner._every_array.copy(),
            settings=np.zeros((0, 0)),
            summaries=summaries,
            trials=np.zeros(recorded, STEP),
            shown=np.zeros((*recorded, self.world.layout.shown_count)),
            stop=np.zeros(1),
        )

    def _data(self, inputs: Inputs, lanes: int, steps: int) -> tuple[Lanes, Lanes, tuple[Shared, Inputs, Buffers]]:
        """Return one thread's data for the learner's turn, for the task's, and for the driver."""
        world, task = self.world, self.world.task
        learners = self._learner.lanes(aligned((lanes, len(inputs.memory))))
        tasks = self._task.lanes(aligned((lanes, len(task._every_array))))
        features, feedback = task._array_views["_every_feature"], task._array_views["_every_feedback"]
        shared = Shared(
            runs=aligned((lanes,), RUN_STATE),
            uniforms=aligned((lanes,)),
            task_blocks=tasks[BLOCKS],
            out=aligned((self.learner.actions,)),
            features=(features.start, features.shape),
            feedback=(feedback.start, feedback.shape),
            share_entry=task._metric_entries[world.share_of] if world.share_of else -1,
            steps=steps,
            believed_steps=self.learner.world.layout.steps or steps,
            clock=world.layout.clock,
            states_per_place=world.layout.states_per_place,
        )
        keys = aligned((2, lanes), np.uint64)
        of_learners = learners[SETTINGS], learners[BLOCKS], learners[BITS], learners[MEMBERS]
        return learners, tasks, (shared, inputs, Buffers(keys[0], keys[1], *of_learners, tasks[BITS], tasks[MEMBERS]))


def compiled_loop_for(agent: Any, world: World, key: np.uint64, episodes: int) -> Loop | None:
    """Return the loop, if there is one that does just what the Python says."""
    if not (world.has_task and isinstance(agent, Learner | PolicyAgent)):
        return None
    methods = ["act", "step", "action_probabilities"] + (["forget"] if isinstance(agent, Learner) else [])
    if agent._overrides(*methods):
        return None
    steps = world.layout.steps or 1
    learner = agent if isinstance(agent, Learner) else PolicyTable(world, policy=agent.policy, steps=steps)
    owners = [agent, world.task]
    try:
        loop = Loop(learner, world)
    except compiled.CannotCompileError as error:
        compiled.explain(owners, error)
        return None

    # Verify the start of the first run, with a second episode if there is one.
    affordable = int(np.clip(MOST_COST_VERIFIED / learner._step_cost, LEAST_STEPS_VERIFIED, MOST_STEPS_VERIFIED))
    length = min(steps, affordable // min(episodes, 2))
    summaries = np.zeros((1, min(episodes, max(2, LEAST_STEPS_VERIFIED // length))), EPISODE)

    def plain_run() -> list[Any]:
        recorder = Recorder(world, world.lasting(length), key, summaries, record=True)
        last = plain_loop.run(agent, recorder)
        return _outcome(recorder.trials(), summaries, last._every_array if agent is learner else [])

    def compiled_run() -> list[Any]:
        trials, learnt = loop.run(key, summaries, record=True, steps=length)
        return _outcome(trials, summaries, learnt if agent is learner else [])

    case = repr((world.layout, summaries.shape))
    return loop if compiled.matches_python(loop.kernels, owners, plain_run, compiled_run, case) else None


def _outcome(trials: np.ndarray, summaries: np.ndarray, memory: Any) -> list[Any]:
    return [*(trials[name] for name in trials.dtype.names or ()), summaries["information"].copy(), memory]


class PolicyTable(Learner):
    """A learner that learns nothing, and looks up its choice by the time, the state and the member of a batch."""

    policy: Policy = None  # type: ignore[assignment]
    steps: int = 0

    is_plan: bool = constant()
    planned: Ints = constant()
    """For each line of a plan, its action."""
    meant: Floats = constant()
    """For each line of any other policy, its probabilities."""
    first_lines: Ints = constant()
    """For each time."""
    strides: tuple[int, int] = constant()
    """How many lines lie between two states, and between two members."""
    stray: float = constant()
    gain: float = constant()
    """An action that is meant with probability p is taken with probability stray + gain * p."""
    per_stray: float = constant()

    def prepare(self) -> None:
        choices: Any = self.policy.choices
        states, members = choices.shape[-2:]
        self.is_plan, self.slip = choices.ndim == 3, self.policy.slip
        self.planned = choices.ravel() if self.is_plan else np.zeros(0, np.int8)
        self.meant = np.zeros((0, 0)) if self.is_plan else np.moveaxis(choices, 1, -1).reshape(-1, self.actions)
        self.first_lines = self.policy.rules_over(self.steps).astype(np.int64) * states * members
        self.strides = (members if states > 1 else 0, 1 if members > 1 else 0)
        self.stray = float(slipped(0.0, self.slip, self.actions))
        self.per_stray = 1 / max(self.stray, 1e-300)
        self.gain = float(slipped(1.0, self.slip, self.actions)) - self.stray

    def _draw_action(self, state: int, t: int, uniform: float, out: Floats) -> int:
        line = np.uint64(self.first_lines[t] + state * self.strides[0] + self._batch_member * self.strides[1])
        if len(self._limited_offer):
            for action in range(self.actions):
                out[action] = self.planned[line] == action if self.is_plan else self.meant[line, action]
            slip_within(out, self._limited_offer, self.slip)
            return pick(out, uniform)
        if self.is_plan:
            return self.slip_from(self.planned[line], uniform)
        passed, cumulative = 0, 0.0
        for action in range(self.actions - 1):
            cumulative += self.stray + self.gain * self.meant[line, action]
            passed += cumulative <= uniform
        return passed

    def slip_from(self, planned: int, uniform: float) -> int:
        """Return the action on which a uniform draw falls, without adding up the probabilities one by one."""
        last = self.actions - 1
        if_before = int(min(uniform * self.per_stray, last))
        if_after = int(min(max(uniform - self.gain, 0.0) * self.per_stray, last))
        return if_before if if_before < planned else max(planned, if_after)
