"""Polls the repositories: in place of webhooks, and for what they missed."""

import asyncio
import contextlib
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

import structlog

from loopkeeper_api.forge_config import ForgeConfig
from loopkeeper_api.quantities import NEVER
from loopkeeper_api.runtime.clock import Clock
from loopkeeper_api.runtime.kube import Kube, KubeError
from loopkeeper_api.runtime.live_config import LiveConfig
from loopkeeper_api.workitem import WorkItem
from loopkeeper_operator.forge_errors import ForgeError, Refused
from loopkeeper_operator.forges.objects import Repository
from loopkeeper_operator.forges.polling.accounts import Accounts
from loopkeeper_operator.forges.polling.departures import Departures
from loopkeeper_operator.forges.polling.members import REFRESH_SECONDS, MemberReader
from loopkeeper_operator.forges.polling.position import Access, Position, Positions
from loopkeeper_operator.forges.polling.reading import Reader
from loopkeeper_operator.forges.rest import RestClient
from loopkeeper_operator.forges.source import RestSource
from loopkeeper_operator.intake.dispatch import Dispatcher, Verdict
from loopkeeper_operator.intake.events import ItemEvent, PullRead, Renamed
from loopkeeper_operator.intake.facts import FactFinder
from loopkeeper_operator.intake.routing import screen

log = structlog.get_logger()

# A forge's lists are not one snapshot, and an element can show up in one after a newer element has.
_OVERLAP = timedelta(seconds=60)
_LONGEST_PAUSE = 60.0  # after a failure, whatever the interval
_NEXT_SECOND, _MERGE_CHECK = 0.1, 3.0
_CREDENTIALS = "credentials"
_NEVER_STORED = (400, 409, 413, 422)  # the API server's answers to one event, as opposed to all


@dataclass(frozen=True)
class Pollable:
    """A forge, as the poller uses it."""

    client: RestClient
    source: RestSource
    accounts: Accounts
    reader: Callable[[WorkItem], Reader]  # for a repository


@dataclass
class _Polled:
    """What is kept of a repository from one poll to the next."""

    repository: Repository
    reader: Reader
    departures: Departures
    pulls: dict[WorkItem, PullRead] = field(default_factory=dict)


class Poller:
    def __init__(self, kube: Kube, config: LiveConfig, forge: Pollable, finder: FactFinder, clock: Clock) -> None:
        self._config, self._forge, self._client, self._finder, self._clock = config, forge, forge.client, finder, clock
        self._dispatcher = Dispatcher(kube, config, finder, clock)
        self._positions = Positions(kube, forge.client.provider)
        self._members = MemberReader(forge.accounts, finder.members, clock)
        self._polled: dict[int, _Polled] = {}
        # For each entry of `repositories`: from when on a repository that it newly brings is read.
        self._begin: dict[str, float] = {}
        self._faults: list[Access] = []
        self._changed = asyncio.Event()

    @property
    def _section(self) -> ForgeConfig:
        return self._config.current.section(self._client.provider)

    def _reads_events(self, config: ForgeConfig) -> bool:
        return config.poll_interval != NEVER

    def reconfigured(self) -> None:
        config = self._section
        wanted = config.repositories if self._reads_events(config) else []
        self._begin = {entry: self._begin.get(entry, self._clock.time()) for entry in wanted}
        self._forge.source.reconfigured()
        self._forge.accounts.reconfigured()
        self._changed.set()

    async def run(self) -> None:
        self.reconfigured()
        while True:
            self._changed.clear()
            config = self._section
            if not config.netloc and not self._positions.known:
                await self._changed.wait()
                continue
            try:
                await self._positions.load()
                await self._finder.history.prune()
                access = await self._round(config)
                self._report(access)
                await self._positions.save_access(access)
                troubled = bool(config.repositories) and not all(each.ok or each.optional for each in access)
            except KubeError as error:
                log.warning("poll.failed", error=str(error))
                troubled = True
            await self._rest(min(_interval(config), _LONGEST_PAUSE if troubled else NEVER))

    async def _rest(self, seconds: float) -> None:
        """Between two rounds."""
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._changed.wait(), None if seconds == NEVER else seconds)

    async def _round(self, config: ForgeConfig) -> list[Access]:
        """Without polling, it only finds out what the credentials reach."""
        access = [await self._sign_in(config)]
        listed: set[int] = set()
        resolved: dict[str, list[Repository]] = {}
        complete, listed_at = access[0].ok or not config.repositories, self._clock.time()
        for entry in config.repositories if access[0].ok else ():
            try:
                resolved[entry] = [each for each in await self._resolve(entry) if each.id not in listed]
            except ForgeError as error:
                hint = "; check its spelling, and that the credentials reach it" if isinstance(error, Refused) else ""
                access.append(Access(subject=entry, ok=False, message=f"{error}{hint}"))
                complete &= isinstance(error, Refused)
                continue
            listed |= {each.id for each in resolved[entry]}
        if resolved:  # first, or the poll would take a new member for a stranger
            access += await self._members.refresh(config, [each for found in resolved.values() for each in found])
        for entry, repositories in resolved.items():
            faults = [fault for each in repositories if (fault := await self._try_to_poll(entry, each, config))]
            access += faults or [Access(subject=entry, ok=True, message="can be read")]
            if entry in self._begin and not faults:
                self._begin[entry] = max(self._begin[entry], listed_at)
            access += await self._forge.accounts.lacking(repositories[0], self._writes()) if repositories else []
        if complete:
            await self._forget_others(listed, config)
        turn = max((polled.departures.turn for polled in self._polled.values()), default=1)
        self._client.end_round(0 if _interval(config) == NEVER else 2 * turn)  # twice, since sessions are added
        return access

    async def _sign_in(self, config: ForgeConfig) -> Access:
        if self._client.credentials is None:
            return Access(subject=_CREDENTIALS, ok=False, message=f"the operator has none; {self._client.how_to_set}")
        if not config.repositories:
            untried = f"set, but not tried: {config.provider}.repositories is empty"
            return Access(subject=_CREDENTIALS, ok=True, message=untried)
        try:
            login = await self._client.login()
        except ForgeError as error:
            return Access(subject=_CREDENTIALS, ok=False, message=str(error))
        await self._positions.save_account(login)
        if self._finder.audience(config).account != login:
            await self._finder.refresh_account(config.provider)
        return Access(subject=_CREDENTIALS, ok=True, message=f"signed in as {login or 'an App'}")

    async def _forget_others(self, listed: set[int], config: ForgeConfig) -> None:
        """A repository that is polled again later must not replay the time in between."""
        known = self._positions.known
        kept = listed | {id for id, position in known.items() if config.covers(*position.name.split("/"))}
        await self._positions.drop(set(known) - (kept if self._reads_events(config) else set()))
        self._polled = {id: polled for id, polled in self._polled.items() if id in self._positions.known}

    async def _resolve(self, entry: str) -> list[Repository]:
        owner, name = entry.split("/")
        if name != "*":
            return [await self._client.get(owner, f"/repos/{entry}", Repository)]
        if not (found := await self._client.repositories(owner)):
            raise Refused(404, f"the credentials reach no repository of {owner}")
        return [repository for repository in found if not repository.archived]

    async def _try_to_poll(self, entry: str, repository: Repository, config: ForgeConfig) -> Access | None:
        name = repository.full_name
        if not config.covers(repository.owner_name, repository.name):
            return Access(
                subject=entry, ok=False, message=f"it is now {name}; put that in {config.provider}.repositories"
            )
        if entry in self._begin:
            try:
                await self._poll(repository, self._begin[entry], config)
            except (ForgeError, ValueError) as error:
                hint = "; let the credentials read issues and pull requests" if isinstance(error, Refused) else ""
                return Access(subject=name, ok=False, message=f"{error}{hint}")
            self._client.polls.labels("ok").inc()
        return None

    async def _poll(self, repository: Repository, begin: float, config: ForgeConfig, *, whole: bool = True) -> float:
        """Gives the seconds after which what it could not settle is worth another look."""
        started, name = self._on_forge(self._clock.time()), repository.full_name
        position = self._positions.known.get(repository.id) or Position(name=name, since=self._on_forge(begin))
        await self._positions.save(repository.id, position)
        here = config.item(name)
        if position.name != name:
            await self._dispatcher.dispatch(Renamed(config.item(position.name), here))
        sessions, polled = self._finder.sessions, self._polled.get(repository.id)
        if not polled or polled.reader.repository != here:
            departures = Departures(self._forge.source, sessions, here)
            polled = self._polled[repository.id] = _Polled(repository, self._forge.reader(here), departures)
        audience = self._finder.audience(config)
        reading = await (polled.reader.read if whole else polled.reader.read_changed)(position.since, audience)
        found = [each for each in reading.found if each.event.at <= started]
        # It moves with the events and not with the clock, so that a quiet repository causes no write.
        since = max([position.since, *(each.event.at - _OVERLAP for each in found)])
        done = set()
        for each in found:
            if screen(each.event, audience):
                continue
            last_chance = each.event.at < started - _OVERLAP
            settled = each.key in position.done or await self._dispatch(each.event, last_chance)
            if settled and each.event.at >= since:
                done.add(each.key)
        await self._positions.save(repository.id, Position(name=name, since=since, done=tuple(sorted(done))))
        for pull in reading.pulls:
            if pull != polled.pulls.get(pull.item):
                await self._dispatch(pull, last_chance=False)
        polled.pulls = ({} if whole else polled.pulls) | {pull.item: pull for pull in reading.pulls}
        gone = await polled.departures.find(started) if whole else []
        # Its issues also seem to have left a repository that was renamed, or went out of reach, during this poll.
        if gone and (await self._resolve(name))[0].full_name != name:
            gone = []
        for departure in gone:
            await self._dispatch(departure, last_chance=False)
            polled.departures.handled(departure)
        if len(found) < len(reading.found):  # they came while it was reading
            return _NEXT_SECOND
        return _MERGE_CHECK if any(pull.conflicted is None for pull in reading.pulls) else NEVER

    async def _dispatch(self, event: ItemEvent, last_chance: bool) -> bool:
        """Whether the event is settled. If not, what it depends on may yet show up."""
        try:
            result = await self._dispatcher.dispatch(event, reread=last_chance)
        except KubeError as error:
            if error.status not in _NEVER_STORED:
                raise
            log.warning("poll.not_stored", work_item=str(event.item), error=str(error))
            return last_chance
        if result.verdict is Verdict.STORED:
            log.info("poll.stored", work_item=str(event.item), message=result.detail)
        return last_chance or not result.provisional

    def _writes(self) -> bool:
        config = self._config.current
        posts = config.announce.enabled or config.reports.status or config.reports.replies or config.reports.questions
        return posts or config.reactions.enabled or bool(self._section.needs_input_label)

    def _on_forge(self, moment: float) -> datetime:
        return datetime.fromtimestamp(int(moment + self._client.skew), UTC)

    def _report(self, access: list[Access]) -> None:
        """A fault that lasts is logged once."""
        faults = [each for each in access if not (each.ok or each.optional)] if self._begin else []
        for fault in faults:
            self._client.polls.labels("failed").inc()
            if fault not in self._faults:
                log.warning("poll.failed", subject=fault.subject, error=fault.message)
        self._faults = faults


def _interval(config: ForgeConfig) -> float:
    """Between two rounds that go well."""
    return min(config.poll_interval, REFRESH_SECONDS if config.authorized_teams or config.authorized_role else NEVER)
