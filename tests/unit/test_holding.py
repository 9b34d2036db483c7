"""What the operator holds back, merges and releases, on a fake clock."""

from loopkeeper_api import labels
from loopkeeper_api.config import parse_config
from loopkeeper_api.message import Message, Progress
from loopkeeper_api.session import Session
from loopkeeper_operator.intake.handling import CARRIES, COVERS, Handling
from loopkeeper_operator.intake.requests import Origin
from loopkeeper_operator.messages.holding import HELD_SECONDS, MAX_BOT_ROUNDS, MAX_HELD, REOPEN_SECONDS
from loopkeeper_operator.messages.sequencing import Sequencer
from tests.support.clock import FakeClock
from tests.support.rig import merged


class Inbox:
    """It stores what the reconciler would."""

    def __init__(self, config="{}"):
        self.clock, self.config, self.messages, self.notices = FakeClock(), parse_config(config), {}, {}
        body = {"metadata": {"name": "s", "uid": "u"}, "spec": {"workItem": "o/r#1"}, "status": {"nodeName": "a"}}
        self.session = Session.model_validate(body)

    def change(self, **patch):
        self.session = Session.model_validate(merged(self.session.wire(), patch))

    def add(self, name, author="alice", answers=None, text=None, **handling):
        now = self.clock.now()
        notes = Handling(key=name, **handling).annotation() | Origin(item="o/r#1", at=now, author=author).annotation()
        metadata = {"name": name, "resourceVersion": str(len(self.messages)), "creationTimestamp": now}
        metadata |= {"annotations": notes, "labels": {labels.SOURCE: "github"}}
        spec = {"session": "s", "text": text or f"<{name}>", "answers": answers}
        self.messages[name] = Message.model_validate({"metadata": metadata, "spec": spec})

    def set(self, name, annotations=None, **status):
        message = self.messages[name]
        message.metadata.annotations.update(annotations or {})
        self.messages[name] = message.model_copy(update={"status": message.status.model_copy(update=status)})

    def settle(self):
        """By name: the reason, or the text that an agent gets."""
        for _ in range(3):
            sequencer = Sequencer("s", self.session, list(self.messages.values()), self.config, self.clock.now())
            for message, status in list(sequencer.statuses()):
                keys = sequencer.carried.get(message.name)
                self.set(message.name, keys and {CARRIES: " ".join(keys)}, **dict(status))
            self.notices |= {notice["metadata"]["name"]: notice["spec"]["text"] for notice in sequencer.notices}
        return {
            name: m.status.text or m.spec.text if m.status.node_name else m.status.reason
            for name, m in self.messages.items()
        }


def test_nothing_overtakes_a_look_up_and_its_parts_end_as_it_does():
    inbox = Inbox()
    inbox.add("before")
    inbox.add("review", review=1)
    inbox.add("remark", review=1)
    inbox.add("after")
    assert inbox.settle() == {"before": "<before>", "review": "LookingUp", "remark": "LookingUp", "after": "LookingUp"}
    inbox.set("review", {COVERS: "review remark late"}, text="whole")
    inbox.add("late", review=1)
    assert list(inbox.settle().values()) == ["<before>", "whole", "Merged", "<after>", "Merged"]
    assert inbox.messages["late"].status.phase == "Pending"
    inbox.set("review", observed=Progress(phase="Delivered"))
    inbox.settle()
    assert inbox.messages["late"].status.phase == "Delivered"


def test_answer_waits_for_no_look_up_limit_or_pause():
    inbox = Inbox("github: {maxMessagesPerHour: 1}")
    inbox.change(spec={"paused": True})
    for name in ("first", "limited"):
        inbox.add(name)
    inbox.add("review", review=1)
    inbox.add("answer", answers="q1")
    assert list(inbox.settle().values()) == ["<first>", "RateLimited", "LookingUp", "<answer>"]
    assert [inbox.messages[name].status.reason for name in ("first", "answer")] == ["Paused", "Queued"]


def test_reply_that_comes_after_the_receipt_reaches_the_status():
    inbox = Inbox()
    inbox.add("m")
    inbox.settle()
    for seen in ({}, {"turn": "t1"}, {"turn": "t1", "reply": "Done."}):
        inbox.set("m", observed=Progress(phase="Delivered", **seen))
        inbox.settle()
        inbox.clock.advance(60)
    status = inbox.messages["m"].status
    assert (status.turn, status.reply, status.finished_at) == ("t1", "Done.", status.released_at)


def test_comment_that_is_in_the_first_message_is_not_sent_again():
    inbox = Inbox()
    inbox.change(status={"promptPending": True})
    inbox.add("raced")
    inbox.add("later")
    assert set(inbox.settle().values()) == {"LookingUp"}
    inbox.change(status={"promptPending": None, "promptText": "all"}, metadata={"annotations": {COVERS: "raced"}})
    assert inbox.settle() == {"raced": "Merged", "later": "<later>"}


def test_aside_goes_along_with_the_next_message_once():
    inbox = Inbox()
    inbox.add("lunch", aside=True)
    assert inbox.settle() == {"lunch": "HeldForNext"}
    inbox.add("go")
    inbox.add("more")
    now = inbox.settle()
    assert now["go"].index("<lunch>") < now["go"].index("<go>") and (now["lunch"], now["more"]) == ("Merged", "<more>")


def test_asides_are_bounded_in_number_length_and_time():
    inbox = Inbox()
    for n in range(MAX_HELD + 2):
        inbox.add(f"m{n}", aside=True, text=f"{n:<10000}")
    assert list(inbox.settle().values()) == ["Expired"] * 2 + ["HeldForNext"] * MAX_HELD
    inbox.add("go")
    text = inbox.settle()["go"]
    assert len(text) < 61_000 and f"{MAX_HELD + 1} " in text and "95 earlier ones are left out" in text
    inbox.add("old", aside=True)
    inbox.clock.advance(HELD_SECONDS)
    assert inbox.settle()["old"] == "Expired"


def test_comment_on_a_closed_session_waits_and_each_author_is_told_once():
    inbox = Inbox()
    inbox.change(spec={"state": "retained"})
    inbox.add("merged", author=None, news=True, aside=True)
    for name, author in (("one", "alice"), ("two", "alice"), ("three", "bob")):
        inbox.add(name, author, after_close=True)
    assert (inbox.settle()["one"], inbox.notices) == ("AwaitingReopen", {})
    inbox.clock.advance(REOPEN_SECONDS)
    assert list(inbox.settle().values()) == ["HeldForNext", *["SessionClosed"] * 3] and len(inbox.notices) == 2
    inbox.change(spec={"state": "running"})
    now = inbox.settle()
    assert "<merged>" in now["one"] and (now["two"], now["three"]) == ("<two>", "<three>")


def test_bot_and_agent_stop_until_a_person_speaks():
    inbox = Inbox()
    for n in range(MAX_BOT_ROUNDS + 2):
        inbox.add(f"bot{n}", author=None, review_bot=True)
        inbox.add(f"check{n}", author=None, news=True)
    now = inbox.settle()
    assert [now[f"bot{n}"] for n in (MAX_BOT_ROUNDS - 1, MAX_BOT_ROUNDS)] == [f"<bot{MAX_BOT_ROUNDS - 1}>", "BotLimit"]
    assert len(inbox.notices) == 1 and now[f"check{MAX_BOT_ROUNDS}"] == f"<check{MAX_BOT_ROUNDS}>"
    inbox.add("person")
    inbox.add("again", author=None, review_bot=True)
    now = inbox.settle()
    assert f"<bot{MAX_BOT_ROUNDS}>" in now["person"] and now["again"] == "<again>"


def test_outdated_check_and_repeated_edit_are_dropped():
    inbox = Inbox()
    inbox.add("check", commit="a")
    inbox.set("check", text="")
    inbox.add("comment", words="A")
    for name, words in (("same", "A"), ("new", "B"), ("twice", "B"), ("back", "A")):
        inbox.add(name, edits="comment", words=words)
    assert list(inbox.settle().values()) == ["Outdated", "<comment>", "Repeated", "<new>", "Repeated", "<back>"]
