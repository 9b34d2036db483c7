"""The promises. Each yields what is broken, as a kind and the detail."""

from collections import Counter

from loopkeeper_api.message import Message
from loopkeeper_api.meta import find_condition
from loopkeeper_api.runtime.kube import MESSAGES, SESSIONS
from loopkeeper_api.session import Activity, Session, State
from tests.simulation.world import SLOTS


def always(world):
    for error in world.crashes:
        yield "crashed", repr(error)
    for item, count in Counter(item for _, item, _ in world.harnesses()).items():
        if count > 1:
            yield "running twice", item
    for key, count in Counter(post.key for post in world.forge.posts).items():
        if count > 1:
            yield "posted twice", key


def at_rest(world):
    """Once the faults are over."""
    yield from always(world)
    sessions = {body["metadata"]["name"]: Session.model_validate(body) for body in world.api.list(SESSIONS)}
    messages = {body["metadata"]["name"]: Message.model_validate(body) for body in world.api.list(MESSAGES)}
    live = {each.active.resource: (agent, each) for agent, _, each in world.harnesses()}
    for name in live.keys() - sessions.keys():
        yield "stray harness", name
    for session in sessions.values():
        agent, directory = live.get(session.name, (None, None))
        yield from _placement(world, session, sessions.values(), agent)
        yield from _stage(world, session, directory)
    yield from _messages(world, sessions, messages, live)
    needy = {session.item.number for session in sessions.values() if session.status.stage == "NeedsYou"}
    for number in {session.item.number for session in sessions.values()}:
        held = [s for s in sessions.values() if s.item.number == number]
        if len(held) == 1 and number in needy and number not in world.forge.labelled:
            yield "no label", number


def _placement(world, session, sessions, agent):
    status, ready = session.status, find_condition(session.status.conditions, "Ready")
    if not ready or ready.observed_generation != session.metadata.generation:
        yield "not reconciled", session.name
    elif ready.reason == "NoCapacity":
        used = Counter(s.status.node_name for s in sessions if s.running and s.status.phase != "Suspended")
        having = [each for each in world.agents if session.item in each.directories]
        if all(used[each.name] < SLOTS for each in having) and any(
            used[e.name] < SLOTS for e in having or world.agents
        ):
            yield "waits beside a free slot", session.name
    elif ready.reason == "Conflict":
        if not any(s.running and s.item == session.item and s is not session for s in sessions):
            yield "untrue conflict", session.name
    elif ready.status != "True":
        yield "not ready", f"{session.name}: {ready}"
    should_run = status.phase == "Running"
    if session.spec.state is not State.RETAINED and (agent and agent.name) != (
        status.node_name if should_run else None
    ):
        yield (
            "untrue phase",
            f"{session.name} is {status.phase} on {status.node_name}, and runs on {agent and agent.name}",
        )


def _stage(world, session, directory):
    stage, number = session.status.stage, session.item.number
    if not session.running:
        true = "Closed"
    elif directory:
        true = {Activity.NEEDS_INPUT: "NeedsYou", Activity.BUSY: "Working"}.get(directory.pane.activity, "Idle")
    else:
        true = {"Suspended": "Idle", "Pending": "Queued", "Failed": "NeedsYou"}.get(session.status.phase)
    if stage != true:
        yield "untrue stage", f"{session.name} is {true}, and says {stage}: {session.status.note}"
    if directory and session.running:
        shown = [
            post
            for post in world.forge.said(number, "announcement")
            if post.posted.url == session.status.announcement_url
        ]
        if not (shown and f"<b>{stage}</b>" in shown[0].body):
            yield "untrue announcement", f"{session.name} is {stage}: {[post.body[:80] for post in shown]}"
        question = directory.pane.question
        if question and not any(f"run {question.id}<" in post.body for post in world.forge.said(number, "question")):
            yield "question not posted", question.id


def _messages(world, sessions, messages, live):
    directories = [each for agent in world.agents for each in agent.directories.values()]
    for directory in directories:
        for name in sessions:
            heard = [each for each in directory.heard if each in messages and messages[each].spec.session == name]
            if heard != sorted(heard, key=world.sent.index):
                yield "out of order", heard
    heard = {name for directory in directories for name in directory.heard}
    for name, message in messages.items():
        status, session = message.status, sessions.get(message.spec.session)
        if message.spec.answers and message.spec.answers != world.meant[name.removesuffix("-answer")]:
            yield "answered another question", f"{name} went to {message.spec.answers}"
        if name in world.sent and status.phase == "Delivered" and name not in heard:
            yield "untrue status", f"{name} was not heard"
        if session and not status.phase.finished:
            asks = session.name in live and live[session.name][1].pane.question
            if session.running and session.status.node_name and not session.spec.paused and not asks:
                yield "never finished", f"{name}: {status}"
        outlived = session and int(session.metadata.uid[1:]) > int(message.metadata.uid[1:])  # they count up
        if (
            session
            and status.reply
            and not outlived
            and not any(status.reply in post.body for post in world.forge.posts)
        ):
            yield "reply not posted", status.reply
