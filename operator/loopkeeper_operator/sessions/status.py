"""Deriving the operator's part of a session's status. It changes nothing."""

from collections.abc import Callable
from typing import Protocol

from loopkeeper_api.message import Message
from loopkeeper_api.meta import Condition, Json
from loopkeeper_api.names import directory_name
from loopkeeper_api.runtime.clock import Clock
from loopkeeper_api.runtime.live_config import LiveConfig
from loopkeeper_api.runtime.store import Store
from loopkeeper_api.session import Session, SessionStatus
from loopkeeper_operator.intake.lookups import wants_briefing
from loopkeeper_operator.scheduling.nodes import NodeHealth
from loopkeeper_operator.scheduling.placement import Placement
from loopkeeper_operator.scheduling.pods import Pods
from loopkeeper_operator.sessions import phases, pod_notes, stage
from loopkeeper_operator.sessions.daily_budget import DailyBudget


class Announcement(Protocol):
    @property
    def condition(self) -> Condition: ...
    @property
    def announced(self) -> bool: ...
    @property
    def url(self) -> str | None: ...


class StatusDeriver:
    def __init__(
        self,
        nodes: NodeHealth,
        messages: Store[Message],
        budget: DailyBudget,
        announcement: Callable[[Session], Announcement],
        config: LiveConfig,
        clock: Clock,
        pods: Pods | None = None,
    ) -> None:
        self._nodes, self._messages, self._budget, self._pods = nodes, messages, budget, pods
        self._announcement, self._config, self._clock = announcement, config, clock

    def derive(self, session: Session, placement: Placement) -> tuple[SessionStatus, float | None]:
        """The status, and the seconds after which the mere passing of time may change it."""
        now, messages = self._clock.now(), self._messages.find(session.name)
        first = not session.status.harness and not session.status.claim
        session = _with_status(session, placement.status)
        if first and session.status.node_name and wants_briefing(session, self._config.current):
            session = _with_status(session, {"prompt_pending": True})
        node = session.status.node_name
        health = self._nodes.health(node) if node else None
        phase, ready = phases.phase_and_ready(session, placement.scheduled, health)
        facts: Json = {
            "phase": phase,
            "title": stage.title(session),
            "pull_request": stage.pull_request(session),
            "agent_pod": self._nodes.agent_pod(node) if node and phases.attachable(session, health) else None,
            "closed_at": None if session.running else session.status.closed_at or now,
            "over_daily_budget": self._budget.flag(session),
        }
        session = _with_status(session, facts)
        announcement = self._announcement(session)
        conditions = [placement.scheduled, ready, announcement.condition, *phases.extra_conditions(session, health)]
        facts = {
            "announced": session.status.announced or announcement.announced,
            "announcement_url": session.status.announcement_url or announcement.url,
            "conditions": phases.stamped(conditions, session, now),
        }
        session = _with_status(session, facts)
        standing = stage.standing(session, messages, now)
        if pods := self._pods:
            directory = directory_name(session.item)
            standing = pod_notes.with_pod(standing, pods.obstacle(directory), pods.last_ending(directory), now)
        facts = {"stage": standing.stage, "stage_reason": standing.reason, "note": standing.note}
        return session.status.model_copy(update=facts), standing.again


def _with_status(session: Session, fields: Json) -> Session:
    return session.model_copy(update={"status": session.status.model_copy(update=fields)})
