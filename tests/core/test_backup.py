"""Restoring resources from a backup, and opening what an earlier release stored."""

import json
import os
import shutil
import signal
from pathlib import Path

import pytest
import yaml

from tests.support import echo
from tests.support.echo import Echo, alive, wait_message
from tests.support.rig import MESSAGES, SESSIONS
from tests.support.waiting import until

FIXTURES = Path(__file__).parents[1] / "fixtures"


@pytest.mark.parametrize("order", [(SESSIONS, MESSAGES), (MESSAGES, SESSIONS)])
def test_restore_adopts_sessions_and_repeats_no_comment_and_no_message(rig, repo, order):
    rig.configure(echo.config())
    running, retained = Echo(rig, f"{repo}#1").start(prompt="first"), Echo(rig, f"{repo}#2").start()
    old = running.send("old")
    wait_message(rig, old, phase="Delivered")
    wait_message(rig, before_close := retained.send("before the close"), phase="Delivered")
    retained.set_state("retained")
    until(lambda: running.status["announced"] and retained.status["announced"], "the announcements")
    rig.patch(running.name, paused=True)
    waiting = [running.send(f"waiting {n}", f"{running.name}-{9 - n}") for n in range(3)]
    wait_message(rig, waiting[-1], reason="Paused")
    sort = {SESSIONS: "--sort-by=.metadata.creationTimestamp", MESSAGES: "--sort-by=.status.sequence"}
    backups = [rig.kubectl("get", kind, sort[kind], "-o", "yaml").stdout for kind in order]
    names = (running.tmux, retained.tmux)

    # The store is lost, so nobody sees a deletion.
    for part in ("operator", "node-agent"):
        os.kill(rig.pid(part), signal.SIGSTOP)
    rig.kubectl("delete", "wis,smsg", "--all")
    for part in ("operator", "node-agent"):
        rig.kill(part)
    rig.wait_ready()
    for backup in backups:
        rig.kubectl("create", "-f", "-", input=backup)

    rig.wait_phase(running.name, "Running")
    rig.wait_phase(retained.name, "Retained")
    rig.patch(running.name, paused=False)
    running.wait_messages(["first", "old", "waiting 0", "waiting 1", "waiting 2"])
    wait_message(rig, old, phase="Delivered")
    wait_message(rig, before_close, reason="SessionClosed")
    until(lambda: running.status["announced"] and retained.status["announced"], "the old comments to be found")
    assert [len(rig.github.comments(repo, number)) for number in (1, 2)] == [1, 1]
    assert (running.tmux, retained.tmux) == names
    assert [(len(s.starts), alive(s.pid)) for s in (running, retained)] == [(1, True)] * 2


@pytest.mark.parametrize("release", sorted(FIXTURES.glob("format-*")), ids=lambda path: path.name)
def test_what_a_release_stored_still_opens(rig, release):
    resuming = echo.harness(resumeCommand=[*echo.PROGRAM, "--resume", "{conversationId}"])
    rig.configure(echo.config(harnesses={"echo": resuming}, nodeSilentAfter="12s"))  # a Lease every 3 s
    item = Echo(rig, "github:octo/stored.js#15", "stored")
    shutil.copytree(release / "sessions", rig.data_dir / "sessions", dirs_exist_ok=True)
    conversation = json.loads((item.dir / "session.json").read_text())["conversations"]["echo"]["id"]
    transcript = item.transcript
    for stored in yaml.safe_load((release / "resources.yaml").read_text())["items"]:
        plural, status = f"{stored['kind'].lower()}s", stored["status"]
        assert rig.api.create(plural, stored)["spec"] == stored["spec"]
        path = rig.api.path(plural, stored["metadata"]["name"], "status") + "?dryRun=All&fieldValidation=Strict"
        rig.api.request("PATCH", path, {"status": status}, "application/merge-patch+json")

    until(lambda: "got 9 characters" in rig.screen("loop-github-octo-stored_js-15"), "the old output")
    rig.patch(item.name, state="running")
    item.send("today")
    item.wait_messages(["today"])  # and neither the prompt nor the stored message again
    assert item.starts[0]["argv"] == ["--resume", conversation]
    assert item.transcript.startswith(transcript)
    assert "session.retained" in rig.loop("events", item.ref).stdout
    item.set_state("killed")
    shutil.rmtree(item.dir)
