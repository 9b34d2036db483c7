"""What a user is told when the cluster, the permission, the session or the command line is missing or wrong."""

import json
import socket
import subprocess
import sys

import pytest

from loopkeeper_api import labels, names, workitem
from loopkeeper_api.session import MAX_TEXT
from tests.support.rig import SCRIPTS, run


def kubeconfig(rig, path, server=None, user=None):
    config = json.loads(rig.local.kubeconfig.read_text())
    config["clusters"][0]["cluster"] |= {"server": server} if server else {}
    config["users"][0]["user"] |= user or {}
    path.write_text(json.dumps(config))
    return path


def test_no_cluster(rig, refused, tmp_path):
    (tmp_path / "empty").touch()
    assert "no cluster to talk to" in refused("list", "--kubeconfig", tmp_path / "empty")
    assert "there is no kubeconfig" in refused("list", "--kubeconfig", tmp_path / "absent")
    assert "nowhere" in refused("list", "--context", "nowhere")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        server = f"https://127.0.0.1:{closed.getsockname()[1]}"
        line = refused("logs", "a/b#1", "--kubeconfig", kubeconfig(rig, tmp_path / "down", server))
    assert line.startswith(f"error: cannot reach the cluster at {server}: connection refused; ")
    done = run([SCRIPTS / "loopkeeper", "list"], rig.env | {"PATH": str(tmp_path)}, check=False)
    assert (done.returncode, done.stderr.count("\n")) == (1, 1) and "kubectl is not on PATH" in done.stderr


def test_no_permission_and_no_login(rig, refused, tmp_path):
    stranger = kubeconfig(rig, tmp_path / "stranger", user={"as": "stranger"})
    line = refused("close", "a/b#1", "--kubeconfig", stranger)
    assert 'no permission: User "stranger" cannot list' in line and "loopkeeper-attacher" in line
    assert "sign in again" in refused("list", "--kubeconfig", kubeconfig(rig, tmp_path / "old", user={"token": "x"}))


def test_no_such_session_and_a_wrong_namespace(rig, item, refused):
    item.start()
    owner, rest = item.ref.split("/")
    assert refused("pause", f"{owner}s/{rest}").endswith(f"did you mean github:{item.ref}?")
    assert refused("pause", item.ref[:-1]).endswith("in namespace default; see `kubectl loop list`")
    assert refused("pause", item.ref, "-n", "other").endswith("; see `kubectl loop list -n other`")
    assert "does not run in namespace other" in refused("start", item.ref, "-n", "other")
    assert "does not run in namespace other" in refused("web", "-n", "other")


def test_a_lease_cannot_make_the_plugin_run_programs_from_another_directory(rig, repo, refused, tmp_path):
    (tmp_path / "loopkeeper-local.json").write_text(json.dumps({"run_dir": "/", "ports": {"api": 1}, "mark": 1}))
    stored = names.directory_name(workitem.parse(f"{repo}#1"))[-10:]
    annotations = {labels.NODE: "far", labels.LOCAL_DIR: str(tmp_path), labels.STORED: stored}
    metadata = {"name": "loopkeeper-far", "labels": {labels.COMPONENT: "node-agent"}, "annotations": annotations}
    rig.api.create("leases", {"metadata": metadata, "spec": {}})
    assert "embedded cluster of another machine or user" in refused("logs", f"{repo}#1")


@pytest.mark.parametrize(
    ("args", "input", "words"),
    [
        (["lst"], None, "no such command 'lst'; did you mean 'list'; see `kubectl loop --help`"),
        (["attach"], None, "name a session"),
        (["logs", "a/b#1", "--work-item", "a/b#2"], None, "named twice"),
        (["logs", "a/b#\x1b[2J"], None, "'a/b#\\x1b[2J' is not a work item; write "),
        (["close", "a/b#1", "--keep-tmux", "--kill-tmux"], None, "contradict"),
        (["restart", "a/b#1", "--timeout", "30"], None, "like 90s, 30m"),
        (["list", "-n", "../x"], None, "not the name of a namespace"),
        (["send", "a/b#1", "-"], " \n", "the text is empty"),
        (["send", "a/b#1", "-"], "x" * (MAX_TEXT + 1), "at most 200,000 characters"),
        (["send", "a/b#1", "caf\udce9"], None, "not UTF-8"),
    ],
    ids=lambda value: " ".join(map(ascii, value)) if isinstance(value, list) else "",
)
def test_a_wrong_command_line(shared_rig, args, input, words):
    done = shared_rig.loop(*args, input=input, check=False)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1) and words in done.stderr


def test_help_imports_nothing_slow():
    probe = (
        "import sys, loopkeeper_cli.main as m; m.program().main(['--help'], standalone_mode=False); print(*sys.modules)"
    )
    loaded = subprocess.run([sys.executable, "-c", probe], capture_output=True, text=True, check=True).stdout.split()
    assert "attach" in loaded
    assert not {"pydantic", "yaml", "rich", "asyncio", "kubernetes", "aiohttp", "cryptography"} & set(loaded)
