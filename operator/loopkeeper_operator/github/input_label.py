"""Keeps github.needsInputLabel on an item for as long as its agent waits for a person."""

from urllib.parse import quote

import structlog

from loopkeeper_api.labels import GROUP
from loopkeeper_api.runtime.kube import SESSIONS, KubeError
from loopkeeper_api.runtime.queue import WorkQueue
from loopkeeper_api.runtime.store import Change
from loopkeeper_api.session import Activity, Session
from loopkeeper_api.workitem import parse
from loopkeeper_operator.github.client import GitHub
from loopkeeper_operator.github.errors import GitHubError, RateLimited, Refused, Unavailable
from loopkeeper_operator.github.steps import moved_to
from loopkeeper_operator.state import OperatorState

log = structlog.get_logger()

# On a session: the label that its item may have from us. Written first, so that no restart leaves a label behind.
LABELED = f"{GROUP}/labeled"

_SETTLE = 1.0  # a question that is answered at once is not worth a label
_RETRY = 5.0
_RETRY_CREDENTIALS = 300.0


class InputLabel:
    def __init__(self, state: OperatorState, github: GitHub) -> None:
        self._state, self._github = state, github
        self._queue = WorkQueue("labels", self._reconcile, workers=1, expected=(KubeError,))
        self._shown: dict[str, str] = {}  # by item: what GitHub is known to have
        self._left: dict[str, Session] = {}  # by item: a session that was deleted with its label on
        state.sessions.listeners.append(self._session_changed)

    async def run(self) -> None:
        self.reconfigured()
        await self._queue.run()

    def reconfigured(self) -> None:
        for session in self._state.sessions.objects.values():
            self._session_changed(Change.PUT, session, None)

    def _session_changed(self, change: Change, session: Session, _: Session | None) -> None:
        labeled = LABELED in session.metadata.annotations
        if labeled and change is not Change.PUT:
            self._left[session.item.key] = session
        if labeled or self._wanted(session):
            self._queue.add_after(session.item.key, _SETTLE)

    def _wanted(self, session: Session) -> str:
        config, seen = self._state.config.current.github, session.observed
        waits = session.running and seen is not None and seen.activity is Activity.NEEDS_INPUT
        reachable = self._github.credentials is not None and session.item.github_host == config.host
        return config.needs_input_label if waits and reachable else ""

    async def _reconcile(self, key: str) -> float | None:
        try:
            if left := self._left.get(key):
                await self._remove(left)
                del self._left[key]
            sessions = self._state.sessions.of_item(parse(key))
            for session in sessions:
                if session.metadata.annotations.get(LABELED) not in (None, self._wanted(session)):
                    await self._remove(session)
                    await self._note(session, None)
            for session in sessions:
                if (label := self._wanted(session)) and self._shown.get(key) != label:
                    await self._note(session, label)
                    await self._send(session, "POST", "", {"labels": [label]})
                    self._shown[key] = label
        except GitHubError as error:
            log.warning("label.failed", work_item=key, error=str(error))
            if isinstance(error, RateLimited):
                return error.retry_after
            return _RETRY if isinstance(error, Unavailable) else _RETRY_CREDENTIALS
        return None

    async def _remove(self, session: Session) -> None:
        self._shown.pop(session.item.key, None)
        await self._send(session, "DELETE", "/" + quote(session.metadata.annotations[LABELED], safe=""))

    async def _note(self, session: Session, label: str | None) -> None:
        patch = {"metadata": {"uid": session.metadata.uid, "annotations": {LABELED: label}}}
        self._state.sessions.put(await self._state.kube.patch(SESSIONS, session.name, patch))

    async def _send(self, session: Session, method: str, more: str, body: object = None) -> None:
        item = moved_to(session) or session.item
        path = f"/repos/{item.owner}/{item.repo}/issues/{item.number}/labels{more}"
        try:
            await self._github.send(item.owner, method, path, body)
        except Refused as error:
            if (method, error.status) != ("DELETE", 404):  # a person has removed it
                log.warning("label.failed", work_item=str(item), error=str(error))
