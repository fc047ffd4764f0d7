"""A server in a process of its own, and participants who know only what a browser is sent."""

import http.client
import json
import queue
import re
import subprocess
import threading
import time
import uuid
from contextlib import contextmanager
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
from plain import COMMAND

import wishful_gym as wg
from wishful_gym.studies import server


class Server:
    def __init__(self, *arguments, cwd=None, command=COMMAND):
        self.words, self.cwd, self.port = [*command, *map(str, arguments)], cwd, 0
        self.start()

    def start(self):
        """A restart takes the same port."""
        port = ["--port", str(self.port)] if "serve" in self.words else []
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        self.process = subprocess.Popen([*self.words, *port], cwd=self.cwd, **pipes)
        found = re.search(r"http://127\.0\.0\.1:(\d+)/", self.process.stdout.readline())
        assert found, self.process.communicate()[1]
        self.url, self.port = found[0], int(found[1])

    def kill(self):
        """Return all that it has printed since it started."""
        self.process.kill()
        return "".join(self.process.communicate())

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if not self.process.stdout.closed:
            self.kill()


class Visitor:
    def __init__(self, server, recruit=""):
        self.connection = http.client.HTTPConnection("127.0.0.1", server.port, timeout=60)
        self.recruit, self.cookie, self.request, self.received = recruit, "", uuid.uuid4().hex, []

    def post(self, body, **headers):
        self.connection.request(
            "POST", "/api", body, {"Content-Type": "application/json", "Cookie": self.cookie} | headers
        )
        self.response = self.connection.getresponse()
        self.cookie = self.response.getheader("Set-Cookie", self.cookie).partition(";")[0]
        self.received.append(self.response.read().decode())
        return self.response.status, json.loads(self.received[-1])

    def once(self, do, **keys):
        return self.post(json.dumps({"do": do, "id": self.recruit, **keys}))

    def send(self, do, **keys):
        """As the page does: again until it is answered, and then on from wherever the server is."""
        for _ in range(2000):
            try:
                status, page = self.once(do, **keys)
            except (OSError, http.client.HTTPException):
                self.connection.close()
                status = None
            if status not in (None, 429):
                assert status in (200, 409), page
                return page if status == 200 else self.send("look")
            time.sleep(0.1)
        raise TimeoutError

    def begin(self, answers=()):
        self.send("consent", request=self.request)
        return self.send("answer", tries=0, answers=list(answers))

    def choose(self, page, position):
        return self.send("choose", trial=page["trial"], position=position, seconds=0.5)


def right_answers(study):
    return [it.choices.index(it.answer) for it in study.questions]


def take_as_job_seeker(visitor, answers, parameters, effect, seed):
    """Read each market off the screen, with bias higher by `effect` in long careers. Return the last page."""
    page, rng = visitor.begin(answers), np.random.default_rng(seed)
    env = gym.make("DescribedJobMarket-v0", years=20)
    agents = {
        years: wg.agents.JobSeeker(env, **parameters | {"bias": parameters["bias"] + sign * effect / 2})
        for years, sign in ((4, -1), (20, 1))
    }
    while page["page"] == "choice":
        seen = read_market(page)
        observation = np.concatenate(
            [np.eye(5)[seen.job], seen.salaries, seen.odds, [seen.salaries[seen.job], seen.left]]
        )
        name = "Quit" if rng.random() < agents[seen.years].action_probabilities(observation)[1] else "Keep"
        page = visitor.choose(page, 1 + [it["name"] for it in page["options"]].index(name))
    return page


def read_market(page):
    year, years = map(int, re.findall(r"\d+", page["heading"]))
    rows = next(it["odds"] for it in page["options"] if it["name"] == "Quit")[::-1]
    salaries = [float(re.search(r"([\d.]+) point", text)[1]) / 100 for text, _ in rows]
    job = "ABCDE".index(re.search(r"job (.)", page["facts"][0])[1])
    return SimpleNamespace(job=job, salaries=salaries, odds=[it for _, it in rows], years=years, left=years - year + 1)


@contextmanager
def in_a_thread(study, data):
    """Serve from this process, which spares starting one."""
    started = queue.Queue()

    def run():
        with server.opened(study, data) as experiment:
            site = server.Site(experiment)
            server.serve(site, "127.0.0.1", 0, lambda url: started.put((site, url)))

    (thread := threading.Thread(target=run, daemon=True)).start()
    site, url = started.get(timeout=30)
    try:
        yield SimpleNamespace(url=url, port=int(url.split(":")[2].strip("/")))
    finally:
        site.server.should_exit = True
        thread.join()
