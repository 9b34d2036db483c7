"""What a browser's terminal runs: a session, or the hub that lists the node's sessions to pick from."""

import os
import signal
import subprocess
import sys
import termios
import time
from pathlib import Path

from loopkeeper_agent.tmux.pane import ITEM, REF, STATE
from loopkeeper_api.layout import tmux_socket
from loopkeeper_api.web import HUB

_OURS, _ABOUT = f"#{{!=:#{{{ITEM}}},}}", f"#{{{REF}}}  #{{{STATE}}}"
_HUB_OPTIONS = {
    "destroy-unattached": "on",  # or a bare `tmux attach` would land in it
    "status-left": f"#[bold] {HUB} #[nobold] Pick a session with the arrow keys and Enter. ",
    "status-right": " Ctrl-b d leads back here ",
    "key-table": HUB,
    "prefix": "None",
    "mouse": "off",
}
# tmux's list has keys that kill sessions and run commands, so it gets only these.
_HUB_KEYS = ("Up", "Down", "k", "j", "PPage", "NPage", "Home", "End", "Enter", *"0123456789")
_CLEAR = "\x1b[H\x1b[2J"


def steer(run_dir: Path, name: str) -> None:
    """Whoever detaches comes to the hub. A session's end is the terminal's, so that no key goes to another one."""
    while True:
        name = name or _pick(run_dir)
        if not _attach(run_dir, name) or name not in _sessions(run_dir):
            return
        name = ""


def watch(run_dir: Path, name: str) -> None:
    """No key reaches this, so the address alone chooses the session."""
    if name:
        _attach(run_dir, name, watching=True)
        return
    print("Add one of these to the address, to watch that session:\n")
    for known, about in _sessions(run_dir).items():
        print(f"  ?arg={known}   {about}")
    signal.pause()  # ending would make the page reconnect


def scrollback(run_dir: Path, name: str) -> None:
    if name not in _sessions(run_dir):
        sys.exit(f"it has no session {name!a}")
    sys.stdout.buffer.write(_ask(run_dir, "capture-pane", "-p", "-J", "-S", "-", "-t", f"={name}:").encode() + b"\n")


def _attach(run_dir: Path, name: str, *, watching: bool = False) -> bool:
    """False if there is no such session."""
    if name not in _sessions(run_dir):
        print(f"This node has no session {name!a}.", flush=True)
        time.sleep(0.2)  # ttyd drops the output that it has not sent when we end
        return False
    size = ["display-message", "-p", "-t", f"={name}:", "#{window_width}x#{window_height}"]
    _announce(f"{name} {_ask(run_dir, *size)}" if watching else name)
    subprocess.run([*_tmux(run_dir), "attach-session", "-E", *["-r"] * watching, "-t", f"={name}"])
    return True


def _announce(what: str) -> None:
    """As the title, from which the board's page learns what it shows."""
    print(f"\x1b]2;loopkeeper {what}\x07", end="", flush=True)


def _pick(run_dir: Path) -> str:
    """Each visitor has a tmux session of their own for the list, since its viewers would share one selection."""
    choice = f"@loopkeeper_choice_{os.urandom(4).hex()}"
    _announce(HUB)
    while True:
        _wait_for_sessions(run_dir)
        for name in (HUB, f"{HUB}-{choice[-8:]}"):
            if not subprocess.run([*_tmux(run_dir), *_hub(name, choice)], stderr=subprocess.DEVNULL).returncode:
                break
        else:
            time.sleep(1)
        if target := _ask(run_dir, "show-options", "-sqv", choice, ";", "set-option", "-squ", choice):
            return target.removeprefix("=").partition(":")[0]


def _wait_for_sessions(run_dir: Path) -> None:
    if _sessions(run_dir):
        return
    modes = termios.tcgetattr(0)
    termios.tcsetattr(0, termios.TCSANOW, [*modes[:3], 0, *modes[4:]])  # no echo, and no key is a signal
    print(f"{_CLEAR}This node has no session to show. The list opens when it has one.", flush=True)
    while not _sessions(run_dir):
        time.sleep(1)
    termios.tcsetattr(0, termios.TCSAFLUSH, modes)


def _hub(name: str, choice: str) -> list[str]:
    chosen = f"set-option -s {choice} '%%' ; detach-client"
    steps = [
        *(["bind-key", "-T", HUB, key, "send-keys", key] for key in _HUB_KEYS),
        ["bind-key", "-T", HUB, "Any", "refresh-client"],
        ["new-session", "-E", "-s", name, "-c", "/", "sleep", "infinity"],
        *(["set-option", *option] for option in _HUB_OPTIONS.items()),
        ["choose-tree", "-s", "-N", "-O", "name", "-f", _OURS, "-F", _ABOUT, chosen],
    ]
    return [word for step in steps for word in (*step, ";")][:-1]


def _tmux(run_dir: Path) -> list[str]:
    return ["tmux", "-u", "-N", "-S", str(tmux_socket(run_dir))]


def _ask(run_dir: Path, *command: str) -> str:
    argv = [*_tmux(run_dir), *command]
    return subprocess.run(argv, capture_output=True, encoding="utf-8", errors="replace").stdout.rstrip()


def _sessions(run_dir: Path) -> dict[str, str]:
    """Ours only, by name. What the browser names is used only if it is one of these."""
    lines = _ask(run_dir, "list-sessions", "-f", _OURS, "-F", f"#{{session_name}}\t{_ABOUT}").splitlines()
    return {name: about for name, _, about in (line.partition("\t") for line in lines)}
