"""A `command` harness that runs each message with bash, and notes its start and each outcome in ~/log.jsonl."""

import json
import os
import subprocess
import sys
import tempfile
import tty


def note(**facts):
    with open(os.path.expanduser("~/log.jsonl"), "a") as log:
        log.write(json.dumps(facts) + "\n")


def run(text):
    if text.startswith("fill "):  # so many megabytes of its own memory
        return len(b"x" * int(text.split()[1]) * 2**20)
    with tempfile.TemporaryFile() as output:
        code = subprocess.call(["bash", "-ec", text], stdin=subprocess.DEVNULL, stdout=output, stderr=output)
        output.seek(0)
        note(message=text, code=code, out=output.read().decode(errors="replace"))
    return code


if not os.isatty(0):  # under the process runner
    print("a headless run")
    sys.exit(run(sys.stdin.read()))
tty.setraw(0)
os.write(1, b"\x1b[?2004hhello\r\n> ")
note(pid=os.getpid())
pending = b""
while data := os.read(0, 65536):
    *submitted, pending = (pending + data).split(b"\x1b[201~\r")
    for raw in submitted:
        os.write(1, b"status %d\r\n> " % run(raw.removeprefix(b"\x1b[200~").decode()))
