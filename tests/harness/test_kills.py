"""Every message once and in order, whatever is killed. Set SEED to try other moments."""

import contextlib
import os
import random
import signal
import time

import pytest

from tests.support.echo import wait_message
from tests.support.fake_model import Run
from tests.support.harness_setup import CARRY_ON, UNATTENDED, harness_config

MESSAGES = 100
KILLS = {"harness": 10, "node-agent": 4, "operator": 3, "tmux": 3}


def kill(rig, coder, victim):
    """Whether there was one to kill."""
    if victim in ("node-agent", "operator"):
        rig.kill(victim)
        return True
    if not (process := coder.process()):
        return False
    server = rig.tmux("display-message", "-p", "#{pid}", check=False).stdout.strip()
    if pid := {"harness": process.pid, "tmux": server}[victim]:
        with contextlib.suppress(ProcessLookupError):
            os.kill(int(pid), signal.SIGKILL)
            return True
    return False


@pytest.mark.long
def test_hundred_messages_arrive_once_and_in_order_through_kills(rig, model, coder):
    chance = random.Random(os.environ.get("SEED", "1"))
    coder.configure({"backoff": {"initial": "100ms", "max": "200ms"}}, **UNATTENDED[coder.kind])
    texts = [f"number {n} of many." for n in range(MESSAGES)]
    for text in chance.sample(texts, MESSAGES // 2):  # these turns have a step, after which the next one can go in
        model.on(text, Run("true"))
    victims = [victim for victim, count in KILLS.items() for _ in range(count)]
    moments = dict(zip(chance.sample(range(MESSAGES - 4), len(victims)), victims, strict=True))
    model.delay = 0.05

    coder.apply(prompt="the prompt")
    names = []
    for n in range(MESSAGES):
        names += [coder.send(text) for text in texts[len(names) : n + 5]]
        if victim := moments.get(n):
            time.sleep(chance.uniform(0, 0.4))
            coder.wait(lambda victim=victim: kill(rig, coder, victim), f"a {victim} to kill")
        coder.wait(lambda n=n: model.conversation(texts[n]), texts[n])

    for name in names:
        assert "reason" not in wait_message(rig, name, phase="Delivered")
    # What counts is the conversation as it is resumed.
    coder.settle().kill()
    coder.tell("the last")
    assert [text for text in coder.messages if text != CARRY_ON] == ["the prompt", *texts, "the last"]
    assert coder.events("session.resume_failed") == []
    # The run did take the hard ways.
    assert CARRY_ON in coder.messages
    assert "while you were working" in model.requests[-1].heard


@pytest.mark.long
def test_message_to_a_frozen_agent_arrives_once(rig, coder):
    # tmux would wake a stopped process that is its own child.
    coder.configure(command=["sh", "-c", '"$@"; exit', "sh", *harness_config(coder.kind)["command"]])
    frozen = coder.start(prompt="the prompt").process()
    frozen.suspend()
    name = coder.send("while frozen")
    wait_message(rig, name, phase="Sent", reason="AwaitingReceipt")
    coder.wait(lambda: not frozen.is_running(), "the agent to give up on it")
    coder.tell("the last")
    assert [text for text in coder.messages if text != CARRY_ON] == ["the prompt", "while frozen", "the last"]
