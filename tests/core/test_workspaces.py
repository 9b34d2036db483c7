import base64
import os
import shutil
import signal
import subprocess
import tarfile

import psutil
import pytest

from loopkeeper_api import labels
from tests.support import echo
from tests.support.echo import Echo
from tests.support.git_server import GitServer, git
from tests.support.rig import merged
from tests.support.waiting import until

OUT_OF_SERVICE = {"key": "node.kubernetes.io/out-of-service", "effect": "NoExecute"}


@pytest.fixture
def server(rig, tmp_path):
    with GitServer(tmp_path) as server:
        rig.set_credentials(GH_TOKEN=server.token)
        rig.configure(echo.config(**server.config))
        yield server


def state(item):
    workspace = item.dir / "workspace"
    return git(workspace, "branch", "--show-current"), (workspace / "README").read_text()


def as_harness(item, script):
    start = item.starts[-1]
    subprocess.run(["sh", "-ec", script], env=start["env"], cwd=start["cwd"], check=True)


def test_each_issue_gets_its_own_branch_and_the_second_comes_from_the_cache(rig, repo, server):
    text = base64.b64encode(os.urandom(300_000)).decode()
    server.create(repo, text)
    first = Echo(rig, f"{repo}#1").start()
    cold, server.bytes_served = server.bytes_served, 0
    second = Echo(rig, f"{repo}#15").start()
    assert server.bytes_served < cold / 20
    assert [state(first), state(second)] == [("loopkeeper/issue-1", text), ("loopkeeper/issue-15", text)]

    as_harness(first, "echo mine >README; git commit -qam 'Fix it'; git push -q")
    assert git(server.path(repo), "show", "loopkeeper/issue-1:README") == "mine"
    assert state(second)[1] == text
    as_harness(first, "echo unsaved >README")
    first.set_state("killed")
    assert state(first.start(state="running")) == ("loopkeeper/issue-1", "unsaved\n")


def test_pull_request_gets_its_own_head_and_a_fork_is_refused(rig, repo, server):
    server.create(repo)
    server.pull_request(repo, 2, "ours", branch="feature/-x")
    server.pull_request(repo, 25, "theirs")
    ours, fork = Echo(rig, f"{repo}#2"), Echo(rig, f"{repo}#25")
    metadata = {"name": ours.name, "annotations": {labels.BRANCH: "feature/-x"}}
    rig.api.create("workitemsessions", {"metadata": metadata, "spec": {"workItem": ours.ref}})
    ours.wait_starts(1)
    assert state(ours) == ("feature/-x", "ours")
    rig.apply(fork.ref)
    assert "workspace.allowForks" in fork.wait_reason("ForkRefused")["message"]
    assert (fork.starts, os.listdir(fork.dir / "workspace")) == ([], [])
    rig.configure(merged(echo.config(**server.config), {"workspace": {"allowForks": True}}))
    fork.wait_starts(1)
    assert state(fork) == ("loopkeeper/pull-25", "theirs")


def test_failed_clone_shows_in_the_status_and_is_retried_with_the_token_nowhere(rig, repo, server):
    item, commands = Echo(rig, f"{repo}#1"), []

    def note_commands():
        for child in psutil.Process(rig.pid("session-host")).children(recursive=True):
            commands.append(" ".join(child.as_dict(["cmdline"])["cmdline"] or []))

    rig.apply(item.ref, prompt="kept")
    assert "not found" in item.wait_reason("CheckoutFailed")["message"]
    server.create(repo)
    server.on_request = note_commands
    item.wait_messages(["kept"])
    assert any(server.url in command for command in commands)
    assert server.token not in str([commands, item.status, rig.log("node-agent"), rig.log("session-host")])
    stored = [*item.dir.rglob("*"), *(rig.data_dir / "cache").rglob("*")]
    holders = {p.name for p in stored if p.is_file() and server.token.encode() in p.read_bytes()}
    assert holders == {"log.jsonl"}  # the test harness notes its environment


def test_empty_repository_a_shell_and_another_host_start_too(rig, repo, server):
    server.path(repo).mkdir(parents=True)
    git(server.path(repo), "init", "--bare")
    assert git(Echo(rig, f"{repo}#1").start().dir / "workspace", "branch", "--show-current") == "loopkeeper/issue-1"
    server.bytes_served = 0
    rig.wait_phase(rig.apply(f"{repo}#2", harness="shell"), "Running")
    Echo(rig, f"github:elsewhere.example/{repo}#1").start()
    assert server.bytes_served == 0


def test_expired_sessions_are_deleted_with_unpushed_work_saved_first(rig, repo, server):
    server.create(repo)
    scripts = ["true", "echo 1 >untracked", "echo 2 >README; git commit -qam Change", "echo 3 >README; git stash -q"]
    items = [Echo(rig, f"{repo}#{n}").start() for n in range(1, 5)]
    for item, script in zip(items, scripts, strict=True):
        as_harness(item, script)
        rig.patch(item.name, state="retained")
    rig.configure(echo.config(**server.config, retention={"deleteAfter": "1s"}))
    until(lambda: not any(item.dir.exists() or rig.session(item.name) for item in items), "the deletions")
    archives = [list((rig.data_dir / "saved").glob(f"{item.dir.name}-*")) for item in items]
    assert [len(found) for found in archives] == [0, 1, 1, 1]
    with tarfile.open(archives[1][0]) as archive:
        assert archive.extractfile("workspace/untracked").read() == b"1\n"


@pytest.mark.long
def test_work_that_cannot_be_saved_stays_and_says_why_and_a_dead_node_holds_up_no_deletion(rig, repo, server):
    server.create(repo)
    item = Echo(rig, f"{repo}#1").start()
    as_harness(item, "git worktree add -q ../second; echo mine >../second/new")
    saved = rig.data_dir / "saved"
    shutil.rmtree(saved, ignore_errors=True)
    saved.write_text("a file in the way")
    expiring = echo.config(**server.config, retention={"deleteAfter": "1s"}, backoff={"max": "1s"})
    try:
        rig.configure(expiring)
        rig.patch(item.name, state="retained")
        assert "stays, because the work in it could not be saved" in item.wait_reason("SaveFailed")["message"]
        assert item.status["stage"] == "NeedsYou"
        os.kill(rig.pid("node-agent"), signal.SIGSTOP)
        rig.api.patch("nodes", "local", {"spec": {"taints": [OUT_OF_SERVICE]}})
        until(lambda: not rig.session(item.name), "the resource to go")
        os.kill(rig.pid("node-agent"), signal.SIGCONT)
        assert (item.dir / "second/new").exists()
    finally:
        saved.unlink()
    until(lambda: not item.dir.exists(), "the directory to go")
    with tarfile.open(*saved.glob(f"{item.dir.name}-*")) as archive:
        assert archive.extractfile("second/new").read() == b"mine\n"
