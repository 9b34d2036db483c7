"""A program on a real pseudo-terminal, and the screen that a person would see."""

import contextlib
import signal

import pexpect
import pyte

from tests.support.waiting import PATIENCE, until


class Screen(pyte.Screen):
    """pyte trips over the private forms of these sequences, which tmux sends."""

    def report_device_status(self, mode=0, private=False):
        pass

    def select_graphic_rendition(self, *attributes, private=False):
        if not private:
            super().select_graphic_rendition(*attributes)

    def scroll_up(self, count=1, private=False):
        self._scroll(0 if private else count or 1, self.index, -1)

    def scroll_down(self, count=1, private=False):
        self._scroll(0 if private else count or 1, self.reverse_index, 0)

    def _scroll(self, count, step, edge):
        row, self.cursor.y = self.cursor.y, (self.margins or (0, self.lines - 1))[edge]
        for _ in range(count):
            step()
        self.cursor.y = row

    def repeat(self, count=1):
        self.draw(self.buffer[self.cursor.y][self.cursor.x - 1].data * (count or 1))

    def back_tab(self, count=1):
        for _ in range(count or 1):
            self.cursor.x = max((stop for stop in self.tabstops if stop < self.cursor.x), default=0)


class Stream(pyte.ByteStream):
    """pyte ignores these parts of xterm-256color. tmux scrolls so whenever several lines reach it at once."""

    csi = pyte.ByteStream.csi | {"S": "scroll_up", "T": "scroll_down", "b": "repeat", "Z": "back_tab"}
    events = pyte.ByteStream.events | set(csi.values())


def _heed_ctrl_c():
    """A shell starts a background job with SIGINT ignored, and all that the job starts inherits that."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


class Terminal:
    """`with Terminal(["tmux", "attach"], rig.env) as terminal:`"""

    def __init__(self, argv, env, columns=120, rows=30, cwd=None):
        self.screen = Screen(columns, rows)
        self.raw = b""
        self._stream = Stream(self.screen)
        env = {"LANG": "C.UTF-8", **env, "TERM": "xterm-256color"}
        program, *args = map(str, argv)
        self._child = pexpect.spawn(
            program, args, env=env, dimensions=(rows, columns), cwd=cwd, preexec_fn=_heed_ctrl_c
        )
        self._child.delaybeforesend = None
        self.descriptor = self._child.child_fd

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        self._child.close(force=True)

    @property
    def text(self):
        with contextlib.suppress(pexpect.TIMEOUT, pexpect.EOF):
            while True:
                output = self._child.read_nonblocking(65536, timeout=0)
                self.raw += output
                self._stream.feed(output)
        # Not pyte's `display`, which fails where half of a wide character has been overwritten.
        rows = (self.screen.buffer[row] for row in range(self.screen.lines))
        return "\n".join("".join(row[x].data for x in range(self.screen.columns)).rstrip() for row in rows)

    def wait_for(self, text, timeout=PATIENCE):
        until(lambda: text in self.text, lambda: f"{text!r} on this screen:\n{self.text}", timeout)

    def type(self, keys):
        self._child.send(keys.encode())

    def resize(self, columns, rows):
        self.screen.resize(rows, columns)
        self._child.setwinsize(rows, columns)

    def wait_exit(self, timeout=PATIENCE):
        """The exit status, or minus the signal."""
        until(lambda: self.text and not self._child.isalive(), lambda: f"the end of:\n{self.text}", timeout)
        return -self._child.signalstatus if self._child.signalstatus else self._child.exitstatus
