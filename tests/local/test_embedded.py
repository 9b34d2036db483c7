"""`loopkeeper local`: a second cluster, in a long and awkward directory, beside the tests' usual one."""

import fcntl
import json
import os
import struct
from pathlib import Path

import psutil
import pytest

from loopkeeper_api.config import parse_config
from loopkeeper_cli.local.directory import Choices, LocalDir
from tests.support import echo
from tests.support.checkout import ROOT
from tests.support.rig import SESSIONS, Rig, clean_env, run
from tests.support.terminal import Terminal
from tests.support.waiting import until


def pids(rig):
    status = json.loads(run(["loopkeeper", "local", "status", "--dir", rig.dir, "-o", "json"], rig.env).stdout)
    return {part: facts["pid"] for part, facts in status.items()}


@pytest.mark.long
def test_two_clusters_side_by_side_from_up_to_purge(rig, repo, tmp_path):
    scratch = tmp_path / ("it's a long päth #{1} 100% " + "x" * 120) / ("y" * 120)
    rig.configure(echo.config())
    ours = echo.Echo(rig, f"{repo}#1").start()
    with Rig(scratch, echo.config(), env={"SOME_SECRET": "not for harnesses"}) as second:
        theirs = echo.Echo(second, ours.ref).start()
        assert theirs.tmux == ours.tmux and theirs.pid != ours.pid
        assert "SOME_SECRET" not in theirs.starts[0]["env"]
        second.loop("send", theirs.ref, "only there", "--wait")
        with Terminal(["kubectl", "loop", "attach", theirs.ref], second.env) as terminal:
            terminal.wait_for("got 10 characters")
        assert f"hello from {theirs.pid}" in second.loop("logs", theirs.ref).stdout
        assert ours.messages == []

        before = pids(second)
        listening = [
            c.laddr.ip for pid in before.values() for c in psutil.Process(pid).net_connections() if not c.raddr
        ]
        assert set(listening) == {"127.0.0.1"}
        second.up()
        assert pids(second) == before

        second.down()
        assert echo.alive(theirs.pid) and not any(map(echo.alive, before.values()))
        stopped = run(["loopkeeper", "local", "status", "--dir", second.dir], second.env, check=False)
        assert stopped.returncode == 1 and "loopkeeper local up --dir" in stopped.stderr
        second.up()
        theirs.send("after the restart")
        theirs.wait_messages(["only there", "after the restart"])
        assert len(theirs.starts) == 1

        harness, last = theirs.pid, pids(second)
        second.kubectl("delete", "crd", f"{SESSIONS}.loopkeeper.dev")
        missing = until(lambda: second.loop("list", check=False).stderr.partition("error: ")[2], "the CRD to go")
        assert "has no loopkeeper CRDs; install the chart" in missing and missing.count("\n") == 1
    assert not any(map(echo.alive, [harness, *last.values()]))
    assert not second.dir.exists() and not second.run_dir.exists()
    assert echo.alive(ours.pid) and len(ours.starts) == 1


@pytest.mark.parametrize(
    ("args", "words"),
    [
        (["up", "--dir", "mine"], "is not empty and holds no embedded cluster"),
        (["down", "--purge", "--dir", "mine"], "holds no embedded cluster"),
        (["up", "--dir", "mine/keep.txt"], "keep.txt: Not a directory"),
        (["up", "--dir", "a:b"], "has a colon"),
        (["up", "--config", "absent.yaml"], "cannot read the config"),
        (["up", "--config", "mine/keep.txt"], "idel: unknown key; did you mean idle?"),
        (["env"], "start one with `loopkeeper local up`"),
    ],
    ids=lambda value: " ".join(value) if isinstance(value, list) else "",
)
def test_a_slip_is_explained_and_changes_nothing(tmp_path, args, words):
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/keep.txt").write_text("idel: {}")
    done = run(["loopkeeper", "local", *args], clean_env(tmp_path / "home"), check=False, cwd=tmp_path)
    assert (done.returncode, done.stderr.count("\n")) == (1, 1) and words in done.stderr
    assert {str(Path(d, n).relative_to(tmp_path)) for d, ds, fs in os.walk(tmp_path) for n in ds + fs} == {
        *("home", "mine", "mine/keep.txt")
    }


def test_the_example_config_means_the_same_however_it_is_saved():
    clean = (ROOT / "examples/config.yaml").read_text()
    config = parse_config(clean)
    assert (config.idle.suspend_after, config.retention.stop_harness_after) == (1800, 5400)
    windows = clean.replace("\n", "  # a comment\r\n")
    for saved in (windows.encode("utf-8-sig"), windows.encode("utf-16"), clean.replace("1h30m", "90m").rstrip()):
        assert parse_config(saved) == config


def test_the_example_resources_mean_the_same_however_they_are_saved(rig):
    def spec(document):
        return json.loads(rig.kubectl("create", "--dry-run=server", "-ojson", "-f-", input=document).stdout)["spec"]

    for name in ("shell", "claude", "message"):
        clean = (ROOT / f"examples/{name}.yaml").read_text()
        typed = clean.replace('"github:octo/repo#15"', "github:octo/repo#15 # mine").replace("\n", "\r\n")
        assert spec(f"\ufeff{typed}") == spec(clean)


def test_cluster_that_runs_elsewhere_is_not_taken_for_a_process_here(tmp_path):
    local = LocalDir(tmp_path / "cluster")
    local.locks.mkdir(parents=True)
    local.save(Choices(str(tmp_path), {}, 2**50))
    with (local.locks / "etcd").open("w") as lock:
        # The holder of this kind of lock is given as -1, like one across NFS. So no `down` here: it sends signals.
        fcntl.fcntl(lock, fcntl.F_OFD_SETLK, struct.pack("hhqqi4x", fcntl.F_WRLCK, os.SEEK_SET, 0, 0, 0))
        done = run(["loopkeeper", "local", "status", "--dir", local.root], clean_env(tmp_path / "home"), check=False)
    assert done.returncode == 1
    assert "in use on another machine or in another container" in done.stderr
