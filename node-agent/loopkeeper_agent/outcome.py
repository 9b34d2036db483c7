"""What a runner found in one pass."""

from dataclasses import dataclass
from datetime import datetime

from loopkeeper_api.quantities import NEVER
from loopkeeper_api.session import Activity, Cause, PaneState


@dataclass(frozen=True)
class Outcome:
    """With no pane and no problem, the pass was cut short and has nothing to report."""

    pane: PaneState | None = None
    activity: Activity | None = None
    suspended: bool = False
    retry_at: datetime | None = None
    waiting: Cause | None = None
    problem: Cause | None = None
    released: bool = False
    again: float = NEVER  # seconds until the next pass, if nothing else happens
