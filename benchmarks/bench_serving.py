"""One server under many participants: what they wait, what it can take, and what kills lose."""

import asyncio
import json
import random
import sys
import tempfile
import time
import uuid
from pathlib import Path

import numpy as np
import racing

import wishful_gym as wg
from wishful_gym.studies.store import people

sys.path.append(str(racing.ROOT / "tests"))
from browsing import Server, right_answers

SHIPPED = racing.ROOT / "examples/optimism/study.toml"
BARE = """
import socket, sqlite3, uvicorn
from starlette.applications import Starlette
from starlette.responses import JSONResponse
from starlette.routing import Route
from wishful_gym.studies.server import configured

db = sqlite3.connect("bare.sqlite")
db.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; CREATE TABLE rows (body TEXT)")

async def api(request):
    body = await request.body()
    with db:
        db.execute("INSERT INTO rows VALUES (?)", [body])
    return JSONResponse({"page": "choice", "trial": 0})

listener = socket.create_server(("127.0.0.1", 0), backlog=2048)
listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
print(f"http://127.0.0.1:{listener.getsockname()[1]}/", flush=True)
uvicorn.Server(configured(Starlette(routes=[Route("/api", api, methods=["POST"])]))).run([listener])
"""


class Client:
    """Speaks just enough HTTP, so that the load leaves the server a core."""

    def __init__(self, port):
        self.port, self.id, self.cookie, self.writer = port, uuid.uuid4().hex, "", None

    async def send(self, do, **keys):
        body = json.dumps({"do": do, "id": self.id, **keys})
        while True:
            try:
                status, page = await self.once(body)
                if status != 429:
                    assert status in (200, 409), page
                    return page if status == 200 else await self.send("look")
            except (OSError, asyncio.IncompleteReadError):
                self.writer = None
            await asyncio.sleep(0.2)

    async def once(self, body):
        if not self.writer:
            self.reader, self.writer = await asyncio.open_connection("127.0.0.1", self.port)
        head = f"POST /api HTTP/1.1\r\nHost: x\r\nContent-Type: application/json\r\nCookie: {self.cookie}\r\n"
        self.writer.write(f"{head}Content-Length: {len(body)}\r\n\r\n{body}".encode())
        status, *lines = (await self.reader.readuntil(b"\r\n\r\n")).decode().strip().split("\r\n")
        headers = dict(line.split(": ", 1) for line in lines)
        page = json.loads(await self.reader.readexactly(int(headers["content-length"])))
        self.cookie = headers.get("set-cookie", self.cookie).partition(";")[0]
        return int(status.split()[1]), page

    async def begin(self, answers):
        await self.send("consent", request=self.id)
        self.page = await self.send("answer", tries=0, answers=answers)

    async def choose(self):
        position = random.randint(1, 2)
        self.page = await self.send("choose", trial=self.page["trial"], position=position, seconds=0.5)
        return position


async def clients_of(served, count, answers=()):
    clients = [Client(served.port) for _ in range(count)]
    await asyncio.gather(*(it.begin(list(answers)) for it in clients))
    return clients


async def waits(clients, seconds):
    """A choice is due each second, and its wait counts from then."""
    start = time.perf_counter()

    async def run(client, offset):
        found = []
        for due in start + offset + np.arange(seconds):
            await asyncio.sleep(due - time.perf_counter())
            await client.choose()
            found.append(time.perf_counter() - due)
        return found

    return np.concatenate(await asyncio.gather(*(run(it, random.random()) for it in clients)))


async def throughput(clients, choices):
    async def run(client):
        for _ in range(choices):
            await client.choose()

    start = time.perf_counter()
    await asyncio.gather(*map(run, clients))
    return len(clients) * choices / (time.perf_counter() - start)


async def load(folder):
    answers = right_answers(wg.Study.load(SHIPPED))
    ours = Server("serve", SHIPPED, "--data", "load.sqlite", cwd=folder)
    with ours, Server("-c", BARE, cwd=folder, command=[sys.executable]) as bare:
        clients = await clients_of(ours, 500, answers)
        wait = np.quantile(await waits(clients, 30), 0.95)
        racing.report("95th percentile of waiting, 500 people", "100 ms", racing.duration(wait), "", "", 0.1 / wait, 1)
        clients, peers = await clients_of(ours, 200, answers), await clients_of(bare, 200)
        rates = np.array([[await throughput(it, 23) for it in (clients, peers)] for _ in range(10)])
        for path, part in (("Choices a second", rates), ("... in a session's last third", rates[-3:])):
            ratio, shown = np.median(part[:, 0] / part[:, 1]), map("{:.0f}".format, np.median(part, axis=0))
            racing.report(path, "a bare endpoint", *shown, f"{ratio:.2f}x", ratio, 0.5)
        ours.kill()
        start = time.perf_counter()
        ours.start()
        racing.report(
            "A restart with 61,000 stored choices", "", f"{time.perf_counter() - start:.1f} s", "", "", 1, None
        )


async def kills(folder, count=10):
    wg.Study(blocks=["RestlessBandit-v0(steps=5000)"]).save(Path(folder, "kills.toml"))
    with Server("serve", "kills.toml", cwd=folder) as served:
        clients, is_over = await clients_of(served, 200), False

        async def run(client):
            told = []
            while not is_over:
                told.append([await client.choose(), int(client.page["outcome"].split()[2])])
            return told

        running = asyncio.gather(*map(run, clients))
        for _ in range(count):
            await asyncio.sleep(0.5 + random.random())
            served.kill()
            await asyncio.to_thread(served.start)
        is_over = True
        told = await running
    stored = wg.export(data := Path(folder, "kills.sqlite")).merge(people(data)).groupby("id")[["position", "reward"]]
    wrong = sum(stored.get_group(it.id).to_numpy().tolist() != own for it, own in zip(clients, told, strict=True))
    path = f"People with a lost or doubled choice, among {sum(map(len, told)):,} and after {count} kills"
    racing.count(path, wrong, len(clients), most=0)


def main(names=("load", "kills")):
    with tempfile.TemporaryDirectory() as folder:
        for name in names:
            asyncio.run({"load": load, "kills": kills}[name](folder))


if __name__ == "__main__":
    main(sys.argv[1:] or ("load", "kills"))
