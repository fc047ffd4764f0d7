import asyncio
import json
import re
import runpy
import shutil
import socket
import sqlite3
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from browsing import Server, Visitor, in_a_thread, right_answers, take_as_job_seeker
from plain import DATA, ROOT
from typer.testing import CliRunner

import wishful_gym as wg
from wishful_gym.agents import feedback, table
from wishful_gym.cli import app
from wishful_gym.studies import server
from wishful_gym.studies.participant import Participant
from wishful_gym.studies.store import Store, people

pytestmark = pytest.mark.slow
QUESTION = {"text": "Which?", "choices": ["this", "that"], "answer": "that"}
CODES = {"completion_code": "DONE", "other_code": "OTHER"}
SURE = "Lottery-v0(lotteries=[[(1, 1)], [(2, 1)]], steps=3)"


@pytest.fixture
def data(tmp_path):
    return tmp_path / "data.sqlite"


def dump(path):
    return list(sqlite3.connect(path).iterdump())


def finish(visitor, page, position=1):
    while page["page"] == "choice":
        page = visitor.choose(page, position)
    return page


def test_nothing_is_stored_before_consent_and_each_ending_has_its_code(data):
    study = wg.Study(blocks=[SURE], questions=[QUESTION], bonus_per_reward=0.5, most_bonus=2.5, currency="£", **CODES)
    with in_a_thread(study, data) as served:
        decliner, failer, first, second = (Visitor(served, name) for name in ("a", "b", "c", "d"))
        assert decliner.send("look")["page"] == "consent" and decliner.send("decline")["code"] == "OTHER"
        assert not decliner.cookie and people(data).empty

        assert failer.begin([0])["tries"] == 1 and failer.once("answer", tries=0, answers=[0])[0] == 409
        assert failer.once("choose", trial=0, position=1, seconds=1)[0] == 409
        assert failer.send("answer", tries=1, answers=[0])["code"] == "OTHER"
        assert failer.send("answer", tries=2, answers=[1])["code"] == "OTHER"

        first.begin([0])
        ends = [finish(first, first.send("answer", tries=1, answers=[1])), finish(second, second.begin([1]))]
        assert [it["code"] for it in ends] == ["DONE", "DONE"] == [it.send("look")["code"] for it in (first, second)]
        assert not any("DONE" in text or '"answer"' in text for text in failer.received + second.received[:-2])
    everyone, trials = people(data).set_index("id"), wg.export(data)
    assert everyone["status"].to_dict() == {"b": "failed", "c": "finished", "d": "finished"}
    expected = (trials.groupby("subject")["reward"].sum() * 0.5).clip(upper=2.5)
    assert everyone["bonus"].dropna().tolist() == expected.tolist() and f"£{expected.iloc[0]:.2f}" in ends[0]["text"]


def test_an_id_in_use_needs_its_cookie_and_a_lost_reply_to_consent_does_no_harm(data):
    with in_a_thread(wg.Study(blocks=[SURE], most_participants=2), data) as served:
        owner, other = Visitor(served, "abc"), Visitor(served, " ABC ")
        owner.send("consent", request=owner.request)
        assert re.search("HttpOnly.*SameSite=strict", owner.response.getheader("Set-Cookie"))
        owner.cookie = ""
        assert owner.begin()["page"] == "choice" and len(people(data)) == 1
        assert "in use" in other.once("consent", request=other.request)[1]["refusal"]
        assert other.once("consent", request=owner.request)[0] == 403
        assert other.once("choose", trial=0, position=1, seconds=1)[0] == 403
        assert Visitor(served).once("consent", request=other.request)[0] == 400

        other.recruit, other.cookie = "next at this computer", owner.cookie
        assert other.send("look")["page"] == "consent"
        other.post(
            json.dumps({"do": "consent", "id": other.recruit, "request": other.request}),
            **{"X-Forwarded-Proto": "https"},
        )
        assert other.cookie != owner.cookie and "Secure" in other.response.getheader("Set-Cookie")
        assert "full" in Visitor(served, "third").once("consent", request="x" * 16)[1]["refusal"]
    assert owner.cookie.partition("=")[2] not in str(dump(data))


def test_a_bad_request_is_refused_and_changes_nothing(data):
    good = {"do": "choose", "id": "a", "trial": 1, "position": 1, "seconds": 0.5}
    changes = [{"trial": 0}, {"trial": 2}, {"trial": 10**30}, {"position": 0}, {"position": 3}, {"position": True}]
    changes += [
        {"seconds": -1},
        {"seconds": float("nan")},
        {"reward": 9},
        {"do": "drop"},
        {"id": "\ud800"},
        {"id": "\n"},
    ]
    bodies = [json.dumps(good | it) for it in changes] + ["", "[]", "{", "[" * 4000, b"\xff\xfe", " " * 5000]
    with in_a_thread(wg.Study(blocks=[SURE]), data) as served:
        visitor = Visitor(served, "a")
        visitor.choose(visitor.begin(), 1)
        before = dump(data)
        assert {visitor.post(body)[0] for body in bodies} == {400, 409, 413}
        assert visitor.post(json.dumps(good), **{"Content-Type": "text/plain"})[0] == 415
        assert visitor.post(iter([b"{}"]))[0] == 413
        with socket.create_connection(("127.0.0.1", served.port)) as raw:
            raw.sendall(b"GET /../data.sqlite HTTP/1.1\r\nHost: x\r\n\r\n")
            assert b" 404 " in raw.recv(99)
        assert 429 in [visitor.once("look")[0] for _ in range(400)]
        assert Visitor(served, "b").send("look")["page"] == "consent"
        assert dump(data) == before
        assert visitor.send(**good)["trial"] == visitor.send(**good)["trial"] == 2


def test_orders_and_sides_are_balanced_and_crossed():
    blocks = [{"world": "PairedBandit-v0(steps=1)", "labels": {"drug": level}} for level in ("on", "off")]
    study, seen = wg.Study(blocks=blocks, order="counterbalanced"), Counter()
    for number in range(16):
        participant = Participant(study, number, seed=0)  # so that all are offered the same pair
        left, right = participant.look().options
        assert left.name < right.name
        seen[participant.take(left.action).study_block, left.action < right.action] += 1
    assert sorted(seen.values()) == [4, 4, 4, 4]


class Secretive(wg.Task):
    states, actions, steps = 2, 2, 5
    state_names = ("the answer is left", "the answer is right")
    secret: np.ndarray = table(1)
    recorded: np.ndarray = feedback(hidden=True)
    told: np.ndarray = feedback()

    def begin(self, rng):
        self.secret[0] = 777
        return 1

    def move(self, state, action, rng):
        self.recorded[0], self.told[0] = 888, 555
        return state, 0.0, False


@pytest.mark.parametrize(
    "world", [Secretive, "GoNoGo-v0(steps=9)", "Lottery-v0(lotteries=[[(777, 0), (1, 1)]] , steps=2)"]
)
def test_a_browser_is_sent_nothing_hidden(data, registry, world):
    with in_a_thread(wg.Study(blocks=[{"world": world, "labels": {"drug": "placebo"}}]), data) as served:
        finish(visitor := Visitor(served, "a"), visitor.begin())
    seed, sent = sqlite3.connect(data).execute("SELECT seed FROM participants").fetchone()[0], "".join(visitor.received)
    assert not re.search(rf'\b(777|888)\b|answer is|to win|to avoid|placebo|-v0|"action"|{seed}', sent)
    assert ("Told: 555" in sent) == (world is Secretive)


@pytest.mark.parametrize("world", ["RewardWorld-v0(rate=1)", "RestlessBandit-v0", "TwoStep-v0", "ChangingJobMarket-v0"])
def test_a_screen_does_not_depend_on_the_hidden_tables(world):
    participant = Participant(wg.Study(blocks=[world]), 0, 0)
    participant.take(participant.look().options[0].action)
    before, hidden = participant.look(), participant.env.task._array_views["_every_table"]
    participant.env.task._every_array[hidden.start : hidden.stop] += 1
    assert hidden.stop > hidden.start and participant.look() == before


class Fragile(wg.Task):
    states, actions, steps = 1, 2, 2
    pay = 1.0

    def move(self, state, action, rng):
        return 0, self.pay / (1 - action), False


def test_an_error_in_a_task_ends_one_session_and_is_reported(data, registry, caplog, monkeypatch):
    monkeypatch.setattr("wishful_gym.studies.experiment.REHEARSED", 0)
    study = wg.Study(blocks=[Fragile], **CODES)
    with in_a_thread(study, data) as served:
        unlucky, other = Visitor(served, "a"), Visitor(served, "b")
        pages = unlucky.begin(), other.begin()
        end = unlucky.choose(unlucky.choose(pages[0], 1), 2)
        assert (end["code"], "sorry" in end["text"], "Zero" in str(unlucky.received)) == ("OTHER", True, False)
        assert finish(other, pages[1], position=2)["code"] == "DONE"
    assert "subject 1" in caplog.text and "ZeroDivisionError" in caplog.text and "Zero" in people(data)["error"][0]
    assert wg.export(data)["finished"].tolist() == [False, True, True]
    monkeypatch.setattr(Fragile, "pay", 2.0)
    with pytest.raises(ValueError, match="subject 1 what was stored in trial 0"), server.opened(study, data):
        pass


def test_a_task_with_chance_of_its_own_is_refused_before_anybody_comes(data, registry, monkeypatch):
    monkeypatch.setattr(Fragile, "move", lambda *_: (0, np.random.default_rng().random(), False))
    with pytest.raises(ValueError, match="all chance from `rng`"), server.opened(wg.Study(blocks=[Fragile]), data):
        pass


@pytest.mark.parametrize(
    ("method", "broken"),
    [
        ("instructions", lambda self: 1 / 0),
        ("screen", lambda self, past: wg.Screen("", [wg.Option(2, "no such action")])),
        ("screen", lambda self, past: wg.Screen("", [wg.Option(0, "", odds=[("win", 50)])])),
    ],
)
def test_a_task_that_cannot_be_shown_is_refused_or_ends_the_session(data, registry, monkeypatch, method, broken):
    study = wg.Study(blocks=[Secretive], **CODES)
    with in_a_thread(study, data) as served:
        monkeypatch.setattr(Secretive, method, broken)
        assert Visitor(served, "a").begin()["code"] == "OTHER"
    with pytest.raises((ValueError, ZeroDivisionError)), server.opened(study, data):
        pass


class Backwards(wg.Task):
    """Its names are not in alphabetical order, and a feature is named like a column of an export."""

    states, actions, steps = 2, 2, 2
    state_names, action_names = ("b", "a"), ("now", "later")
    position: np.ndarray = wg.agents.feature()

    def move(self, state, action, rng):
        return 1, 1.0, False

    def screen(self, past):
        return wg.Screen(1, [wg.Option(np.int64(0), 5, "today", [(9, np.float32(0.5))])])


def test_the_export_of_ones_own_task_is_read_without_that_task(data, registry):
    study = wg.Study(blocks=[Backwards])
    with in_a_thread(study, data) as served:
        page = (visitor := Visitor(served, "a")).begin()
        assert page["options"] == [{"name": "5", "details": ["today"], "odds": [["9", 0.5]], "after": None}]
        finish(visitor, page)
    simulated = study.simulate("QLearning", participants=1)
    del gym.registry["Backwards"]
    for trials in map(wg.read_trials, (wg.export(data), simulated)):
        assert (trials.action_names, trials.steps["state"].tolist()) == (["now", "later"], [0, 1])
    assert wg.read_trials(simulated, state="study_block", world=False).state_names[0] == "1"
    blank = simulated.assign(action_names="", state_names=np.nan)
    assert len(wg.read_trials(blank, actions=["now", "later"], world=False).steps) == 2
    with pytest.raises(ValueError, match="the column action_names must hold a list"):
        wg.read_trials(simulated.assign(action_names="now, later"))


def test_a_choice_that_cannot_be_stored_is_not_told_and_meets_the_same_luck(data, monkeypatch):
    study = wg.Study(blocks=["RestlessBandit-v0(steps=3)"])
    with in_a_thread(study, data) as served:
        page = (visitor := Visitor(served, "a")).begin()
        with monkeypatch.context() as patch:
            patch.setattr(Store, "add", lambda *_: sqlite3.connect(":memory:").execute("disk full"))
            assert visitor.once("choose", trial=0, position=1, seconds=1)[0] == 503
        finish(visitor, page)
    with server.opened(study, data):  # which replays
        assert wg.export(data)["trial"].tolist() == [0, 1, 2]


def test_choices_that_arrive_together_are_all_stored_or_none_is_told(data, monkeypatch):
    study, add = wg.Study(blocks=["RestlessBandit-v0(steps=3)"]), Store.add

    def add_but_for_the_second(store, subject, *row):
        if subject == 2:
            raise sqlite3.OperationalError("disk full")
        add(store, subject, *row)

    async def choose_together(site, tokens):
        message = server.Choose(do="choose", trial=0, position=1, seconds=1)
        return await asyncio.gather(*(site._stored_reply(message, "", it) for it in tokens), return_exceptions=True)

    with server.opened(study, data) as experiment:
        site = server.Site(experiment)
        with experiment.transaction():
            tokens = [experiment.consent(name, name) for name in "ab"]
            for token in tokens:
                experiment.answer(experiment.store.find("token", token), 0, [])
        with monkeypatch.context() as patch:
            patch.setattr(Store, "add", add_but_for_the_second)
            assert list(map(type, asyncio.run(choose_together(site, tokens)))) == [sqlite3.OperationalError] * 2
        assert experiment.store.choices_of(1) == []
        first, repeated, second = asyncio.run(choose_together(site, [tokens[0], *tokens]))
        assert (first[0]["trial"], repeated.status, second[0]["trial"]) == (1, 409, 1)
        assert wg.export(data)[["subject", "trial"]].to_numpy().tolist() == [[1, 0], [2, 0]]
    with server.opened(study, data):  # which replays
        pass


def test_a_file_holds_one_study_for_one_server(data):
    with server.opened(wg.Study(blocks=["TwoStep-v0"]), data):
        pass
    with in_a_thread(wg.Study(blocks=[SURE]), data) as served:  # nobody had come, so it could still change
        Visitor(served, "a").begin()
        with pytest.raises(FileExistsError, match="another server"), server.opened(wg.Study(blocks=[SURE]), data):
            pass
    with pytest.raises(ValueError, match="differs in pause"), server.opened(wg.Study(blocks=[SURE], pause=2), data):
        pass
    with server.opened(wg.Study(blocks=[SURE], most_participants=5000), data) as experiment:
        assert experiment.store.count() == 1
    (other := data.with_name("notes.txt")).write_text("my notes " * 99)
    with pytest.raises(ValueError, match="is not a study's data"), server.opened(wg.Study(blocks=[SURE]), other):
        pass
    assert other.read_text() == "my notes " * 99


def test_an_export_has_the_simulated_form_and_keeps_ids_apart_and_inert(data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    worlds = ["PairedBandit-v0(steps=2)", "PairedBandit-v0(steps=3, full_feedback=True)"]
    blocks = [{"world": it, "episodes": 2, "labels": {"kind": "=1+1"}} for it in worlds]
    study = wg.Study(blocks=[*blocks, blocks[0] | {"carry_on": True}])
    with in_a_thread(study, data) as served:
        hostile, leaver = Visitor(served, "=cmd'); DROP TABLE choices; --"), Visitor(served, "leaver")
        finish(hostile, hostile.begin())
        leaver.choose(leaver.begin(), 2)
        flags = ["export", str(data), "--bonus", "bonus.csv", "--people", "people.csv"]
        assert "finished 1" in CliRunner().invoke(app, flags, catch_exceptions=False).output
    trials, simulated = pd.read_csv("trials.csv"), study.simulate("QLearning", participants=1)
    assert list(trials) == [*simulated, "position", "response_time", "finished"]
    design = ["block", "episode", "trial", "t", "world", "study_block"]
    assert trials[trials["finished"]][design].to_numpy().tolist() == simulated[design].to_numpy().tolist()
    assert trials.iloc[-1][["subject", "position", "response_time", "finished"]].tolist() == [2, 2, 0.5, False]
    assert not re.search("cmd|leaver|,=", (tmp_path / "trials.csv").read_text())
    assert pd.read_csv("bonus.csv").to_dict("list") == {"id": ["'" + hostile.recruit], "amount": [0.0]}
    assert (
        len(wg.read_trials("trials.csv").steps) == 15
        and len(wg.read_trials("trials.csv", where="finished=true").steps) == 14
    )
    with pytest.raises(FileExistsError):
        CliRunner().invoke(app, flags, catch_exceptions=False)


def test_frozen_data_are_exported_and_served_on(tmp_path):
    folder = shutil.copytree(DATA / "format_2/served", tmp_path / "served")
    pd.testing.assert_frame_equal(
        wg.export(folder / "study.sqlite"), pd.read_csv(folder / "trials.csv"), check_dtype=False
    )
    with in_a_thread(wg.Study.load(folder / "study.toml"), folder / "study.sqlite") as served:
        visitor = Visitor(served, "simulated 2")
        visitor.cookie = (folder / "cookie.txt").read_text()
        assert visitor.send("look")["trial"] == 3 and finish(visitor, visitor.send("look"))["code"] == "DONE"


def test_job_seekers_take_the_shipped_study_and_their_effect_comes_back(data, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "examples/optimism")
    study, rng = wg.Study.load(ROOT / "examples/optimism/study.toml"), np.random.default_rng(0)
    monkeypatch.setattr("secrets.randbits", lambda _: 1)
    effects = rng.normal(0.2, 0.3, 40)
    each = [
        {"bias": rng.normal(0.4, 0.5), "horizon": int(rng.integers(2, 13)), "temperature": rng.uniform(0.02, 0.2)}
        for _ in effects
    ]
    monkeypatch.setattr(server, "RATE", 1e9)
    with in_a_thread(study, data) as served:
        for number, (own, effect) in enumerate(zip(each, effects, strict=True)):
            end = take_as_job_seeker(Visitor(served, str(number)), right_answers(study), own, effect, number)
            assert end["code"] == study.completion_code
    (row,) = runpy.run_path(str(ROOT / "examples/optimism/analyse.py"))["analyse"](wg.export(data)).itertuples()
    assert row.p_value < 0.05 and -row.change == pytest.approx(effects.mean(), abs=0.08)


def test_kills_lose_and_double_no_acknowledged_choice(tmp_path):
    """benchmarks/bench_serving.py does this with 200 people and ten kills."""
    wg.Study(blocks=["RestlessBandit-v0(steps=70)"]).save(tmp_path / "study.toml")

    def take(number):
        page, told = (visitor := Visitor(served, f"secret-{number}")).begin(), []
        while page["page"] == "choice":
            page = visitor.choose(page, 1 + page["trial"] % 4)
            told.append(page.get("outcome"))
        return told

    with Server("serve", "study.toml", cwd=tmp_path) as served, ThreadPoolExecutor(20) as pool:
        futures, printed = [pool.submit(take, number) for number in range(20)], ""
        for _ in range(2):
            time.sleep(0.3)
            assert not all(it.done() for it in futures)
            printed += served.kill()
            served.start()
        told = [it.result() for it in futures]
        printed += served.kill()
        assert "secret" not in printed and "127.0.0.1" not in printed
    trials = wg.export(tmp_path / "study.sqlite").merge(people(tmp_path / "study.sqlite"))
    for number, outcomes in enumerate(told):
        own = trials[trials["id"] == f"secret-{number}"]
        assert own["position"].tolist() == [1 + it % 4 for it in range(70)]
        assert [int(it.split()[2]) for it in outcomes[:-1]] == own["reward"].tolist()[:-1]
