"""The announcement: whether a session gets one, when it is written, and what it says. Pure."""

from dataclasses import dataclass
from datetime import datetime

from loopkeeper_api.attach import attach_command
from loopkeeper_api.config import Config
from loopkeeper_api.meta import Condition
from loopkeeper_api.names import digest
from loopkeeper_api.quantities import NEVER, format_duration
from loopkeeper_api.session import Cause, Runner, Session, Stage, State
from loopkeeper_operator.reports import status
from loopkeeper_operator.reports.comments import hidden_key, loop_command, signed
from loopkeeper_operator.reports.pace import Priority
from loopkeeper_operator.reports.records import SessionRecord, Shown

ANNOUNCED = "Announced"
HAS_TERMINAL = "` has a terminal: the tmux session `"

EARLY_AFTER = 15.0
# The comment is for people. It waits this long so as not to compete with the start that it reports.
_POST_DELAY = 0.1
_EDIT_DELAY = 1.5  # a stage that passes sooner is not worth an edit
_FIGURES_DELAY = 300.0


@dataclass(frozen=True)
class Announcement:
    """What a session's status says about its comment."""

    condition: Condition
    announced: bool = False
    url: str | None = None

    @staticmethod
    def posted(url: str | None) -> "Announcement":
        return Announcement(Condition.of(ANNOUNCED, True, "Posted", "the work item has its comment"), True, url)

    @staticmethod
    def missing(reason: str, message: str) -> "Announcement":
        return Announcement(Condition.of(ANNOUNCED, False, reason, message))


def exemption(session: Session, config: Config, obstacle: Cause | None) -> Announcement | None:
    """Why the session's comment is neither posted nor edited, if that is so."""
    if not session.spec.announce:
        return Announcement.missing("NotWanted", "spec.announce is false")
    if not config.announce.enabled:
        return Announcement.missing("Disabled", "announce.enabled is false in the config")
    return Announcement.missing(obstacle.reason, obstacle.message) if obstacle else None


def no_terminal(session: Session, config: Config) -> Announcement | None:
    """Why there will be no attach commands, if there will be none."""
    if (session.status.runner or session.spec.runner or config.runner) is Runner.PROCESS:
        return Announcement.missing("ProcessRunner", "the process runner has no terminal to attach to")
    if session.spec.state is State.KILLED:
        return Announcement.missing("Killed", "the session was killed before it was announced")
    return None


def to_show(session: Session, record: SessionRecord, config: Config) -> Shown:
    terminal = record.shown.terminal or bool(session.status.agent_pod and not no_terminal(session, config))
    if not config.reports.status:
        return Shown(terminal=terminal)
    now = session.status
    return Shown(
        terminal=terminal,
        closed=now.stage is Stage.CLOSED,
        headline=digest(f"{now.stage} {now.note} {now.pull_request}"),
        figures=digest(str(status.figures(session, config))),
    )


def next_write(session: Session, record: SessionRecord, config: Config, now: datetime) -> tuple[Priority, float] | None:
    """How urgent the next write to the comment is, and how many seconds it should wait."""
    shown = record.shown
    if record.announcement_deleted:
        return None
    if not shown.terminal and session.status.agent_pod and not no_terminal(session, config):
        return Priority.ANNOUNCEMENT, _POST_DELAY
    if not config.reports.status or record.dormant is not None or not session.status.stage:
        return None
    if not (record.announcement or shown.terminal or shown.headline):
        if not session.running:
            return None
        if session.status.runner is Runner.PROCESS and session.observed:
            return Priority.ANNOUNCEMENT, _POST_DELAY
        return Priority.ANNOUNCEMENT, max(EARLY_AFTER - (now - session.metadata.creation_timestamp).total_seconds(), 0)
    # A change of the config must not have the comments of all the sessions that were ever closed rewritten.
    closed_at = session.status.closed_at
    if closed_at and (shown.closed or not shown.headline) and (now - closed_at).total_seconds() > _FIGURES_DELAY:
        return None
    if (wanted := to_show(session, record, config)) == shown:
        return None
    ticking = wanted.headline == shown.headline and session.status.stage is Stage.WORKING
    return Priority.STATUS, _FIGURES_DELAY if ticking else _EDIT_DELAY


def comment(session: Session, config: Config, *, embedded: bool, terminal: bool = True, heard: bool = True) -> str:
    """`heard` says whether commands on the item reach us."""
    key = hidden_key("announcement", session)
    attach = _how_to_attach(session, config, embedded) if terminal else None
    if not config.reports.status:
        return signed(key, attach)
    return signed(
        key,
        status.block(session, config),
        "Comment here to talk to the agent. `/loop help` lists the commands." if heard and session.running else None,
        attach and f"<details><summary>Attach to its terminal</summary>\n\n{attach}\n\n</details>",
    )


def _how_to_attach(session: Session, config: Config, embedded: bool) -> str:
    attach = loop_command(session, "attach", embedded=embedded)
    if embedded:
        plain_intro = 'With tmux alone, on its machine and after `eval "$(loopkeeper local env)"`:'
    else:
        plain_intro = "Without the plugin:"
    return f"""\
`{session.item}{HAS_TERMINAL}{session.status.tmux_session}`, running `{session.status.harness}`.

To steer it:

```sh
{attach}
```

To watch only:

```sh
{attach} --read-only
```

{plain_intro}

```sh
{attach_command(session, embedded=embedded)}
```

Detach with `Ctrl-b d`. {_afterwards(config)}"""


def _afterwards(config: Config) -> str:
    limit = config.retention.delete_after
    kept = "is kept" if limit == NEVER else f"is kept for {format_duration(limit)}"
    if config.tmux.keep_session_on_close:
        return f"After this item is closed, the session {kept}, so that you can read it back."
    return f"When this item is closed, the session ends, and its transcript {kept} for `kubectl loop logs`."
