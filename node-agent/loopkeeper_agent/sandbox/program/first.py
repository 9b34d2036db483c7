"""A sandbox's first process. When it ends, the kernel ends all others in there."""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import _socket
import _thread
import os
import time

from . import CONTROL, GATEWAY_LINK, GATEWAY_PORT, frames, processes
from .runs import Program, Terminal, hang_up, run_with_pipes

_GRACE = 5.0


class Requests:
    def __init__(self, children: processes.Children) -> None:
        self._children = children
        self._terminal: Terminal | None = None

    def __call__(self, connection: _socket.socket) -> None:
        verb, *words = map(os.fsdecode, frames.receive(connection.fileno())[1].split(b"\0"))
        if verb == "run":
            group, name, rows, columns, directory, *rest = words
            program = Program(self._children, int(group), directory, rest)
            if not name:
                return run_with_pipes(connection, program)
            self._terminal = started = Terminal(name, program, [rows, columns], connection)
            return started.pass_input(connection)
        if verb == "attach" and (terminal := self._terminal) and terminal.name == words[0]:
            terminal.take_over(connection, words[1:])
            return terminal.pass_input(connection)
        frames.write(connection.fileno(), frames.frame(frames.ANSWER, os.fsencode(self._answer(verb, words))))
        return None

    def _answer(self, verb: str, words: list[str]) -> str:
        if verb == "terminal":
            deadline = time.monotonic() + float(words[1])
            while not ((terminal := self._terminal) and words[0] in ("", terminal.name)):
                if time.monotonic() >= deadline:
                    return ""
                time.sleep(0.002)
            return "" if terminal.reported else terminal.device
        if verb == "stop":
            return str(processes.stop(int(words[0]), float(words[1]), float(words[2])))
        return processes.which(*words) if verb == "which" else ""


class Forwarder:
    def __init__(self, gateway: str) -> None:
        self._gateway = gateway

    def __call__(self, client: _socket.socket) -> None:
        client.setsockopt(_socket.IPPROTO_TCP, _socket.TCP_NODELAY, 1)
        gateway = frames.connect(self._gateway)
        _thread.start_new_thread(_copy, (client, gateway))
        _copy(gateway, client)
        hang_up(gateway)


def _copy(source: _socket.socket, target: _socket.socket) -> None:
    while (data := frames.read_some(source.fileno())) and frames.write(target.fileno(), data):
        pass
    hang_up(target, _socket.SHUT_WR)


def _listen(listener: _socket.socket, serve: Requests | Forwarder) -> None:
    def talk(descriptor: int) -> None:
        # It is closed with its last reference, so no thread is left with a number that has been given out again.
        connection = _socket.socket(fileno=descriptor)
        try:
            serve(connection)
        except (OSError, EOFError):
            return
        finally:
            hang_up(connection)

    def accept() -> None:
        while True:
            try:
                _thread.start_new_thread(talk, (listener._accept()[0],))  # type: ignore[attr-defined]
            except (OSError, RuntimeError):  # out of descriptors or threads, for now
                time.sleep(0.1)

    listener.listen(1024)
    _thread.start_new_thread(accept, ())


def main(exchange: str, gateway: str) -> None:
    """It prints one line when it takes requests."""
    awaited = {_signal.SIGCHLD, _signal.SIGTERM}
    _signal.pthread_sigmask(_signal.SIG_BLOCK, awaited)
    _signal.signal(_signal.SIGINT, _signal.SIG_DFL)
    _thread.stack_size(2**19)
    processes.join(processes.HARNESS)
    children = processes.Children()
    os.chdir(exchange)  # the whole path may not fit a sockaddr
    for path in (CONTROL, GATEWAY_LINK):
        if os.path.lexists(path):
            os.unlink(path)
    os.symlink(gateway, GATEWAY_LINK)
    port, control = _socket.socket(), _socket.socket(_socket.AF_UNIX)
    port.setsockopt(_socket.SOL_SOCKET, _socket.SO_REUSEADDR, 1)
    port.bind((b"127.0.0.1", GATEWAY_PORT))  # as text, it would load the IDNA codec
    _listen(port, Forwarder(gateway))
    control.bind(CONTROL)
    _listen(control, Requests(children))
    frames.write(1, b"ready\n")
    # A sender outside has no pid in here. One inside, such as `pkill python`, must not end the sandbox.
    while (signal := _signal.sigwaitinfo(awaited)).si_signo != _signal.SIGTERM or signal.si_pid:
        children.reap()
    processes.stop(None, _GRACE, float("inf"))
    children.reap()
    time.sleep(0.05)  # for the last output and the exit status
    os._exit(0)
