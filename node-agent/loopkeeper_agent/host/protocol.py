"""The wire between an agent and its host: one JSON object a line, over a Unix socket.

    host:  {"protocol": 1, ...}                       once, on connecting
    agent: {"id": 7, "op": "read", "args": {...}}
    host:  {"id": 7, "result": ...} or {"id": 7, "error": "..."}
    host:  {"changed": "TOPIC"}                        for a watched directory

A host outlives many agent upgrades. So operations and their arguments are only ever added, each addition
raises VERSION, and an agent keeps working with every version from OLDEST on.

Version 2 has `sync` for write and append, and `pids` and `younger_than` for stop. Version 3 has `gateway`.
Version 4 has `askSandbox`, and follows no link in what a sandbox can write.
"""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

VERSION = 4
OLDEST = 1
MAX_LINE = 2**25
MARK_VARIABLE = "LOOPKEEPER_MARK"  # see processes.py


@contextmanager
def socket_address(path: Path) -> Iterator[str]:
    """An address to connect to that fits a sockaddr and has come through no symlink in the directory."""
    descriptor = os.open(path, os.O_PATH | os.O_NOFOLLOW)
    try:
        if not stat.S_ISSOCK(os.fstat(descriptor).st_mode):
            raise OSError(f"{path} is not a socket")
        yield f"/proc/self/fd/{descriptor}"
    finally:
        os.close(descriptor)
