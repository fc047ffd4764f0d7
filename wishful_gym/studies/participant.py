"""One person's way through a study, which follows from their number, a seed and their actions."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from wishful_gym.envs.single import TaskEnv
from wishful_gym.simulation.session import Session
from wishful_gym.worlds.screens import Screen, letter
from wishful_gym.worlds.steps import shown_columns

if TYPE_CHECKING:
    from wishful_gym.studies.study import Study


class Choice(NamedTuple):
    """A row of the trial file, as far as a replay must repeat it."""

    block: int
    episode: int
    trial: int
    t: int
    state: str
    action: str
    reward: float
    next_state: str
    terminated: bool
    shown: str
    """The features and the feedback by their columns, as JSON."""
    study_block: int

    def agrees_with(self, other: "Choice") -> bool:
        """Whether they are the same, but for the last digits, which may differ between machines."""
        own, others = ([it.reward, *json.loads(it.shown).values()] for it in (self, other))
        is_alike = self._replace(reward=other.reward, shown=other.shown) == other and len(own) == len(others)
        return self == other or (is_alike and np.allclose(own, others, 1e-9, 1e-12, equal_nan=True))


class Participant:
    """Call `look` for the screen, and `take` an action of its options, until `is_finished`.

    Attributes:
        trial: how many choices have been made.
        notice: what to announce before this screen, if a new round begins.
    """

    def __init__(self, study: "Study", number: int, seed: int | None) -> None:
        self.study, self._luck = study, np.random.default_rng(seed)
        order = study.order_for(number, self._luck.spawn(1)[0])
        self._episodes = [(block, episode) for block in order for episode in range(study.blocks[block].episodes)]
        self._rounds = sum(bool(episode) or not study.blocks[block].carry_on for block, episode in self._episodes)
        self._names, self._columns = study.common_world, shown_columns(study.common_world.layout)
        # Sides change once each order has had its turn. They rotate, and are mirrored every other time.
        turn = number // (len(study.levels) if study.order == "counterbalanced" else 1)
        sides = np.roll(range(self._names.layout.actions), turn // 2)[:: -1 if turn % 2 else 1]
        self._place_of: list[int] = sides.argsort().tolist()
        self.trial, self.earned, self.notice, self._outcome = 0, 0.0, "", ""
        self._episode = self._block = -1
        self._round, self._has_ended = 0, True

    @property
    def is_finished(self) -> bool:
        return self._has_ended and self._episode + 1 == len(self._episodes)

    @property
    def progress(self) -> float:
        return (self._episode + self.env.past.length / (self.env.world.layout.steps or 1)) / len(self._episodes)

    @property
    def instructions(self) -> str:
        """Those of the present block's world, or of the first."""
        return self.study.worlds[self._episodes[max(0, self._episode)][0]].task.instructions()

    def look(self) -> Screen:
        """Return the screen as this person has it. After the last choice it has no options."""
        if self.trial and self._has_ended:  # then the outcome is that of an episode which is over
            last = self.env.task.screen(self.env.past)
            self._outcome = last.outcome
            if self.is_finished:
                return replace(last, options=[])
        self._go_on()
        task, screen = self.env.task, self.env.task.screen(self.env.past)
        options = list(screen.options)
        if not options or not all(0 <= it.action < task.actions for it in options):
            raise ValueError(
                f"{type(task).__name__}.screen must give options whose actions are from 0 to {task.actions - 1}"
            )
        if not screen.keeps_order:
            options.sort(key=lambda it: self._place_of[it.action])
        symbols = [screen.symbols[self._place_of[it.action] % len(screen.symbols)] for it in options if screen.symbols]
        if symbols:
            options = [replace(it, name=f"{it.name} {letter(self._place_of[it.action])}") for it in options]
        outcome = screen.outcome if self.env.past.length else self._outcome
        return replace(screen, options=options, symbols="".join(symbols), outcome=outcome)

    def take(self, action: int) -> Choice:
        self._go_on()
        t, names = self.env.past.length, self._names
        _, _, terminated, truncated, _ = self._session.step(action)
        state, _, reward, next_state, _, shown = self._session.episodes[-1].pop()
        choice = Choice(
            *(self._block, self._episode, self.trial, t),
            *(names._state_label(state), names._action_label(action), reward, names._state_label(next_state)),
            terminated=bool(terminated),
            shown=json.dumps(dict(zip(self._columns, shown.tolist(), strict=True))),
            study_block=self._episodes[self._episode][0] + 1,
        )
        self.trial, self.earned, self.notice = self.trial + 1, self.earned + reward, ""
        self._has_ended = terminated or truncated
        return choice

    def _go_on(self) -> None:
        """Begin the next episode, if one has ended."""
        if not self._has_ended:
            return
        number, episode = self._episodes[self._episode + 1]
        block = self.study.blocks[number]
        if not episode:
            self.env: TaskEnv = TaskEnv(self.study.worlds[number], render_mode="ansi")  # which makes it keep its past
            self.env.np_random, self._session = self._luck, Session(self.env, self.env.world)
        self._session.reset()
        self.env.past.total = self.earned
        starts_afresh = not (episode or block.carry_on)
        self._episode, self._block, self._has_ended = self._episode + 1, self._block + starts_afresh, False
        # A block that carries on is not announced, so that it can be a change which people must notice.
        self._round += starts_afresh or bool(episode)
        if self._round > 1 and (starts_afresh or episode) and self.env.world.layout.steps != 1:
            self.notice = f"Round {self._round} of {self._rounds}" + ": a fresh start" * starts_afresh


def as_trial_file(choices: pd.DataFrame, blocks: Sequence[Mapping[str, Any]]) -> pd.DataFrame:
    """Return rows with a `subject`, the fields of `Choice` and any more, in the form of `Study.simulate`.

    `blocks` has the columns that each block's rows share.
    """
    shown = pd.DataFrame(map(json.loads, choices["shown"]))
    choices = choices.astype({"terminated": bool})
    first, last = choices[["subject", *Choice._fields[:-2]]], choices.drop(columns=["subject", *Choice._fields])
    first, last = (
        it.rename(columns={name: f"{name}_number" for name in shown}) for it in (first, last)
    )  # not a feature
    about = pd.DataFrame(blocks).iloc[choices["study_block"] - 1].reset_index(drop=True)
    return pd.concat([first, shown, about, last], axis=1)
