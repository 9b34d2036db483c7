"""A session's stage and note, from its status alone."""

from datetime import UTC, datetime, timedelta

import pytest

from loopkeeper_api import labels
from loopkeeper_api.message import Message
from loopkeeper_api.meta import Condition
from loopkeeper_api.session import Session
from loopkeeper_operator.scheduling.nodes import Health
from loopkeeper_operator.sessions import phases, stage

NOW = datetime(2027, 1, 15, 8, tzinfo=UTC)
PLACED = Condition.of("Scheduled", True, "Placed")
PULL = {"ref": "github:octo/repo#16", "checks": "Failing"}
IDLE, BUSY = {"pane": "Live", "activity": "Idle"}, {"pane": "Live", "activity": "Busy"}
LOOPING = {"pane": "Dead", "retryAt": NOW, "restarts": 2, "lastExit": {"code": 3}}


def failed(reason, **more):
    return {"lastTurn": {"outcome": "Failed", "reason": reason, "summary": "the cause; the way out", **more}}


def cause(reason):
    return {"reason": reason, "message": "the cause; the way out"}


def message(status):
    return Message.model_validate({"metadata": {"name": "m"}, "spec": {"session": "s", "text": "hi"}, "status": status})


def standing(seen, *, state="running", scheduled=PLACED, health=Health.READY, messages=(), after=0, **status):
    if scheduled is PLACED:
        status |= {"nodeName": "a", "claim": 1, "observed": {"nodeName": "a", "claim": 1, **seen}}
    body = {"metadata": {"name": "s"}, "spec": {"workItem": "octo/repo#15", "state": state}, "status": status}
    session = Session.model_validate(body)
    phase, ready = phases.phase_and_ready(session, scheduled, health)
    derived = session.status.model_copy(update={"phase": phase, "conditions": phases.stamped([ready], session, NOW)})
    return stage.standing(session.model_copy(update={"status": derived}), messages, NOW + timedelta(seconds=after))


@pytest.mark.parametrize(
    ("seen", "expected", "reason", "note"),
    [
        (BUSY, "Working", "Busy", "Working"),
        (IDLE, "Idle", "Idle", "Waits for a message"),
        ({"pane": "Dead", "suspended": True}, "Idle", "Idle", "Waits for a message"),
        ({"pane": "Absent", "waiting": cause("CheckingOut")}, "Working", "CheckingOut", "The cause"),
        ({"pane": "Dead", "waiting": cause("NodeFull")}, "Queued", "NodeFull", "The cause"),
        ({"pane": "Absent", "problem": cause("ForkRefused")}, "NeedsYou", "ForkRefused", "The cause; the way out"),
        (LOOPING, "NeedsYou", "CrashLoop", "with status 3"),
        (LOOPING | {"restarts": 1}, "Working", "Starting", "Starting"),
        ({"pane": "Live", "activity": "NeedsInput"}, "NeedsYou", "Dialog", "attach"),
        (
            BUSY | {"question": {"id": "q1", "kind": "Choice", "text": "Which one?\nMore"}},
            "NeedsYou",
            "Question",
            "Asks: Which one?",
        ),
        (IDLE | {"lastTurn": {"outcome": "Answered", "asks": True}}, "NeedsYou", "AskedInWords", "a question"),
        (BUSY | {"lastTurn": {"outcome": "Answered", "asks": True}}, "Working", "Busy", "Working"),
        (IDLE | {"lastTurn": {"outcome": "Interrupted"}}, "Idle", "Interrupted", "interrupted"),
        (IDLE | failed("ContextFull", needsPerson=True), "NeedsYou", "ContextFull", "The cause; the way out"),
        (BUSY | failed("ContextFull", needsPerson=True), "Working", "Busy", "Working"),
        (BUSY | failed("Stalled", needsPerson=True), "NeedsYou", "Stalled", "The cause"),
        (IDLE | failed("TurnFailed"), "NeedsYou", "TurnFailed", "The cause"),
        (
            {"pane": "Dead", "suspended": True} | failed("UsageLimit", retryAt=NOW),
            "Queued",
            "UsageLimit",
            "failed, and it carries on at 2027-01-15 08:00 UTC",
        ),
    ],
)
def test_each_report_has_its_stage(seen, expected, reason, note):
    found = standing(seen)
    assert (found.stage, found.reason) == (expected, reason)
    assert note in found.note
    with_pull_request = standing(seen, pullRequest=PULL)
    assert with_pull_request.stage == ("InReview" if expected == "Idle" else expected)
    assert standing(seen, state="retained").stage == "Closed"


@pytest.mark.parametrize(
    ("reason", "expected"),
    [("NoCapacity", "Queued"), ("Conflict", "NeedsYou"), ("UnknownHarness", "NeedsYou"), ("NodeGone", "Queued")],
)
def test_a_session_without_a_node_says_why(reason, expected):
    found = standing({}, scheduled=Condition.of("Scheduled", False, reason, "the cause"))
    assert (found.stage, found.reason, found.note) == (expected, reason, "The cause")


def test_a_silent_node_needs_a_person_and_a_restarting_host_does_not():
    assert standing(BUSY, health=Health.SILENT).reason == "NodeSilent"
    away = {"problem": cause("HostUnreachable")}
    assert (standing(away, after=10).stage, standing(away, after=10).again) == ("Idle", 20)
    assert standing(away, after=30).stage == "NeedsYou"


def test_a_closed_session_whose_work_cannot_be_saved_needs_a_person():
    assert standing({"pane": "Absent", "problem": cause("SaveFailed")}, state="killed").stage == "NeedsYou"


def test_a_crash_loop_lasts_until_the_harness_has_stayed_up():
    assert standing(IDLE, stageReason="CrashLoop", after=5).reason == "CrashLoop"
    assert standing(IDLE, stageReason="CrashLoop", after=5).again == 25
    assert standing(IDLE, stageReason="CrashLoop", after=30).stage == "Idle"


def test_a_message_behind_a_draft_needs_a_person():
    assert standing(IDLE, messages=[message(cause("Draft"))]).note == "A message waits: the cause; the way out"
    assert standing(IDLE, messages=[message(cause("Typing"))]).stage == "Idle"


@pytest.mark.parametrize(("asks", "at_rest"), [(None, "Idle"), (True, "NeedsYou")])
def test_a_harness_that_starts_again_is_working_only_if_a_message_waits_for_it(asks, at_rest):
    def with_message(**status):
        starting = {"pane": "Live", "lastTurn": {"outcome": "Answered", "asks": asks}}
        return standing(starting, messages=[message(status)])

    assert with_message(phase="Pending", sequence=1) == stage.Standing("Working", "Starting", "Starting")
    assert with_message(phase="Delivered", sequence=1).stage == at_rest
    assert with_message().stage == at_rest


def test_a_note_and_a_title_are_one_harmless_line():
    text = "run \x1b]52;c;eA==\x07 \x9b2J\u202e\r" + "x" * 9000
    note = standing(IDLE | {"question": {"id": "q", "kind": "Permission", "text": text}}).note
    metadata = {"name": "s", "annotations": {labels.TITLE: f"a\nb {text}", labels.PULL_REQUEST: "{"}}
    session = Session.model_validate({"metadata": metadata, "spec": {"workItem": "octo/repo#15"}})
    assert note.isprintable() and len(note) == stage.MAX_NOTE
    assert stage.title(session).isprintable() and stage.title(session).startswith("a b run")
    assert stage.pull_request(session) is None
