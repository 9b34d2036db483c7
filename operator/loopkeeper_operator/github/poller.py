"""Polls the repositories: in place of webhooks, and for what they missed."""

import asyncio
import contextlib
import time
from datetime import UTC, datetime, timedelta

import structlog

from loopkeeper_api.github_config import GitHubConfig
from loopkeeper_api.quantities import NEVER
from loopkeeper_api.runtime.kube import KubeError
from loopkeeper_api.workitem import WorkItem
from loopkeeper_operator.github import metrics
from loopkeeper_operator.github.client import GitHub
from loopkeeper_operator.github.credentials import HOW_TO_SET
from loopkeeper_operator.github.directory import Directory
from loopkeeper_operator.github.dispatch import Dispatcher, Verdict
from loopkeeper_operator.github.errors import GitHubError, Refused
from loopkeeper_operator.github.events import ItemEvent, Renamed, in_repository
from loopkeeper_operator.github.objects import Repository
from loopkeeper_operator.github.position import Access, Position, Positions
from loopkeeper_operator.github.reading import Reader
from loopkeeper_operator.github.routing import screen
from loopkeeper_operator.github.starts import Starts
from loopkeeper_operator.state import OperatorState

log = structlog.get_logger()

# GitHub's lists are not one snapshot, and an element can show up in one after a newer element has.
_OVERLAP = timedelta(seconds=60)
_LONGEST_PAUSE = 60.0  # after a failure, whatever the interval
_LONGEST_OUTAGE = timedelta(days=1)  # for which starts stay noted
_CREDENTIALS = "credentials"
_NEVER_STORED = (400, 409, 413, 422)  # the API server's answers to one event, as opposed to all


class Poller:
    def __init__(self, state: OperatorState, github: GitHub) -> None:
        self._state, self._github = state, github
        self._directory = Directory(state.sessions)
        self._dispatcher = Dispatcher(state.kube, state.config, self._directory)
        self._positions, self._starts = Positions(state.kube), Starts(state.kube)
        self._readers: dict[int, Reader] = {}
        # For each entry of github.repositories: from when on a repository that it newly brings is read.
        self._begin: dict[str, float] = {}
        self._faults: list[Access] = []
        self._changed = asyncio.Event()

    def reconfigured(self) -> None:
        config = self._state.config.current.github
        wanted = config.repositories if config.poll_interval != NEVER else []
        self._begin = {entry: self._begin.get(entry, time.time()) for entry in wanted}
        self._changed.set()

    async def run(self) -> None:
        self.reconfigured()
        while True:
            self._changed.clear()
            config = self._state.config.current.github
            try:
                await self._positions.load()
                began = self._on_github(time.time())
                access = await self._round(config)
                self._report(access)
                await self._positions.save_access(access)
                troubled = bool(config.repositories) and not all(each.ok for each in access)
                await self._starts.forget(before=began - (_LONGEST_OUTAGE if troubled else _OVERLAP))
            except KubeError as error:
                log.warning("poll.failed", error=str(error))
                troubled = True
            pause = min(config.poll_interval, _LONGEST_PAUSE if troubled else NEVER)
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._changed.wait(), None if pause == NEVER else pause)

    async def _round(self, config: GitHubConfig) -> list[Access]:
        """Without polling, it only finds out what the credentials reach."""
        access = [await self._sign_in(config)]
        listed: set[int] = set()
        complete = access[0].ok or not config.repositories
        for entry in config.repositories if access[0].ok else ():
            listed_at = time.time()
            try:
                repositories = [each for each in await self._resolve(entry) if each.id not in listed]
            except GitHubError as error:
                hint = "; check its spelling, and that the credentials reach it" if isinstance(error, Refused) else ""
                access.append(Access(subject=entry, ok=False, message=f"{error}{hint}"))
                complete &= isinstance(error, Refused)
                continue
            listed |= {each.id for each in repositories}
            faults = [fault for each in repositories if (fault := await self._try_to_poll(entry, each, config))]
            access += faults or [Access(subject=entry, ok=True, message="can be read")]
            if entry in self._begin and not faults:
                self._begin[entry] = max(self._begin[entry], listed_at)
        if complete:
            await self._forget_others(listed, config)
        return access

    async def _sign_in(self, config: GitHubConfig) -> Access:
        if self._github.credentials is None:
            return Access(subject=_CREDENTIALS, ok=False, message=f"the operator has none; {HOW_TO_SET}")
        if not config.repositories:
            return Access(subject=_CREDENTIALS, ok=True, message="set, but not tried: github.repositories is empty")
        try:
            login = self._directory.account = await self._github.login()
        except GitHubError as error:
            return Access(subject=_CREDENTIALS, ok=False, message=str(error))
        await self._positions.save_account(login)
        return Access(subject=_CREDENTIALS, ok=True, message=f"signed in as {login or 'an App'}")

    async def _forget_others(self, listed: set[int], config: GitHubConfig) -> None:
        """A repository that is polled again later must not replay the time in between."""
        known = self._positions.known
        kept = listed | {id for id, position in known.items() if config.covers(*position.name.split("/"))}
        await self._positions.drop(set(known) - (set() if config.poll_interval == NEVER else kept))
        self._readers = {id: reader for id, reader in self._readers.items() if id in self._positions.known}

    async def _resolve(self, entry: str) -> list[Repository]:
        owner, name = entry.split("/")
        if name != "*":
            return [await self._github.get(owner, f"/repos/{entry}", Repository)]
        if not (found := await self._github.repositories(owner)):
            raise Refused(404, f"the credentials reach no repository of {owner}")
        return [repository for repository in found if not repository.archived]

    async def _try_to_poll(self, entry: str, repository: Repository, config: GitHubConfig) -> Access | None:
        name = repository.full_name
        if not config.covers(repository.owner_name, repository.name):
            return Access(subject=entry, ok=False, message=f"it is now {name}; put that in github.repositories")
        if entry in self._begin:
            try:
                await self._poll(repository, self._begin[entry], config)
            except (GitHubError, ValueError) as error:
                hint = "; let the credentials read issues and pull requests" if isinstance(error, Refused) else ""
                return Access(subject=name, ok=False, message=f"{error}{hint}")
            metrics.POLLS.labels("ok").inc()
        return None

    async def _poll(self, repository: Repository, begin: float, config: GitHubConfig) -> None:
        started, name = self._on_github(time.time()), repository.full_name
        position = self._positions.known.get(repository.id) or Position(name=name, since=self._on_github(begin))
        await self._positions.save(repository.id, position)
        here = in_repository(config.host, name)
        if position.name != name:
            await self._dispatcher.dispatch(Renamed(in_repository(config.host, position.name), here))
        if repository.id not in self._readers or self._readers[repository.id].repository != here:
            self._readers[repository.id] = Reader(self._github, here)
        everything = await self._readers[repository.id].read(position.since, config, self._has_session)
        found = [each for each in everything if each.event.at <= started]
        # It moves with the events and not with the clock, so that a quiet repository causes no write.
        since = max([position.since, *(each.event.at - _OVERLAP for each in found)])
        done = set()
        for each in found:
            if screen(each.event, config):
                continue
            last_chance = each.event.at < started - _OVERLAP
            settled = each.key in position.done or await self._dispatch(each.event, last_chance)
            if settled and each.event.at >= since:
                done.add(each.key)
        await self._positions.save(repository.id, Position(name=name, since=since, done=tuple(sorted(done))))

    async def _dispatch(self, event: ItemEvent, last_chance: bool) -> bool:
        """Whether the event is settled. If not, what it depends on may yet show up."""
        try:
            outcome = await self._dispatcher.dispatch(event, doubt=last_chance)
        except KubeError as error:
            if error.status not in _NEVER_STORED:
                raise
            log.warning("poll.not_stored", work_item=str(event.item), error=str(error))
            return last_chance
        if outcome.verdict is Verdict.STORED:
            log.info("poll.stored", work_item=str(event.item), message=outcome.detail)
        return last_chance or not outcome.provisional

    def _has_session(self, item: WorkItem) -> bool:
        return any(s.running for s in [*self._directory.of_item(item), *self._state.sessions.linked_to(item)])

    def _on_github(self, moment: float) -> datetime:
        return datetime.fromtimestamp(int(moment + self._github.skew), UTC)

    def _report(self, access: list[Access]) -> None:
        """A fault that lasts is logged once."""
        faults = [each for each in access if not each.ok] if self._begin else []
        for fault in faults:
            metrics.POLLS.labels("failed").inc()
            if fault not in self._faults:
                log.warning("poll.failed", subject=fault.subject, error=fault.message)
        self._faults = faults
