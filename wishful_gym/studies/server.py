"""An experiment over HTTP.

Requests are handled one at a time, so no two can interleave. Those that arrive together share one wait for the disk,
which is a group commit, and none is answered before it.
"""

import asyncio
import hashlib
import logging
import socket
import sqlite3
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import closing, contextmanager, suppress
from importlib import resources
from pathlib import Path
from typing import Annotated, Any, Literal

import filelock
import pydantic
from pydantic import Field

from wishful_gym.core import checks
from wishful_gym.studies.experiment import Experiment, Page, RefusedError
from wishful_gym.studies.store import Store
from wishful_gym.studies.study import Study

with checks.needing_extra("web", "Starlette and uvicorn"):
    import uvicorn
    from starlette.applications import Starlette
    from starlette.requests import ClientDisconnect, Request
    from starlette.responses import JSONResponse, Response
    from starlette.routing import Route

MOST_BYTES, SECONDS_TO_SEND = 4096, 10  # of a request's body
RATE, BURST = 20, 40  # the requests that a session may make each second, and at once
COOKIE_SECONDS = 30 * 24 * 3600
FILES = {"/": ("index.html", "html"), "/app.js": ("app.js", "javascript"), "/style.css": ("style.css", "css")}
HEADERS = {"X-Content-Type-Options": "nosniff", "Cache-Control": "no-store"}
PAGE_HEADERS = HEADERS | {
    "Content-Security-Policy": "default-src 'self'; img-src data:; base-uri 'none'; frame-ancestors 'none'",
    "Referrer-Policy": "no-referrer",  # the address holds the recruiter's id
}


class Message(pydantic.BaseModel, extra="forbid", strict=True):
    id: str = Field("", max_length=200, pattern=r"^[^\x00-\x1f\x7f]*$")
    """The recruiter's id in the page's address, if there is one."""


class Look(Message):
    do: Literal["look", "decline"]


class Consent(Message):
    do: Literal["consent"]
    request: str = Field(min_length=16, max_length=64)
    """A random text, by which the same request is known if it is sent again."""


class Answer(Message):
    do: Literal["answer"]
    tries: int
    answers: list[pydantic.NonNegativeInt]


class Choose(Message):
    do: Literal["choose"]
    trial: int
    position: pydantic.PositiveInt
    seconds: float = Field(ge=0, le=1e8)


MESSAGE: pydantic.TypeAdapter[Any] = pydantic.TypeAdapter(
    Annotated[Look | Consent | Answer | Choose, Field(discriminator="do")]
)


class Site:
    """`on_choice` is called after choices are stored, and returns whether to stop serving."""

    def __init__(self, experiment: Experiment, on_choice: Callable[[], bool] = bool) -> None:
        self.experiment, self.on_choice = experiment, on_choice
        self._busy_until: dict[int, float] = {}
        self._waiting: list[tuple[Any, str, str, Future[tuple[Page, str]]]] = []
        routes = [Route("/api", self.api, methods=["POST"]), *(Route(path, self.file) for path in FILES)]
        self.server = uvicorn.Server(configured(Starlette(routes=routes)))

    async def file(self, request: Request) -> Response:
        name, kind = FILES[request.scope["path"]]
        content = (resources.files(__package__) / "web" / name).read_bytes()
        return Response(content, 200, PAGE_HEADERS, f"text/{kind}")

    async def api(self, request: Request) -> Response:
        study = self.experiment.study
        try:
            message = await _message_in(request)
            recruit = message.id.strip() if study.id_parameter else ""
            # Each id has a cookie of its own, so that people can share a computer.
            cookie = (
                f"session_{self.experiment.store.name}_{hashlib.sha256(recruit.casefold().encode()).hexdigest()[:12]}"
            )
            page, new_token = await self._stored_reply(message, recruit, token := request.cookies.get(cookie, ""))
        except RefusedError as refusal:
            return JSONResponse({"refusal": str(refusal)}, refusal.status, HEADERS)
        except sqlite3.Error as error:  # such as a full disk; the page tries again
            logging.getLogger("wishful_gym").error(f"Nothing can be stored: {error}")
            return JSONResponse({"refusal": "Nothing can be stored just now."}, 503, HEADERS)
        response = JSONResponse(page | {"title": study.title, "id_parameter": study.id_parameter}, 200, HEADERS)
        if new_token != token:
            is_https = request.url.scheme == "https"
            response.set_cookie(cookie, new_token, COOKIE_SECONDS, secure=is_https, httponly=True, samesite="strict")
        return response

    async def _stored_reply(self, message: Any, recruit: str, token: str) -> tuple[Page, str]:
        reply: Future[tuple[Page, str]] = Future()
        self._waiting.append((message, recruit, token, reply))
        await asyncio.sleep(0)  # so that the other requests that have arrived can join
        if not reply.done():
            self._reply_to_all()
        return reply.result()

    def _reply_to_all(self) -> None:
        waiting, self._waiting = self._waiting, []
        outcomes: list[Any] = []
        try:
            with self.experiment.transaction():
                for message, recruit, token, _ in waiting:
                    try:
                        outcomes.append(self._reply(message, recruit, token))
                    except RefusedError as refusal:
                        outcomes.append(refusal)
            if self.experiment.choosers:
                self.server.should_exit |= self.on_choice()
        except Exception as error:
            outcomes = [error] * len(waiting)
        for (*_, reply), outcome in zip(waiting, outcomes, strict=True):
            if isinstance(outcome, Exception):
                reply.set_exception(outcome)
            else:
                reply.set_result(outcome)

    def _reply(self, message: Any, recruit: str, token: str) -> tuple[Page, str]:
        experiment, person = self.experiment, self.experiment.store.find("token", token)
        if person:
            self._limit_rate(person["subject"])
        if message.do == "look" or (person and message.do in ("consent", "decline")):
            return experiment.page(person), token
        if message.do == "decline":
            return experiment.ending("declined"), token
        if message.do == "consent":
            token = experiment.consent(message.request, recruit)
        elif not person:
            raise RefusedError(403, "Your session was not found. Please allow cookies, and reload the page.")
        elif message.do == "answer":
            experiment.answer(person, message.tries, message.answers)
        elif page := experiment.choose(person, message.trial, message.position, message.seconds):
            return page, token
        return experiment.page(experiment.store.find("token", token)), token

    def _limit_rate(self, subject: int) -> None:
        now = time.monotonic()
        busy_until = max(now, self._busy_until.get(subject, now)) + 1 / RATE
        if busy_until > now + BURST / RATE:
            raise RefusedError(429, "That was too fast. Please wait a moment.")
        self._busy_until[subject] = busy_until


async def _message_in(request: Request) -> Any:
    length = request.headers.get("content-length", "")
    if "transfer-encoding" in request.headers or not length.isdecimal() or int(length[:20]) > MOST_BYTES:
        raise RefusedError(413, f"A request must state its length, of at most {MOST_BYTES} bytes.")
    if request.headers.get("content-type") != "application/json":  # which no other site's form can send
        raise RefusedError(415, "A request must be JSON.")
    try:
        async with asyncio.timeout(SECONDS_TO_SEND):
            return MESSAGE.validate_json(await request.body())
    except (pydantic.ValidationError, TimeoutError, ClientDisconnect):
        raise RefusedError(400, "This request cannot be read. Please check your id.") from None


def configured(app: Starlette) -> uvicorn.Config:
    """The access log would hold IP addresses and ids. Unlike the faster parser, h11 limits the size of headers."""
    quiet: dict[str, Any] = {"access_log": False, "log_level": "error", "server_header": False}
    return uvicorn.Config(app, http="h11", ws="none", timeout_keep_alive=30, timeout_graceful_shutdown=2, **quiet)


@contextmanager
def opened(study: Study, data: Path, seed: int | None = None) -> Iterator[Experiment]:
    """Hold a study's data for this process alone."""
    lock = filelock.FileLock(f"{data}.lock")
    try:
        lock.acquire(timeout=0)
    except filelock.Timeout:
        raise FileExistsError(f"another server is using {data}") from None
    design = study.model_dump(mode="json", exclude_defaults=True, exclude={"most_participants"})
    try:
        with closing(Store(data, design, study.columns())) as store:
            yield Experiment(study, store, seed)
    finally:
        lock.release()


def serve(site: Site, host: str, port: int, announce: Callable[[str], object]) -> None:
    """Serve until Ctrl-C. `announce` is given the address once it can be opened."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    with socket.create_server((host, port), family=family, backlog=2048) as listener, suppress(KeyboardInterrupt):
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        announce(f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}/")
        site.server.run([listener])
