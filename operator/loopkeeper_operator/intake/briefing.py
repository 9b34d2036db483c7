"""Puts together what an agent is told from what can be looked up. Each text is bounded, and says what it lacks."""

import asyncio
from collections.abc import Awaitable, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import TypeVar

from loopkeeper_api.config import Config
from loopkeeper_api.masking import masked
from loopkeeper_api.workitem import WorkItem
from loopkeeper_operator.forge_errors import ForgeError
from loopkeeper_operator.intake import phrases, texts
from loopkeeper_operator.intake.audience import Audience
from loopkeeper_operator.intake.events import CheckFailed, ItemEvent, Said, Subject
from loopkeeper_operator.intake.source import Comments, Source
from loopkeeper_operator.intake.visible import is_agents_own, visible

T = TypeVar("T")

# In characters.
MAX_DISCUSSION, MAX_THREADS, MAX_REVIEW, MAX_CHECKS = 30_000, 20_000, 60_000, 40_000
_MAX_EARLIER_COMMENT, _MAX_REVIEW_PART, _MAX_LOG, _MAX_ANNOTATIONS = 8000, 20_000, 6000, 3000
_CHECKS_WITH_LOGS = 5


@dataclass(frozen=True)
class Part:
    """One comment, review or check as the agent would get it by itself."""

    key: str
    text: str
    run: int | None = None


@dataclass(frozen=True)
class Briefing:
    text: str
    covers: list[str] = field(default_factory=list)  # the keys of what it holds, or says is left out
    later: list[ItemEvent] = field(default_factory=list)  # not older than the start, so messages of their own


class Briefer:
    """For one text. Whatever is not there by the deadline, which is on the event loop's clock, is left out."""

    def __init__(self, source: Source, config: Config, audience: Audience, item: WorkItem, deadline: float) -> None:
        self._source, self._config, self._audience = source, config, audience
        self._item, self._deadline = item, deadline
        self._gaps: list[str] = []

    async def review(self, id: int, waiting: Sequence[Part], known: set[str]) -> Briefing:
        """`waiting` is what webhooks brought of it, and `known` what earlier messages hold."""
        found = await self._try(self._source.review(self._item, id), "The whole review", "review", id) or []
        parts = [
            Part(said.key, texts.said(self._audience.config.templates, said, said.body, _MAX_REVIEW_PART))
            for said in found
            if said.key not in known and self._is_heard(said) and (said.body.strip() or said.state != "commented")
        ]
        parts, footer = _with(parts, waiting), texts.footer(self._item)
        shown = _fitting([part.text.removesuffix(footer) for part in parts], MAX_REVIEW)
        self._left_out(len(parts) - len(shown), "more of its comments", "review", id)
        ending = footer if any(part.text.endswith(footer) for part in parts) else ""
        return Briefing("\n\n".join([*shown, *self._gaps]) + ending, [part.key for part in parts])

    async def failed_checks(self, commit: str, waiting: Sequence[Part], known: set[str]) -> Briefing:
        """The text is empty if the commit is no longer the head."""
        pull = await self._try(self._source.pull(self._item), "The other checks", "checks")
        if pull and pull.subject and pull.subject.head and pull.subject.head.commit != commit:
            return Briefing("", [part.key for part in waiting])
        parts = _with([part for part in self._parts(pull.failed if pull else ()) if part.key not in known], waiting)
        return Briefing("\n\n".join([*await self._with_logs(parts), *self._gaps]), [part.key for part in parts])

    async def context(self, asked_at: datetime, is_pull: bool) -> Briefing:
        """What follows the item in a first message."""
        discussion, pull = await asyncio.gather(
            self._discussion(asked_at), self._pull_request(asked_at) if is_pull else asyncio.sleep(0, Briefing(""))
        )
        text = "\n\n".join(filter(None, [discussion.text, pull.text, *self._gaps]))
        return Briefing(text, discussion.covers + pull.covers, discussion.later + pull.later)

    async def item_and_context(self, asked_at: datetime) -> Briefing:
        """For a session that was not started on the forge, so that its prompt says nothing of the item."""
        item = self._item
        subject, discussion = await asyncio.gather(
            self._try(self._source.as_asked(item, asked_at, self._audience), "The item", "item"),
            self._discussion(asked_at),
        )
        pull = await self._pull_request(asked_at) if subject and subject.pull else Briefing("")
        opening = self._opening(subject)
        text = "\n\n".join(filter(None, [opening, discussion.text, pull.text, *self._gaps]))
        return Briefing(text, discussion.covers + pull.covers, discussion.later + pull.later)

    def _opening(self, subject: Subject | None) -> str:
        if not subject:
            return f"You are asked to work on {texts.short(self._item)}."
        return texts.first_message(self._config, self._item, subject, "A person", on_forge=False)

    async def _discussion(self, asked_at: datetime) -> Briefing:
        found = await self._try(self._source.discussion(self._item), "The discussion", "discussion") or Comments()
        comments = [said for said in found.read if not is_agents_own(said.body)]
        heard = [said for said in comments if self._audience.hears(said) and not phrases.command(said.body)]
        strangers = sum(not self._audience.hears(said) for said in comments)
        earlier = [said for said in heard if said.at < asked_at and visible(said.body).strip()]
        shown = _fitting([texts.earlier(said, _MAX_EARLIER_COMMENT) for said in reversed(earlier)], MAX_DISCUSSION)
        parts = ["The discussion so far, oldest first:", *reversed(shown)] if shown else []
        if strangers:
            parts.append(f"(Comments that are left out because their authors are not authorised: {strangers}.)")
        self._left_out(len(earlier) - len(shown) + found.unread, "older comments", "discussion")
        covers = [said.key for said in earlier[len(earlier) - len(shown) :]]
        return Briefing("\n\n".join(parts), covers, [said for said in heard if said.at >= asked_at])

    async def _pull_request(self, asked_at: datetime) -> Briefing:
        threads, checks = await asyncio.gather(self._open_threads(asked_at), self._base_and_checks(asked_at))
        text = "\n\n".join(filter(None, [checks.text, threads.text]))
        return Briefing(text, checks.covers + threads.covers, threads.later + checks.later)

    async def _open_threads(self, asked_at: datetime) -> Briefing:
        found = await self._try(self._source.open_threads(self._item), "The open review threads", "threads") or []
        earlier = [said for said in found if said.at < asked_at and not is_agents_own(said.body)]
        heard = [said for said in earlier if self._audience.hears(said)]
        firsts = {said.thread: said for said in reversed(heard)}
        every = [texts.earlier(said, _MAX_EARLIER_COMMENT, with_code=firsts[said.thread] is said) for said in heard]
        shown = _fitting(every, MAX_THREADS)
        parts = ["The open review threads:", *shown] if shown else []
        if strangers := len(earlier) - len(heard):
            parts.append(
                f"(Comments in open threads that are left out as their authors are not authorised: {strangers}.)"
            )
        self._left_out(len(heard) - len(shown), "more comments in open threads", "threads")
        covers = [said.key for said in heard[: len(shown)]]
        return Briefing("\n\n".join(parts), covers, [said for said in found if said.at >= asked_at])

    async def _base_and_checks(self, asked_at: datetime) -> Briefing:
        pull = await self._try(self._source.pull(self._item), "The pull request's base and checks", "checks")
        if not (pull and pull.subject and (head := pull.subject.head)):
            return Briefing("")
        parts = self._parts([check for check in pull.failed if check.at < asked_at])
        base = f"The pull request is to merge the branch {texts.quoted(head.branch)} into {texts.quoted(head.base)}."
        text = "\n\n".join([base, *await self._with_logs(parts)])
        return Briefing(text, [part.key for part in parts], [check for check in pull.failed if check.at >= asked_at])

    def _parts(self, failed: Sequence[CheckFailed]) -> list[Part]:
        return [
            Part(check.key, texts.check_failed(self._audience.config.templates, check), check.run) for check in failed
        ]

    async def _with_logs(self, checks: list[Part]) -> list[str]:
        detailed = await asyncio.gather(*map(self._with_log, checks[:_CHECKS_WITH_LOGS]))
        shown = _fitting([*detailed, *(check.text for check in checks[_CHECKS_WITH_LOGS:])], MAX_CHECKS)
        self._left_out(len(checks) - len(shown), "more failed checks", "checks")
        self._left_out(len(shown) - _CHECKS_WITH_LOGS, "logs", "checks")
        return shown

    async def _with_log(self, check: Part) -> str:
        if not (run := check.run):
            return check.text
        annotations, log = await asyncio.gather(
            self._try(self._source.annotations(self._item, run), "A check's annotations", "checks"),
            self._try(self._source.log_end(self._item, run), "A job's log", "log", run),
        )
        parts = [check.text]
        if annotations:
            lines = masked("\n".join(f"{note.path}:{note.line}: {note.message}" for note in annotations))
            parts.append(f"Its annotations:\n{texts.fenced(lines, _MAX_ANNOTATIONS)}")
        if log:
            how = self._source.how_to_read(self._item, "log", run)
            parts.append(f"The end of its log (all before it is left out; `{how}`):\n{texts.fenced(_end(masked(log)))}")
        return "\n\n".join(parts)

    def _is_heard(self, said: Said) -> bool:
        return self._audience.hears(said) and not is_agents_own(said.body)

    def _left_out(self, count: int, what: str, where: str, id: int | None = None) -> None:
        if count > 0:
            how = self._source.how_to_read(self._item, where, id)
            self._gaps.append(f"(Left out for length: {count:,} {what}. `{how}` gives all, also what strangers wrote.)")

    async def _try(self, look_up: Awaitable[T], what: str, where: str, id: int | None = None) -> T | None:
        try:
            async with asyncio.timeout_at(self._deadline):
                return await look_up
        except (ForgeError, TimeoutError) as error:
            how, cause = self._source.how_to_read(self._item, where, id), str(error).partition("; ")[0]
            gap = f"({what} could not be looked up: {cause or 'there was no answer in time'}. Try `{how}`.)"
            self._gaps += [gap] if gap not in self._gaps else []
            return None


def _with(found: list[Part], waiting: Sequence[Part]) -> list[Part]:
    """What a webhook brought is never lost, whether or not the look-up shows it."""
    parts = {part.key: part for part in found}
    return [*parts.values(), *(part for part in waiting if part.key not in parts)]


def _fitting(parts: list[str], room: int) -> list[str]:
    """From the start, and the first in any case."""
    for count, part in enumerate(parts):
        if (room := room - len(part) - 2) < 0:
            return parts[: max(count, 1)]
    return parts


def _end(log: str) -> str:
    """Whole lines, unless the last alone is too long."""
    return log if len(log) <= _MAX_LOG else log[-_MAX_LOG:].partition("\n")[2] or log[-_MAX_LOG:]
