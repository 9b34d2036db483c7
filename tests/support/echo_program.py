"""A small terminal program to run as a `command` harness. It notes each start and message in ~/log.jsonl.

--orphan       starts a child that leaves its session and environment
--stubborn     the same, and both ignore SIGHUP and SIGTERM
--gate FILE    does not get ready until FILE exists
A message "exit N" makes it exit with N.
"""

import time

STARTED = time.monotonic()

import fcntl  # noqa: E402
import json  # noqa: E402
import os  # noqa: E402
import signal  # noqa: E402
import sys  # noqa: E402
import tty  # noqa: E402


def note(**facts):
    with open(os.path.expanduser("~/log.jsonl"), "a") as log:
        log.write(json.dumps(facts) + "\n")


def leave_an_orphan():
    read, write = os.pipe()
    if (child := os.fork()) == 0:
        os.setsid()
        if (orphan := os.fork()) == 0:
            quiet = os.open(os.devnull, os.O_RDWR)
            for descriptor in range(3):
                os.dup2(quiet, descriptor)
            os.execve("/bin/sleep", ["sleep", "600"], {})
        os.write(write, str(orphan).encode())
        os._exit(0)
    os.waitpid(child, 0)
    return int(os.read(read, 20))


def is_alone():
    """Whether no other run for this item is alive. The lock lasts as long as this one."""
    try:
        fcntl.lockf(os.open(os.path.expanduser("~/alive"), os.O_WRONLY | os.O_CREAT), fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def main():
    alone, stubborn = is_alone(), "--stubborn" in sys.argv
    if stubborn:
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
    orphan = leave_an_orphan() if stubborn or "--orphan" in sys.argv else None
    while "--gate" in sys.argv and not os.path.exists(sys.argv[sys.argv.index("--gate") + 1]):
        time.sleep(0.02)
    tty.setraw(0)
    os.write(1, b"\x1b[?2004hhello from %d\r\n> " % os.getpid())
    note(
        pid=os.getpid(),
        orphan=orphan,
        alone=alone,
        at=STARTED,
        argv=sys.argv[1:],
        cwd=os.getcwd(),
        env=dict(os.environ),
    )
    pending = b""
    while data := os.read(0, 65536):
        *submitted, pending = (pending + data).split(b"\x1b[201~\r")
        for raw in submitted:
            text = raw.removeprefix(b"\x1b[200~").decode()
            note(message=text, at=time.monotonic())
            os.write(1, b"got %d characters\r\n> " % len(text))
            if text.startswith("exit "):
                sys.exit(int(text[5:]))
    if stubborn:
        time.sleep(600)  # its terminal is gone


if __name__ == "__main__":
    main()
