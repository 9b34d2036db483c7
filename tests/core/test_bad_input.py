import json
import shutil

import pytest

from tests.support import echo
from tests.support.rig import MESSAGES, ApiError
from tests.support.waiting import until


def apply(rig, **spec):
    body = {"apiVersion": "loopkeeper.dev/v1alpha1", "kind": "WorkItemSession", "metadata": {"name": "bad"}}
    return rig.kubectl("apply", "-f", "-", input=json.dumps(body | {"spec": spec}), check=False)


@pytest.mark.parametrize(
    ("spec", "said"),
    [
        ({"workItem": "octo/repo"}, "not a work item; write github:OWNER/REPO#NUMBER"),
        ({"workItem": "o/r#1", "state": "stopped"}, 'supported values: "running"'),
        ({"workItem": "o/r#1", "restartPolicy": "Never"}, 'supported values: "Always", "OnFailure", "OnMessage"'),
        ({"workItem": "o/r#1", "linkedItems": ["#2"]}, "spec.linkedItems[0]"),
        ({"workItem": "o/r#1", "prompt": "x" * 200_001}, "spec.prompt: Too long"),
        ({}, "spec.workItem: Required value"),
    ],
)
def test_api_server_refuses_a_bad_spec_and_says_what_to_write(shared_rig, spec, said):
    refused = apply(shared_rig, **spec)
    assert refused.returncode == 1
    assert said in refused.stderr


def test_what_is_fixed_cannot_be_changed_or_removed(rig, item):
    item.start(harness="echo", prompt="first")
    for change in (
        {"workItem": "o/r#2"},
        {"harness": None},
        {"prompt": "other"},
        {"runner": "process"},
        {"nodeName": "x"},
    ):
        with pytest.raises(ApiError, match=r"cannot be changed|is fixed once"):
            rig.patch(item.name, **change)
    with pytest.raises(ApiError, match="cannot be changed"):
        rig.api.patch(MESSAGES, item.send("one"), {"spec": {"text": "two"}})
    until(lambda: item.status["announced"], "the announcement")
    for status in ({"announced": False}, {"announced": None}, None):
        with pytest.raises(ApiError, match="never goes back"):
            rig.api.patch("workitemsessions", item.name, {"status": status}, "status")


def test_unknown_harness_names_the_known_ones_and_can_be_corrected(rig, item):
    rig.apply(item.ref, harness="cluade")
    message = item.wait_reason("UnknownHarness")["message"]
    assert message == 'no harness "cluade" in the config; known: claude, codex, echo, opencode, shell'
    assert item.status["phase"] == "Failed"
    item.start(harness="echo")


def test_missing_program_is_reported_and_starts_once_it_is_there(rig, item, tmp_path):
    program = tmp_path / "my agent"
    rig.configure({"harnesses": {"mine": {"kind": "command", "command": [str(program)]}}})
    rig.apply(item.ref, harness="mine")
    message = item.wait_reason("HarnessNotInstalled")["message"]
    assert f'no program "{program}"' in message
    assert "harnesses.mine.command" in message
    shutil.copy("/bin/sh", program)
    rig.wait_phase(item.name, "Running")


def test_bad_config_is_refused_by_key_and_the_last_good_one_stays(rig, item):
    rig.config_file.write_text("maxSessionPerNode: 0\n")
    for part in ("operator", "node-agent"):
        [refusal] = until(lambda p=part: [x for x in rig.log(p) if x.get("event") == "config.refused"], "a refusal")
        assert refusal["error"] == "maxSessionPerNode: unknown key; did you mean maxSessionsPerNode?"
    assert item.start().status["harness"] == "echo"


def test_changed_default_harness_leaves_a_started_session_alone(rig, item):
    item.start()
    rig.configure(echo.config() | {"defaultHarness": "shell"})
    rig.kubectl("annotate", "wis", item.name, "loopkeeper.dev/restartedAt=1")
    item.wait_starts(2)


def test_damaged_record_is_reported_and_not_overwritten(rig, item):
    item.dir.mkdir(parents=True)
    (item.dir / "session.json").write_text('{"format": 2}')
    rig.apply(item.ref)
    assert "later release" in item.wait_reason("RecordUnreadable")["message"]
    assert (item.dir / "session.json").read_text() == '{"format": 2}'
    (item.dir / "session.json").unlink()
    item.wait_starts(1)
