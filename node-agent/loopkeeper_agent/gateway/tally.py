"""What one session has spent, opened and been refused. It is kept in a file, which the agent reads too."""

import asyncio
import re
from collections.abc import Callable
from pathlib import Path

import structlog
from pydantic import ValidationError

from loopkeeper_agent.gateway.policy import Policy
from loopkeeper_agent.harness.reading import Tokens
from loopkeeper_agent.host import files
from loopkeeper_agent.session import budget
from loopkeeper_api.config import Price
from loopkeeper_api.session import MODEL_PATTERN
from loopkeeper_api.turns import GatewayCounts

# Low, so that the gateway does not stop a harness that reports its own cost before that has reached the budget.
ASSUMED_PRICE = Price.model_validate({"input": 1, "cachedInput": 0.1, "output": 5})
_MOST_NAMES = 20
_MOST_OPENED = 200
_PAUSE = 0.5  # between two writes, so that a flood of requests is no flood of status updates

log = structlog.get_logger()


class _Stored(GatewayCounts):
    spent_before: float = 0
    by_model: dict[str, Tokens] = {}
    opened: list[int] = []


def _load(file: Path) -> _Stored | None:
    """After a power cut it may be torn. The count then goes on from what the harness has reported."""
    try:
        return _Stored.model_validate_json(file.read_bytes())
    except ValidationError:
        log.warning("the gateway's counts are damaged, and begin anew", file=str(file))
    except FileNotFoundError:
        pass
    return None


class Tally:
    def __init__(self, file: Path, policy: Callable[[], Policy], changed: Callable[[], None]) -> None:
        self._file, self._policy, self._changed = file, policy, changed
        self._written = _load(file)
        self._now = self._written or _Stored(spent_before=policy().spent)
        self._pause: asyncio.TimerHandle | None = None

    @property
    def cost(self) -> float:
        return self._now.cost_usd

    @property
    def opened(self) -> list[int]:
        """The numbers of the issues that the session has opened."""
        return self._now.opened

    def spend(self, model: str, tokens: Tokens) -> None:
        used = self._now.by_model
        room = model in used or model in self._policy().prices or len(used) < _MOST_NAMES
        name = model if room and re.fullmatch(MODEL_PATTERN, model) else "other"
        self._now = self._now.model_copy(update={"by_model": used | {name: used.get(name, Tokens()) + tokens}})
        self.price()

    def price(self) -> None:
        """By the current prices, which thereby also apply to what was used before."""
        used, prices = self._now.by_model, self._policy().prices
        total, unpriced = sum(used.values(), Tokens()), budget.unpriced(used, prices)
        self._update(
            input_tokens=total.input,
            cached_tokens=total.cached,
            output_tokens=total.output,
            cost_usd=self._now.spent_before + budget.cost(used, dict.fromkeys(unpriced, ASSUMED_PRICE) | prices),
            unpriced_models=unpriced,
        )

    def note_refused(self, host: str) -> None:
        if host not in self._now.refused_hosts:
            self._update(refused_hosts=[*self._now.refused_hosts, host][-_MOST_NAMES:])

    def note_reached(self, host: str) -> None:
        if host in self._now.refused_hosts:
            self._update(refused_hosts=[each for each in self._now.refused_hosts if each != host])

    def note_opened(self, number: int) -> None:
        self._update(opened=[*self._now.opened, number][-_MOST_OPENED:])

    def close(self) -> None:
        if self._pause:
            self._pause.cancel()
        self._write()

    def _update(self, **fields: object) -> None:
        self._now = self._now.model_copy(update=fields)
        if not self._pause:  # not at once: the piece of the answer that was counted goes out first
            self._pause = asyncio.get_running_loop().call_later(0.01, self._flush)

    def _flush(self) -> None:
        due = self._now != self._written
        self._pause = asyncio.get_running_loop().call_later(_PAUSE, self._flush) if due else None
        self._write()

    def _write(self) -> None:
        if self._now == self._written or not self._file.parent.is_dir():  # or the session has been deleted
            return
        try:
            files.write(str(self._file), self._now.model_dump_json(by_alias=True))
        except OSError as error:
            log.error("the gateway's counts cannot be stored", error=str(error))
        else:
            self._written = self._now
            self._changed()
