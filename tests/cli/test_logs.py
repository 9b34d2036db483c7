"""`kubectl loop logs` and `events`."""

import json
import os
import signal

import psutil
import pytest

from tests.support.fake_model import FakeModel, Say
from tests.support.harness_setup import Coder, use_model
from tests.support.terminal import Terminal
from tests.support.waiting import until


def test_logs_and_events_cover_every_run_and_outlast_the_session_and_its_resource(rig, item):
    first = item.start().pid
    os.kill(first, signal.SIGKILL)
    second = item.wait_starts(2)
    item.send("12345", "greeting")
    item.wait_messages(["12345"])
    item.set_state("killed")
    transcript = [f"hello from {first}", ">", f"hello from {second}", "> got 5 characters", ">"]
    assert rig.loop("logs", item.ref, "--follow").stdout.splitlines() == transcript

    rig.api.delete("workitemsessions", item.name)
    rig.api.delete("events")
    assert rig.loop("logs", item.ref).stdout.splitlines() == transcript
    assert rig.loop("logs", item.ref, "--tail", "2").stdout.splitlines() == transcript[-2:]
    assert f"\x1b[?2004hhello from {first}" in rig.loop("logs", item.ref, "--raw").stdout
    story = [event["event"] for event in json.loads(rig.loop("events", item.ref, "-o", "json").stdout)]
    assert [event for event in story if "announce" not in event] == [
        *("session.spawned", "session.respawned", "message.delivered", "session.killed")
    ]


def test_following_shows_what_is_new_across_a_respawn_and_ends_with_the_session(rig, item):
    first = item.start().pid
    with (
        Terminal(["kubectl", "loop", "logs", "-f", item.ref], rig.env) as logs,
        Terminal(["kubectl", "loop", "events", "-f", item.ref], rig.env) as events,
        Terminal(["kubectl", "loop", "events", "-f"], rig.env, columns=200) as everything,
    ):
        logs.wait_for(f"hello from {first}")
        events.wait_for("session.spawned")
        os.kill(first, signal.SIGKILL)
        logs.wait_for(f"hello from {item.wait_starts(2)}")
        events.wait_for("session.respawned")
        everything.wait_for(f"{item.ref}  session.respawned")
        item.set_state("killed")
        assert logs.wait_exit() == 0
        assert logs.text.count("hello from") == 2
        assert events.text.count("session.spawned") == 1
        events.type("\x03")
        assert events.wait_exit() == 130

    def readers():
        return [p for p in psutil.process_iter(["cmdline"]) if item.dir.name in (p.info["cmdline"] or [])]

    until(lambda: not readers(), "the node's readers to end")


def test_a_long_history_loses_only_its_oldest_messages_and_is_followed_across_that(rig, item):
    item.start()
    until(lambda: "session.announce" in (item.dir / "events.jsonl").read_text(), "the last line of its start")
    line = {"time": "2020-01-01T00:00:00Z", "event": "message.delivered", "level": "info"}
    with (item.dir / "events.jsonl").open("a") as history:
        history.writelines(f"{json.dumps(line | {'message': f'old-{n:04}'})}\n" for n in range(2000))
    rig.kill("node-agent")
    with Terminal(["kubectl", "loop", "events", "--follow", item.ref], rig.env) as terminal:
        terminal.wait_for("old-1999")
        item.send("one", "first-new")
        until(lambda: "old-0000" not in (item.dir / "events.jsonl").read_text(), "the history to be trimmed")
        item.send("two", "second-new")
        terminal.wait_for("second-new")
        assert [terminal.text.count(word) for word in ("old-1999", "first-new", "second-new")] == [1, 1, 1]
    kept = rig.loop("events", item.ref).stdout
    assert "session.spawned" in kept and "old-1001" in kept and "old-1000" not in kept


def test_escapes_in_a_transcript_or_the_history_never_reach_the_terminal(rig, repo, refused):
    script = r"printf 'safe\033]0;title\007\033]52;c;eA==\007\033[31m red \302\233 \342\200\256end\n'; exec sleep 600"
    rig.configure({"harnesses": {"loud": {"kind": "command", "command": ["sh", "-c", script]}}})
    ref = f"{repo}#1"
    name = rig.wait_phase(rig.apply(ref, harness="loud"), "Running")["status"]["tmuxSession"]
    until(lambda: "end" in rig.screen(name), "the output")
    assert until(lambda: rig.loop("logs", ref).stdout, "the transcript") == "safe red \\x9b \\u202eend\n"

    line = {"time": "2030-01-01T00:00:00Z", "event": "session.odd", "message": "\x1b[2Jtwo\nlines"}
    with (rig.session_dir(ref) / "events.jsonl").open("a") as history:
        history.write(f'{{"time": "cut sho\n{json.dumps(line)}\n')
    assert rig.loop("events", ref).stdout.endswith("  \\x1b[2Jtwo\\nlines\n")
    with Terminal(["kubectl", "loop", "logs", "--raw", ref], rig.env) as terminal:
        assert terminal.wait_exit() == 2
    assert "no session for" in refused("logs", f"{repo}#2")


@pytest.mark.parametrize("kind", ["claude", "codex"])
@pytest.mark.long
def test_a_coding_agents_answers_are_readable_whatever_terminals_attached(rig, repo, kind):
    with FakeModel() as model:
        use_model(rig, model)
        coder, expected = Coder(rig, model, kind, f"{repo}#1").start(), []
        for turn, (columns, rows) in enumerate([(100, 24), (130, 70)]):
            lines = [f"turn {turn} says line {number} in 日本語." for number in range(90)]
            model.on(f"question {turn}", Say("\n\n".join(lines)))
            with Terminal(["tmux", "attach", "-t", coder.tmux], rig.env, columns, rows) as terminal:
                terminal.wait_for("detach")
                coder.tell(f"question {turn}")
                terminal.wait_for(lines[-1])
            expected += lines
        coder.set_state("killed")
    shown = [line.strip(" ●•") for line in rig.loop("logs", coder.ref).stdout.splitlines() if "says" in line]
    assert shown == expected
