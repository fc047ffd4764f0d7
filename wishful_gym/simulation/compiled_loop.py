"""The compiled simulator: three kernels that take turns, so that no pair of learner and world is ever compiled.

`drive` is compiled once, `learner_turn` once for each learner, and `task_turn` once for each task. They step a batch
of runs together, one in each lane. That spreads the cost of a call, and gives the processor work while each run
waits on its last step.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from wishful_gym.agents import Learner
from wishful_gym.agents.choosing import pick
from wishful_gym.compiled import Stream, as_uniform, copy_in, copy_into, mix, skip, streams
from wishful_gym.compiled.linking import read_at
from wishful_gym.compiled.objects import BITS, BLOCKS, view
from wishful_gym.core.checks import Floats, Ints
from wishful_gym.worlds.layout import ending

RUN_STATE = np.dtype(
    [(name, "f8") for name in ("reward", "total", "on_offer", "information")]
    + [(name, "i8") for name in ("state", "last_state", "action", "moves", "length")]
    + [("terminated", "?")],
    align=True,
)
START, CHOOSE, MOVE, LEARN, REPORT = range(5)  # what a turn is for

# A turn takes the addresses of its `Lanes` and of what all share, a phase, the number of lanes in use, and the time.
Turn = Callable[[int, int, int, int, int], int]
TURN = "FunctionType(intp(intp, intp, intp, intp, intp))"
DRIVE = f"none({TURN}, intp, {TURN}, intp, intp, intp, intp)"

lanes_at = shared_at = read_at  # placeholders, which `compiled.kernel` replaces in each kernel


class Shared(NamedTuple):
    """What the turns of one thread talk through. All arrays but `out` have an entry for each lane."""

    runs: np.ndarray
    uniforms: Floats
    task_blocks: Floats
    out: Floats
    features: tuple[int, tuple[int, ...]]
    """Where they start in a task's block, and their shape."""
    feedback: tuple[int, tuple[int, ...]]
    share_entry: int
    """Where the metric lies whose sum a return is a share of, or -1."""
    steps: int
    believed_steps: int
    clock: int
    states_per_place: int


class Inputs(NamedTuple):
    """What the driver is given, the same in all threads."""

    key: np.uint64
    members: int
    learns: bool
    is_fresh: bool
    memory: Floats
    """The learner's arrays, with which each run starts unless it `is_fresh`."""
    settings: Floats
    """A row of the learner's real parameters for each run, or no row if the runs share them."""
    summaries: np.ndarray
    trials: np.ndarray
    """Empty unless steps are recorded."""
    shown: Floats
    """The features and the feedback of each recorded step."""
    stop: Floats


class Buffers(NamedTuple):
    """The driver's working space in one thread, with an entry for each lane."""

    world_keys: NDArray[np.uint64]
    choice_keys: NDArray[np.uint64]
    learner_settings: Floats
    """Shared by the lanes."""
    learner_blocks: Floats
    learner_bits: NDArray[np.uint64]
    learner_members: Ints
    task_bits: NDArray[np.uint64]
    task_members: Ints


def choose(learner: Learner, state: int, t: int, uniform: float, out: Floats) -> int:
    return learner._draw_action(state, t, uniform, out)


def choose_by_probabilities(learner: Learner, state: int, t: int, uniform: float, out: Floats) -> int:
    """Stands in for `choose` if `_draw_action` would do just this. Each level of calls takes long to compile."""
    learner._final_probabilities(state, out)
    return pick(out, uniform)


def learner_turn(address: int, common: int, phase: int, lanes: int, t: int) -> int:
    """Let the learner in each lane do its part. Each phase reads its own data, so that it loads no more than that."""
    if phase == CHOOSE:
        learners, shared = lanes_at(address), shared_at(common)
        for lane in range(lanes):
            learner, run = copy_in(learners, lane), shared.runs[lane]
            if t < run.length:
                learner._take_features(view(shared.task_blocks, lane, *shared.features), shared.believed_steps - t)
                run.action = choose(learner, run.state, t, shared.uniforms[lane], shared.out)
    elif phase == LEARN:
        learners, shared = lanes_at(address), shared_at(common)
        for lane in range(lanes):
            learner, run = copy_in(learners, lane), shared.runs[lane]
            if t < run.length:
                learner._take_feedback(view(shared.task_blocks, lane, *shared.feedback))
                learner.update(run.last_state, run.action, run.reward, run.state, run.terminated)
    else:
        learners, shared = lanes_at(address), shared_at(common)
        for lane in range(lanes):
            learner = copy_in(learners, lane)
            if phase == START:
                learner._start_run()
            else:
                shared.runs[lane].information = learner.information()
    return 0


def task_turn(address: int, common: int, phase: int, lanes: int, t: int) -> int:
    """Start an episode in each lane, or let the chosen actions take effect. Return how many episodes that ends."""
    tasks, shared = lanes_at(address), shared_at(common)
    if phase == START:
        for lane in range(lanes):
            shared.runs[lane].state = copy_in(tasks, lane)._start_episode(Stream(tasks[BITS], lane))
        return 0
    endings = 0
    for lane in range(lanes):
        run = shared.runs[lane]
        if t >= run.length:
            continue
        state = run.state
        next_state, reward, ended = copy_in(tasks, lane)._take_step(state, run.action, Stream(tasks[BITS], lane))
        run.last_state, run.state, run.reward = state, next_state, reward
        run.terminated = ending(ended, t + 1, shared.steps, shared.clock)[0]
        run.total += reward
        if shared.share_entry >= 0:
            run.on_offer += tasks[BLOCKS][lane, shared.share_entry]
        if shared.states_per_place == 1:  # which spares two slow divisions
            run.moves += state != next_state
        else:
            run.moves += state // shared.states_per_place != next_state // shared.states_per_place
        if ended:
            run.length = t + 1
            endings += 1
    return endings


def drive(learner: Turn, learner_at: int, task: Turn, task_at: int, common: int, first: int, last: int) -> None:
    """Simulate runs `first` up to `last`."""
    shared, inputs, buffers = shared_at(common)
    for first_run in range(first, last, len(shared.runs)):
        lanes = min(len(shared.runs), last - first_run)
        start_runs(inputs, buffers, lanes, first_run)
        if inputs.is_fresh:
            learner(learner_at, common, START, lanes, 0)
        for episode in range(inputs.summaries.shape[1]):
            start_episodes(shared, inputs.key, buffers, lanes, first_run, episode)
            task(task_at, common, START, lanes, 0)
            under_way = lanes
            for t in range(shared.steps):
                if inputs.stop[0]:
                    return
                for lane in range(lanes):
                    buffers.task_bits[lane] = mix(skip(buffers.world_keys[lane], t + 1))
                    shared.uniforms[lane] = as_uniform(mix(skip(buffers.choice_keys[lane], t)))
                learner(learner_at, common, CHOOSE, lanes, t)
                if len(inputs.trials):
                    record_features(shared, inputs, lanes, first_run, episode, t)
                under_way -= task(task_at, common, MOVE, lanes, t)
                if inputs.learns:
                    learner(learner_at, common, LEARN, lanes, t)
                if len(inputs.trials):
                    record_outcomes(shared, inputs, lanes, first_run, episode, t)
                if not under_way:
                    break
            learner(learner_at, common, REPORT, lanes, 0)
            for lane in range(lanes):
                run, summary = shared.runs[lane], inputs.summaries[first_run + lane, episode]
                summary.total, summary.length, summary.on_offer = run.total, run.length, run.on_offer
                summary.moves, summary.information = run.moves, run.information


def start_runs(inputs: Inputs, buffers: Buffers, lanes: int, first_run: int) -> None:
    for lane in range(lanes):
        member = (first_run + lane) % inputs.members if inputs.members > 1 else 0
        buffers.learner_members[lane] = buffers.task_members[lane] = member
        buffers.learner_bits[lane] = streams.agent_bits(inputs.key, first_run + lane)
        if len(inputs.settings):
            copy_into(buffers.learner_settings, 0, inputs.settings[first_run + lane])
        if not inputs.is_fresh:
            copy_into(buffers.learner_blocks[lane], 0, inputs.memory)


def start_episodes(shared: Shared, key: np.uint64, buffers: Buffers, lanes: int, first_run: int, episode: int) -> None:
    for lane in range(lanes):
        buffers.world_keys[lane] = streams.world_key(key, first_run + lane, episode, shared.steps)
        buffers.choice_keys[lane] = streams.choice_key(key, first_run + lane, episode, shared.steps)
        buffers.task_bits[lane] = mix(buffers.world_keys[lane])
        run = shared.runs[lane]
        run.total, run.on_offer, run.moves, run.length = 0.0, 0.0, 0, shared.steps


def record_features(shared: Shared, inputs: Inputs, lanes: int, first_run: int, episode: int, t: int) -> None:
    for lane in range(lanes):
        if t < shared.runs[lane].length:
            features = view(shared.task_blocks, lane, *shared.features)
            copy_into(inputs.shown[first_run + lane, episode, t], 0, features)


def record_outcomes(shared: Shared, inputs: Inputs, lanes: int, first_run: int, episode: int, t: int) -> None:
    for lane in range(lanes):
        run, trial = shared.runs[lane], inputs.trials[first_run + lane, episode, t]
        if t < run.length:
            trial.state, trial.action, trial.reward = run.last_state, run.action, run.reward
            trial.next_state, trial.terminated = run.state, run.terminated
            feedback = view(shared.task_blocks, lane, *shared.feedback)
            copy_into(inputs.shown[first_run + lane, episode, t], shared.features[1][0], feedback)
