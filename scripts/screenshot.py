"""Take docs/screenshot.png: `.venv/bin/python -m scripts.screenshot`. It needs Chromium and the fonts below.

The programs in the picture are the real ones, on an embedded cluster. The model's answers are scripted.
"""

import socket
import subprocess
import tempfile
from pathlib import Path

from tests.support.browser import Tab, chromium
from tests.support.checkout import ROOT
from tests.support.fake_model import FakeModel, Hold, Run, Say
from tests.support.harness_setup import Coder, use_model
from tests.support.rig import Rig, run
from tests.support.waiting import until

_LOOK = ("fontSize=14", "fontFamily=DejaVu Sans Mono,Symbola", "rendererType=dom", "disableResizeOverlay=true")
_QUESTION = "Why does the upload test fail on CI?"
_ANSWER = (
    "The upload retries three times with no pause, so all three land in the same outage.\n\n"
    "I have added exponential backoff, and a test that fails without it."
)
_ORDER = "Good. Push it and open a pull request."


def _populate(rig: Rig, model: FakeModel) -> None:
    use_model(rig, model, {"harnesses": {"claude": {"args": ["--permission-mode", "default"]}}})
    model.on(_QUESTION, Say(_ANSWER))
    model.on(_ORDER, Run("git push --set-upstream origin retry-with-backoff"))  # it waits for a yes, and gets none
    model.on("Keep at it.", Hold())
    asking = Coder(rig, model, "claude", "octo/repo#15").start(prompt=_QUESTION)
    asking.send(_ORDER)
    asking.wait_activity("NeedsInput")
    Coder(rig, model, "codex", "octo/site#4").start(prompt="Hello.")
    Coder(rig, model, "claude", "octo/repo#18").apply(prompt="Keep at it.").wait_activity("Busy")
    Coder(rig, model, "claude", "octo/repo#9").start().set_state("retained")


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch, Rig(scratch) as rig, FakeModel() as model:
        _populate(rig, model)
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        outer, shell = ["tmux", "-u", "-f", "/dev/null", "-S", str(Path(scratch, "outer"))], ["bash", "--norc"]
        panes = ["new-session", *shell, ";", "set", "status", "off", ";", "split-window", "-b", "-l", "9", *shell]
        look = [word for option in _LOOK for word in ("--client-option", option)]
        ttyd = ["ttyd", "-d", "1", "-i", "127.0.0.1", "-p", str(port), *look, *outer, *panes]
        with subprocess.Popen(ttyd, env=rig.env | {"PS1": "$ "}) as server, chromium() as browser:
            try:
                with socket.socket() as probe:
                    until(lambda: probe.connect_ex(("127.0.0.1", port)) == 0, "ttyd")
                size = {"viewport": {"width": 940, "height": 702}, "device_scale_factor": 2}
                with Tab(browser, f"http://127.0.0.1:{port}/", **size) as tab:
                    until(lambda: tab.text.count("$") == 2, "both shells")
                    run([*outer, "send-keys", "-t", ":.0", "kubectl loop list", "Enter"], rig.env)
                    run([*outer, "send-keys", "-t", ":.1", "kubectl loop attach octo/repo#15", "Enter"], rig.env)
                    for sign in ("Retained", "detach: Ctrl-b d", "git push"):
                        tab.wait_for(sign)
                    tab.page.wait_for_timeout(3000)  # for the harness to repaint at its new size
                    tab.page.screenshot(path=ROOT / "docs/screenshot.png")
            finally:
                run([*outer, "kill-server"], rig.env, check=False)
                server.terminate()


if __name__ == "__main__":
    main()
