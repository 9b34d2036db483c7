"""The announcement: whether a session gets one, and what it says."""

from dataclasses import dataclass

from loopkeeper_api.attach import attach_command
from loopkeeper_api.config import Config
from loopkeeper_api.meta import Condition
from loopkeeper_api.names import digest
from loopkeeper_api.quantities import NEVER, format_duration
from loopkeeper_api.session import Runner, Session, State
from loopkeeper_operator.github.credentials import HOW_TO_SET

ANNOUNCED = "Announced"
MARKER = "<!-- the-loop:agent-comment -->"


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


def exemption(session: Session, config: Config, has_credentials: bool) -> Announcement | None:
    """Why the session gets no comment, if it gets none."""
    item, host = session.item, config.github.host
    if not session.spec.announce:
        return Announcement.missing("NotWanted", "spec.announce is false")
    if not config.announce.enabled:
        return Announcement.missing("Disabled", "announce.enabled is false in the config")
    if (session.status.runner or session.spec.runner or config.runner) is Runner.PROCESS:
        return Announcement.missing("ProcessRunner", "the process runner has no terminal to attach to")
    if item.github_host is None:
        return Announcement.missing("OtherProvider", f"only GitHub items get a comment, and this is {item.provider}")
    if item.github_host != host:
        return Announcement.missing("OtherHost", f"the item is on {item.github_host}, but github.host is {host}")
    if not has_credentials:
        return Announcement.missing("NoCredentials", f"the operator has no GitHub credentials; {HOW_TO_SET}")
    if session.spec.state is State.KILLED:
        return Announcement.missing("Killed", "the session was killed before it was announced")
    return None


def hidden_key(session: Session) -> str:
    """By name and not by uid, so that a resource restored from a backup finds its comment."""
    return f"<!-- loopkeeper:announcement {digest(f'{session.metadata.namespace}/{session.name}', 16)} -->"


def comment(session: Session, config: Config, embedded: bool) -> str:
    namespace, tmux = session.metadata.namespace, session.status.tmux_session
    loop = "kubectl loop attach" if embedded else f"kubectl loop attach -n {namespace}"
    if embedded:
        plain_intro = 'With tmux alone, on its machine and after `eval "$(loopkeeper local env)"`:'
    else:
        plain_intro = "Without the plugin:"
    return f"""\
`{session.item}` has a terminal: the tmux session `{tmux}`, running `{session.status.harness}`.

To steer it:

```sh
{loop} '{session.item}'
```

To watch only:

```sh
{loop} '{session.item}' --read-only
```

{plain_intro}

```sh
{attach_command(session, embedded=embedded)}
```

Detach with `Ctrl-b d`. {_afterwards(config)}

{hidden_key(session)}
{MARKER}"""


def _afterwards(config: Config) -> str:
    limit = config.retention.delete_after
    kept = "is kept" if limit == NEVER else f"is kept for {format_duration(limit)}"
    if config.tmux.keep_session_on_close:
        return f"After this item is closed, the session {kept}, so that you can read it back."
    return f"When this item is closed, the session ends, and its transcript {kept} for `kubectl loop logs`."
