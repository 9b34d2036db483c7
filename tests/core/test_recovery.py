"""What a power cut, a careless hand or an odd harness leaves behind."""

import json
import os
import signal

import pytest

from loopkeeper_agent.delivery.input import id_of
from loopkeeper_api.message import Message
from tests.support import echo
from tests.support.echo import Echo, alive, wait_message
from tests.support.rig import MESSAGES, SESSIONS
from tests.support.waiting import until

RESUMING = echo.harness("--new", "{conversationId}", resumeCommand=[*echo.PROGRAM, "--resume", "{conversationId}"])


def while_the_agent_is_down(rig, damage):
    os.kill(rig.pid("node-agent"), signal.SIGSTOP)
    damage()
    rig.kill("node-agent")


def test_lost_record_is_made_again_with_the_conversation_and_without_a_second_prompt(rig, repo):
    rig.configure(echo.config(harnesses={"echo": RESUMING}))
    emptied, moved, to_kill = items = [Echo(rig, f"{repo}#{n}").start(prompt="the prompt") for n in (1, 2, 3)]
    rig.kubectl("annotate", "wis", moved.name, "loopkeeper.dev/restartedAt=once")
    moved.wait_starts(2)
    for item in items:
        wait_message(rig, item.send("before"), phase="Delivered")

    def damage():
        (emptied.dir / "session.json").write_text("")
        os.kill(emptied.pid, signal.SIGKILL)
        with (emptied.dir / "events.jsonl").open("a") as history, (emptied.dir / "messages.jsonl").open("a") as ledger:
            history.write('{"time": "2026-')
            ledger.write('{"id": "0123')
        (moved.dir / "session.json").unlink()
        (to_kill.dir / "session.json").write_text('{"run": "\0\0\0')
        rig.patch(to_kill.name, state="killed")

    while_the_agent_is_down(rig, damage)
    for item in (emptied, moved):
        item.send("after")
        item.wait_messages(["the prompt", "before", "after"])
        assert until(lambda item=item: item.events("session.recovered"), "the event")
    first, second = (start["argv"] for start in emptied.starts)
    assert second == ["--resume", first[1]]
    assert len(moved.starts) == 2  # neither the lost record nor the old annotation restarted it
    assert "session.recovered" in rig.loop("events", emptied.ref).stdout
    rig.wait_phase(to_kill.name, "Killed")
    assert not alive(to_kill.pid)
    assert (to_kill.dir / "session.damaged").read_text() == '{"run": "\0\0\0'


def test_record_of_a_later_release_is_left_alone_and_its_harness_can_still_be_killed(rig, item):
    pid, file = item.start().pid, item.dir / "session.json"
    later = json.dumps(json.loads(file.read_text()) | {"format": 99})
    while_the_agent_is_down(rig, lambda: file.write_text(later))
    assert "later release" in item.wait_reason("RecordUnreadable")["message"]
    assert alive(pid)
    rig.patch(item.name, state="killed")
    until(lambda: not alive(pid) and not rig.tmux_sessions(), "the harness to go")
    assert file.read_text() == later
    file.unlink()


def test_transcript_that_grew_while_the_agent_was_down_is_trimmed(rig, item):
    script = "until test -e ~/go; do sleep 0.02; done; seq 100000; echo THE END; exec cat"
    harness = {"kind": "command", "command": ["sh", "-c", script]}
    rig.configure({"harnesses": {"sh": harness}, "retention": {"maxTranscriptSize": "128Ki"}})
    rig.apply(item.ref, harness="sh")
    rig.wait_phase(item.name, "Running")

    def grow():
        (item.dir / "home/go").touch()
        until(lambda: "THE END" in item.transcript, "the output")
        assert len(item.transcript) > 500_000

    def size():
        try:
            return len(item.transcript)
        except FileNotFoundError:  # a segment went as it was read
            return 500_000

    while_the_agent_is_down(rig, grow)
    until(lambda: size() <= 128 * 1024, "the trimming")
    assert "THE END" in item.transcript


@pytest.mark.parametrize("limit", ["unlimited", "100"])
def test_harness_that_changes_its_lock_limit_is_still_restarted_and_killed(rig, item, limit):
    script = f"""ulimit -x {limit}; trap '' HUP
        (setsid sleep 600 & echo $! >>~/pids)
        env -i sleep 600 & echo $! $$ >>~/pids
        exec env -i sleep 600"""
    rig.configure({"harnesses": {"sh": {"kind": "command", "command": ["bash", "-c", script]}}})
    rig.apply(item.ref, harness="sh")

    def pids(count):
        file = item.dir / "home/pids"
        return until(lambda: file.exists() and len(found := file.read_text().split()) == count and found, "the pids")

    first = pids(3)
    rig.kubectl("annotate", "wis", item.name, "loopkeeper.dev/restartedAt=now")
    both = pids(6)
    assert not any(alive(int(pid)) for pid in first)
    item.set_state("killed")
    assert not any(alive(int(pid)) for pid in both)


def test_long_line_reaches_a_harness_that_reads_lines_whole_or_fails(rig, repo):
    def reader(setting):
        script = (
            f"stty -echo {setting}; echo ready; while IFS= read -r line; do printf '%s\\n' \"$line\" >>~/lines; done"
        )
        return {"kind": "command", "command": ["sh", "-c", script], "readyPattern": "^ready"}

    rig.configure({"harnesses": {"lines": reader(""), "odd": reader("eof undef")}})
    item, text = Echo(rig, f"{repo}#1"), "<" + "añ日😀." * 2000 + "..>"
    rig.apply(item.ref, harness="lines")
    wait_message(rig, item.send(f"{text}\nshort\n{text}"), phase="Delivered")
    lines = item.dir / "home/lines"
    until(lambda: lines.exists() and lines.read_bytes().count(b"\n") == 3, "three lines")
    assert lines.read_text() == f"\x1b[200~{text}\nshort\n{text}\x1b[201~\n"

    odd = rig.apply(f"{repo}#2", harness="odd")
    assert "4,000 bytes" in wait_message(rig, rig.send(odd, text), phase="Failed", reason="Undeliverable")["message"]
    wait_message(rig, rig.send(odd, "short"), phase="Delivered")


def test_failed_message_that_is_made_again_is_sent_and_a_delivered_one_is_not(rig, item):
    wait_message(rig, done := item.start().send("done"), phase="Delivered")
    rig.patch(item.name, paused=True)
    wait_message(rig, failed := item.send("try again"), nodeName="local")
    item.set_state("retained")
    wait_message(rig, failed, reason="SessionClosed")
    rig.patch(item.name, state="running", paused=False)
    for name, text in ((done, "done"), (failed, "try again")):
        rig.api.delete(MESSAGES, name)
        wait_message(rig, item.send(text, name), phase="Delivered")
    item.wait_messages(["done", "try again"])


def test_session_that_cannot_start_holds_no_slot(rig, repo):
    missing = {"kind": "command", "command": ["no-such-program"]}
    rig.configure(echo.config(harnesses={"missing": missing}, maxSessionsPerNode=1))
    rig.wait_phase(rig.apply(f"{repo}#1", harness="missing"), "Failed")
    Echo(rig, f"{repo}#2").start()


def test_node_that_has_lost_a_session_writes_nothing_on_its_messages(rig, item):
    item.start()
    rig.tmux("select-pane", "-d", "-t", f"={item.tmux}:")
    before = wait_message(rig, name := item.send("hello"), reason="InputOff")["observed"]
    os.kill(rig.pid("operator"), signal.SIGSTOP)
    rig.api.patch(MESSAGES, name, {"status": {"nodeName": "other"}}, "status")
    # A reply amends a message that is no longer in the cache, so the agent fetches it by name.
    entry = {
        "id": id_of(Message.model_validate(rig.message(name))),
        "name": name,
        "end": {"phase": "Delivered"},
        "reply": {"turn": "t1", "text": "late"},
    }
    ledger = item.dir / "messages.jsonl"
    while_the_agent_is_down(rig, lambda: ledger.write_text(json.dumps(entry) + "\n"))

    def settled():
        rig.api.patch(SESSIONS, item.name, {"metadata": {"annotations": {"nudge": os.urandom(4).hex()}}})
        return "reply" not in json.loads(ledger.read_text().splitlines()[-1])

    until(settled, "the agent to be done with the reply")
    assert rig.message(name)["status"]["observed"] == before


def test_failed_announcement_is_in_the_history(rig, item):
    rig.github.fail(404, "POST", "/comments")
    item.start()
    until(lambda: "session.announce_failed" in (item.dir / "events.jsonl").read_text(), "the line")


def test_interrupt_is_one_ctrl_c_for_a_command_harness(rig, item):
    item.start()
    rig.loop("interrupt", item.ref)
    item.send("after")
    item.wait_messages(["\x03\x1b[200~after"])
