"""Studies in a real browser."""

import re
import runpy

import pandas as pd
import pytest
from browsing import Server, in_a_thread
from plain import ROOT

import wishful_gym as wg

pytestmark = pytest.mark.slow
HOSTILE = "<img src=x onerror=\"document.title='run'\">"
PHONE = {"viewport": {"width": 340, "height": 640}, "is_mobile": True, "has_touch": True}


def opened(context, url):
    page = context.new_page()
    page.problems = []
    page.on("pageerror", lambda error: page.problems.append(error))
    page.on("request", lambda it: it.url.startswith(url.partition("?")[0]) or page.problems.append(it.url))
    page.goto(url)
    return page


def at_trial(page, trial):
    page.wait_for_selector(f'main[data-page="choice"][data-trial="{trial}"]')


def test_a_whole_study_survives_a_reload_a_second_tab_and_a_restart(browser, tmp_path):
    blocks = [{"world": f"DescribedJobMarket-v0(years={years})", "labels": {"years": years}} for years in (4, 3)]
    question = {"text": HOSTILE, "choices": [HOSTILE, "Half"], "answer": "Half"}
    texts = dict.fromkeys(["title", "consent", "instructions"], HOSTILE)
    study = wg.Study(blocks=blocks, questions=[question], completion_code="C7X2K9", pause=0.3, **texts)
    study.save(tmp_path / "study.toml")
    with Server("serve", "study.toml", cwd=tmp_path) as served, browser.new_context() as context:
        page = opened(context, url := f"{served.url}?PROLIFIC_PID=%3Cb%3Eme")
        page.wait_for_selector("h1")
        assert page.inner_text("h1") == HOSTILE and not context.cookies()
        for key in ("Tab", "Enter"):
            page.keyboard.press(key)
        page.get_by_label(HOSTILE, exact=True).check()
        page.click("text=Check my answers")
        page.wait_for_selector(".warning")
        for key in ("Tab", "ArrowDown", "Enter"):
            page.keyboard.press(key)
        at_trial(page, 0)
        assert page.evaluate("document.cookie") == "" and "Half pay" in page.inner_text(".options")
        assert page.locator(".bar").count() == 5

        page.wait_for_timeout(400)
        for key in "21":  # the second comes during the pause
            page.keyboard.press(key)
        assert "You earned" in page.inner_text(".outcome strong")
        at_trial(page, 1)
        screen = page.inner_text("main")
        page.reload()
        at_trial(page, 1)
        assert page.inner_text("main") == screen

        second = opened(context, url)
        at_trial(second, 1)
        second.click("text=Keep")
        at_trial(second, 2)
        page.click("text=Quit >> nth=0")  # which is stale
        assert "already" in page.inner_text(".outcome strong") and not page.locator(".chosen").count()
        at_trial(page, 2)

        served.kill()
        page.keyboard.press("ArrowLeft")
        page.wait_for_selector("text=Reconnecting")
        served.start()
        at_trial(page, 3)
        page.keyboard.press("2")
        page.wait_for_selector("text=Round 2 of 2")
        page.keyboard.press("Enter")
        for trial in (4, 5, 6):
            at_trial(page, trial)
            assert "C7X2K9" not in page.content()
            page.locator(".option").first.click()
        assert page.inner_text(".code") == "C7X2K9" and page.title() == HOSTILE and not page.problems

        stranger = opened(browser.new_context(), url)
        stranger.click("text=I agree")
        stranger.wait_for_selector("text=This id is in use")
    trials = wg.export(tmp_path / "study.sqlite")
    assert trials["action"].tolist() == ["quit", "keep", "keep", "quit", "keep", "keep", "keep"]
    assert 0.4 < trials["response_time"][0] < 30


@pytest.mark.parametrize("world", [*wg.WORLDS, "Berries-v0"])
def test_every_world_can_be_played_on_a_phone(browser, world, tmp_path, registry):
    tutorial = (ROOT / "docs/tutorials/own_world.md").read_text(encoding="utf-8")
    (tmp_path / "berries.py").write_text(re.search(r"(?s)```python\n(# berries.*?)```", tutorial)[1])
    runpy.run_path(str(tmp_path / "berries.py"))
    study = wg.Study(blocks=[world], pause=0, id_parameter="")
    with in_a_thread(study, tmp_path / "data") as served, browser.new_context(**PHONE) as context:
        page = opened(context, served.url)
        page.tap("text=I agree")
        page.tap("button >> text=Start")
        if world == "GoNoGo-v0":
            page.tap("text=Continue")
        for trial in range(3):
            at_trial(page, trial)
            assert page.evaluate("document.documentElement.scrollWidth") <= 340
            box = page.locator(".option").last.bounding_box()
            assert min(box["width"], box["height"]) >= 80
            if (world, trial) != ("GoNoGo-v0", 1):  # where waiting is a choice
                page.locator(".option").last.tap()
        at_trial(page, 3)
        assert not page.problems
    actions = wg.export(tmp_path / "data")["action"].tolist()
    assert len(actions) >= 3 and (world != "GoNoGo-v0" or actions[:3] == ["go", "no-go", "go"])


def test_play_in_a_browser_saves_the_choices_and_ranks_them(browser, tmp_path, monkeypatch):
    monkeypatch.setenv("BROWSER", "true")
    with Server("play", "JobMarket-v0(years=2)", "--browser", "--out", "me.csv", cwd=tmp_path) as served:
        page = opened(browser.new_context(), served.url)
        page.click("text=I agree")
        page.click("button >> text=Start")
        for trial in range(2):
            at_trial(page, trial)
            page.keyboard.press("2")
        page.wait_for_selector("text=have been saved")
        assert "the optimum" in served.process.communicate(timeout=300)[0]
    assert pd.read_csv(tmp_path / "me.csv")["action"].tolist() == ["quit", "quit"]


def test_a_finisher_is_taken_back_to_the_recruiter(browser, tmp_path):
    study = wg.Study(blocks=["Lottery-v0(steps=1)"], pause=0, completion_url="https://recruiter.invalid/done?cc=1")
    with in_a_thread(study, tmp_path / "data") as served, browser.new_context() as context:
        context.route("https://recruiter.invalid/**", lambda route: route.fulfill(body="back"))
        page = opened(context, served.url)
        page.get_by_label("Your participant id").fill("typed")
        page.click("text=I agree")
        page.click("button >> text=Start")
        page.click(".option >> nth=0")
        page.wait_for_url(study.completion_url)


def test_people_share_a_computer_lose_a_reply_and_click_twice(browser, tmp_path, monkeypatch):
    monkeypatch.setattr(
        "wishful_gym.worlds.builtin.lottery.Lottery.screen", lambda *_: wg.Screen("", [wg.Option(0, "Only")])
    )
    study = wg.Study(blocks=["Lottery-v0"], consent="# Rights\n- One\n- Two", pause=0.5)
    with in_a_thread(study, tmp_path / "data") as served, browser.new_context() as context:
        pages = [opened(context, f"{served.url}?PROLIFIC_PID={name}") for name in "ab"]
        for page in pages:
            page.wait_for_selector("li >> text=Two")
            page.click("text=I agree")
            page.wait_for_selector("button >> text=Start")
        third = opened(context, served.url)
        third.get_by_label("Your participant id").fill("c")
        third.route("**/api", lambda route: (route.fetch(), context.clear_cookies(), route.abort()))
        cookies = context.cookies()
        third.click("text=I agree")
        third.wait_for_selector("text=Reconnecting")
        third.unroute_all(behavior="wait")
        third.reload()
        context.add_cookies(cookies)
        if third.inner_text("h1") != "Instructions":
            third.click("text=I agree")
        for page in (third, *pages):
            page.click("button >> text=Start")
            page.dblclick(".option", delay=60)
            at_trial(page, 1)
    assert wg.export(tmp_path / "data")["subject"].tolist() == [1, 2, 3]
