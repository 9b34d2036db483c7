"""What is said on the forge, how often and in which order."""

import bisect
import itertools

import pytest
from prometheus_client import REGISTRY

from loopkeeper_api import labels
from loopkeeper_api.config import parse_config
from loopkeeper_api.runtime.kube import MESSAGES, SESSIONS
from loopkeeper_operator.forge_errors import Refused, Unavailable
from loopkeeper_operator.reports.announcer import Announcer
from tests.support.reporting import READY, World, story

QUIET = "reports: {status: false, replies: false, questions: false, cost: false}"
CHECKOUT = {"reason": "CheckoutFailed", "message": "git says: repository not found"}
USAGE = {"inputTokens": 900, "outputTokens": 100, "costUSD": 1.42, "workedSeconds": 754}
WORK = {"branch": "loopkeeper/issue-1", "commits": 3, "unpushed": 1, "files": 4, "insertions": 80, "deletions": 7}


async def started(*args, **options):
    world = World(*args, **options)
    world.start()
    world.add_session(1)
    world.change(1)
    await world.run()
    return world


def failed_turn(world, reason, id="t1", ago=0):
    turn = {"id": id, "outcome": "Failed", "reason": reason, "summary": "it went wrong", "needsPerson": True}
    return turn | {"endedAt": world.stamp(ago)}


async def whole_story(world):
    world.start()
    world.add_session(1)
    world.change(1)
    await world.run()
    asked = world.say(1, by="bob")
    world.ask(1, "q1")
    await world.run()
    allow = world.say(1, command="allow")
    world.say(1, command="dance")
    world.say(1, command="budget", argument="30")
    await world.run()
    world.settle(f"{allow}-answer")
    world.change(1, question=None, activity="Idle", promptReply={"turn": "t1", "text": "First."})
    world.settle(asked, turn="t2", reply="Second.")
    await world.run()
    world.change(1, problem=CHECKOUT)
    await world.run()
    world.change(1, problem=None)
    await world.run()
    await world.stop()


@story
async def test_everything_is_said_once_whichever_step_the_operator_dies_at():

    def texts(world):
        return [post.comment.body.partition("<!-- loopkeeper:")[0] for post in world.posts]

    await whole_story(calm := World(label="waiting"))
    kinds = ["announcement", "question", "notice", "reply", "reply", "failure"]
    assert [post.kind for post in calm.posts] == kinds and calm.steps > 60
    for step in range(1, calm.steps + 1):
        world = World(label="waiting")
        world.kill_at = step
        await whole_story(world)
        assert texts(world) == texts(calm), step
        assert (world.answers(), world.session(1).spec.budget, world.labels) == ([("q1", "allow")], 30, set()), step


@story
async def test_a_restart_asks_the_forge_nothing_about_what_is_settled():
    await whole_story(world := World(label="waiting"))
    world.ask(1, "q2")
    world.start()
    await world.run()
    before = world.reads, world.steps
    await world.stop()
    world.start()
    await world.run(3600)
    assert (world.reads, world.steps) == before and world.labels == {1}


@story
async def test_200_sessions_that_change_together_stay_under_the_limits_with_questions_first():
    world = World(label="waiting")
    world.start()
    for number in range(1, 201):
        world.add_session(number)
        world.change(number)
    await world.run(3700)
    began = len(world.writes)
    for number in range(1, 201):
        world.change(number, activity="Busy")
        world.change(number, activity="Idle", promptReply={"turn": "t", "text": "Done."})
        world.change(number, lastTurn=failed_turn(world, "ContextFull"))
        if number > 50:
            world.ask(number, "q")
    await world.run(400)
    world.ask(1, "late")
    await world.run(1)
    assert len(world.said("question")) == 151, "the rush has left room for one more"
    assert REGISTRY.get_sample_value("loopkeeper_outbox_overdue", {"kind": "status"}) == 400
    await world.run(3 * 3600)

    times = [time for time, _, _ in world.writes]
    for window, limit in ((60, 80), (3600, 500)):
        assert max(bisect.bisect_right(times, time + window) - n for n, time in enumerate(times)) <= limit
    rush = [kind for _, _, kind in world.writes[began:]]
    assert [kind for kind, _ in itertools.groupby(rush)][:3] == ["question", "failure", "reply"]
    assert rush.index("announcement") > len(rush) - 1 - rush[::-1].index("reply")
    counts = {kind: rush.count(kind) for kind in rush}
    assert counts == {"question": 151, "failure": 50, "reply": 200, "announcement": 200, "waiting": 200}
    assert all("<b>NeedsYou</b>" in body for body in world.said("announcement"))


@story
async def test_status_block_follows_the_stage_and_lets_figures_wait():
    world = await started("budget: {perSession: 20}")
    world.change(1, activity="Busy")
    await world.run()
    for tokens in range(100):
        world.change(1, usage=USAGE | {"costUSD": tokens / 100}, work=WORK)
        await world.run(2)
    assert [verb for _, verb, _ in world.writes] == ["post", "edit"]
    pull = {"ref": "github:o/r#16", "state": "Open", "checks": "Failing"}
    world.change(1, {"status": {"pullRequest": pull}}, activity="Idle", usage=USAGE)
    await world.run(3)
    [body] = world.said("announcement")
    for part in (
        "<b>InReview</b>",
        "Pull request: #16, open, checks failing",
        "4 files, +80 -7; 3 commits on <code>loopkeeper/issue-1</code>, 1 not pushed",
        "Time worked: 12 min",
        "Cost: $1.42",
        "Budget: $20.00",
        "tmux attach -t loop-1",
    ):
        assert part in body
    world.config.current = parse_config("reports: {cost: false}")
    world.reporter.reconsider()
    await world.run()
    assert "1.42" not in world.said("announcement")[0]


@story
async def test_a_queued_session_says_so_after_15_seconds_and_is_announced_with_its_terminal():
    world = World()
    world.start()
    full = READY | {"status": "False", "reason": "NoCapacity", "message": "every node is at maxSessionsPerNode"}
    world.add_session(1, placed=False, conditions=[full], phase="Pending")
    world.change(1)
    await world.run(14)
    assert world.posts == []
    await world.run(3600)
    [body] = world.said("announcement")
    assert "<b>Queued</b> · Every node is at maxSessionsPerNode" in body and "attach" not in body
    assert len(world.writes) == 1 and not world.reporter.announcement(world.session(1)).announced
    world.change(1, {"status": {"nodeName": "node", "agentPod": "pod", "tmuxSession": "loop-1"}})
    await world.run(1)
    [body] = world.said("announcement")
    assert "tmux attach -t loop-1" in body and world.reporter.announcement(world.session(1)).announced


@story
async def test_the_process_runner_gets_a_status_and_no_attach_commands():
    world = World()
    world.start()
    world.add_session(1, runner="process")
    world.change(1, activity="Busy")
    await world.run(5)
    [body] = world.said("announcement")
    answer = world.reporter.announcement(world.session(1))
    assert "<b>Working</b>" in body and "attach" not in body
    assert (answer.announced, answer.condition.reason) == (False, "ProcessRunner") and answer.url


@story
async def test_asking_what_the_status_should_say_posts_nothing():
    world = World()
    world.start()
    world.add_session(1, placed=False)
    session = world.session(1)
    placed = session.model_copy(update={"status": session.status.model_copy(update={"agent_pod": "pod"})})
    assert world.reporter.announcement(placed).condition.reason == "Pending"
    await world.run()
    assert (world.reads, world.steps) == (0, 0)


@story
async def test_one_reply_for_each_turn_and_place_and_none_for_other_turns():
    world = await started()
    said = [world.say(1), world.say(1, by="bob"), world.say(1, by="carol", place=16, thread=7)]
    late, check = world.say(1, by="dave"), world.say(1, by=None, place=16)
    by_kubectl = world.say(1)
    del world.stored[MESSAGES][by_kubectl]["metadata"]["annotations"]
    for name in said:
        world.settle(name, turn="t1", reply="Both are done.")
    await world.run()
    world.settle(late, turn="t1", reply="Both are done.")
    world.settle(by_kubectl, turn="t2", reply="Private.")
    world.settle(check, turn="t3", reply="The tests pass.")
    await world.run()
    replies = [(p.place.item.number, p.place.thread, p.comment.body.split("\n")[0]) for p in world.posts[1:]]
    assert replies == [
        (1, None, "@alice @bob The agent says:"),
        (16, 7, "@carol The agent says:"),
        (16, None, "The agent says:"),
    ]


@story
async def test_an_agents_own_comment_stands_in_for_the_reply_of_its_turn_only():
    world = await started()
    first, second = world.say(1), world.say(1)
    world.settle(first)
    world.settle(second)
    released = world.stamp()
    world.agent_comments(1)
    world.settle(first, turn="t1", reply="As I said.", releasedAt=released)
    await world.run()
    world.settle(second, turn="t2", reply="Something new.", releasedAt=released)
    await world.run()
    assert ["Something new." in body for body in world.said("reply")] == [True]


@pytest.mark.parametrize(
    ("reason", "way_out"),
    [
        ("CheckoutFailed", "`/loop start`"),
        ("ForkRefused", "`/loop start`"),
        ("CredentialsMissing", "`/loop start`"),
        ("CrashLoop", "`/loop start`"),
        ("OverBudget", "`/loop budget N`"),
        ("ContextFull", "`/loop fresh`"),
        ("AuthenticationFailed", "when the credentials change"),
        ("Stalled", "`/loop interrupt`"),
        ("ModelUnavailable", "carry on"),
        ("Dialog", "attach"),
    ],
)
@story
async def test_a_failure_is_said_once_however_often_it_comes_back(reason, way_out):
    world = await started()
    if reason == "CrashLoop":
        broken, mended = {"retryAt": world.stamp(), "restarts": 3}, {"retryAt": None, "suspended": True}
    elif reason == "Dialog":
        broken, mended = {"activity": "NeedsInput"}, {"activity": "Idle"}
    elif "/loop start" in way_out:
        broken, mended = {"problem": CHECKOUT | {"reason": reason}}, {"problem": None}
    else:
        broken, mended = {"lastTurn": failed_turn(world, reason), "activity": "Idle"}, {"activity": "Busy"}
    for report in (broken, mended) * 3:
        world.change(1, **{"suspended": None} | report)
        await world.run()
    [body] = world.said("failure")
    assert body.startswith(f"@alice The session needs you ({reason})") and way_out in body


@story
async def test_a_failure_is_news_again_after_another_try_or_a_good_turn():
    world = await started()
    world.change(1, problem=CHECKOUT)
    await world.run()
    world.change(1, {"metadata": {"annotations": {labels.RESTARTED_AT: "1"}}})
    await world.run(35)
    world.change(1, problem=None)
    await world.run()
    assert len(world.said("failure")) == 1, "the try went well"
    world.change(1, problem=CHECKOUT)
    await world.run()
    world.change(1, problem=None, lastTurn={"id": "t", "outcome": "Answered", "endedAt": world.stamp()})
    world.change(1, problem=CHECKOUT)
    await world.run()
    world.change(1, {"metadata": {"annotations": {labels.RESTARTED_AT: "2"}}})
    await world.run(60)
    assert ["repository not found" in body for body in world.said("failure")] == [True] * 4


@story
async def test_the_label_follows_needs_you_onto_the_linked_pull_request():
    world = await started(label="waiting")
    world.change(1, {"spec": {"linkedItems": ["o/r#16"]}}, problem=CHECKOUT)
    await world.run()
    assert world.labels == {1, 16}
    world.change(1, {"status": {"pullRequest": {"ref": "github:o/r#16", "state": "Closed"}}})
    await world.run()
    assert world.labels == {1}
    world.change(1, problem=None)
    await world.run()
    assert world.labels == set()


@story
async def test_with_the_reports_keys_false_there_is_only_the_plain_announcement_and_the_label():
    world = await started(QUIET, label="waiting")
    world.add_session(2, placed=False)
    world.add_session(3, runner="process")
    for number in (2, 3):
        world.change(number)
    world.settle(world.say(1), turn="t2", reply="Done.")
    world.change(1, {"spec": {"linkedItems": ["o/r#16"]}}, usage=USAGE, promptReply={"turn": "t1", "text": "Done."})
    world.say(1, command="help")
    for report in ({"problem": CHECKOUT}, {"problem": None}):
        world.change(1, **report)
        await world.run()
    world.ask(1, "q1")
    await world.run()
    assert [(verb, kind) for _, verb, kind in world.writes] == [("post", "announcement"), ("label", "waiting")]
    assert world.said("announcement")[0].startswith("`github:o/r#1` has a terminal") and world.labels == {1}
    world.config.current = parse_config("{}")
    world.reporter.reconsider()
    await world.run()
    assert (world.said("reply"), world.said("notice")) == ([], []), "switching them on brings none of the past"


@story
async def test_an_upgrade_says_nothing_about_the_past_of_50_sessions_until_there_is_news():
    world = World(QUIET)
    world.start()
    for number in range(1, 41):
        world.add_session(number, asker=None)
    await world.run()
    await world.stop()
    for number in range(41, 51):
        world.add_session(number, asker=None, runner="process")
    for number, body in enumerate(world.stored[SESSIONS].values(), 1):
        body["metadata"]["annotations"], body["status"]["announced"] = {}, number <= 40
    world.config.current, before = parse_config("{}"), (world.reads, len(world.writes))

    world.start()
    closed = {"spec": {"state": "retained"}, "status": {"closedAt": world.stamp(60)}}
    for number in range(1, 51):
        world.change(number, closed if number % 5 == 0 else None, problem=CHECKOUT if number % 5 == 1 else None)
    await world.run()
    for number in range(1, 51):  # the agent is upgraded, and reports what it finds
        past = {"lastTurn": failed_turn(world, "AuthenticationFailed", ago=9000)} if number % 5 == 2 else {}
        world.change(number, usage=USAGE, work=WORK, promptReply={"turn": "t", "text": "Long ago."}, **past)
    await world.run()
    await world.stop()
    world.start()
    await world.run(3600)
    assert (world.reads, len(world.writes)) == before

    world.change(3, activity="Busy")
    world.change(4, problem=CHECKOUT)
    await world.run()
    news = sorted((verb, kind) for _, verb, kind in world.writes[before[1] :])
    assert news == [("edit", "announcement"), ("edit", "announcement"), ("post", "failure")]


@story
async def test_an_outage_loses_nothing_and_a_refusal_is_an_event():
    world = await started()
    world.refusal = Unavailable(502, "GitHub answered 502")
    world.settle(world.say(1), turn="t1", reply="Kept.")
    world.ask(1, "gone by then")
    await world.run(600)
    world.ask(1, "q2", text="still open")
    world.refusal = None
    await world.run(35)
    assert [len(world.said(kind)) for kind in ("reply", "question")] == [1, 1]
    assert "still open" in world.said("question")[0]
    world.refusal = Refused(403, "GitHub answered 403 locked")
    world.settle(world.say(1), turn="t2", reply="Private words.")
    world.ask(1, "q3")
    await world.run(600)
    refused = sorted(message.split(":")[0] for event, message in world.events if event == "report.refused")
    assert refused == [
        "a question was not marked",
        "a question was not posted",
        "a reply was not posted",
        "the status was not updated",
    ]


@story
async def test_an_item_that_is_not_to_hear_of_its_session_hears_no_question_or_failure():
    world = World("announce: {enabled: false}")
    world.start()
    for number, asker in ((1, None), (2, "alice")):
        world.add_session(number, asker)
        world.ask(number, "q1")
        await world.run()
        world.change(number, problem=CHECKOUT)
        await world.run()
    assert [(post.place.item.number, post.kind) for post in world.posts] == [(2, "question"), (2, "failure")]


@story
async def test_a_deleted_session_is_not_left_working_or_asking_unless_it_is_made_again():
    world = await started()
    world.ask(1, "q1")
    await world.run()
    world.delete(1)
    await world.run()
    assert ["was deleted" in post.comment.body for post in world.posts] == [True, True]
    for _ in range(2):
        world.add_session(1)
        world.change(1)
        await world.run()
        [body] = world.said("announcement")
        assert "<b>Idle</b>" in body and "tmux attach" in body
        world.delete(1)


@pytest.mark.parametrize("looks", [True, False])
@story
async def test_it_is_the_look_for_the_key_that_prevents_a_second_announcement(looks, monkeypatch):
    async def nothing(*_):
        pass

    if not looks:  # as the chaos run's switch does
        monkeypatch.setattr(Announcer, "_find", nothing)
    world = World()
    world.kill_at = 2
    world.start()
    world.add_session(1)
    world.change(1)
    await world.run()
    assert len(world.said("announcement")) == (1 if looks else 2)
