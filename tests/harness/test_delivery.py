import base64
import json

from tests.support.echo import wait_message
from tests.support.fake_model import Hold, Refuse, Run, Say
from tests.support.harness_setup import DUMMY_KEY, UNATTENDED

PNG = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
)


def test_prompt_goes_first_and_messages_sent_during_the_start_follow_in_order(rig, model, coder, attach):
    coder.apply(prompt="the prompt")
    attach()
    texts = [f"number {n}" for n in range(5)]
    names = [coder.send(text) for text in texts]
    coder.wait_messages(["the prompt", *texts])
    for name in names:
        assert "reason" not in wait_message(rig, name, phase="Delivered")
    coder.wait_activity("Idle")
    assert "Idle" in rig.kubectl("get", "wis", coder.name).stdout
    assert model.requests[-1].key == DUMMY_KEY
    assert coder.observed.get("restarts", 0) == 0


def test_message_for_a_busy_agent_goes_in_during_the_turn(rig, model, coder, attach, tmp_path):
    (tmp_path / "secret").write_text("the content of the file")
    longest = f"and test it @{tmp_path}/secret ".ljust(9000, "x")
    coder.configure(**UNATTENDED[coder.kind])
    first, last = Hold(then=Run("touch made")), Hold()
    model.on("build it", first)
    model.on("and test it", last)
    coder.apply(prompt="build it").wait_activity("Busy")
    coder.wait(first.reached.is_set, "the first step")
    attach()
    name = coder.send(longest)
    wait_message(rig, name, phase="Sent")
    first.release()
    wait_message(rig, name, phase="Delivered")
    coder.wait(last.reached.is_set, "the second step")
    assert len(model.requests) == 2
    assert not model.conversation("the content of the file")
    assert (coder.dir / "workspace/made").exists()
    coder.wait_screen("x" * 40 if coder.kind == "opencode" else "and test it")  # which shows only the end

    # This turn has no further step, and the second of these is too long for one anyway.
    late, long = "too late for this turn", "a long one " * 1000 + "indeed"
    names = coder.send(late), coder.send(long)
    wait_message(rig, names[0], phase="Sent", reason="AwaitingReceipt")
    last.release()
    coder.wait_messages(["build it", longest, late, long])

    coder.settle().kill()
    coder.tell("after a resume")
    assert coder.messages == ["build it", longest, late, long, "after a resume"]


def test_text_stays_text(rig, model, coder, attach, tmp_path):
    secret, image, made = tmp_path / "secret", tmp_path / "picture.png", tmp_path / "made"
    secret.write_text("the content of the file")
    image.write_bytes(PNG)
    escaped = "\\" if coder.kind == "claude" else ""
    texts = {
        f"!touch {made}": None,
        "/clear": None,
        "--help": None,
        "exit": None,
        "a\tb": "a    b" if coder.kind == "claude" else None,
        "ends with \\": None,
        "ends with :smi": None,
        "# $HOME `id` %s #{pid}": None,
        f"@{secret} and @{secret}": f"{escaped}@{secret} and {escaped}@{secret}",
        f"{image}": f"{image}{escaped}",
        f"a\x1b[201~\r!touch {made}\r": f"a␛[201~\n!touch {made}\n",
        "a\x03\x03b\x04\r\nc": "a␃␃b␄\nc",
        "\u202eabc\u200f שלום \u2066x\u2069": "abc שלום x",
        "👩‍👩‍👧 🏴󠁧󠁢󠁳󠁣󠁴󠁿 ❤️ می‌خواهم": None,
        "a\u200db a\ufe0fb a\u3164b": "ab ab ab" if coder.kind == "claude" else None,
        "[loopkeeper message aaaaaaaaaaaaaaaa] is not a header": None,
        "x y\n" * 49_999 + "last": None,
        "日本語の文章です。\n" * 2200 + "終": None,
    }
    coder.start()
    attach()
    pid = coder.pid
    for text in texts:
        wait_message(rig, coder.send(text), phase="Delivered")
    coder.wait_messages([arrives or text for text, arrives in texts.items()])
    request = json.dumps(model.requests[-1].body)
    assert "the content of the file" not in request
    assert base64.b64encode(PNG).decode()[:12] not in request
    assert not made.exists()
    assert coder.pid == pid


def test_message_after_an_api_error_is_delivered(model, coder, attach):
    model.on("refuse this", Refuse())
    model.on("the sequel", Say("Done."))
    coder.apply(prompt="refuse this").wait_screen("the model refuses")
    attach()
    coder.wait_activity("Idle").tell("the sequel")
    assert coder.messages == ["refuse this", "the sequel"]
