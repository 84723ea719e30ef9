"""The web server. It keeps nothing about a browser, so either may come and go."""

import asyncio
import inspect
import logging
import multiprocessing
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from pydantic import ValidationError
from tornado.httpserver import HTTPServer
from tornado.netutil import bind_sockets
from tornado.web import Application, Finish, HTTPError, RequestHandler

from lexci.app.operator_calls import NoMasterError
from lexci.core.address import Address
from lexci.core.errors import LexciError, UsageError, why_unbound
from lexci.core.stop_signals import on_stop_signals
from lexci.report.embedding import as_json
from lexci.ui import downloads
from lexci.ui.access import Access
from lexci.ui.answers import Answers
from lexci.ui.page import Page, assemble

_REQUEST_BYTES = 2**20


class _Guarded(RequestHandler):
    def set_default_headers(self) -> None:
        self.set_header("Cache-Control", "no-store")
        self.set_header("Referrer-Policy", "same-origin")
        self.set_header("X-Content-Type-Options", "nosniff")
        self.set_header("Content-Type", "text/plain; charset=utf-8")

    def prepare(self) -> None:
        if refusal := self.settings["access"].refusal(self.request):
            self.set_status(403)
            raise Finish(refusal)

    def compute_etag(self) -> None:
        return None

    def write_error(self, status_code: int, **details: Any) -> None:
        self.finish(f"lexci ui answers: {self._reason}")

    def log_exception(self, kind: Any, error: BaseException | None, trace: Any) -> None:
        """Tornado's own line would hold the token."""
        if not isinstance(error, HTTPError):
            logging.getLogger(__name__).error("%s failed: %r", self.request.path, error)

    async def outcome(self, work: Awaitable[Any]) -> Any:
        """A failure ends the request, with words for the user."""
        try:
            return await work
        except ValidationError as error:
            first = error.errors()[0]
            status, problem = 400, f"{'.'.join(map(str, first['loc']))}: {first['msg']}"
        except NoMasterError as error:
            status, problem = 503, str(error)
        except (LexciError, OSError) as error:
            status, problem = 409, str(error)
        self.set_status(status)
        raise Finish(problem.encode(errors="replace"))

    def send(self, answer: Any) -> None:
        self.set_header("Content-Type", "application/json")
        self.write(as_json(answer))


class _Missing(_Guarded):
    def get(self) -> None:
        raise HTTPError(404)


class _Page(_Guarded):
    def get(self) -> None:
        page: Page = self.settings["page"]
        self.set_header("Content-Type", "text/html; charset=utf-8")
        self.set_header("Content-Security-Policy", page.policy)
        self.write(page.html)


class _Call(_Guarded):
    """Calls a method of Answers with the model that its one parameter names."""

    def initialize(self, method: Callable[[Any], Any], threads: ThreadPoolExecutor) -> None:
        [parameter] = inspect.signature(method).parameters.values()
        self._method, self._model, self._threads = method, parameter.annotation, threads

    async def call(self, parse: Callable[[], Any]) -> None:
        work = self._threads.submit(lambda: self._method(parse()))
        self.send(await self.outcome(asyncio.wrap_future(work)))


class _Question(_Call):
    async def get(self) -> None:
        asked = {name: self.get_argument(name, strip=False) for name in self.request.arguments}
        await self.call(lambda: self._model.model_validate(asked))


class _Act(_Call):
    async def post(self) -> None:
        await self.call(lambda: self._model.model_validate_json(self.request.body))


class _Formats(_Guarded):
    async def get(self) -> None:
        self.send(await self.outcome(self._formats()))

    async def _formats(self) -> dict[str, Any]:
        run = self.settings["answers"].run.path
        source = downloads.source_of(run, self.get_argument("policy", ""))
        return await downloads.made_apart(downloads.formats, source)


class _Download(_Guarded):
    async def get(self, name: str) -> None:
        async with self.settings["one_download"]:
            made: downloads.Download = await self.outcome(self._made(name))
        self.set_header("Content-Type", "application/octet-stream")
        self.set_header("Content-Disposition", f'attachment; filename="{made.name}"')
        self.set_header("Lexci-Download", as_json({"name": made.name, "remarks": made.remarks}))
        self.write(made.content)

    async def _made(self, name: str) -> downloads.Download:
        answers: Answers = self.settings["answers"]
        if name != "report":
            source = downloads.source_of(answers.run.path, self.get_argument("policy", ""))
            return await downloads.made_apart(downloads.exported, source, name)
        status = await asyncio.to_thread(answers.status)
        about = answers.run.path, answers.name(status), status
        return await downloads.made_apart(downloads.report, *about)


def _application(answers: Answers, access: Access) -> Application:
    """Each kind of work has threads of its own, so that a command never waits for another kind."""
    commands, now, scope = (ThreadPoolExecutor(16) for _ in range(3))
    learning, episodes = ThreadPoolExecutor(1), ThreadPoolExecutor(2)
    calls: list[tuple[type[_Call], Callable[[Any], Any], ThreadPoolExecutor]] = [
        (_Question, answers.now, now),
        (_Question, answers.scope, scope),
        (_Question, answers.learning, learning),
        (_Question, answers.rounds, learning),
        (_Question, answers.episodes, episodes),
        (_Question, answers.episode, episodes),
        (_Act, answers.set_aside, episodes),
        (_Act, answers.command, commands),
    ]
    return Application(
        [
            ("/", _Page),
            ("/formats", _Formats),
            (r"/download/([\w.-]+)", _Download),
            *((f"/{m.__name__}", kind, {"method": m, "threads": t}) for kind, m, t in calls),
        ],
        default_handler_class=_Missing,
        log_function=lambda handler: None,
        access=access,
        answers=answers,
        page=assemble(),
        one_download=asyncio.Lock(),
    )


async def serve(
    answers: Answers, address: Address, access: Access, announce: Callable[[str], None]
) -> None:
    """Until a signal asks it to stop. `announce` gets the page's URL."""
    try:
        sockets = bind_sockets(address.port, address.host)
    except OSError as error:
        problem = f"cannot listen on {address}: {why_unbound(error)}"
        raise UsageError(f"{problem}; choose another with --listen") from None
    logging.getLogger("tornado.general").setLevel(logging.ERROR)  # or each refused handshake
    server = HTTPServer(
        _application(answers, access), ssl_options=access.tls, max_body_size=_REQUEST_BYTES
    )
    server.add_sockets(sockets)
    loop, ended = asyncio.get_running_loop(), asyncio.Event()

    def end() -> None:
        loop.call_soon_threadsafe(ended.set)

    with on_stop_signals(end):
        announce(access.url(sockets[0].getsockname()[1]))
        await ended.wait()
    server.stop()
    for child in multiprocessing.active_children():
        child.kill()
    await server.close_all_connections()
