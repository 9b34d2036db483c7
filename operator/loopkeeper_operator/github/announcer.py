"""Posts each session's announcement exactly once, in the background."""

import time
from collections.abc import Callable
from dataclasses import dataclass

import structlog

from loopkeeper_api.meta import find_condition
from loopkeeper_api.runtime.kube import KubeError
from loopkeeper_api.runtime.queue import WorkQueue
from loopkeeper_api.runtime.settings import setting
from loopkeeper_api.runtime.store import Change
from loopkeeper_api.session import Session
from loopkeeper_operator.github import metrics
from loopkeeper_operator.github.announcement import ANNOUNCED, Announcement, comment, exemption, hidden_key
from loopkeeper_operator.github.client import SERVER_TIMEOUT, GitHub
from loopkeeper_operator.github.credentials import HOW_TO_SET
from loopkeeper_operator.github.errors import BadCredentials, GitHubError, RateLimited, Refused
from loopkeeper_operator.github.objects import Comment
from loopkeeper_operator.state import OperatorState

log = structlog.get_logger()

_PENDING = Announcement.missing("Pending", "the comment is posted once the tmux session exists")
_RETRYING = Announcement.missing("Retrying", "GitHub is not answering or is limiting us; see the session's events")
_FINAL = "Refused"
_BAD_CREDENTIALS = "BadCredentials"
_FIRST_RETRY, _LAST_RETRY = 0.5, 300.0
_SETTLE_AFTER_ERROR = 3.0  # for a comment that GitHub stored, but reported as failed, to show in the list
# The comment is for people. It waits this long so as not to compete with the start that it reports.
_DELAY = 0.1


@dataclass
class _Progress:
    answer: Announcement
    queued: bool = False
    backoff: float = _FIRST_RETRY
    no_post_before: float = 0.0  # an earlier POST may still take effect until then


class Announcer:
    def __init__(self, state: OperatorState, github: GitHub, wake: Callable[[str], None]) -> None:
        self._state, self._github, self._wake = state, github, wake
        self._progress: dict[str, _Progress] = {}  # by uid
        self._queue = WorkQueue("announcements", self._attempt, workers=4, expected=(KubeError,))
        self._started = time.monotonic()
        self._warned = False
        state.sessions.listeners.append(self._session_changed)

    async def run(self) -> None:
        await self._queue.run()

    def answer(self, session: Session) -> Announcement:
        uid = session.metadata.uid
        if session.status.announced:
            return Announcement.posted(session.status.announcement_url)
        progress = self._progress.get(uid)
        if progress and progress.answer.announced:
            return progress.answer
        if exempt := self._exemption(session):
            if progress:  # switching it off and on again is how a person asks for another try
                progress.answer, progress.backoff, progress.queued = _PENDING, _FIRST_RETRY, False
            return exempt
        progress = progress or self._progress.setdefault(uid, self._recalled(session))
        if session.status.agent_pod and not progress.queued and progress.answer.condition.reason != _FINAL:
            progress.queued = True
            self._queue.add_after(session.name, _DELAY)
        return progress.answer

    def credentials_changed(self) -> None:
        self._warned = False
        for session in self._state.sessions.objects.values():
            if not session.status.announced:
                if progress := self._progress.get(session.metadata.uid):
                    progress.queued = False
                    if progress.answer.condition.reason == _FINAL:
                        progress.answer = _PENDING
                self._wake(session.name)

    def _exemption(self, session: Session) -> Announcement | None:
        exempt = exemption(session, self._state.config.current, self._github.credentials is not None)
        if exempt and exempt.condition.reason == "NoCredentials" and not self._warned:
            self._warned = True
            log.warning("github.no_credentials", message=f"sessions are not announced; {HOW_TO_SET}")
        return exempt

    def _recalled(self, session: Session) -> _Progress:
        """What an earlier operator left in the status."""
        stored = self._state.sessions.get(session.name) or session
        progress = _Progress(_PENDING)
        if stored.status.observed:  # it may have had a tmux session, and so a POST under way
            progress.no_post_before = self._started + SERVER_TIMEOUT
        old = find_condition(stored.status.conditions, ANNOUNCED)
        if old and old.reason in (_FINAL, _BAD_CREDENTIALS, _RETRYING.condition.reason):
            progress.answer = Announcement.missing(old.reason, old.message)
        return progress

    def _session_changed(self, change: Change, session: Session, _: Session | None) -> None:
        if change is not Change.PUT or session.status.announced:
            self._progress.pop(session.metadata.uid, None)
        elif session.metadata.uid in self._progress:
            self.answer(session)

    async def _attempt(self, name: str) -> float | None:
        cached = self._state.sessions.get(name)
        progress = cached and self._progress.get(cached.metadata.uid)
        if not cached or not progress or progress.answer.announced or progress.answer.condition.reason == _FINAL:
            return None
        session = await self._state.sessions.read(name)
        if not session or session.metadata.uid != cached.metadata.uid or session.status.announced:
            return None
        if self._exemption(session) or not session.status.agent_pod:
            progress.queued = False  # until the change that makes it due
            if (latest := self._state.sessions.get(name)) and latest.version > session.version:
                self.answer(latest)
            return None
        try:
            url = await self._find(session)
            if not url and (wait := progress.no_post_before - time.monotonic()) > 0:
                return wait
            url = url or await self._post(session, progress)
        except GitHubError as error:
            return self._failed(session, progress, error)
        progress.answer = Announcement.posted(url)
        metrics.ANNOUNCEMENTS.inc()
        self._state.events.emit(session, "session.announced", f"announced at {url}")
        self._wake(name)
        return None

    async def _find(self, session: Session) -> str | None:
        login, key = await self._github.login(), hidden_key(session)
        async for said in self._github.each(session.item.owner, _comments_path(session), Comment):
            ours = said.user and (said.user.login.lower() == login.lower() if login else said.user.is_bot)
            if ours and key in (said.body or ""):
                return said.html_url
        return None

    async def _post(self, session: Session, progress: _Progress) -> str:
        body = {"body": comment(session, self._state.config.current, embedded=bool(setting("LOCAL_DIR")))}
        progress.no_post_before = time.monotonic() + SERVER_TIMEOUT
        try:
            return (await self._github.create(session.item.owner, _comments_path(session), body, Comment)).html_url
        except GitHubError as error:
            if error.status:
                unsure = not 300 <= error.status < 500
                progress.no_post_before = time.monotonic() + _SETTLE_AFTER_ERROR if unsure else 0
            raise

    def _failed(self, session: Session, progress: _Progress, error: GitHubError) -> float | None:
        retry: float | None
        match error:
            case Refused():
                way_out = (
                    "check that the item exists and that the credentials may comment on it, "
                    "then set spec.announce to false and back to try again"
                )
                answer, retry = Announcement.missing(_FINAL, f"{error}; {way_out}"), None
            case BadCredentials():
                way_out = "it is tried again when the credentials change"
                answer, retry = Announcement.missing(_BAD_CREDENTIALS, f"{error}; {way_out}"), _LAST_RETRY
            case RateLimited():
                answer, retry = _RETRYING, error.retry_after
            case _:
                answer, retry = _RETRYING, progress.backoff
                progress.backoff = min(progress.backoff * 2, _LAST_RETRY)
        metrics.ANNOUNCEMENT_FAILURES.labels(answer.condition.reason).inc()
        if answer != progress.answer:
            progress.answer = answer
            said = f"{error}; it is tried again" if answer is _RETRYING else answer.condition.message
            self._state.events.emit(session, "session.announce_failed", said, warning=True)
            self._wake(session.name)
        return retry


def _comments_path(session: Session) -> str:
    item = session.item
    return f"/repos/{item.owner}/{item.repo}/issues/{item.number}/comments"
