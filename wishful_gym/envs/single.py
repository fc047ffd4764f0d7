"""The Gymnasium env that every world shares."""

from collections import deque
from collections.abc import Iterator
from typing import Any, NamedTuple, NoReturn

import gymnasium as gym
import numpy as np

from wishful_gym import checks
from wishful_gym.checks import Ints
from wishful_gym.envs.drawing import MOST_COLUMNS, Bead, Frame, Timeline
from wishful_gym.worlds.world import World, checked_action, draw_chances


class Step(NamedTuple):
    place: int
    action: int
    reward: float
    note: float


class Past:
    """An episode's totals, and as many of its latest steps as a drawing shows."""

    def __init__(self) -> None:
        self.latest: deque[Step] = deque(maxlen=MOST_COLUMNS + 1)
        self.length, self.total, self.notes = 0, 0.0, 0.0

    def add(self, step: Step) -> None:
        self.latest.append(step)
        self.length, self.total, self.notes = self.length + 1, self.total + step.reward, self.notes + step.note


class Scene(NamedTuple):
    """An episode so far: all that is needed to draw it."""

    place: int
    marks: list[int]
    past: Past


class WorldEnv(gym.Env[Any, Any]):
    """Steps a world by its rule. It checks its own input, so it needs no wrapper to do so."""

    metadata = {"render_modes": ["ansi", "rgb_array"], "render_fps": 4}  # noqa: RUF012

    def __init__(self, world: World, render_mode: str | None = None) -> None:
        if render_mode is not None:
            checks.one_of("render_mode", render_mode, self.metadata["render_modes"])
        layout, rule = world.layout, world.rule
        if rule is None or layout.steps is None or world.models != 1:
            raise ValueError("an env needs one world, with a rule and a length; take one of a batch by index")
        self.world, self.rule, self.render_mode = world, rule, render_mode
        self.observation_space = layout.observation_space()
        self.action_space = gym.spaces.Discrete(layout.actions)

        self._actions, self._steps, self._clocked = layout.actions, layout.steps, bool(layout.clock)
        self._shows_marks, self._note = len(layout.shape) > 1, world.note
        self._is_array = self._shows_marks or self._clocked
        self._blanks: list[Ints] = []
        self._move = rule.move
        self._tables = self._tables_for_python()
        self._chances: list[float] = []
        self.luck: Iterator[list[float]] | None = None
        """Lists of chances, each used from its end, to take in place of `np_random`'s."""
        self._marks: list[int] = []
        self._past = Past()
        # Only the last step needs more than the bare rule, unless every step is kept for drawing.
        self._eventful_from = 0 if render_mode else layout.steps
        self._place = self._t = -1
        self._running = False

    @gym.Env.np_random.setter  # type: ignore[attr-defined, untyped-decorator]
    def np_random(self, generator: np.random.Generator) -> None:
        self._np_random, self._np_random_seed, self._chances = generator, -1, []

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        if seed is not None:
            super().reset(seed=checks.whole("seed", seed))
            self._chances = []
        self._begin((self._chances or self._more_chances()).pop())
        self._t, self._running = 0, True
        if self.render_mode:
            self._past = Past()
        return self._observe(), {self._note: 0.0} if self._note else {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        if type(action) is not int or not 0 <= action < self._actions:
            action = checked_action(action, self._actions)
        if not self._running:
            self._refuse(action)
        chance, before = (self._chances or self._more_chances()).pop(), self._place
        self._place, reward, note, ended = self._move(self._tables, 0, self._marks, before, action, chance)
        self._t = t = self._t + 1
        if ended or t >= self._eventful_from:
            return self._conclude(Step(before, action, reward, note), ended)
        observation = self._observe() if self._is_array else self._place
        return observation, reward, False, False, {self._note: note} if self._note else {}

    def render(self) -> Any:
        if self.render_mode is None:
            gym.logger.warn("render() draws nothing unless the env is made with a render_mode")
            return None
        if self._t < 0:
            raise gym.error.ResetNeeded("render() was called before reset()")
        return self.show(self.scene())

    def scene(self) -> Scene:
        return Scene(self._place, self._marks, self._past)

    def show(self, scene: Scene) -> str | Frame:
        timeline = self.timeline(scene)
        return timeline.text() if self.render_mode == "ansi" else timeline.picture()

    def timeline(self, scene: Scene) -> Timeline:
        """Describe how the episode so far is drawn. A world overrides this to use its own words."""
        return Timeline(
            heading=f"Step {scene.past.length} of {self._steps}   Return {scene.past.total:,.6g}",
            lanes=self.world.layout.shape[0],
            label="state {}".format,
            beads=[Bead(step.place, "filled" if step.reward > 0 else "hollow") for step in scene.past.latest],
            now=scene.place,
            steps=self._steps,
            legend={"filled": "rewarded", "hollow": "not rewarded"},
        )

    def _tables_for_python(self) -> Any:
        return tuple(part.tolist() if isinstance(part, np.ndarray) else part for part in self.rule.tables)

    def _begin(self, chance: float) -> None:
        self._place, self._marks = self.rule.begin(self._tables, 0, chance), [0] * self.rule.marks

    def _conclude(self, step: Step, ended: bool) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        if self.render_mode:
            self._past.add(step)
        out_of_time = self._t == self._steps
        self._running = not (ended or out_of_time)
        terminated = ended or (out_of_time and self._clocked)
        info = {self._note: step.note} if self._note else {}
        return self._observe(), step.reward, terminated, out_of_time and not terminated, info

    def _refuse(self, action: Any) -> NoReturn:
        checked_action(action, self._actions)
        when = "before reset()" if self._t < 0 else "after the episode ended; call reset()"
        raise gym.error.ResetNeeded(f"step() was called {when}")

    def _observe(self) -> Any:
        if not self._is_array:
            return self._place
        observation = (self._blanks or self._more_blanks()).pop()
        observation[0] = self._place
        if self._shows_marks:
            observation[1 : 1 + len(self._marks)] = self._marks
        if self._clocked:
            observation[-1] = self._t
        return observation

    def _more_blanks(self) -> list[Ints]:
        """Stock up on observations, each to be handed out once: arrays cost half as much made in bulk."""
        self._blanks = list(np.zeros((128, *(self.observation_space.shape or ())), np.int64))
        return self._blanks

    def _more_chances(self) -> list[float]:
        self._chances = next(self.luck) if self.luck else draw_chances(self.np_random)
        return self._chances
