"""The page with every session, and the form that starts one."""

from datetime import UTC, datetime
from urllib.parse import quote

from aiohttp import web

from loopkeeper_api.session import Session, Stage
from loopkeeper_cli.board import live
from loopkeeper_cli.board.cluster import Cluster, Rights
from loopkeeper_cli.board.markup import STAGES, Part, page, piece

_OLDEST_FIRST = (Stage.NEEDS_YOU, Stage.QUEUED)
_FAR_FUTURE = 10**10


def stale(*problems: str | None) -> Part:
    return Part("stale", piece("stale", next(filter(None, problems), None)))


class Overview:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._cards: dict[str, tuple[Session, Part]] = {}
        self._parts()  # so that the first visitor need not wait for every card

    def routes(self) -> list[web.RouteDef]:
        return [web.get("/", self._show), web.get("/live", self._follow), web.get("/start", self._start_form)]

    async def _show(self, request: web.Request) -> web.Response:
        cluster = self._cluster
        if tmux_name := request.query.get("arg"):  # how a terminal is addressed on ttyd's own page
            for session in cluster.sessions.objects.values():
                if session.status.tmux_session == tmux_name:
                    raise web.HTTPSeeOther(f"/sessions/{quote(session.name)}/terminal")
        cluster.refresh()
        parts = sorted(self._parts(), key=lambda part: part.order)
        cards = {stage: [part for part in parts if part.into == stage] for stage in STAGES}
        fixed = {part.id: part.html for part in parts if not part.into}
        return page("board.html", cluster=cluster, cards=cards, parts=fixed)

    async def _follow(self, request: web.Request) -> web.StreamResponse:
        return await live.push(request, self._parts, [self._cluster.sessions])

    async def _start_form(self, _: web.Request) -> web.Response:
        if not self._cluster.may.start:
            raise web.HTTPSeeOther("/")
        return page("start.html", cluster=self._cluster)

    def _parts(self) -> list[Part]:
        cluster, known = self._cluster, self._cards
        shown = [each for each in cluster.sessions.objects.values() if cluster.node in (None, each.status.node_name)]
        self._cards = {
            each.name: card if (card := known.get(each.name)) and card[0] is each else (each, _card(each, cluster.may))
            for each in shown
        }
        return [
            stale(cluster.sessions.problem),
            Part("today", piece("today", _spent_today(shown))),
            Part("hubs", piece("hubs", cluster.hubs)),
            *(card for _, card in self._cards.values()),
        ]


def _card(session: Session, may: Rights) -> Part:
    stage, created = session.status.stage or Stage.QUEUED, int(session.metadata.creation_timestamp.timestamp())
    order = f"{created if stage in _OLDEST_FIRST else _FAR_FUTURE - created:011} {session.name}"
    return Part(f"card-{session.name}", piece("card", session, may), stage, order)


def _spent_today(shown: list[Session]) -> float:
    today = datetime.now(UTC).date().isoformat()
    days = (seen.usage.day for each in shown if (seen := each.observed) and seen.usage)
    return sum(day.cost_usd for day in days if day and day.date == today)
