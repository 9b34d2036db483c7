"""Where things are on a node. Users' stored sessions depend on these paths."""

import os
from dataclasses import dataclass
from pathlib import Path

HOST_SOCKET = "host.sock"
RELAY_SOCKET = "control.sock"
SESSIONS = "sessions"


def tmux_socket(run_dir: Path) -> Path:
    """The socket that a bare `tmux` finds when TMUX_TMPDIR is the run directory."""
    return run_dir / f"tmux-{os.getuid()}" / "default"


@dataclass(frozen=True)
class SessionDir:
    """One work item's directory: DATA/sessions/`names.directory_name(item)`."""

    root: Path

    @property
    def record(self) -> Path:
        """JSON: what must outlive tmux."""
        return self.root / "session.json"

    @property
    def ledger(self) -> Path:
        """JSON lines: each attempt to deliver a message, and its end."""
        return self.root / "messages.jsonl"

    @property
    def events(self) -> Path:
        """JSON lines with `time`, `event`, `level` and `message`."""
        return self.root / "events.jsonl"

    @property
    def transcript(self) -> Path:
        """Terminal output, raw, in segments whose names sort oldest first. Only the last one grows."""
        return self.root / "transcript"

    @property
    def own_branch(self) -> Path:
        """The name of the branch that `permissions: edits` lets the agent push."""
        return self.root / "branch"

    @property
    def runs(self) -> Path:
        """The process runner's input and exit status."""
        return self.root / "runs"

    @property
    def sandbox(self) -> Path:
        """It exists for as long as a sandbox was the last to run here. No sandbox can write it."""
        return self.root / "sandbox"

    @property
    def exchange(self) -> Path:
        """What a sandbox can write besides the home and the workspace: its socket, and the set-up's files."""
        return self.root / "exchange"

    @property
    def caches(self) -> Path:
        """Where a sandbox sees the caches of its repository."""
        return self.root / "caches"

    @property
    def writable(self) -> tuple[Path, ...]:
        """What a sandbox can write. Nothing outside follows a link in these, or runs what they hold."""
        return self.home, self.workspace, self.exchange

    @property
    def home(self) -> Path:
        """The harness's HOME."""
        return self.root / "home"

    @property
    def patch(self) -> Path:
        """The change in the workspace, as git last printed it inside the sandbox."""
        return self.exchange / "changes.patch"

    @property
    def workspace(self) -> Path:
        return self.root / "workspace"
