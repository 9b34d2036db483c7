"""A program in the sandbox, and the connection that carries its input and output."""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import _socket
import _thread
import fcntl
import os
import select
import termios
import time

from . import frames
from .processes import Children

_LAST_READS = 64  # what a program has left behind may go on writing for ever
_GRACE = 5.0
_UNSENT = 2**20
_SENT_AGAIN = 2**12
_IUTF8 = 0o40000
_REDRAWS_IN = 0.1
# What a new terminal must be told: the title, and modes such as bracketed paste.
_STATE = rb"\x1b(\][02];)[^\x07\x1b]{0,500}(?:\x07|\x1b\\)|\x1b(\[\?[0-9]{1,4})[hl]"


class Program:
    def __init__(self, children: Children, group: int, directory: str, words: list[str]) -> None:
        self._children, self._group, self._directory = children, group, directory
        end = words.index("--")
        self._env = dict(os.environ) | dict(word.split("=", 1) for word in words[:end])
        self._argv = words[end + 1 :]

    def start(self, streams: tuple[int, int, int]) -> tuple[int, int]:
        """Its pid, and a pipe that gives its exit status. The streams are the program's from here on."""
        try:
            return self._children.start(self._argv, self._env, self._directory, self._group, streams)
        finally:
            for descriptor in set(streams):
                os.close(descriptor)


class Output:
    """Gives (kind, data) until the program has ended, and then its exit status."""

    def __init__(self, sources: dict[int, bytes], ended: int) -> None:
        self._sources, self._ended, self._last_reads = sources, ended, _LAST_READS

    def next(self) -> tuple[bytes, bytes]:
        while True:
            ready = select.select([*self._sources, self._ended], [], [])[0]
            if self._ended in ready:
                self._last_reads -= 1
                ready = select.select(list(self._sources), [], [], 0)[0]
                if not ready or self._last_reads < 0:
                    status = os.read(self._ended, 16)
                    os.close(self._ended)
                    return frames.EXIT, status
            if data := frames.read_some(ready[0]):
                return self._sources[ready[0]], data
            del self._sources[ready[0]]


def run_with_pipes(connection: _socket.socket, program: Program) -> None:
    """The program ends when its connection does."""
    (stdin, feed), (output, stdout), (errors, stderr) = os.pipe(), os.pipe(), os.pipe()
    pid, ended = program.start((stdin, stdout, stderr))
    running = [pid]
    _thread.start_new_thread(_feed, (os.dup(connection.fileno()), feed, running))
    source, kind = Output({output: frames.OUTPUT, errors: frames.ERRORS}, ended), b""
    while kind != frames.EXIT:
        kind, data = source.next()
        if kind == frames.EXIT:
            running.clear()
        frames.write(connection.fileno(), frames.frame(kind, data))
    os.close(output)
    os.close(errors)


def _feed(connection: int, stdin: int, running: list[int]) -> None:
    try:
        try:
            while (received := frames.receive(connection))[0] == frames.INPUT:
                frames.write(stdin, received[1])
        finally:
            os.close(stdin)
        frames.receive(connection)
    except EOFError:
        for number in (_signal.SIGTERM, _signal.SIGKILL):
            for pid in running[:]:
                _signal_group(pid, number)
                time.sleep(_GRACE)
    os.close(connection)


def _signal_group(pid: int, number: int) -> None:
    try:
        os.killpg(pid, number)
    except OSError:
        return


class Terminal:
    """A program on a terminal of its own. It runs on without a connection, and the next one takes over."""

    def __init__(self, name: str, program: Program, size: list[str], connection: _socket.socket) -> None:
        self.name, self.reported = name, False
        self._master, slave = os.openpty()
        self.device = os.ttyname(slave)
        modes = termios.tcgetattr(slave)
        modes[0] |= _IUTF8
        termios.tcsetattr(slave, termios.TCSANOW, modes)
        self._resize(*map(int, size))
        self._lock = _thread.allocate_lock()
        self._connection: _socket.socket | None = connection
        self._sent, self._unsent, self._status = b"", b"", b""
        self._state: dict[bytes, bytes] = {}
        _, ended = program.start((slave, slave, slave))
        _thread.start_new_thread(self._pass_output, (Output({self._master: frames.OUTPUT}, ended),))

    def take_over(self, connection: _socket.socket, size: list[str]) -> None:
        """The new terminal is empty. It gets the last lines, and a change of size has a full-screen program redraw."""
        if old := self._connection:
            hang_up(old)
        with self._lock:
            self._connection = connection
            shown = self._sent.partition(b"\n")[2] if len(self._sent) == _SENT_AGAIN else self._sent
            unsent, self._unsent = self._unsent, b""
            self._send(frames.OUTPUT, b"".join([*self._state.values(), shown, unsent]))
            if self._status:
                return self._report_end()
            rows, columns = map(int, size)
            self._resize(rows, max(columns - 1, 1))
            time.sleep(_REDRAWS_IN)
            return self._resize(rows, columns)

    def pass_input(self, connection: _socket.socket) -> None:
        """Until that connection ends."""
        try:
            while True:
                kind, data = frames.receive(connection.fileno())
                if self._status:
                    continue
                if kind == frames.WINDOW:
                    self._resize(*map(int, data.split()))
                elif kind == frames.INPUT:
                    frames.write(self._master, data)
        except EOFError:
            with self._lock:
                if self._connection is connection:
                    self._connection = None

    def _pass_output(self, source: Output) -> None:
        while (received := source.next())[0] != frames.EXIT:
            with self._lock:
                if self._send(*received):
                    self._sent = (self._sent + received[1])[-_SENT_AGAIN:]
                else:
                    self._unsent = (self._unsent + received[1])[-_UNSENT:]
            if b"\x1b" in received[1]:
                self._note_state(received[1])
        with self._lock:
            self._status = received[1]
            self._report_end()
            os.close(self._master)

    def _note_state(self, output: bytes) -> None:
        import re  # only now, when the program is already running

        self._state = self._state | {found[1] or found[2]: found[0] for found in re.finditer(_STATE, output)}

    def _report_end(self) -> None:
        self.reported = True  # first, or the agent could find the pane dead and the terminal still here
        self.reported = self._send(frames.EXIT, self._status)

    def _send(self, kind: bytes, data: bytes) -> bool:
        return bool(self._connection and frames.write(self._connection.fileno(), frames.frame(kind, data)))

    def _resize(self, rows: int, columns: int) -> None:
        size = b"".join(number.to_bytes(2, "little") for number in (rows, columns, 0, 0))
        fcntl.ioctl(self._master, termios.TIOCSWINSZ, size)


def hang_up(connection: _socket.socket, how: int = _socket.SHUT_RDWR) -> None:
    try:
        connection.shutdown(how)
    except OSError:
        return
