"""The one client of Gitea's REST API."""

import itertools
import re
from collections.abc import AsyncIterator

from prometheus_client import Counter
from yarl import URL

from loopkeeper_api.runtime.settings import secret
from loopkeeper_api.workitem import GITEA
from loopkeeper_operator.forges.objects import User, page_of
from loopkeeper_operator.forges.rest import SERVER_TIMEOUT, M, Reply, RestClient, Token

_VARIABLE = "LOOPKEEPER_GITEA_TOKEN"
_PAGE_SIZE = "50"  # MAX_RESPONSE_ITEMS by default. A server may give fewer.
# These come whole. A page of a timeline is cut before it is filtered, so a short or empty one would not be the last.
_UNPAGED = re.compile(r".*/issues/[0-9]+/(comments|timeline|labels)|.*/reviews/[0-9]+/comments|/repos/.*/teams")


class Gitea(RestClient):
    provider, how_to_set, patience = GITEA, f"set {_VARIABLE}", SERVER_TIMEOUT
    requests = Counter("loopkeeper_gitea_requests", "Requests to Gitea; code 0 is no answer.", ["code"])
    polls = Counter("loopkeeper_gitea_polls", "Polls of one repository on Gitea.", ["outcome"])
    credentials: Token | None

    async def login(self) -> str:
        known = self._login
        if not known:
            known.append((await self.get("", "/user", User)).login)
        return known[0]

    async def lists(self, owner: str, path: str, model: type[M], **query: str) -> AsyncIterator[list[M]]:
        """By number, since some lists have no Link header, and that names ROOT_URL and not our address."""
        url, seen, unpaged = URL(self.api + path).with_query(query), 0, _UNPAGED.fullmatch(path)
        last = b""
        for number in itertools.count(1):
            reply = await self._call(owner, "GET", url if unpaged else url.update_query(limit=_PAGE_SIZE, page=number))
            if reply.body == last:  # this version of Gitea does not page the list
                return
            last = reply.body
            yield (page := self._parse(page_of(model), reply).root or [])
            seen, total = seen + len(page), reply.headers.get("X-Total-Count", "")
            if unpaged or not page or (total.isdecimal() and seen >= int(total)):
                return

    def _read_credentials(self) -> Token | None:
        return Token(token, _VARIABLE) if (token := secret("GITEA_TOKEN")) else None

    def _forget(self) -> None:
        super()._forget()
        self._login: list[str] = []

    async def _call(self, owner: str, method: str, url: URL, body: object = None) -> Reply:
        if self.credentials is None:
            raise self._no_credentials()
        headers = {"Authorization": f"token {self.credentials.bearer()}", "User-Agent": "loopkeeper"}
        return await self._request("", headers, method, url, body)
