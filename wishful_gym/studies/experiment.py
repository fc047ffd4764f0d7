"""A study as it is served: who may do what next, and the page that each then sees. This knows nothing of HTTP."""

import functools
import json
import logging
import secrets
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from sqlite3 import Row
from typing import Any, NamedTuple

from wishful_gym.output.messages import printable
from wishful_gym.studies.participant import Choice, Participant
from wishful_gym.studies.store import Store
from wishful_gym.studies.study import Study

Page = dict[str, Any]  # as app.js draws it
TRIES, REHEARSED = 2, 300
ENDINGS = {
    "finished": "Thank you for taking part. All your choices have been saved.",
    "declined": "You have chosen not to take part, and nothing has been recorded. Thank you for your time.",
    "failed": "Some of your answers were not right, so the study ends here. Thank you for your time.",
    "error": "We are sorry: a fault on our side has ended the study early. It is not your doing.",
}


class Playing(NamedTuple):
    participant: Participant
    actions: list[int]
    """At each position on the page."""
    page: Page


class RefusedError(Exception):
    """A request that changes nothing. Its text is for the participant."""

    def __init__(self, status: int, text: str) -> None:
        super().__init__(text)
        self.status = status


class Experiment:
    """A method takes a participant's row of the store, and is called within a `transaction`."""

    def __init__(self, study: Study, store: Store, seed: int | None = None) -> None:
        self.study, self.store, self._seed = study, store, seed
        self._playing: dict[int, Playing] = {}
        self.choosers: list[int] = []
        """Who has chosen in the latest transaction."""
        self._rehearse()
        for person in store.everyone():
            self._replayed(person, store.choices_of(person["subject"]))

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """If its choices cannot be stored, those who made them go back to where the store has them."""
        self.choosers = []
        try:
            with self.store.transaction():
                yield
        except BaseException:
            for subject in self.choosers:
                self._playing.pop(subject, None)
            raise

    def consent(self, request: str, recruit: str) -> str:
        """Return the new participant's token."""
        if self.study.id_parameter and not recruit:
            raise RefusedError(400, "Please enter your participant id.")
        earlier = self.store.find("request", request)
        if earlier and (earlier["status"] != "instructions" or (earlier["id"] or "") != recruit):
            raise RefusedError(403, "You have started already. Please reload the page.")
        if not earlier and self.store.find("id", recruit):
            raise RefusedError(403, "This id is in use. Please go on in the browser in which you started.")
        if not earlier and self.store.count() >= self.study.most_participants:
            raise RefusedError(403, "This study is full. Thank you for your interest.")
        return self.store.enrol(request, recruit, secrets.randbits(63) if self._seed is None else self._seed)

    def answer(self, person: Row, tries: int, answers: list[int]) -> None:
        given, questions = json.loads(person["answers"]), self.study.questions
        if person["status"] != "instructions" or tries != len(given):
            raise RefusedError(409, "These questions have been answered already.")
        if len(answers) != len(questions) or any(
            n >= len(it.choices) for n, it in zip(answers, questions, strict=True)
        ):
            raise RefusedError(400, "Please answer every question.")
        given.append([it.choices[number] for number, it in zip(answers, questions, strict=True)])
        is_right = given[-1] == [it.answer for it in questions]
        status = "playing" if is_right else "failed" if len(given) == TRIES else "instructions"
        self.store.update(person["subject"], status=status, answers=json.dumps(given))

    def choose(self, person: Row, trial: int, position: int, seconds: float) -> Page | None:
        """Take the option at this position, counted from 1. Return the next page, unless the session has ended."""
        found = self._at_screen(person) if person["status"] == "playing" else None
        if not found or trial != found.participant.trial:
            raise RefusedError(409, "This choice has been made already.")
        (participant, actions, _), subject = found, person["subject"]
        if position > len(actions):
            raise RefusedError(400, "There is no such option.")
        del self._playing[subject]
        action = actions[position - 1]
        if choice := self._guarded(subject, functools.partial(participant.take, action)):
            self.choosers.append(subject)
            self.store.add(subject, choice, action, position, seconds)
            if participant.is_finished:
                self.store.update(subject, status="finished", bonus=self.study.bonus(participant.earned))
            self._look(subject, lambda: participant)
        return self._playing[subject].page if subject in self._playing and not participant.is_finished else None

    def page(self, person: Row | None) -> Page:
        study = self.study
        if person is None:
            return {"page": "consent", "text": study.consent}
        subject, tries = person["subject"], len(json.loads(person["answers"]))
        if person["status"] == "instructions":
            text = study.instructions or self._guarded(subject, lambda: str(self._replayed(person, []).instructions))
            questions = [{"text": it.text, "choices": it.choices} for it in study.questions]
            if text is not None:
                return {"page": "instructions", "text": text, "questions": questions, "tries": tries}
        if person["status"] == "finished":
            last = self._playing.pop(subject, None)
            return (last.page if last else {}) | self.ending("finished", person["bonus"])
        if person["status"] == "playing" and (playing := self._at_screen(person)):
            return playing.page
        return self.ending("failed" if person["status"] == "failed" else "error")

    def ending(self, status: str, bonus: float = 0.0) -> Page:
        study, is_whole = self.study, status == "finished"
        text = ENDINGS[status] + f"\n\nYour bonus is {study.currency}{bonus:.2f}." * (
            is_whole and study.bonus_per_reward > 0
        )
        code, url = (study.completion_code, study.completion_url) if is_whole else (study.other_code, study.other_url)
        return {"page": "end", "text": text, "code": code, "url": url}

    def _at_screen(self, person: Row) -> Playing | None:
        if (subject := person["subject"]) not in self._playing:
            choices = self.store.choices_of(subject)
            self._look(subject, lambda: self._replayed(person, choices))
        return self._playing.get(subject)

    def _look(self, subject: int, participant: Callable[[], Participant]) -> None:
        if playing := self._guarded(subject, lambda: _looking(participant())):
            self._playing[subject] = playing

    def _guarded(self, subject: int, run_task: Callable[[], Any]) -> Any:
        """Return what a call gives. If the user's Task fails in it, end this session alone."""
        try:
            return run_task()
        except (Exception, SystemExit):
            trace = traceback.format_exc()
        logging.getLogger("wishful_gym").error(printable(f"The session of subject {subject} has failed:\n{trace}"))
        self.store.fail(subject, trace)
        return None

    def _replayed(self, person: Row, choices: list[tuple[int, Choice]]) -> Participant:
        participant = Participant(self.study, person["subject"] - 1, person["seed"])
        for action, stored in choices:
            if participant.is_finished or not participant.take(action).agrees_with(stored):
                raise ValueError(
                    f"the world no longer gives subject {person['subject']} what was stored in trial {stored.trial},"
                    " so its code has changed. Undo that, or collect new data in another file, with --data"
                )
        return participant

    def _rehearse(self) -> None:
        """Find a Task that cannot be shown or replayed, before anybody has to."""
        first, second = Participant(self.study, 0, 0), Participant(self.study, 0, 0)
        while first.trial < REHEARSED and (actions := _looking(first).actions):
            action = actions[first.trial % len(actions)]
            if first.take(action) != second.take(action):
                raise ValueError(
                    "the same seed and choices gave other outcomes: a Task must take all chance from `rng`"
                )


def _looking(participant: Participant) -> Playing:
    screen = participant.look()
    # An option's action would tell which it is wherever it stands, so the browser knows only its position.
    options = [{key: it for key, it in vars(option).items() if key != "action"} for option in screen.options]
    page = {"page": "choice", **vars(screen), "options": options, "instructions": str(participant.instructions)}
    page |= {"trial": participant.trial, "progress": participant.progress, "notice": participant.notice}
    return Playing(participant, [it.action for it in screen.options], page | {"pause": participant.study.pause})
