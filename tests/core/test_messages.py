import os
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support import echo
from tests.support.echo import Echo, wait_message
from tests.support.rig import MESSAGES
from tests.support.terminal import Terminal
from tests.support.waiting import until

pytestmark = pytest.mark.usefixtures("alone_or_with_a_person")


def test_prompt_goes_first_and_messages_wait_for_the_ready_pattern(rig, item, tmp_path):
    rig.configure(echo.config("--gate", tmp_path / "gate"))
    early = item.send("early")
    wait_message(rig, early, phase="Pending", reason="NoSession")
    rig.apply(item.ref, prompt="the prompt")
    wait_message(rig, early, phase="Pending", reason="NotReady")
    (tmp_path / "gate").touch()
    item.wait_messages(["the prompt", "early"])
    wait_message(rig, early, phase="Delivered", sequence=1, nodeName="local")
    until(lambda: item.status.get("lastSequence") == 1, "lastSequence")
    until(lambda: early in item.events("message.delivered"), "the event")
    assert "the prompt" not in str([line for line in rig.log("node-agent") if line.get("message") != "the prompt"])


def test_messages_made_while_the_operator_is_down_keep_the_order_of_acceptance(rig, item):
    item.start()
    os.kill(rig.pid("operator"), signal.SIGSTOP)
    texts = [f"number {n}" for n in range(30)]
    for n, text in enumerate(texts):
        item.send(text, name=f"{item.name}-{99 - n}")  # names list in the opposite order
    rig.kill("operator")
    item.wait_messages(texts)


def test_concurrent_messages_reach_the_right_session_once_through_kills(rig, repo):
    rig.configure(echo.config())
    items = [Echo(rig, f"{repo}#{n}").start() for n in (1, 15)]

    def send_all(item):
        for n in range(60):
            item.send(f"{item.ref} {n}")
            if n in (15, 45):
                until(lambda n=n: len(item.messages) > n - 10, "deliveries")
                rig.kill("node-agent" if item is items[0] else "operator")

    with ThreadPoolExecutor() as pool:
        list(pool.map(send_all, items))
    for item in items:
        item.wait_messages([f"{item.ref} {n}" for n in range(60)])


def test_text_stays_text_also_in_copy_mode_and_while_watched(rig, item):
    item.start()
    texts = {
        "a\x1b[201~b\x03\r\nc\rd\x00": "a␛[201~b␃\nc\nd␀",
        '#{pid} #(false) $HOME ; kill-server \\ " %s ~': None,
        "-- 👩‍👩‍👧 \u202eabc\t": "-- 👩‍👩‍👧 abc\t",
        "日本語" * 66_666: None,
    }
    with Terminal(["tmux", "attach", "-r", "-t", item.tmux], rig.env) as watcher:
        watcher.wait_for("read-only")
        rig.tmux("copy-mode", "-t", f"={item.tmux}:")
        for text in texts:
            item.send(text)
        item.wait_messages([cleaned or text for text, cleaned in texts.items()])
    assert rig.tmux("display-message", "-p", "-t", f"={item.tmux}:", "#{pane_in_mode}").stdout == "1\n"
    assert rig.tmux("list-buffers").stdout == ""


def test_held_messages_say_why_and_none_is_dropped(rig, item):
    item.start(paused=True)
    first, second = item.send("one"), item.send("two")
    wait_message(rig, second, phase="Pending", reason="Paused")
    rig.tmux("select-pane", "-d", "-t", f"={item.tmux}:")
    rig.patch(item.name, paused=False)
    wait_message(rig, first, reason="InputOff")
    assert item.messages == []
    rig.tmux("select-pane", "-e", "-t", f"={item.tmux}:")
    item.wait_messages(["one", "two"])


def test_messages_that_cannot_be_delivered_fail_with_the_reason(rig, item, repo):
    rig.configure(echo.config(messages={"waitForSession": "1s"}))
    nowhere = rig.send("no/such session", "hello")
    shell = rig.apply(f"{repo}#2", harness="shell")
    wait_message(rig, rig.send(shell, "rm -r ."), phase="Failed", reason="TakesNoMessages")
    held = item.start(paused=True).send("held")
    wait_message(rig, held, nodeName="local")
    item.set_state("retained")
    for name in (held, item.send("late")):
        wait_message(rig, name, phase="Failed", reason="SessionClosed")
    wait_message(rig, nowhere, phase="Failed", reason="SessionNotFound")
    rig.patch(item.name, state="running", paused=False)
    item.send("reopened")
    item.wait_messages(["reopened"])


def test_death_around_a_paste_makes_the_delivery_unconfirmed(rig, item):
    wait_message(rig, item.start().send("exit 1"), phase="Delivered", reason="Unconfirmed")
    item.send("next")
    item.wait_messages(["exit 1", "next"])


def test_doubt_that_an_agent_did_not_get_to_report_is_reported_by_the_next(rig, item):
    name = item.start().send("exit 1")
    wait_message(rig, name, reason="Unconfirmed")
    os.kill(rig.pid("node-agent"), signal.SIGSTOP)
    rig.api.patch(MESSAGES, name, {"status": {"observed": {"reason": None, "message": None}}}, "status")
    until(lambda: "reason" not in rig.message(name)["status"], "the doubt to be gone")
    rig.kill("node-agent")
    wait_message(rig, name, reason="Unconfirmed")


def test_finished_messages_are_pruned_and_go_with_their_session(rig, item):
    done = item.start().send("done")
    wait_message(rig, done, phase="Delivered")
    rig.configure(echo.config(messages={"pruneAfter": "1s"}))
    until(lambda: not rig.message(done), "the pruning")
    rig.configure(echo.config())
    wait_message(rig, kept := item.send("kept"), phase="Delivered", sequence=2)
    rig.patch(item.name, paused=True)
    wait_message(rig, waiting := item.send("waiting"), reason="Paused")
    rig.kubectl("delete", "wis", item.name)
    until(lambda: not rig.message(kept), "it to go with its session")
    wait_message(rig, waiting, phase="Failed", reason="SessionDeleted")


def test_messages_from_github_past_the_hourly_cap_wait_in_order(rig, item):
    rig.configure(echo.config(github={"maxMessagesPerHour": 2}))
    item.start()
    for n in range(3):
        metadata = {"name": f"{item.name}-{n}", "labels": {"loopkeeper.dev/source": "github"}}
        rig.api.create(MESSAGES, {"metadata": metadata, "spec": {"session": item.name, "text": str(n)}})
    wait_message(rig, item.send("3"), reason="RateLimited")
    item.wait_messages(["0", "1"])
    rig.configure(echo.config())
    item.wait_messages(["0", "1", "2", "3"])
