"""What a browser's terminal runs: a session, or the hub that lists the node's sessions to pick from."""

import signal
import subprocess
from pathlib import Path

from loopkeeper_agent.tmux.pane import ITEM, REF, STATE
from loopkeeper_api.layout import tmux_socket

HUB = "the-loop-hub"

_CHOOSE = f"choose-tree -s -N -O name -f '#{{!=:#{{{ITEM}}},}}' -F '#{{{REF}}}  #{{{STATE}}}'"
_HUB_OPTIONS = {
    "destroy-unattached": "on",  # or a bare `tmux attach` would land in it
    "status-left": f"#[bold] {HUB} #[nobold] Pick a session with the arrow keys and Enter. ",
    "status-right": " Ctrl-b d leads back here ",
}


def steer(run_dir: Path, name: str) -> None:
    """Whoever detaches, or whose session ends, comes to the hub."""
    if name in _sessions(run_dir):
        subprocess.run([*_tmux(run_dir), "attach-session", "-E", "-t", f"={name}"])
    elif name:
        input(f"This node has no session {name!a}. Enter lists those that it has.")
    while True:
        if not _sessions(run_dir) or subprocess.run([*_tmux(run_dir), *_hub()]).returncode:
            input("\x1bcThis node has no session to show. Enter looks again.")


def watch(run_dir: Path, name: str) -> None:
    """No key reaches this, so the address alone chooses the session."""
    if name in _sessions(run_dir):
        subprocess.run([*_tmux(run_dir), "attach-session", "-E", "-r", "-t", f"={name}"])
    print("Add one of these to the address, to watch that session:\n")
    for known, about in _sessions(run_dir).items():
        print(f"  ?arg={known}   {about}")
    signal.pause()  # ending would make the page reconnect


def _tmux(run_dir: Path) -> list[str]:
    return ["tmux", "-u", "-N", "-S", str(tmux_socket(run_dir))]


def _sessions(run_dir: Path) -> dict[str, str]:
    """Ours only, by name. What the browser names is used only if it is one of these."""
    row = f"#{{session_name}}\t#{{{REF}}}  #{{{STATE}}}"
    argv = [*_tmux(run_dir), "list-sessions", "-f", f"#{{!=:#{{{ITEM}}},}}", "-F", row]
    lines = subprocess.run(argv, capture_output=True, text=True, errors="replace").stdout.splitlines()
    return {name: about for name, _, about in (line.partition("\t") for line in lines)}


def _hub() -> list[str]:
    reopen = f"if-shell -F '#{{==:#{{pane_in_mode}},0}}' {{ {_CHOOSE} }}"
    steps = [
        ["new-session", "-A", "-E", "-s", HUB, "-c", "/", "sleep", "infinity"],
        *(["set-option", *option] for option in _HUB_OPTIONS.items()),
        # A choice closes the list, also for the others who are looking at it.
        ["set-hook", "-p", "pane-mode-changed", reopen],
        ["set-hook", "-R", "pane-mode-changed"],
    ]
    return [word for step in steps for word in (*step, ";")][:-1]
