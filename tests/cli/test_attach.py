"""`kubectl loop attach`, on a real terminal."""

import os
import signal

import pytest

from tests.support import echo
from tests.support.rig import run
from tests.support.terminal import Terminal
from tests.support.waiting import until

DETACH = "\x02d"
WHEEL_UP, WHEEL_DOWN = "\x1b[<64;10;5M", "\x1b[<65;10;5M"
MESSAGE = "\x1b[200~{}\x1b[201~\r"


def attach(rig, *args, **size):
    return Terminal(["kubectl", "loop", "attach", *args], rig.env, **size)


def pane(rig, name, form):
    return rig.tmux("list-panes", "-t", f"={name}:", "-F", form).stdout.strip()


def test_start_attach_type_scroll_and_detach(rig, repo):
    ref = f"{repo}.{'long' * 8}#15"
    env = rig.env | {"SSH_AUTH_SOCK": str(rig.scratch / "the-users-agent")}
    with Terminal(["kubectl", "loop", "start", ref, "--attach"], env, rows=12) as terminal:
        terminal.wait_for(f"github:{ref}  running")
        assert terminal.text.endswith("detach: Ctrl-b d")
        terminal.type("seq -f line%g. 100\r")
        terminal.wait_for("line100.")
        assert "line80." not in terminal.text
        terminal.type(WHEEL_UP * 4)
        terminal.wait_for("line80.")
        terminal.type(WHEEL_DOWN * 6)
        (name,) = rig.tmux_sessions()
        until(lambda: pane(rig, name, "#{pane_in_mode}") == "0", "scrolling to end at the bottom")
        assert "the-users-agent" not in rig.tmux("show-environment", "-t", f"={name}").stdout
        terminal.type(DETACH)
        assert terminal.wait_exit() == 0
    assert rig.tmux_sessions() == [name]


def test_a_watcher_neither_types_nor_resizes(rig, item):
    item.start()
    with attach(rig, item.ref, "--read-only", columns=90, rows=10) as watcher:
        watcher.wait_for("(read-only)")
        assert pane(rig, item.tmux, "#{pane_width}x#{pane_height}") == "160x48"
        watcher.type(MESSAGE.format("from the watcher"))
        item.send("from the owner")
        watcher.wait_for("got 14 characters")
        watcher.type(DETACH)
        assert watcher.wait_exit() == 0
    item.wait_messages(["from the owner"])


def test_a_closed_sessions_dead_terminal_can_be_read_from_inside_another_tmux(rig, item, tmp_path):
    item.start().set_state("retained")
    os.kill(item.pid, signal.SIGKILL)
    outer = ["tmux", "-S", tmp_path / "outer", "-f", "/dev/null"]
    inside = f"kubectl loop attach '{item.ref}'; echo ended with $?; read _"
    with Terminal([*outer, "new-session", "sh", "-c", inside], rig.env) as terminal:
        try:
            terminal.wait_for(f"{item.ref}  retained")
            terminal.wait_for("Pane is dead")
            terminal.type("\x02" + DETACH)
            terminal.wait_for("ended with 0")
            assert f"github:{item.ref} is closed" in terminal.text and "Ctrl-b Ctrl-b d" in terminal.text
        finally:
            run([*outer, "kill-server"], rig.env)


@pytest.mark.parametrize("remain", [True, False], ids=["with its pane", "without a pane"])
def test_attaching_wakes_a_suspended_session_and_watching_does_not(rig, item, remain):
    rig.configure(echo.config(tmux={"remainOnExit": remain}))
    item.start(restartPolicy="OnMessage")
    os.kill(item.pid, signal.SIGKILL)
    rig.wait_phase(item.name, "Suspended")
    with attach(rig, item.ref, "--read-only", columns=200) as watcher:
        watcher.wait_for("suspended (read-only)" if remain else "suspended with no terminal")
        watcher.type(DETACH if remain else "")
        assert watcher.wait_exit() == (0 if remain else 1)
    assert item.status["phase"] == "Suspended" and len(item.starts) == 1
    with attach(rig, item.ref) as terminal:
        terminal.wait_for(f"hello from {item.wait_starts(2)}")


def test_with_nothing_to_attach_to_it_says_what_to_do(rig, item, repo, refused):
    item.start()
    assert "needs a terminal" in refused("attach", item.ref)
    item.set_state("killed")
    rig.apply(f"{repo}#2", runner="process")
    for ref, cause in ((item.ref, "is killed"), (f"{repo}#2", "has the process runner")):
        with attach(rig, ref, columns=250) as terminal:
            assert terminal.wait_exit() == 1
            (line,) = terminal.text.strip().splitlines()
            assert cause in line and f"`kubectl loop logs github:{ref}`" in line
