"""The life-cycle table of both runners: from what is wanted and what is there, the one next step. Pure."""

from dataclasses import dataclass
from enum import Enum, auto

from loopkeeper_agent.runners.base import Run
from loopkeeper_agent.session.record import Record
from loopkeeper_api.config import Backoff, Config
from loopkeeper_api.quantities import NEVER
from loopkeeper_api.session import Exit, RestartPolicy, State


class Step(Enum):
    START = auto()  # spawn, respawn or wake
    RESTORE = auto()  # show the transcript in a dead pane
    NOTE_EXIT = auto()
    DELIVER = auto()
    INTERRUPT = auto()  # end the turn
    SUSPEND = auto()
    RESTART = auto()
    FORGET = auto()  # drop the conversation, so that the next start begins a new one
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
    headless: bool = False
    interrupted_at: str | None = None
    fresh_at: str | None = None
    overspending: bool = False  # it works, and has no budget left
    new_credentials: bool = False  # in place of those that were refused
    slot_wanted: bool = False  # by another session


def next_step(wish: Wish, run: Run | None, record: Record, config: Config, now: float) -> Step | Wait:
    """`run` is None when there clearly is nothing. With no clear answer from tmux, this is not called at all."""
    live, shown = bool(run and run.live), bool(run and run.run is not None)
    if wish.state is State.KILLED:
        return Step.CLEAR if run or not record.cleared else Wait()
    if live and record.stopping:
        return Step.STOP
    if not live and record.unended:
        return Step.NOTE_EXIT
    if record.interrupting or wish.overspending or wish.interrupted_at not in (None, record.interrupted_at):
        return Step.INTERRUPT
    if wish.moving and (not live or wish.idle_for is not None):
        return Step.RELEASE if run else Wait()
    if run and shown and not live and not run.dead:
        return Wait()  # the transcript is still being replayed
    replayable = record.run and config.tmux.remain_on_exit and not wish.headless
    if not shown and replayable and (wish.state is State.RETAINED or not record.cleared):
        return Step.RESTORE
    if wish.state is State.RETAINED:
        left = (record.closed_at or now) + config.retention.stop_harness_after - now
        return Wait() if not live else Wait(left) if left > 0 else Step.STOP
    if wish.restarted_at not in (None, record.restarted_at) or wish.new_credentials:
        return Step.RESTART
    if wish.fresh_at not in (None, record.fresh_at):
        return Step.STOP if live else Step.FORGET
    if live:
        idle_enough = wish.idle_for is not None and (wish.idle_for >= config.idle.suspend_after or wish.slot_wanted)
        return Step.SUSPEND if idle_enough and not wish.message_waits else Step.DELIVER
    if wish.headless:
        return Step.START if wish.message_waits else Wait()
    if record.suspended and not (wish.message_waits or wish.urgent):
        return Wait()
    left = record.retry_at - now  # beyond the longest backoff only if the clock was set back, or the limit lowered
    return Wait(left) if 0 < left <= config.backoff.max + 1 and not wish.urgent else Step.START


def after_exit(
    record: Record, ended: Exit | None, server: str, policy: RestartPolicy, backoff: Backoff, now: float
) -> Record:
    """The record once the end of a run in a terminal is known. `ended` is None if its pane went with it."""
    over = record.ended().but(retry_at=0)
    if record.stopping or record.server != server:  # not the harness's doing
        return over
    failures = 1 if now - record.started_at >= backoff.reset_after else record.failures + 1
    succeeded = ended is not None and ended.code == 0
    return over.but(
        last_exit=ended or record.last_exit,
        failures=failures,
        retry_at=now + delay(failures, backoff),
        suspended=policy is RestartPolicy.ON_MESSAGE or (policy is RestartPolicy.ON_FAILURE and succeeded),
    )


def delay(failures: int, backoff: Backoff) -> float:
    """Nothing after the first exit, then doubling."""
    return 0 if failures < 2 else min(backoff.initial * 2.0 ** min(failures - 2, 40), backoff.max)
