"""A world written as two plain methods, from which every way of stepping it is built."""

import copy
import math
from array import array
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from wishful_gym.compiled import Stream, fill
from wishful_gym.core import checks, fields
from wishful_gym.core.checks import MAX_MAGNITUDE, Floats, Ints
from wishful_gym.core.declared import Declared, View, raise_invalid
from wishful_gym.mdp.model import MDP
from wishful_gym.worlds.layout import Layout, Shapes, encode
from wishful_gym.worlds.pictures import Bead, Curves, Past, Timeline, in_blocks
from wishful_gym.worlds.screens import Screen, default_screen

if TYPE_CHECKING:
    import pandas as pd

RESERVED = {"subject", "trial", "episode", "t", "state", "action", "reward", "next_state", "terminated", "world"}
MOST_SHOWN = 12  # of the numbers in a feature
BAD_OUTCOME = "returned {}, not the next state, the reward and whether the episode has ended"
BAD_STATE = "returned the state {}, which is not a whole number from 0 to `states` - 1"
BAD_REWARD = "returned the reward {}, which is not a finite number"
NO_OFFER = "left no action on offer: `offered` is {}"


class Task(Declared):
    """The base of all worlds. Give it `states`, `actions` and `steps`, and define `begin` and `move`.

    Declare numbers with `parameter`, hidden state with `table`, and what agents see with `feature` and `feedback`.
    The three sizes may be class attributes or parameters, or be set in `prepare`, as may these:

    - `reward_range`: the least and the greatest reward. `reward_values`: every reward that can be paid.
    - `state_names`, `action_names`: labels for pictures and trial files.
    - `clocked`: whether the observation ends with the time. The last step then terminates rather than truncates.
    - `share_of`: the metric whose sum an episode's return is a share of.
    - `standard_models`: the names of the agents by which the field models people in this task.

    Every task has three keywords for deep RL. `last_step=True` adds the feature `previous_step`, which is the last
    action, one-hot, and then the last reward. `flat=True` makes the observation one `Box` of floats even without
    features: the one-hot state, and then any clock. `scaled=True` makes that `Box` float32, and maps each entry
    whose range is known onto -1 to 1.

    `states` may also be a tuple of sizes. The observation then has a part for each, and a state is their flat index.
    """

    if TYPE_CHECKING:  # so that they are no fields, and subclasses may declare them as they like
        states: Any = fields.constant()
        actions: int = fields.constant()
        steps: int = fields.constant()
        offered: Floats = fields.constant()
        reward_range: Sequence[float] | None = fields.constant()
        reward_values: Sequence[float] | None = fields.constant()
        state_names: Sequence[str] = fields.constant()
        action_names: Sequence[str] = fields.constant()
        clocked: bool = fields.constant()
        share_of: str | None = fields.constant()
        standard_models: Sequence[str] = fields.constant()
        previous_step: Floats = fields.constant()
    reward_range = reward_values = share_of = None
    state_names = action_names = standard_models = ()
    clocked = False
    _published: ClassVar[tuple[str, ...]] = ()
    """Attributes besides the parameters that can be read from the env."""
    _why_no_mdp = "the task publishes no MDP; define `as_mdp`"
    _reserved = ("state_count", "previous_step")

    last_step: bool = False
    flat: bool = False
    scaled: bool = False

    state_count: int = fields.constant()
    _state_sizes: tuple[int, ...] = fields.constant()

    def begin(self, rng: Stream) -> int:
        """Set up an episode, and return its first state. All tables and features are zero beforehand."""
        return 0

    def move(self, state: int, action: int, rng: Stream) -> tuple[int, float, bool]:
        """Return the next state, the reward, and whether the episode has ended."""
        raise NotImplementedError("a Task must define move(self, state, action, rng)")

    def unoffered(self, state: int, action: int, rng: Stream) -> tuple[int, float, bool]:
        """Stands in for `move` when the action is not on offer. By default nothing happens, and the reward is 0."""
        return state, 0.0, False

    def as_mdp(self) -> MDP | None:
        """Return the same world as an MDP, for planners and exact scores, or None."""
        return None

    def revealed(self) -> "tuple[Task, Ints] | None":
        """Return a twin that hides nothing and has an MDP, and the state that is seen here in each of its states.

        Policies of the observation are then scored exactly, and the twin's optimum is the ceiling.
        """
        return None

    def known_rules(self) -> MDP | None:
        """Return an MDP whose rewards and staying action hold in every episode, though the other transitions do not."""
        return None

    def oracle_reward(self) -> float | None:
        """Return the mean reward of a step for one who sees the hidden state, if no MDP gives the ceiling."""
        return None

    def signature(self, steps: "pd.DataFrame") -> Curves:
        """Return the curves by which behaviour is judged. By default, the share of each action over time.

        `steps` has the columns of `Trials.table`, and `starts_episode`.
        """
        lines = {self.action_label(action): steps["action"] == action for action in range(self.actions)[:MOST_SHOWN]}
        return Curves("step", in_blocks(steps["t"], self.steps), "share of choices", lines)

    def draw(self, past: Past) -> Timeline:
        """Describe the picture of the episode so far. Its lanes are the states or, if there is one, the actions."""
        is_bandit = self.state_count == 1
        lanes = [step.action if is_bandit else step.state for step in past.latest]
        kinds = ["filled" if step.reward > 0 else "hollow" for step in past.latest]
        last = f"   Last reward {past.latest[-1].reward:,.6g}" if past.latest else ""
        declared = fields.arrays_of(type(self))
        shown = [name for role in ("feature", "feedback") for name, array in declared.items() if array.role == role]
        shown = [name for name in shown if not declared[name].is_hidden]
        return Timeline(
            heading=f"Step {past.length} of {self.steps}   Return {past.total:,.6g}{last}",
            lanes=self.actions if is_bandit else self.state_count,
            label=self.action_label if is_bandit else self.state_label,
            beads=list(map(Bead, lanes, kinds)),
            now=None if is_bandit else past.state,
            steps=self.steps,
            legend={"filled": "rewarded", "hollow": "not rewarded"} | ({} if is_bandit else {"now": "now"}),
            captions=[f"{declared[name].name or name}: {self._caption(name)}" for name in shown],
        )

    def instructions(self) -> str:
        """Return what a person is told of the rules. Blank lines part its paragraphs."""
        return "You will make a series of choices, which can win or lose points. Try to end with as many as you can."

    def screen(self, past: Past) -> Screen:
        """Describe what a person sees now. By default that is the observation and the feedback, and no state's name."""
        return default_screen(self, past)

    def _caption(self, name: str) -> str:
        numbers = getattr(self, name).ravel()
        texts = ["?" if math.isnan(number) else f"{number:.4g}" for number in numbers[:MOST_SHOWN].tolist()]
        if fields.arrays_of(type(self))[name].axes == ("actions",):
            texts = [f"{text} ({self.action_label(action)})" for action, text in enumerate(texts)]
        return ",  ".join(texts) + ",  ..." * (len(numbers) > MOST_SHOWN)

    # What follows is called by the envs and the simulator, as plain Python or compiled.

    def _start_episode(self, rng: Stream) -> int:
        fill(self._every_array, 0.0)
        fill(self._every_feedback, math.nan)
        fill(self.offered, 1.0)
        state = self.begin(rng)
        if not _is_state(state, self.state_count):
            raise_invalid("begin", BAD_STATE, state)
        _check_offer("begin", self.offered)
        return int(state)

    def _take_step(self, state: int, action: int, rng: Stream) -> tuple[int, float, bool]:
        fill(self._every_feedback, math.nan)
        if _is_offered(self.offered, action):
            outcome = self.move(state, action, rng)
        else:
            fill(self._every_metric, 0.0)
            outcome = self.unoffered(state, action, rng)
        next_state, reward, ended = self._checked(outcome)
        _note(self.previous_step, action, reward)
        return next_state, reward, ended

    def _checked(self, outcome: Any) -> tuple[int, float, bool]:
        if not isinstance(outcome, tuple) or len(outcome) != 3:
            raise_invalid("move", BAD_OUTCOME, outcome)
        next_state, reward, ended = outcome
        if not _is_state(next_state, self.state_count):
            raise_invalid("move", BAD_STATE, next_state)
        if reward is None or not -MAX_MAGNITUDE <= reward <= MAX_MAGNITUDE:
            raise_invalid("move", BAD_REWARD, reward)
        if not ended:
            _check_offer("move", self.offered)
        return int(next_state), float(reward), bool(ended)

    def _write_observation(self, out: Any, state: int, t: int) -> None:
        encode(out, state, t, self._every_feature, self._state_sizes, self.clocked, self._is_flat)

    # What follows describes the task.

    def __post_init__(self) -> None:
        self._take_keywords()
        self._prepare()
        name = type(self).__name__
        for size in ("states", "actions", "steps"):
            if not hasattr(self, size):
                raise TypeError(f"{name} must say how many {size} it has, as in `{size} = 2`")
        sizes = [checks.whole(f"{name}.states", size, 1) for size in np.ravel(self.states).tolist()]
        checks.whole(f"{name}.states", math.prod(sizes), 1, 2**62)
        checks.whole(f"{name}.actions", self.actions, 1)
        checks.whole(f"{name}.steps", self.steps, 1, checks.MAX_STEPS)
        vars(self).update(state_count=math.prod(sizes), _state_sizes=tuple(sizes))
        self._allocate()
        self._has_offer = "offered" in dict(self._shapes("feature"))
        self._is_flat = self._layout.is_flat
        self._has_feedback = bool(self._shapes("feedback"))
        if "offered" in self.__dataclass_fields__ and not (self._has_offer and self.offered.shape == (self.actions,)):
            raise TypeError(f'{name}.offered is reserved: declare it as feature("actions")')
        for taken in RESERVED.intersection(dict(self._shapes("feature") + self._shapes("feedback"))):
            raise TypeError(f"{name}.{taken} has the name of a trial file's own column: call it something else")
        if self.share_of is not None:
            checks.one_of(f"metric of {name}", self.share_of, self._metric_entries)
        for labels, count in (("state_names", self.state_count), ("action_names", self.actions)):
            if len(getattr(self, labels)):
                checks.names(f"{name}.{labels}", getattr(self, labels), count)

    @property
    def _layout(self) -> Layout:
        clock = self.steps + 1 if self.clocked else 0
        shown = self._shapes("feature"), self._shapes("feedback")
        hidden = tuple(name for name, _ in shown[1] if self._declared_arrays()[name].is_hidden)
        sizes = self._state_sizes, int(self.actions), int(self.steps), clock
        return Layout(*sizes, (), *shown, flat=self.flat, hidden=hidden, scaled=self.scaled)

    def _feature_bounds(self, reward_range: Floats | None) -> tuple[tuple[float, float], ...]:
        """Return the bounds of each number of the features. Before the first step, the last reward is 0."""
        bounds: list[tuple[float, float]] = []
        for name, declared in self._declared_arrays().items():
            if declared.role == "feature":
                ends = (0, 1) if name in ("offered", "previous_step") else declared.bounds
                low, high = (float(getattr(self, end) if isinstance(end, str) else end) for end in ends)
                checks.number(f"the high end of {type(self).__name__}.{name}", high, low, math.inf)
                bounds += [(low, high)] * getattr(self, name).size
        if self.last_step:
            lowest, highest = (-math.inf, math.inf) if reward_range is None else reward_range.tolist()
            bounds[-1] = min(lowest, 0.0), max(highest, 0.0)
        return tuple(bounds)

    @property
    def _metric_entries(self) -> dict[str, int]:
        """Where each metric lies in `_every_array`, by its name in `info`."""
        return {name: self._array_views[name].start for name, _ in self._shapes("metric")}

    def _own_parameters(self) -> dict[str, Any]:
        """Return the keywords without those that every task has."""
        return {name: value for name, value in self.parameters().items() if name not in fields.parameters_of(Task)}

    def state_label(self, state: int) -> str:
        return self.state_names[state] if len(self.state_names) else f"state {state}"

    def action_label(self, action: int) -> str:
        return self.action_names[action] if len(self.action_names) else f"action {action}"

    def _shapes(self, role: str) -> Shapes:
        declared = {name: it for name, it in self._declared_arrays().items() if it.role == role}
        shapes = ((it.name or name, self._array_views[name].shape) for name, it in declared.items())
        return tuple((name, shape) for name, shape in shapes if all(shape) or role == "metric")

    def _axis(self, name: str, axis: str | int) -> int:
        return self.state_count if axis == "states" else super()._axis(name, axis)

    def _declared_arrays(self) -> dict[str, fields.Array]:
        added = {"previous_step": fields.Array("feature", (self.actions + 1,))} if self.last_step else {}
        return super()._declared_arrays() | added

    def _plan_views(self) -> dict[str, View]:
        return dict.fromkeys(["offered", "previous_step"], View(0, 0, (0,))) | super()._plan_views()

    def _change_parameter(self, name: str, value: Any) -> None:
        raise AttributeError(
            f"{type(self).__name__}.{name} is a parameter and cannot be set on the task. Set it on the env,"
            " or if it changes within an episode, keep it in a table"
        )

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        """Return a copy that shares the constant arrays, which may be large, and the places of the others."""
        memo[id(self._array_views)] = self._array_views
        for name in fields.constants_of(type(self)):
            if isinstance(value := vars(self).get(name), np.ndarray | array):
                memo[id(value)] = value
        twin = memo[id(self)] = object.__new__(type(self))
        twin.__setstate__(copy.deepcopy(self.__getstate__(), memo))
        return twin


def _is_state(state: Any, count: int) -> bool:
    if state is None or isinstance(state, str):
        return False
    return bool(0 <= state < count and state % 1 == 0)


def _is_offered(offered: Floats | None, action: int) -> bool:
    if offered is None:
        return True
    return bool(offered[action])


def _note(previous_step: Floats | None, action: int, reward: float) -> None:
    if previous_step is not None:
        for index in range(len(previous_step) - 1):
            previous_step[index] = index == action
        previous_step[-1] = reward


def _check_offer(method: str, offered: Floats | None) -> None:
    if offered is not None:
        count = 0
        for action in range(len(offered)):
            count += offered[action] != 0
        if not count:
            raise_invalid(method, NO_OFFER, offered.copy())
