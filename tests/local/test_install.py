"""An installed loopkeeper needs nothing of its checkout."""

import shutil
import sys

import pytest

from tests.support.checkout import fresh_clone, installer_env
from tests.support.rig import SCRIPTS, clean_env, exported, run


@pytest.mark.parametrize("source", ["wheel", "git URL"])
@pytest.mark.long
def test_pip_install_then_a_session_outside_the_checkout(source, tmp_path):
    clone, venv = fresh_clone(tmp_path / "clone"), tmp_path / "venv"
    python, tools = venv / "bin/python", installer_env() | {"PATH": f"{SCRIPTS}:/usr/bin:/bin"}
    if source == "wheel":
        run(["hatchling", "build", "--target", "wheel", "--directory", tmp_path], tools, cwd=clone)
        (package,) = tmp_path.glob("*.whl")
    else:
        package = f"git+{clone.as_uri()}"
    run([sys.executable, "-m", "venv", "--without-pip", venv], tools)
    run([sys.executable, "-m", "pip", "--python", python, "install", "--no-deps", package], tools)
    # uv adds what the installed package declares, in a fraction of pip's time.
    pins = ("--constraints", clone / "requirements.txt")
    run(["uv", "pip", "install", "--python", python, *pins, "loopkeeper"], tools)
    shutil.rmtree(clone)

    env = clean_env(tmp_path / "home") | {"PATH": "/usr/bin:/bin"}
    loopkeeper = venv / "bin/loopkeeper"
    try:
        run([loopkeeper, "local", "up"], env, cwd="/")
        env |= exported(run([loopkeeper, "local", "env"], env).stdout)
        started = run(["kubectl", "loop", "start", "demo:one", "--harness", "shell"], env, cwd="/")
        assert "demo:one runs shell" in started.stdout
        assert "session.spawned" in run(["kubectl", "loop", "events", "demo:one"], env).stdout
        run(["tmux", "send-keys", "-t", "=loop-demo-one:", "exec sleep 600", "Enter"], env)
    finally:
        run([loopkeeper, "local", "down", "--purge"], env)
