"""Routing and tracking, from events and facts alone."""

import json
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from loopkeeper_api import labels, workitem
from loopkeeper_api.config import parse_config
from loopkeeper_api.session import Session
from loopkeeper_operator.intake import events, history
from loopkeeper_operator.intake.audience import Audience, Members, role_key, team_key
from loopkeeper_operator.intake.events import Head, Person, PullState, Subject
from loopkeeper_operator.intake.facts import Facts
from loopkeeper_operator.intake.handling import HANDLING
from loopkeeper_operator.intake.journal import JOURNAL, Act, Journal, JournalEntry
from loopkeeper_operator.intake.lookups import wants_briefing
from loopkeeper_operator.intake.routing import route
from loopkeeper_operator.intake.steps import Create, Done, Ignore, Send, Update
from loopkeeper_operator.intake.tracking import STALE, track
from tests.support.github_events import MARKER
from tests.support.github_flow import fenced
from tests.support.rig import merged

T = datetime(2026, 1, 1, tzinfo=UTC)
ISSUE, PULL = workitem.parse("octo/repo#1"), workitem.parse("octo/repo#2")
ALICE, BOB, BOT = Person("alice", email="1+alice@example.com"), Person("bob"), Person("critic[bot]", bot=True)
HEAD = Head(branch="loopkeeper/issue-1", commit="a", base="main")


def at(seconds):
    return T + timedelta(seconds=seconds)


def configured(**github):
    base = {"repositories": ["octo/repo"], "authorizedUsers": ["alice"], "agentUsers": ["coder"]}
    return parse_config(json.dumps({"github": base | github}))


def session(annotations=None, **spec):
    metadata = {"name": "s", "creationTimestamp": T, "annotations": annotations or {}}
    return Session.model_validate({"metadata": metadata, "spec": {"workItem": str(ISSUE)} | spec})


def after(update):
    return Session.model_validate(merged(update.session.wire(), update.patch))


def decide(event, config=None, members=None, **facts):
    config = config or configured()
    return route(event, config, Facts(Audience(config.github, event.at, "operator", (members or {}).get), **facts))


def said(body, by=ALICE, kind="comment", item=ISSUE, seconds=0, **more):
    subject = Subject(updated_at=T)
    return events.Said(item=item, at=at(seconds), actor=by, subject=subject, kind=kind, id=7, body=body, **more)


def labeled(seconds=0, **subject):
    about = Subject(updated_at=at(seconds), **subject)
    return events.Labeled(item=ISSUE, at=at(seconds), actor=ALICE, subject=about, label="loopkeeper")


def pull(kind=events.Described, seconds=0, state=PullState.OPEN, head=HEAD, author=None, **more):
    is_open = state in (PullState.OPEN, PullState.DRAFT)
    subject = Subject(updated_at=at(seconds), pull=state, open=is_open, head=head, author=author)
    return kind(item=PULL, at=at(seconds), subject=subject, **more)


def handling(step):
    return json.loads(step.body["metadata"]["annotations"][HANDLING])


def journal(*entries):
    return Journal(tuple(JournalEntry(act=act, at=at(seconds)) for act, seconds in entries))


def test_start_records_who_asked_and_looks_up_only_if_there_is_a_discussion():
    step = decide(labeled(title="A title", body="Shown. <!-- hidden -->", comments=0))
    notes = step.body["metadata"]["annotations"]
    assert fenced(step.body["spec"]["prompt"]) == ["A title", "Shown. "]
    assert (notes[labels.TITLE], notes[labels.CO_AUTHOR]) == ("A title", "alice <1+alice@example.com>")
    assert notes[labels.LOOK_UP] == "false"
    assert decide(labeled(comments=1)).body["metadata"]["annotations"][labels.LOOK_UP] == "true"


@pytest.mark.parametrize(
    ("stored", "seconds", "expected"),
    [
        ([(Act.LABELED, 10)], 10, Ignore),
        ([(Act.LABELED, 10)], 9, Ignore),  # the poller's time for the same label
        ([(Act.LABELED, 10), (Act.START, 30)], 9, Ignore),
        ([(Act.CLOSED, 10)], 0, Ignore),
        ([(Act.LABELED, 10), (Act.CLOSED, 20)], 30, Create),
    ],
)
def test_history_tells_a_new_start_from_an_old_one(stored, seconds, expected):
    assert isinstance(decide(labeled(seconds), history=journal(*stored)), expected)


def test_start_that_a_deleted_session_had_does_not_continue_its_successor():
    successor, stored = session(state="retained"), journal((Act.LABELED, -10))
    assert decide(labeled(-10), own=[successor], history=stored) == Done()
    assert decide(labeled(10), own=[successor], history=stored).patch["spec"] == {"state": "running"}


def test_history_is_bounded_and_gives_up_closes_before_starts():
    now, start, close = 1_800_000_000, journal((Act.LABELED, 0)).text(), journal((Act.CLOSED, 0)).text()
    old, kept = f"{now - 9 * 86400:012}.old", f"{now - 7 * 86400:012}.kept"
    data = {old: start, kept: start} | {f"{now:012}.close-{n}": close for n in range(20_000)}
    left = {key: data[key] for key in data.keys() - history.expired(data, now)}
    assert kept in left and old not in left
    assert 0.9 < sum(len(key + text) for key, text in left.items()) / history.MAX_BYTES <= 1


def test_assigning_the_account_starts_a_session():
    event = events.Assigned(item=ISSUE, at=T, actor=ALICE, subject=Subject(updated_at=T), assignee="Coder")
    config = configured(triggerAssignee=" @coder")
    assert isinstance(decide(event, config), Create)
    assert (
        "triggerAssignee" in decide(event).reason
        and "triggerAssignee" in decide(replace(event, assignee="b"), config).reason
    )
    assert "bob is not in" in decide(replace(event, actor=BOB), config).reason


def test_members_are_heard_for_an_hour_after_the_last_read_and_the_agent_never():
    config = configured(authorizedTeams=["https://github.com/orgs/Octo/teams/core"], authorizedRole="Write")
    members = {
        team_key("octo/core"): Members(read_at=T, logins={"bob"}).model_dump_json(),
        role_key("write", ISSUE): Members(read_at=T, logins={"carol", "coder", "operator"}).model_dump_json(),
    }

    def heard(seconds, config=config):
        names = ["alice", "Bob", "carol", "coder", "operator", "mallory"]
        steps = [decide(said("hi", Person(name), seconds=seconds), config, members, own=[session()]) for name in names]
        return [name for name, step in zip(names, steps, strict=True) if isinstance(step, Send)]

    assert heard(3599) == ["alice", "Bob", "carol"]
    assert heard(3600) == heard(0, configured(authorizedRole="admin")) == ["alice"]


def test_listed_bot_reviews_and_does_nothing_else():
    config, own = configured(reviewBots=["critic", "coder"]), [session(state="running")]
    review = said("/loop stop", BOT, "review", review=7)
    assert handling(decide(review, config, own=own))["reviewBot"]
    assert isinstance(decide(said("Off by one.", BOT, "review-comment"), config, own=own), Send)
    unheard = [replace(review, actor=Person("other[bot]", bot=True)), replace(review, actor=Person("coder"))]
    unheard += [said(body, BOT) for body in ("/loop start", "/loop allow", "2")] + [replace(labeled(), actor=BOT)]
    assert all(isinstance(step := decide(event, config, own=own), Ignore) and not step.otherwise for event in unheard)
    assert isinstance(decide(said("/loop start", BOT, "review"), config), Ignore)


def test_reply_that_quotes_the_agent_is_heard_without_the_marker():
    step = decide(said(f"> Done.\n> {MARKER}\n\nNot quite."), own=[session()])
    assert fenced(step.body["spec"]["text"]) == ["> Done.\n> \n\nNot quite."]
    assert "marker" in decide(said(f"> Not quite.\n\nNow?\n{MARKER}"), own=[session()]).reason


@pytest.mark.parametrize(
    ("body", "kind", "aside"),
    [
        ("@bob lunch?", "comment", True),
        ("Thinking aloud.", "comment", True),
        ("> @coder said\n\n`@coder`, x@coder.com, @coder-two", "comment", True),
        ("@bob, @Coder: go on", "comment", False),
        ("@operator go on", "comment", False),
        ("/loop resume and go on", "comment", False),
        ("@bob is this right?", "review-comment", True),
        ("Off by one.", "review-comment", False),
        ("@bob fine by me", "review", False),
    ],
)
def test_with_mentions_only_what_is_for_the_agent_starts_a_turn(body, kind, aside):
    event, config = said(body, kind=kind), configured(hear="mentions")
    if isinstance(step := decide(event, config, own=[session()]), Update):
        step = decide(event, config, own=[after(step)])
    assert handling(step).get("aside", False) is aside


def test_edits_are_heard_from_authorised_editors_only():
    own, subject = [session()], Subject(updated_at=T, title="New", body="a stranger's words")
    retitled = events.Edited(item=ISSUE, at=T, actor=ALICE, subject=subject, part="title", text="New")
    assert fenced(decide(retitled, own=own).body["spec"]["text"]) == ["New"]
    reworded = events.CommentEdited(item=ISSUE, at=T, actor=ALICE, comment=said("Better."))
    assert fenced(decide(reworded, own=own).body["spec"]["text"]) == ["Better."]
    unheard = [replace(retitled, actor=BOB), replace(reworded, actor=BOB)]
    unheard += [replace(reworded, comment=c) for c in (said("x", BOB), said("/loop stop"), said(f"x\n{MARKER}"))]
    assert all(isinstance(decide(event, own=own), Ignore) for event in unheard)


def test_pull_request_from_the_own_branch_is_linked_for_good():
    linked = after(decide(pull(author=Person("unlisted")), on_its_branch=[session()]))
    assert linked.spec.linked_items == [str(PULL)]
    assert decide(pull(seconds=5, author=ALICE), sharing=[linked]) == Done()  # the session has left that branch
    assert isinstance(decide(pull(state=PullState.CLOSED), on_its_branch=[session()]), Ignore)


def test_news_of_a_pull_request_wakes_no_closed_session():
    running, closed = session(linkedItems=[str(PULL)]), session(linkedItems=[str(PULL)], state="retained")
    for event, words in (
        (pull(events.Closed, state=PullState.MERGED), "starts from the default branch"),
        (pull(events.Closed, state=PullState.CLOSED), "closed without being merged"),
        (pull(events.PullRead, conflicted=True), 'in conflict with its base branch "main"'),
    ):
        told, kept = decide(event, sharing=[running]), decide(event, sharing=[closed])
        assert words in told.body["spec"]["text"] and "aside" not in handling(told) and handling(kept)["aside"]
    assert decide(pull(events.PullRead, conflicted=False), sharing=[running]) == Done()


def test_pull_request_annotation_follows_events_and_not_their_late_copies():
    current = session(linkedItems=[str(PULL)])

    def see(event):
        nonlocal current
        current.metadata.annotations.pop(STALE, None)
        facts = Facts(Audience(configured().github, T), sharing=[current], own=[current] * (event.item == ISSUE))
        current = next(map(after, track(event, facts)), current)
        shown = json.loads(current.metadata.annotations[labels.PULL_REQUEST])
        return shown["state"], shown.get("checks"), STALE in current.metadata.annotations

    failed = events.CheckFailed(item=PULL, at=T, commit="a", check="tests", conclusion="failure")
    pushed = replace(HEAD, commit="b")
    assert see(pull(state=PullState.DRAFT)) == ("Draft", None, True)
    assert see(failed) == ("Draft", "Failing", True)
    assert see(pull(seconds=2, head=pushed)) == ("Open", None, True)
    assert see(failed) == see(pull(seconds=1, state=PullState.DRAFT)) == ("Open", None, False)
    assert see(pull(events.PullRead, 2, head=pushed, checks=events.Checks.PASSING)) == ("Open", "Passing", False)
    assert [see(events.Pushed(item=ISSUE, at=T, branch=branch))[2] for branch in ("main", "other")] == [True, False]
    assert see(pull(events.Closed, 3, PullState.MERGED, pushed)) == see(pull(seconds=3)) == ("Merged", "Passing", False)


def test_only_a_session_that_has_had_no_prompt_is_briefed():
    def briefed(one, harness="claude", config=None):
        placed = one.model_copy(update={"status": one.status.model_copy(update={"harness": harness})})
        return wants_briefing(placed, config or configured())

    started = {JOURNAL: journal((Act.LABELED, 0)).text()}
    assert briefed(session()) and briefed(session(started | {labels.LOOK_UP: "true"}))
    assert not briefed(session(started)) and not briefed(session({labels.LOOK_UP: "false"}))
    assert not briefed(session(), "shell") and not briefed(session(), config=configured(repositories=[]))
