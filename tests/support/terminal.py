"""A program on a real pseudo-terminal, and the screen that a person would see."""

import contextlib
import signal

import pexpect
import pyte

from tests.support.waiting import until


class Screen(pyte.Screen):
    """pyte trips over the private forms of these sequences, which tmux sends."""

    def report_device_status(self, mode=0, private=False):
        pass

    def select_graphic_rendition(self, *attributes, private=False):
        if not private:
            super().select_graphic_rendition(*attributes)


def _heed_ctrl_c():
    """A shell starts a background job with SIGINT ignored, and all that the job starts inherits that."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


class Terminal:
    """`with Terminal(["tmux", "attach"], rig.env) as terminal:`"""

    def __init__(self, argv, env, columns=120, rows=30, cwd=None):
        self.screen = Screen(columns, rows)
        self.raw = b""
        self._stream = pyte.ByteStream(self.screen)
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

    def wait_for(self, text, timeout=60):
        until(lambda: text in self.text, lambda: f"{text!r} on this screen:\n{self.text}", timeout)

    def type(self, keys):
        self._child.send(keys.encode())

    def resize(self, columns, rows):
        self.screen.resize(rows, columns)
        self._child.setwinsize(rows, columns)

    def wait_exit(self, timeout=60):
        """The exit status, or minus the signal."""
        until(lambda: self.text and not self._child.isalive(), lambda: f"the end of:\n{self.text}", timeout)
        return -self._child.signalstatus if self._child.signalstatus else self._child.exitstatus
