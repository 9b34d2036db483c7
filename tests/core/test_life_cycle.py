import os
import signal

import pytest

from tests.support import echo
from tests.support.echo import Echo, alive
from tests.support.terminal import Terminal
from tests.support.waiting import until

pytestmark = pytest.mark.usefixtures("alone_or_with_a_person")


def sh(script):
    return {"harnesses": {"sh": {"kind": "command", "command": ["sh", "-c", script]}}, "defaultHarness": "sh"}


def test_applied_session_is_listed_and_takes_typing(rig):
    manifest = """
apiVersion: loopkeeper.dev/v1alpha1
kind: WorkItemSession
metadata: {name: octo-repo-15}
spec:
  workItem: github:octo/repo#15
  state: Running
"""
    rig.kubectl("apply", "-f", "-", input=manifest)
    rig.kubectl("wait", "--for=condition=Ready", "--timeout=60s", "wis/octo-repo-15")
    header, row = rig.kubectl("get", "workitemsessions", "-o", "wide").stdout.splitlines()
    assert header.split()[:8] == ["NAME", "WORK", "ITEM", "STATE", "PHASE", "ACTIVITY", "ANNOUNCED", "RESTARTS"]
    assert {"github:octo/repo#15", "Running", "local", "shell", "loop-github-octo-repo-15"} <= set(row.split())
    assert "octo-repo-15" in rig.kubectl("get", "wis", "--field-selector", "status.phase=Running").stdout
    with Terminal(["tmux", "attach"], rig.env) as terminal:  # bare: the agent's own session is not in the way
        terminal.wait_for("github:octo/repo#15  running")
        assert "detach: Ctrl-b d" in terminal.text
        terminal.type("echo telemetry=$GH_TELEMETRY\r")
        terminal.wait_for("telemetry=false")
        terminal.type("echo $((6 * 7)) $LOOPKEEPER_WORK_ITEM; seq 1000 1200\r")
        terminal.wait_for("1200")
        terminal.type("\x1b[<64;10;10M" * 60)  # the wheel
        terminal.wait_for("42 github:octo/repo#15")


def test_killed_harness_comes_back_with_its_scrollback(rig, item):
    first = item.start().pid
    os.kill(first, signal.SIGKILL)
    second = item.wait_starts(2)
    assert rig.pane_pid(item.tmux) == second  # no shell in between
    until(lambda: f"hello from {second}" in rig.screen(item.tmux), "the new output")
    assert f"hello from {first}" in rig.screen(item.tmux)
    until(lambda: item.status["observed"]["restarts"] == 1, "the restart to be counted")
    assert item.status["observed"]["lastExit"]["signal"] == 9
    assert until(lambda: item.events("session.respawned"), "the event") == ["started again after exit status 137"]
    assert item.wait_reason("CannotResume", "Resumed")["status"] == "False"


def test_harness_that_exits_at_once_backs_off_with_its_output_readable(rig, item):
    rig.configure(sh("echo FATAL not logged in; exit 3") | {"backoff": {"initial": "1h", "max": "1h"}})
    rig.apply(item.ref)
    observed = rig.wait_phase(item.name, "Backoff")["status"]["observed"]
    assert (observed["lastExit"]["code"], observed["restarts"], observed["pane"]) == (3, 1, "Dead")
    assert rig.screen(item.tmux).count("FATAL not logged in") == 2
    assert item.transcript.count("FATAL not logged in") == 2

    rig.kill("node-agent")
    rig.wait_ready()
    item.rig.patch(item.name, paused=True)  # a new generation shows that the new agent has had its say
    until(lambda: item.status["observed"]["generation"] == 2, "the new agent's report")
    assert item.status["observed"] == observed | {"generation": 2}


@pytest.mark.parametrize(
    ("policy", "code", "phase"),
    [
        ("OnFailure", 0, "Suspended"),
        ("OnFailure", 1, "Running"),
        ("OnMessage", 1, "Suspended"),
        ("Always", 0, "Running"),
    ],
)
def test_restart_policy_decides_and_a_message_always_wakes(rig, item, policy, code, phase):
    item.start(restartPolicy=policy).send(f"exit {code}")
    until(lambda: item.status["observed"].get("lastExit", {}).get("code") == code, "the exit")
    rig.wait_phase(item.name, phase)
    if phase == "Suspended":
        assert len(item.starts) == 1
    item.send("hello")
    item.wait_messages([f"exit {code}", "hello"])
    assert len(item.starts) == 2


def test_writable_attach_wakes_but_watching_and_a_new_tmux_server_do_not(rig, item):
    first = item.start(restartPolicy="OnMessage").pid
    item.send("exit 0")
    rig.wait_phase(item.name, "Suspended")
    rig.tmux("kill-server")
    until(lambda: "(from the transcript)" in rig.screen(item.tmux), "the session to be restored")
    with Terminal(["tmux", "attach", "-r", "-t", item.tmux], rig.env, rows=60) as watcher:
        watcher.wait_for("suspended (read-only)")
        item.set_state("Running")
        assert (item.status["phase"], len(item.starts)) == ("Suspended", 1)
    assert f"hello from {first}" in rig.screen(item.tmux)
    with Terminal(["tmux", "attach", "-t", item.tmux], rig.env) as terminal:
        terminal.wait_for(f"hello from {item.wait_starts(2)}")


def test_retained_session_stays_attachable_and_is_never_respawned(rig, item):
    pid = item.start().pid
    item.set_state("retained")
    assert item.status["phase"] == "Retained"
    assert alive(pid)
    assert until(lambda: item.events("session.retained"), "it") == [f"kept for reading: tmux attach -t {item.tmux}"]
    os.kill(pid, signal.SIGKILL)
    until(lambda: item.status["observed"]["pane"] == "Dead", "the pane to be dead")
    with Terminal(["tmux", "attach", "-t", item.tmux], rig.env, rows=60) as terminal:
        terminal.wait_for("retained")
        terminal.wait_for("Pane is dead")
    assert f"hello from {pid}" in rig.screen(item.tmux)
    assert (len(item.starts), item.status["phase"], item.status["agentPod"]) == (1, "Retained", "local")
    item.set_state("running")
    item.wait_starts(2)


def test_kill_and_delete_leave_nothing_of_a_harness_that_ignores_signals(rig, repo):
    rig.configure(echo.config("--stubborn"))
    killed, deleted = Echo(rig, f"{repo}#1").start(), Echo(rig, f"{repo}#2").start()
    pids = [s.starts[0][key] for s in (killed, deleted) for key in ("pid", "orphan")]
    assert all(map(alive, pids))
    rig.kubectl("delete", "wis", deleted.name)
    killed.set_state("killed")
    assert not any(map(alive, pids[:2]))
    assert "agentPod" not in killed.status
    until(lambda: not rig.tmux_sessions(), "both sessions to go")
    assert not any(map(alive, pids))
    assert f"hello from {pids[2]}" in deleted.transcript


def test_harness_that_ignores_sigterm_is_hung_up_on_before_it_is_killed(rig, item):
    rig.configure(sh("trap '' TERM; trap 'echo goodbye; exit' HUP; echo ready; while :; do sleep 0.05; done"))
    rig.apply(item.ref)
    until(lambda: "ready" in item.transcript, "the traps")
    item.set_state("killed")
    assert "goodbye" in item.transcript


def test_dead_tmux_server_brings_back_running_and_retained_sessions(rig, repo):
    rig.configure(echo.config())
    running, retained = Echo(rig, f"{repo}#1").start(restartPolicy="OnMessage"), Echo(rig, f"{repo}#2").start()
    retained.set_state("retained")
    before = {session: session.pid for session in (running, retained)}
    until(lambda: all("hello" in session.transcript for session in before), "the transcripts")
    os.kill(int(rig.tmux("display-message", "-p", "#{pid}").stdout), signal.SIGKILL)
    running.wait_starts(2)
    for session, pid in before.items():
        until(lambda s=session, pid=pid: f"hello from {pid}" in rig.screen(s.tmux), "the earlier output")
    until(lambda: retained.status["observed"]["pane"] == "Dead", "the retained pane")
    assert len(retained.starts) == 1
    assert running.transcript.count(f"hello from {before[running]}") == 1


def test_restart_annotation_restarts_once_and_resumes(rig, item):
    resuming = echo.harness("--new", "{conversationId}", resumeCommand=[*echo.PROGRAM, "--resume", "{conversationId}"])
    rig.configure(echo.config(harnesses={"echo": resuming}))
    first = item.start().pid
    rig.kubectl("annotate", "wis", item.name, "loopkeeper.dev/restartedAt=now")
    item.wait_starts(2)
    item.send("after")
    item.wait_messages(["after"])
    new, resumed = (start["argv"] for start in item.starts)
    assert not alive(first)
    assert (new[0], resumed) == ("--new", ["--resume", new[1]])


def test_killing_our_own_parts_leaves_harnesses_alone_and_writes_nothing(rig, item):
    pid = item.start().pid
    until(lambda: item.status["announced"], "the announcement")
    other = Echo(rig, item.ref + "0")
    before = rig.session(item.name)
    for part in ("node-agent", "operator"):
        rig.kill(part)
    rig.wait_ready()
    other.start()  # both have been through all that they had by now
    assert rig.session(item.name) == before
    rig.kill("session-host")
    item.send("still there")
    item.wait_messages(["still there"])
    assert [start["pid"] for start in item.starts] == [pid]


def test_session_that_a_person_renames_splits_or_kills_is_put_right(rig, item):
    pid, name = item.start().pid, item.tmux
    rig.tmux("rename-session", "-t", f"={name}", "mine")
    until(lambda: rig.tmux_sessions() == [name], "the name to come back")
    assert rig.pane_pid(name) == pid
    harness_pane = rig.tmux("display-message", "-p", "-t", f"={name}:", "#{pane_id}").stdout.strip()
    rig.tmux("split-window", "-t", f"={name}:", "cat")
    item.send("to the harness, not the active pane")
    item.wait_messages(["to the harness, not the active pane"])
    rig.tmux("kill-pane", "-t", harness_pane)
    item.wait_starts(2)
    rig.tmux("kill-session", "-t", f"={name}")
    item.wait_starts(3)


def test_without_remain_on_exit_a_harness_still_comes_back(rig, item):
    rig.configure(echo.config(tmux={"remainOnExit": False}))
    os.kill(item.start().pid, signal.SIGKILL)
    assert rig.pane_pid(item.tmux) in (item.wait_starts(2), None)
    until(lambda: rig.pane_pid(item.tmux) == item.pid, "the new pane")


def test_harness_has_its_credentials_and_none_of_ours(rig, item):
    rig.set_credentials(MY_KEY="first\r\n")
    env = item.start().starts[0]["env"]
    assert (env["MY_KEY"], env["HOME"]) == ("first", str(item.dir / "home"))
    assert not {"KUBECONFIG", "TMUX", "TMUX_PANE"} & env.keys()
    assert not {rig.github.token, rig.webhook_secret, str(rig.run_dir)} & set(env.values())
    assert os.path.isdir(env["TMUX_TMPDIR"])
    rig.set_credentials(MY_KEY="second $(false)")
    os.kill(item.pid, signal.SIGKILL)
    item.wait_starts(2)
    assert item.starts[1]["env"]["MY_KEY"] == "second $(false)"


def test_watcher_does_not_resize_and_nobody_leaks_their_environment(rig, item):
    item.start()
    with Terminal(["tmux", "attach", "-r", "-t", item.tmux], rig.env, columns=100, rows=8) as watcher:
        watcher.wait_for("read-only")
        size = rig.tmux("display-message", "-p", "-t", f"={item.tmux}:", "#{window_width}x#{window_height}").stdout
        assert size == "160x48\n"
    with Terminal(["tmux", "attach", "-t", item.tmux], rig.env | {"SSH_AUTH_SOCK": "/mine"}) as terminal:
        terminal.wait_for("running")
        os.kill(item.pid, signal.SIGKILL)
        item.wait_starts(2)
    assert "SSH_AUTH_SOCK" not in item.starts[1]["env"]


def test_transcript_is_bounded_and_keeps_the_newest_output(rig, item):
    rig.configure(sh("seq 200000; echo THE END; exec cat") | {"retention": {"maxTranscriptSize": "128Ki"}})
    rig.apply(item.ref)
    rig.wait_phase(item.name, "Running")
    until(lambda: "THE END" in rig.screen(item.tmux)[-500:], "the output")
    item.set_state("killed")
    *numbers, end = item.transcript.splitlines()[1:]
    assert 64 * 1024 < len(item.transcript) <= 128 * 1024
    assert (numbers, end) == ([str(n) for n in range(int(numbers[0]), 200001)], "THE END")


def test_retained_harness_is_stopped_when_its_time_is_up_and_stays_readable(rig, item):
    pid = item.start().pid
    item.set_state("retained")
    assert alive(pid)
    rig.configure(echo.config(retention={"stopHarnessAfter": "1s"}))
    until(lambda: item.status["observed"]["pane"] == "Dead", "the harness to be stopped")
    assert not alive(pid)
    assert f"hello from {pid}" in rig.screen(item.tmux)
