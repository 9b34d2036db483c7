from tests.support.echo import alive, wait_message
from tests.support.waiting import until

# Each run notes its text, and then does as the text says.
SCRIPT = 'text=$(cat); echo "$0 $1: $text"; echo "$text" >>~/texts; echo $$ >~/pid; eval "$text"'
CONFIG = {
    "runner": "process",
    "defaultHarness": "script",
    "harnesses": {
        "script": {
            "kind": "command",
            "command": ["sh", "-c", SCRIPT, "new", "{conversationId}"],
            "resumeCommand": ["sh", "-c", SCRIPT, "resumed", "{conversationId}"],
        }
    },
}


def test_each_message_is_one_run_in_order_with_its_exit_status(rig, item):
    rig.configure(CONFIG)
    rig.apply(item.ref, prompt="test ! -t 0")
    bad, good = item.send("exit 7"), item.send("true")
    wait_message(rig, good, phase="Delivered", exitCode=0)
    wait_message(rig, bad, phase="Failed", reason="RunFailed", exitCode=7)
    until(lambda: ": true" in item.transcript, "the output")
    first, *later = item.transcript.split("\n\n")[:3]
    conversation = first.split()[1]
    assert [first, *later] == [
        f"new {conversation} test ! -t 0",
        f"resumed {conversation} exit 7",
        f"resumed {conversation} true",
    ]
    status = rig.wait_phase(item.name, "Running")["status"]
    assert not {"tmuxSession", "agentPod"} & status.keys()
    assert (status["announced"], rig.tmux_sessions()) == (False, [])


def test_run_outlives_the_agent_and_the_host_helper_but_not_a_kill(rig, item):
    rig.configure(CONFIG)
    rig.apply(item.ref)
    wait = "until test -e ~/go; do sleep 0.05; done"
    slow, endless = item.send(wait), item.send("sleep 600")
    wait_message(rig, slow, phase="Sent")
    rig.kill("node-agent")
    rig.kill("session-host")
    rig.wait_ready()
    (item.dir / "home/go").touch()
    wait_message(rig, slow, phase="Delivered", exitCode=0)
    until(lambda: (item.dir / "home/texts").read_text() == f"{wait}\nsleep 600\n", "the second run")
    until(lambda: item.status["observed"].get("activity") == "Busy", "the activity")
    pid = int(until((item.dir / "home/pid").read_text, "its pid"))
    item.set_state("killed")
    assert not alive(pid)
    wait_message(rig, endless, phase="Delivered", reason="Unconfirmed")


def test_each_run_is_a_turn_and_closing_ends_it_before_its_next_command(rig, item):
    rig.configure(CONFIG)
    rig.apply(item.ref, prompt="exit 7")
    until(lambda: item.status.get("stage") == "NeedsYou", lambda: f"the failure: {item.status}")
    assert "status 7" in item.status["note"]
    wait_message(rig, item.send("true"), phase="Delivered")
    until(lambda: item.status["observed"]["lastTurn"]["outcome"] == "Answered", "the turn")
    item.send("sleep 600 & echo $! >~/sleeper; wait; touch ~/pushed")
    sleeper = item.dir / "home/sleeper"
    pid = int(until(lambda: sleeper.exists() and sleeper.read_text(), "the command"))
    item.set_state("retained")
    assert item.status["observed"]["lastTurn"]["outcome"] == "Interrupted"
    assert not alive(pid)
    assert not (item.dir / "home/pushed").exists()


def test_budget_for_a_harness_that_reports_no_usage_is_refused_by_name(rig, item):
    rig.configure(CONFIG)
    rig.apply(item.ref, prompt="true", budget=5)
    until(lambda: item.status.get("stage") == "NeedsYou", lambda: f"the refusal: {item.status}")
    assert "harness script does not report" in item.status["note"]
    assert not (item.dir / "home/texts").exists()
    rig.patch(item.name, budget=None)
    until((item.dir / "home/texts").exists, "the run")
