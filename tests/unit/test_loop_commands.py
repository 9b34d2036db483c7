"""What the operator makes of a command or an answer, above all which question an answer is bound to."""

import pytest

from loopkeeper_api import labels
from loopkeeper_api.turns import MAX_QUESTION
from loopkeeper_operator.intake.requests import is_held
from tests.support.reporting import World, story


async def asked(*args, **options):
    world = World()
    world.start()
    world.add_session(1)
    await world.run(60)
    world.ask(1, "q1", *args, **options)
    await world.run(5)
    return world


async def reply_to(world, command, argument="", **options):
    """The one reply that the command gets, or None."""
    before = len(world.said("notice"))
    world.say(1, command=command, argument=argument, **options)
    await world.run(5)
    [reply] = world.said("notice")[before:] or [None]
    return reply


@pytest.mark.parametrize(
    ("command", "argument", "text", "mark"),
    [
        ("allow", "", "allow", "by `alice`: allowed."),
        ("allow", "Always!", "allow always", "by `alice`: allowed always."),
        ("allow", "`Q1` always", "allow always", "allowed always."),
        ("deny", "too broad", "deny too broad", "by `alice`: denied."),
        ("answer", "allow", "allow", "allowed."),
    ],
)
@story
async def test_an_answer_is_sent_and_its_question_is_marked(command, argument, text, mark):
    world = await asked()
    [question] = world.said("question")
    assert question.startswith("@alice ") and "`/loop allow always`" in question and "run `npm test`" in question
    name = world.say(1, command=command, argument=argument)
    await world.run(1)
    assert (world.answers(), world.said("notice")) == ([("q1", text)], [])
    assert world.message(name).finished and is_held(world.message(name))
    world.change(1, question=None, activity="Busy")
    await world.run()
    world.settle(f"{name}-answer")
    await world.run()
    [question] = world.said("question")
    assert mark in question and "run `npm test`" in question and "/loop" not in question


@pytest.mark.parametrize(
    ("kind", "command", "argument", "says"),
    [
        ("Permission", "allow", "only the tests", "granted nothing"),
        ("Permission", "allow", "q2", "granted nothing"),
        ("Permission", "answer", "yes", "`/loop allow` (once)"),
        ("Plan", "answer", "1", "`/loop allow` to approve"),
        ("Choice", "allow", "", "`/loop answer`"),
        ("Choice", "answer", "3", "numbered 1 to 2"),
        ("Choice", "answer", "", "it is empty"),
        ("Choice", "answer", "x" * 16_001, "at most 16,000"),
        ("Choice", "budget", "lots", "like `/loop budget 30`"),
        ("Choice", "budget", "1,000", "like `/loop budget 30`"),
        ("Choice", "budget", "-1", "like `/loop budget 30`"),
        ("Choice", "alow", "", "`/loop allow always`"),
        ("Choice", "", "", "`/loop status`"),
        ("Choice", "help", "", "`/loop budget N`"),
        ("Choice", "status", "", "<b>NeedsYou</b>"),
    ],
    ids=lambda value: value[:20],
)
@story
async def test_a_command_that_does_nothing_gets_one_reply_that_says_what_would(kind, command, argument, says):
    world = await asked(kind, options=["Red", "Blue"] if kind == "Choice" else [])
    reply = await reply_to(world, command, argument, by="bob")
    assert reply.startswith("@bob ") and says in reply
    assert (world.answers(), world.session(1).spec.budget) == ([], None)


@story
async def test_a_plain_comment_answers_a_choice_that_its_author_could_see():
    world = await asked("Choice", "Which colour?", ["Red", "Blue"])
    assert "<li>Blue</li>" in world.said("question")[0]
    earlier, elsewhere = world.say(1, held=True, argument="1", ago=30), world.say(1, held=True, argument="1", place=16)
    wrong = world.say(1, held=True, argument="7")
    answer, second = world.say(1, held=True, argument="2"), world.say(1, held=True, argument="1")
    await world.run()
    assert world.answers() == [("q1", "2")] and is_held(world.message(wrong))
    assert ["numbered 1 to 2" in notice for notice in world.said("notice")] == [True]
    assert [is_held(world.message(name)) for name in (earlier, elsewhere, answer, second)] == [
        False,
        False,
        True,
        False,
    ]


@pytest.mark.parametrize("kind", ["Permission", "Plan"])
@story
async def test_a_plain_comment_grants_nothing_and_its_author_hears_that_once(kind):
    world = await asked(kind)
    said = [world.say(1, held=True, argument=words) for words in ("yes", "allow")]
    await world.run()
    assert world.answers() == [] and not any(is_held(world.message(name)) for name in said)
    assert ["`/loop allow`" in notice for notice in world.said("notice")] == [True]


@story
async def test_an_answer_is_bound_to_the_question_that_was_posted_when_it_was_written():
    world = await asked()
    assert "No question had been posted" in await reply_to(world, "allow", ago=30)
    world.change(1, question=None, activity="Busy")
    await world.run()
    assert "**Not open any more:** it was answered at the terminal" in world.said("question")[0]
    assert "asks nothing at the moment" in await reply_to(world, "allow")
    world.ask(1, "q2", text="run `rm -rf /`")
    await world.run(5)
    for late in (await reply_to(world, "allow", ago=10), await reply_to(world, "allow", "q1")):
        assert "not open any more" in late and "[the open question]" in late
    assert world.answers() == []


@pytest.mark.parametrize(("command", "argument"), [("allow", ""), ("allow", "always"), ("answer", "allow")])
@story
async def test_a_bare_allow_after_a_question_was_settled_elsewhere_must_be_repeated(command, argument):
    world = await asked()
    world.ask(1, "q2", text="run `rm -rf /`")
    await world.run(500)
    for _ in range(2):  # sent twice, before its author could read the reply
        world.say(1, command=command, argument=argument)
    await world.run(5)
    assert world.answers() == []
    assert ["rm -rf /" in said and "`/loop allow q2`" in said for said in world.said("notice")] == [True, True]
    assert await reply_to(world, command, argument) is None
    assert [id for id, _ in world.answers()] == ["q2"]


@pytest.mark.parametrize("way", ["by id", "deny", "ten minutes later", "answered here"])
@story
async def test_what_is_not_ambiguous_counts_at_once(way):
    world = await asked()
    if way == "answered here":
        await reply_to(world, "allow")
    world.ask(1, "q2")
    await world.run(610 if way == "ten minutes later" else 5)
    assert await reply_to(world, "deny" if way == "deny" else "allow", "q2" if way == "by id" else "") is None
    assert world.answers()[-1][0] == "q2"


@pytest.mark.parametrize("posted", [True, False])
@story
async def test_an_answer_waits_until_it_is_known_whether_the_question_was_posted(posted):
    world = World("announce: {enabled: false}")
    world.start()
    world.add_session(1)
    await world.run()
    world.kill_at = world.steps + (4 if posted else 3)  # after the POST, or just before it
    world.ask(1, "q1")
    await world.run(0.1)
    assert len(world.said("question")) == posted
    world.say(1, command="allow")
    await world.run()
    assert len(world.said("question")) == 1
    assert (world.answers(), len(world.said("notice"))) == (([("q1", "allow")], 0) if posted else ([], 1))


@story
async def test_a_question_that_the_agent_stops_reporting_for_a_while_can_still_be_answered():
    world = await asked()
    [before] = world.said("question")
    world.change(1, question=None)
    await world.run(3600)
    world.ask(1, "q1")
    await world.run()
    assert world.said("question") == [before]
    assert await reply_to(world, "allow") is None and world.answers() == [("q1", "allow")]


@pytest.mark.parametrize("text", ["x" * MAX_QUESTION, "&" * 10_000], ids=["cut by the agent", "too long to show"])
@story
async def test_what_cannot_be_shown_whole_cannot_be_allowed_from_the_item(text):
    world = await asked(text=text)
    assert "only a part" in world.said("question")[0]
    assert "only at the terminal" in await reply_to(world, "allow", "q1")
    assert await reply_to(world, "deny") is None and world.answers() == [("q1", "deny")]


@pytest.mark.parametrize(("reason", "says"), [("QuestionGone", "not open any more"), ("NotAnAnswer", "takes a number")])
@story
async def test_an_answer_that_the_agent_fails_is_told_to_its_author(reason, says):
    world = await asked()
    name = world.say(1, by="bob", command="allow")
    await world.run(1)
    world.settle(f"{name}-answer", phase="Failed", reason=reason, message="it takes a number")
    await world.run()
    [notice] = world.said("notice")
    assert notice.startswith("@bob ") and says in notice


@story
async def test_orders_change_the_session_and_a_late_budget_undoes_no_newer_one():
    world = await asked()
    for command, annotation in (("interrupt", labels.INTERRUPTED_AT), ("fresh", labels.FRESH_AT)):
        values = set()
        for _ in range(2):
            assert await reply_to(world, command) is None
            values.add(world.session(1).metadata.annotations[annotation])
        assert len(values) == 2
    assert await reply_to(world, "budget", "$12.50") is None
    assert "later `/loop budget`" in await reply_to(world, "budget", "5", ago=60)
    assert world.session(1).spec.budget == 12.5
    assert "nothing" not in str(world.said("notice"))
    world.add_session(2)
    world.change(2)
    world.say(2, command="interrupt")
    await world.run()
    assert "No turn is running" in world.said("notice")[-1]
    world.change(1, {"spec": {"state": "retained"}})
    for command in ("interrupt", "fresh", "allow"):
        assert "`/loop start`" in await reply_to(world, command)
    assert "the session was closed" in world.said("question")[0]
