"""The report pages in a real browser."""

import gymnasium as gym
import pytest

import wishful_gym as wg
from wishful_gym.agents import QLearning

pytestmark = pytest.mark.slow

HOSTILE = ["<script>document.title='run'</script>", r"$\oops$", "=1+1", "../up"]


def write_fit(out):
    env = gym.make("Lottery-v0", steps=30)
    trials = wg.simulate(QLearning(env), env, runs=4, record=True).trials().drop(columns="world")
    names = trials["subject"].map(dict(enumerate(HOSTILE)))
    labels = trials["action"].cat.rename_categories(HOSTILE[:2])
    wg.fit(trials.assign(subject=names, state=names, next_state=names, action=labels), "QLearning", out=out, starts=1)
    assert "\n'=1+1," in (out / "fits.csv").read_text()
    return HOSTILE[0]


def write_reproduction(out):
    wg.reproduce("belavkin2005", out=out, quick=True)
    return "Random utility does best."


def write_benchmark(out):
    agents = [{"name": "UCB", "label": label} for label in HOSTILE]
    wg.benchmark(agents, tasks=["paired", "river"], steps=100, seeds=2, out=out)
    assert "\n'=1+1," in (out / "scores.csv").read_text()
    return HOSTILE[0]


@pytest.mark.parametrize("write", [write_fit, write_reproduction, write_benchmark])
def test_a_page_stands_alone_fits_any_screen_and_keeps_text_as_text(browser, write, tmp_path):
    expected, page, requests = write(tmp_path), browser.new_page(), []
    page.on("request", lambda request: requests.append(request.url))
    page.goto((tmp_path / "report.html").as_uri())
    for summary in page.locator("summary").all():
        summary.click()
    for width in (1400, 360):
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert expected in page.inner_text("body")
    assert page.evaluate("document.images.length > 1 && [...document.images].every(it => it.naturalWidth > 0)")
    assert page.locator("script").count() == 0
    assert [url for url in requests if not url.startswith("data:")] == [page.url]
