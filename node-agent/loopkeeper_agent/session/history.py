"""events.jsonl: what has happened to a session, for `kubectl loop events`."""

import contextlib
import json
from collections import Counter
from datetime import UTC, datetime

import structlog

from loopkeeper_agent import metrics
from loopkeeper_agent.harness.base import Place
from loopkeeper_agent.host.client import HostError
from loopkeeper_agent.host.lines import LineFile
from loopkeeper_api.runtime.clock import Clock
from loopkeeper_api.runtime.events import Recorder
from loopkeeper_api.session import Session

log = structlog.get_logger()

KEPT = 1000  # of each kind of event, so that a stream of messages does not push out the starts and failures
_TRIM_AFTER = 2**17  # bytes of growth


def newest_of_each_kind(lines: list[bytes]) -> list[str]:
    """In their order. A line that was cut short is left out."""
    kept, counts = [], Counter[str]()
    for line in reversed(lines):
        with contextlib.suppress(ValueError, LookupError, TypeError):
            counts[kind := json.loads(line)["event"]] += 1
            if counts[kind] <= KEPT:
                kept.append(line.decode())
    return kept[::-1]


class History:
    def __init__(self, place: Place, recorder: Recorder, clock: Clock) -> None:
        self._file = LineFile(place.host, place.dir.events, sync=False)
        self._directory, self._recorder, self._clock = place.dir.root.name, recorder, clock
        self._trimmed_size = 0

    async def emit(self, session: Session | None, event: str, message: str, *, warning: bool = False) -> None:
        """A log line, a Kubernetes Event and a line in the history."""
        metrics.EVENTS.labels(event).inc()
        if session:
            self._recorder.emit(session, event, message, warning=warning)
        else:
            log.info(event, directory=self._directory, work_item=None, tmux_target=None, message=message)
        await self.note(event, message, warning=warning)

    async def note(self, event: str, message: str, *, warning: bool = False) -> None:
        """A line in the history only."""
        line = {
            "time": datetime.fromtimestamp(self._clock.time(), UTC).isoformat(timespec="milliseconds"),
            "event": event,
            "level": "warning" if warning else "info",
            "message": message,
        }
        try:
            await self._file.append(json.dumps(line))
            if self._file.size > self._trimmed_size + _TRIM_AFTER:
                await self._file.replace(newest_of_each_kind(await self._file.read()))
                self._trimmed_size = self._file.size
        except HostError as error:
            log.warning("history.dropped", directory=self._directory, error=str(error))
