"""All that is known about a session at one moment, for the step that follows and for the report."""

from dataclasses import dataclass

from loopkeeper_agent.delivery.input import Input
from loopkeeper_agent.harness.base import Adapter
from loopkeeper_agent.sandbox.terms import Terms
from loopkeeper_agent.session.observation import Observation
from loopkeeper_api.config import Config
from loopkeeper_api.profiles import Settings
from loopkeeper_api.session import Cause, Session


@dataclass(frozen=True)
class Situation:
    session: Session
    config: Config
    settings: Settings
    adapter: Adapter | None  # None if its harness is not in the config
    seen: Observation
    inputs: list[Input]  # those that may go now, in order
    held: list[Input]  # those that wait for the budget, or for the prompt's look-up
    budget_hold: Cause | None
    in_turn: bool  # unlike `seen.in_turn`, not in the moment after a turn's end in which a harness still looks busy
    again: float  # seconds until the mere passing of time changes this
    spent: float = 0  # by the harness's count

    @property
    def terms(self) -> Terms:
        return Terms(self.session, self.config, self.settings, self.budget_hold, self.spent)

    @property
    def harness(self) -> str:
        return self.session.status.harness or ""
