"""The commands of the README and the guides, typed into a shell as a reader would."""

import os
import re
import signal
import subprocess

import pytest

from tests.support import echo
from tests.support.checkout import ROOT, fresh_clone, installer_env
from tests.support.fake_model import FakeModel
from tests.support.gitea import free_port
from tests.support.harness_setup import harness_config
from tests.support.programs import GITEA, conda_bin
from tests.support.rig import MESSAGES, clean_env, run
from tests.support.terminal import Terminal
from tests.support.waiting import until

# What a command that does not return by itself shows, the keys that end it, and its exit status then.
_STAYING = {
    r"\battach\b": (b"detach: Ctrl-b d", "\x02d", 0),
    r" --watch\b": (b"WORK ITEM", "\x03", 130),
    r"loop web\b": (b"Ctrl-C stops", "\x03", 130),
}
# These need the network or a cluster, or are the tests themselves.
_ELSEWHERE = re.compile(r"^(git clone|cd loopkeeper|helm |make (images|push|test|lint|e2e|bench|chaos)\b)")
_PROMPT = re.compile(rb"<<status (\d+)>>")


def commands(page):
    found, pending = [], ""
    for block in re.findall(r"^```(?:sh|bash)\n(.*?)^```", (ROOT / page).read_text(), re.M | re.S):
        for line in block.splitlines(keepends=True):
            pending += line
            if not line.endswith("\\\n") and not subprocess.run(["bash", "-nc", pending], capture_output=True).stderr:
                found.append(pending.strip())
                pending = ""
    return [command for command in found if command[:1] not in ("", "#") and not _ELSEWHERE.match(command)]


def follow(page, env, directory):
    """Returns all that the reader has seen."""
    with Terminal(["bash", "--norc", "--noediting"], env | {"PS1": "<<status $?>>"}, cwd=directory) as shell:

        def since(start):
            return shell.text and shell.raw[start:]

        until(lambda: _PROMPT.search(since(0)), "a prompt")
        for command in commands(page):
            start, stays = len(shell.raw), command.partition(" #")[0]
            sign, keys, status = next((how for form, how in _STAYING.items() if re.search(form, stays)), (None, "", 0))

            def seen(command=command):
                return f"`{command}`:\n{shell.text}"

            shell.type(command + "\n")
            until(lambda s=start, sign=sign: _PROMPT.search(since(s)) or (sign and sign in since(s)), seen, 280)
            shell.type(keys)
            assert int(until(lambda s=start: _PROMPT.search(since(s)), seen)[1]) == status, seen()
        return shell.raw.decode()


@pytest.mark.long
def test_the_readme_from_a_fresh_clone(tmp_path):
    clone = fresh_clone(tmp_path / "loopkeeper")
    env = clean_env(tmp_path / "home") | installer_env() | {"XDG_STATE_HOME": str(tmp_path / "state")}
    # The machine's Python, and nothing of this checkout's.
    env["PATH"] = os.pathsep.join([os.path.dirname(os.path.realpath(ROOT / ".venv/bin/python")), os.defpath])
    try:
        seen = follow("README.md", env, clone)
    finally:
        for directory in (clone / ".demo", tmp_path / "state/loopkeeper"):
            run(["loopkeeper", "local", "down", "--purge", "--dir", directory], clean_env(tmp_path / "home"))
    assert re.search(r"octo-repo-15 +github:octo/repo#15 +running +Running", seen)
    assert "make demo-down" in seen and "[detached" in seen
    assert run(["git", "status", "--porcelain"], env, cwd=clone).stdout == ""


@pytest.mark.long
def test_the_guide_to_embedded_mode(tmp_path):
    env = clean_env(tmp_path / "home")
    try:
        seen = follow("docs/embedded.md", env, tmp_path)
        assert re.search(r"demo:hello +Working .* Running", seen) and "the web terminal is on" in seen
        assert not (tmp_path / "home/.local/state/loopkeeper").exists()
    finally:
        run(["loopkeeper", "local", "down", "--purge"], env)


@pytest.mark.long
def test_the_guide_to_gitea(tmp_path):
    env = clean_env(tmp_path / "home") | {"PORT": str(free_port()), "GITEA_I_AM_BEING_UNSAFE_RUNNING_AS_ROOT": "true"}
    env["PATH"] += os.pathsep + os.pathsep.join([str(conda_bin(GITEA)), harness_config("opencode")["env"]["PATH"]])
    with FakeModel() as model:
        try:
            seen = follow("docs/gitea.md", env | {"OPENAI_BASE_URL": f"{model.url}/v1"}, tmp_path)
            request = until(lambda: model.conversation("Describe the project"), "the model to be asked")
        finally:
            run(["loopkeeper", "local", "down", "--purge"], env, check=False)
            for file in tmp_path.glob("gitea/pid"):
                os.kill(int(file.read_text()), signal.SIGKILL)
    assert request.body["model"] == "qwen3-coder" and f"gitea:localhost:{env['PORT']}/me/app#1" in seen


@pytest.mark.long
def test_the_guide_to_a_day(rig, tmp_path):
    rig.configure(echo.config(webTerminal={"enabled": True}))
    item = echo.Echo(rig, "octo/repo#15")
    seen = follow("docs/day.md", rig.env, tmp_path)
    assert item.status["phase"] == "Killed" and len(rig.api.list(MESSAGES)) == 2
    assert "Use the existing retry helper." in item.messages
    assert f"hello from {item.pid}" in seen and "session.killed" in seen
