"""Stands in, outside, for a program in a sandbox: its bytes, its window size and its exit status.

No descriptor goes in, so the sandbox cannot type into the terminal that this runs on.

    SOCKET attach TERMINAL
    SOCKET run GROUP TERMINAL DIRECTORY WITHHELD [NAME=VALUE]... -- PROGRAM...     WITHHELD: names of variables, or *
"""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import _thread
import os
import termios

from . import frames

# These describe the session host. The sandbox has its own.
_OUTSIDE = {"PATH", "HOME", "HOSTNAME", "PWD", "OLDPWD", "SHLVL", "_", "TMPDIR", "TMUX_TMPDIR", "LOOPKEEPER_MARK"}
_SHORTEST_SECRET = 8
_ENDING = (_signal.SIGHUP, _signal.SIGINT, _signal.SIGKILL, _signal.SIGTERM)  # the others would dump our core
_NOT_RUN = 126


def passed_on(environment: dict[str, str], withheld: list[str]) -> list[str]:
    """A withheld value stays out under any other name too."""
    secrets = [value for name in withheld if len(value := environment.get(name, "").strip()) >= _SHORTEST_SECRET]
    return [
        f"{name}={value}"
        for name, value in environment.items()
        if name not in _OUTSIDE and name not in withheld and not any(secret in value for secret in secrets)
    ]


def _make_raw() -> None:
    """The terminal in the sandbox echoes, edits lines and sends signals."""
    modes = termios.tcgetattr(0)
    modes[0] = modes[1] = modes[3] = 0
    modes[6][termios.VMIN], modes[6][termios.VTIME] = 1, 0
    termios.tcsetattr(0, termios.TCSANOW, modes)


def _size() -> tuple[int, int]:
    size = os.get_terminal_size(0)
    return size.lines, size.columns


class _Sender:
    def __init__(self, connection: int) -> None:
        self._connection, self._lock = connection, _thread.allocate_lock()

    def input(self) -> None:
        while data := frames.read_some(0):
            self._send(frames.INPUT, data)
        self._send(frames.END_OF_INPUT, b"")

    def sizes(self) -> None:
        while _signal.sigwait([_signal.SIGWINCH]):
            self._send(frames.WINDOW, b"%d %d" % _size())

    def _send(self, kind: bytes, data: bytes) -> None:
        with self._lock:
            frames.write(self._connection, frames.frame(kind, data))


def _pass_output(connection: int) -> int:
    try:
        while (received := frames.receive(connection))[0] != frames.EXIT:
            frames.write(2 if received[0] == frames.ERRORS else 1, received[1])
        return int(received[1][:8])
    except (EOFError, ValueError):  # the whole sandbox has ended
        return -int(_signal.SIGKILL)


def main(socket: str, verb: str, *words: str) -> None:
    _signal.pthread_sigmask(_signal.SIG_BLOCK, [_signal.SIGWINCH])
    _signal.signal(_signal.SIGINT, _signal.SIG_DFL)
    if verb == "attach":
        terminal, request = words[0], frames.request(verb, words[0], *_size())
    else:
        group, terminal, directory, withheld, *rest = words
        variables = [] if withheld == "*" else passed_on(dict(os.environ), withheld.split())
        request = frames.request(
            verb, group, terminal, *(_size() if terminal else (0, 0)), directory, *variables, *rest
        )
    try:
        connection = frames.connect(socket).detach()
    except OSError as error:
        os.write(2, os.fsencode(f"loopkeeper: the sandbox does not answer: {error.strerror}\n"))
        os._exit(_NOT_RUN)
    sender = _Sender(connection)
    if terminal:
        _make_raw()
    frames.write(connection, request)
    _thread.start_new_thread(sender.input, ())
    if terminal:
        _thread.start_new_thread(sender.sizes, ())
    status = _pass_output(connection)
    if -status in _ENDING:
        os.kill(os.getpid(), -status)
    os._exit((status if status >= 0 else 128 - status) % 256)
