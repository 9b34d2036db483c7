"""The life-cycle table: from what is wanted and what is there, the one next step. Pure."""

from dataclasses import dataclass
from enum import Enum, auto

from loopkeeper_agent.record import Record
from loopkeeper_agent.tmux.pane import Pane
from loopkeeper_api.config import Backoff, Config
from loopkeeper_api.quantities import NEVER
from loopkeeper_api.session import Exit, RestartPolicy, State


class Step(Enum):
    START = auto()  # spawn, respawn or wake
    RESTORE = auto()  # show the transcript in a dead pane
    NOTE_EXIT = auto()
    DELIVER = auto()
    SUSPEND = auto()
    RESTART = auto()  # as the annotation asks
    STOP = auto()
    RELEASE = auto()  # give the session up, for a move
    CLEAR = auto()


ENDINGS = frozenset({Step.SUSPEND, Step.RESTART, Step.STOP, Step.RELEASE, Step.CLEAR})


@dataclass(frozen=True)
class Wait:
    seconds: float = NEVER


@dataclass(frozen=True)
class Wish:
    state: State
    restarted_at: str | None = None
    moving: bool = False
    message_waits: bool = False
    urgent: bool = False  # somebody attached, or the first waiting message has not had a start of its own
    idle_for: float | None = None  # with nobody attached; None while it works, asks, or does not tell


def next_step(wish: Wish, pane: Pane | None, record: Record, config: Config, now: float) -> Step | Wait:
    """`pane` is None when tmux clearly has no session. With no clear answer, this is not called at all."""
    live, shown = bool(pane and pane.live), bool(pane and pane.run is not None)
    if wish.state is State.KILLED:
        return Step.CLEAR if pane or not record.cleared else Wait()
    if live and record.stopping:
        return Step.STOP
    if not live and record.unended:
        return Step.NOTE_EXIT
    if wish.moving and (not live or wish.idle_for is not None):
        return Step.RELEASE if pane else Wait()
    if pane and shown and not live and not pane.dead:
        return Wait()  # the transcript is still being replayed
    if not shown and record.run and config.tmux.remain_on_exit and (wish.state is State.RETAINED or not record.cleared):
        return Step.RESTORE
    if wish.state is State.RETAINED:
        left = (record.closed_at or now) + config.retention.stop_harness_after - now
        return Wait() if not live else Wait(left) if left > 0 else Step.STOP
    if wish.restarted_at not in (None, record.restarted_at):
        return Step.RESTART
    if live:
        idle_enough = wish.idle_for is not None and wish.idle_for >= config.idle.suspend_after
        return Step.SUSPEND if idle_enough and not wish.message_waits else Step.DELIVER
    if record.suspended and not (wish.message_waits or wish.urgent):
        return Wait()
    return Step.START if wish.urgent or now >= record.retry_at else Wait(record.retry_at - now)


def after_exit(
    record: Record, ended: Exit | None, server: str, policy: RestartPolicy, backoff: Backoff, now: float
) -> Record:
    """The record once the latest run's end is known. `ended` is None if its pane went with it."""
    over = record.model_copy(update={"ended_run": record.run, "stopping": False, "retry_at": 0})
    if record.stopping or record.server != server:  # not the harness's doing
        return over
    failures = 1 if now - record.started_at >= backoff.reset_after else record.failures + 1
    succeeded = ended is not None and ended.code == 0
    return over.model_copy(
        update={
            "last_exit": ended or record.last_exit,
            "failures": failures,
            "retry_at": now + delay(failures, backoff),
            "suspended": policy is RestartPolicy.ON_MESSAGE or (policy is RestartPolicy.ON_FAILURE and succeeded),
        }
    )


def delay(failures: int, backoff: Backoff) -> float:
    """Nothing after the first exit, then doubling."""
    return 0 if failures < 2 else min(backoff.initial * 2.0 ** min(failures - 2, 40), backoff.max)
