"""What runs beside the demo's cluster, for as long as that does: the scripted model, and the board."""

import contextlib
import json
import subprocess
import sys
import time
from pathlib import Path

import psutil

from loopkeeper_cli.local import parts
from loopkeeper_cli.local.directory import LocalDir, write_private
from scripts.demo import story
from tests.support.fake_model import FakeModel, Say
from tests.support.harness_setup import model_credentials


def start(local: LocalDir, env: dict[str, str]) -> str:
    """Unless they run already. Gives the board's address."""
    running = local.root / "demo.json"
    with contextlib.suppress(FileNotFoundError, psutil.NoSuchProcess):
        known = json.loads(running.read_text())
        if psutil.Process(known["pid"]).cmdline()[-2:] == [__name__, str(local.root)]:
            return str(known["address"])
    argv = [sys.executable, "-m", __name__, str(local.root)]
    with local.log("demo").open("ab") as log:
        child = subprocess.Popen(
            argv, env=env, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=log, start_new_session=True
        )
    if not (address := child.stdout.readline().decode().strip()):
        sys.exit(f"error: the demo's board did not start; see {local.log('demo')}")
    write_private(running, json.dumps({"pid": child.pid, "address": address}).encode())
    return address


def _serve(local: LocalDir) -> None:
    with FakeModel() as model, subprocess.Popen(["kubectl", "loop", "web"], stdout=subprocess.PIPE, text=True) as board:
        try:
            model.usual = Say(story.ANSWER_TO_ALL_ELSE)
            for issue in story.ISSUES:
                model.on(issue.prompt, *issue.steps)
            for name, value in model_credentials(model).items():
                write_private(local.credentials / name, value.encode())
            if printed := board.stdout.readline().split():
                print(printed[-1], flush=True)
                while parts.pid(local, parts.SUPERVISOR):
                    time.sleep(0.5)
        finally:
            board.terminate()


if __name__ == "__main__":
    _serve(LocalDir(Path(sys.argv[1])))
