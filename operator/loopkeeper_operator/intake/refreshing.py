"""Reads from the forge what no event has said of a session: its title, its branch, how its pull request stands."""

from collections.abc import Mapping

import structlog
from cachetools import LRUCache

from loopkeeper_api import labels
from loopkeeper_api.runtime.kube import SESSIONS, Kube, KubeError
from loopkeeper_api.runtime.live_config import LiveConfig
from loopkeeper_api.runtime.queue import WorkQueue
from loopkeeper_api.runtime.store import Change
from loopkeeper_api.session import Session
from loopkeeper_api.workitem import FORGE_NAMES, WorkItem
from loopkeeper_operator.forge_errors import ForgeError, RateLimited, Unavailable
from loopkeeper_operator.intake.dispatch import Dispatcher
from loopkeeper_operator.intake.events import Described
from loopkeeper_operator.intake.index import Sessions, current_item, own_branch
from loopkeeper_operator.intake.source import Source
from loopkeeper_operator.intake.tracking import STALE, followed_pull, has_open_pull, pull_request

log = structlog.get_logger()

OLD_SESSION_PACE = 5.0  # seconds between two of those that lack something at a start or a change of the config
_GATHER = 1.0  # so that a burst of checks is one read, and none competes with a start
_RETRY, _LAST_RETRY = 2.0, 300.0
_MERGEABLE_TRIES = 4


class Refresher:
    def __init__(
        self, kube: Kube, config: LiveConfig, sessions: Sessions, sources: Mapping[str, Source], dispatcher: Dispatcher
    ) -> None:
        self._kube, self._config, self._sessions = kube, config, sessions
        self._sources, self._dispatcher = sources, dispatcher
        self._queue = WorkQueue("refreshes", self._refresh, workers=4, expected=(KubeError,))
        self._new_branch: set[str] = set()
        self._pull_due: set[str] = set()
        self._tries: LRUCache[str, int] = LRUCache(10_000)
        sessions.listeners.append(self._session_changed)

    async def run(self) -> None:
        self.catch_up()
        await self._queue.run()

    def catch_up(self) -> None:
        lacking = [session for session in self._sessions.objects.values() if self._lacks(session)]
        for place, session in enumerate(lacking):
            urgent = self._lacks(session) & {"branch", "stale"}
            self._queue.add_after(session.name, 0 if urgent else place * OLD_SESSION_PACE)

    def _lacks(self, session: Session) -> set[str]:
        if not session.running or session.item.provider not in FORGE_NAMES:
            return set()
        notes, seen, listed = session.metadata.annotations, session.observed, self._is_listed
        causes = {cause.reason for cause in (seen.waiting, seen.problem) if cause} if seen else set()
        pull, shown = followed_pull(session), pull_request(notes)
        lacks = {
            "branch": labels.BRANCH not in notes and bool(causes & {"FindingBranch", "BranchUnknown"}),
            "title": labels.TITLE not in notes and listed(current_item(session)),
            "pull": pull is not None and listed(pull) and not (shown and shown[0] == pull),
            "stale": STALE in notes,
        }
        return {what for what, lacking in lacks.items() if lacking}

    def _is_listed(self, item: WorkItem) -> bool:
        return self._config.current.forge(item).lists(item)

    def _session_changed(self, change: Change, session: Session, old: Session | None) -> None:
        if change is not Change.PUT:
            self._new_branch.discard(session.name)
            self._pull_due.discard(session.name)
            return
        if new := self._lacks(session) - (self._lacks(old) if old else set()):
            self._queue.add_after(session.name, 0 if "branch" in new else _GATHER)
        # An agent can open a pull request from a new branch before its node has reported that branch.
        work = session.status.observed and session.status.observed.work
        if old and work and work.commits and work.branch != own_branch(old) and not has_open_pull(session):
            self._new_branch.add(session.name)
            self._queue.add_after(session.name, _GATHER)

    async def _refresh(self, name: str) -> float | None:
        if not (session := self._sessions.get(name)):
            return None
        tries = self._tries[name] = self._tries.get(name, 0) + 1
        try:
            if not await self._read(session) and tries < _MERGEABLE_TRIES:
                return _RETRY * tries
        except Unavailable as error:
            log.warning("refresh.failed", work_item=str(session.item), error=str(error))
            return error.retry_after if isinstance(error, RateLimited) else min(_RETRY * tries**2, _LAST_RETRY)
        except ForgeError as error:
            log.warning("refresh.failed", work_item=str(session.item), error=str(error))
        self._tries.pop(name, None)
        self._pull_due.discard(name)
        return None

    async def _read(self, session: Session) -> bool:
        """False if the forge has yet to work out whether the pull request can be merged."""
        name, item, lacks = session.name, current_item(session), self._lacks(session)
        listed = self._is_listed
        if "stale" in lacks:  # before the read, so that a change during it is not lost
            self._pull_due.add(name)
            await self._annotate(session, STALE, None)
        if "branch" in lacks:
            await self._annotate(session, labels.BRANCH, await self._head_branch(item))
        if "title" in lacks:
            subject = await self._sources[item.forge].subject(item)
            await self._dispatcher.dispatch(Described(item=item, at=subject.updated_at, subject=subject), reread=False)
        if name in self._new_branch:
            for opened in await self._sources[item.forge].pulls_from(item, own_branch(session)) if listed(item) else ():
                await self._dispatcher.dispatch(opened, reread=False)
            self._new_branch.discard(name)
        if (pull := followed_pull(session)) and listed(pull) and ("pull" in lacks or name in self._pull_due):
            self._pull_due.add(name)
            read = await self._sources[pull.forge].pull(pull)
            await self._dispatcher.dispatch(read, reread=False)
            return read.conflicted is not None or not (read.subject and read.subject.open)
        return True

    async def _head_branch(self, item: WorkItem) -> str:
        """Empty if it is a fork's, or cannot be known."""
        try:
            head = (
                (await self._sources[item.forge].subject(item)).head
                if self._config.current.forge(item).has(item)
                else None
            )
        except Unavailable:
            raise
        except ForgeError:
            return ""
        return head.branch if head and not head.in_fork else ""

    async def _annotate(self, session: Session, key: str, text: str | None) -> None:
        patch = {"metadata": {"uid": session.metadata.uid, "annotations": {key: text}}}
        self._sessions.put(await self._kube.patch(SESSIONS, session.name, patch))
