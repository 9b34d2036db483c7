"""A session's page: what all its tabs have in common, and the conversation."""

import asyncio
import contextlib
from collections.abc import Iterator

from aiohttp import web

from loopkeeper_api import labels
from loopkeeper_api.message import Message
from loopkeeper_api.profiles import settings_for
from loopkeeper_api.session import Session
from loopkeeper_api.turns import TurnOutcome
from loopkeeper_cli.board import live
from loopkeeper_cli.board.cluster import Cluster
from loopkeeper_cli.board.feed import Feed
from loopkeeper_cli.board.markup import Part, page, piece
from loopkeeper_cli.board.overview import stale
from loopkeeper_cli.failure import Failure

PATH = "/sessions/{name:[a-z0-9.-]+}"

_LATEST = 50
_PAGE_WAITS = 2.0  # for the messages; if they take longer, they are pushed
_FOR_OPERATOR = f"{labels.GROUP}/held"


def number(request: web.Request, name: str, default: int) -> int:
    given = request.query.get(name, "")
    return int(given) if given.isdecimal() and len(given) < 10 else default


class SessionPage:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster

    def routes(self) -> list[web.RouteDef]:
        return [web.get(PATH, self._conversation), web.get(f"{PATH}/live", self._follow)]

    def require(self, request: web.Request) -> Session:
        if session := self._cluster.sessions.objects.get(name := request.match_info["name"]):
            return session
        raise web.HTTPNotFound(
            text=page("missing.html", cluster=self._cluster, name=name).text, content_type="text/html"
        )

    def tab(self, request: web.Request, tab: str, template: str, **values: object) -> web.Response:
        session = self.require(request)
        self._cluster.refresh()
        parts = {part.id: part.html for part in self._common(session.name, None)}
        return page(template, cluster=self._cluster, session=session, tab=tab, parts=parts, **values)

    async def _conversation(self, request: web.Request) -> web.Response:
        session, latest = self.require(request), number(request, "messages", _LATEST)
        messages = self._cluster.messages(f"spec.session={session.name}")
        with contextlib.suppress(Failure, TimeoutError):
            await asyncio.wait_for(messages.load(), _PAGE_WAITS)
        talk = [part.html for part in _talk(session, messages, latest)]
        return self.tab(request, "", "conversation.html", talk=talk, latest=latest)

    async def _follow(self, request: web.Request) -> web.StreamResponse:
        name, sessions = request.match_info["name"], self._cluster.sessions
        if not (latest := number(request, "messages", 0)):
            return await live.push(request, lambda: self._common(name, None), [sessions])
        messages = self._cluster.messages(f"spec.session={name}")
        talk: list[Part] = []
        made_from: tuple[object, ...] = ()

        def parts() -> list[Part]:
            nonlocal talk, made_from
            session = sessions.objects.get(name)
            # Every other session's change comes by here too, and Markdown is slow.
            if session and made_from != (sources := (session, *messages.objects.values())):
                talk, made_from = list(_talk(session, messages, latest)), sources
            return [*self._common(name, messages.problem), *talk]

        with contextlib.suppress(Failure):
            await messages.load()
        async with messages.following():
            return await live.push(request, parts, [sessions, messages])

    def _common(self, name: str, problem: str | None) -> list[Part]:
        cluster = self._cluster
        session, may = cluster.sessions.objects.get(name), cluster.may
        contents = dict.fromkeys(("question", "controls", "facts", "composer", "target"), "") | {
            "heading": piece("deleted", name)
        }
        if session:
            settings = settings_for(cluster.config, session) if cluster.config else None
            budget = settings.budget if settings else session.spec.budget
            listens = not (settings and settings.harness) or settings.harness.messages
            contents = {
                "heading": piece("heading", session),
                "question": piece("question", session, may),
                "controls": piece("controls", session, may),
                "facts": piece("facts", session, budget),
                "composer": piece("composer", session, may, listens),
                "target": piece("target", session),
            }
        return [stale(cluster.sessions.problem, problem), *(Part(id, content) for id, content in contents.items())]


def _talk(session: Session, messages: Feed[Message], latest: int) -> Iterator[Part]:
    """Messages that were read in one turn share its reply, which is shown after the last of them."""
    said = sorted((m for m in messages.objects.values() if _FOR_OPERATOR not in m.metadata.labels), key=_place)
    seen = session.status.observed
    last_of_turn = {message.status.turn: message.name for message in said if message.status.reply}
    first = seen.prompt_reply if seen else None
    if session.spec.prompt:
        reply = first.text if first and first.turn not in last_of_turn else None
        yield Part("prompt", piece("prompt", session, reply), "talk", "0")
    if len(said) > latest:
        yield Part("earlier", piece("earlier", len(said) - latest, latest + 4 * _LATEST), "talk", "1")
    for message in said[max(len(said) - latest, 0) :]:
        content = piece("message", message, last_of_turn.get(message.status.turn) == message.name)
        yield Part(f"message-{message.name}", content, "talk", f"2 {_place(message)}")
    turn = seen.last_turn if seen else None
    answered = turn and turn.outcome is TurnOutcome.ANSWERED and turn.summary
    if turn and answered and turn.id not in last_of_turn and not (first and first.turn == turn.id):
        yield Part("last-words", piece("reply", turn.summary, "Its last words began"), "talk", "3")


def _place(message: Message) -> str:
    return f"{message.metadata.creation_timestamp.timestamp():011.0f} {message.status.sequence or 10**9:010}"
