"""The promises, judged by what the harnesses noted, what GitHub holds and what the API server says."""

import contextlib
import json
import math
import re
import time
from collections import Counter
from datetime import datetime
from typing import NamedTuple

import psutil

from loopkeeper_cli.local import parts
from loopkeeper_cli.local.shutdown import _is_marked
from tests.chaos.people import NO_ANSWER, REPO
from tests.support.echo import alive, condition
from tests.support.rig import MESSAGES, SESSIONS
from tests.support.waiting import until

_TOKEN = re.compile(r"<\d+:\d+>")
READY_WITHIN = 30
_SLOWEST_EFFECT = 60  # of a request to end a harness, with watches frozen and the agent down


class Violation(NamedTuple):
    kind: str
    detail: str


def check_all(rig, people, faults, last_fault):
    found = list(_recovery(rig, people, last_fault))
    messages, outcomes = rig.api.list(MESSAGES), Counter()
    (rig.scratch / "resources.json").write_text(json.dumps([*rig.api.list(SESSIONS), *messages], indent=1))
    for item in people.items:
        own = [message for message in messages if message["spec"]["session"] == item.name and not _is_notice(message)]
        found += _messages(item, own, people.ended, outcomes)
        found += _announcements(rig, item)
        found += _harnesses(item, people.ended, faults)
        if item.deleted:  # no promise: a crash between a start and its note lets a poll bring it back
            outcomes[f"sessions deleted that {'came back' if rig.session(item.name) else 'stayed so'}"] += 1
    print(f"{people.summary()}, {sum(len(item.starts) for item in people.items)} harness starts:", dict(outcomes))
    if not outcomes["Delivered"]:
        found.append(Violation("nothing tested", "no message was delivered"))
    return found + list(strays(rig))


def left_after(seconds, find):
    """What `find` still finds when the time is up."""
    left = ["the API server"]

    def nothing_left():
        with contextlib.suppress(*NO_ANSWER):
            left[:] = find()
        return not left or time.sleep(0.2)

    with contextlib.suppress(AssertionError):
        until(nothing_left, "", seconds)
    return left


def _recovery(rig, people, last_fault):
    def unready():
        for session in rig.api.list(SESSIONS):
            ready = condition(session, "Ready")
            if (ready.get("status"), ready.get("observedGeneration")) != ("True", session["metadata"]["generation"]):
                yield f"{session['metadata']['name']}: {ready}"
        for item in people.current.values():
            if not item.deleted and not (item.starts and alive(item.pid)):
                yield f"{item.ref} has no live harness"

    def unfinished():
        messages = rig.api.list(MESSAGES)
        items = {item.name: item for item in people.items}
        for message in messages:
            status, item = message["status"], items[message["spec"]["session"]]
            if status["phase"] not in ("Delivered", "Failed") and not _is_held(item, status):
                yield str(status)
        stored = {token for message in messages for token in _TOKEN.findall(message["spec"]["text"])}
        for item in people.items:  # the poller brings the comments that the receiver missed
            yield from (
                s.token for s in item.said if s.by_comment and s.token not in stored and not _closed(item, s.at)
            )
        yield from (s["metadata"]["name"] for s in rig.api.list(SESSIONS) if _awaits_announcement(s))

    for left in left_after(last_fault + READY_WITHIN - time.monotonic(), unready):
        yield Violation("not ready", left)
    print(f"Looked for all to be Ready until {time.monotonic() - last_fault:.1f} s after the last fault.")
    for left in left_after(120, unfinished):
        yield Violation("never finished", left)


def _is_notice(message):
    """The operator's own word to an author, such as that the session is closed. No harness reads it."""
    return "-notice-" in message["metadata"]["name"]


def _is_held(item, status):
    """A comment waits for a closed session to be continued."""
    return status.get("reason") == "SessionClosed" and _closed(item, math.inf)


def _awaits_announcement(session):
    return session["status"].get("agentPod") and not session["status"]["announced"]


def _closed(item, since, before=math.inf):
    """Whether the session was closed at any moment in between."""
    return any(closure.end >= since and closure.start <= before for closure in item.closures)


def _messages(item, messages, ended, outcomes):
    heard = [token for text in item.messages for token in _TOKEN.findall(text)]
    said = {one.token: one for one in item.said}
    for text, count in Counter(item.messages).items():
        if count > 1:
            yield Violation("delivered twice", f"{item.ref} got {_TOKEN.findall(text) or 'the prompt'} {count} times")
    for token in set(heard) - said.keys():
        yield Violation("wrong session", f"{item.ref} got {token}")
    in_order = [said[token].at for token in dict.fromkeys(heard) if token in said and said[token].accepted]
    if in_order != sorted(in_order):
        yield Violation("out of order", f"{item.ref} got {[t for t in heard if t in said and said[t].accepted]}")

    statuses = {token: [] for token in said}
    for message in messages:
        statuses[_TOKEN.search(message["spec"]["text"])[0]].append(message["status"])
    for token, found in statuses.items():
        if len(found) > 1 or (not found and (said[token].accepted or token in heard)):
            yield Violation("stored wrongly", f"{token} has {len(found)} resources")
        for status in found:
            outcome = " ".join(filter(None, [status["phase"], status.get("reason")]))
            outcomes[outcome + " (not read)" * (outcome == "Delivered Unconfirmed" and token not in heard)] += 1
            if not _is_true(item, said[token], status, token in heard, ended):
                yield Violation("untrue status", f"{token} was {'' if token in heard else 'not '}heard: {status}")
        if not found:
            outcomes["never accepted"] += 1


def _is_true(item, said, status, heard, ended):
    if "finishedAt" not in status:
        return said.by_comment and not heard and _is_held(item, status)
    finished = datetime.fromisoformat(status["finishedAt"]).timestamp() + 1 - time.time() + time.monotonic()
    match status["phase"], status.get("reason"):
        case "Delivered", None:
            return heard
        case "Delivered", "Unconfirmed":
            return any(said.at <= ended.get(start["at"], -1) and start["at"] <= finished for start in item.starts)
        case "Failed", "SessionClosed":
            return not heard and _closed(item, said.at, finished)
    return False


def _announcements(rig, item):
    count = sum(
        "<!-- loopkeeper:announcement " in comment["body"] for comment in rig.github.comments(REPO, item.number)
    )
    session = rig.session(item.name)
    if count > 1 or (count == 0 and session and session["status"]["announced"]):
        yield Violation("announcements", f"{item.ref} has {count}")


def _harnesses(item, ended, faults):
    """Each request to end a harness explains one death at most."""
    requests = list(item.asked_to_end)
    for start in item.starts:
        pid, began = start["pid"], start["at"]
        if not start["alone"]:
            yield Violation("running twice", f"{item.ref} started {pid} beside another")
        if began not in ended or began in faults.harnesses_killed or ended[began] >= item.killed_since:
            continue
        if any(max(began, ended[began] - 5) - 0.5 <= kill <= ended[began] for kill in faults.tmux_kills):
            continue
        disk_full = any(full <= ended[began] <= free + 1 for full, free in faults.disk_full)
        if disk_full and _closed(item, max(began, ended[began] - _SLOWEST_EFFECT), ended[began]):
            continue  # a close that cannot be recorded stops the harness
        if causes := [at for at in requests if ended[began] - _SLOWEST_EFFECT <= at <= ended[began]]:
            requests.remove(causes[0])
        else:
            yield Violation("ended without cause", f"{item.ref}: {pid} ran from {began:.2f} to {ended[began]:.2f}")


def strays(rig):
    """With every session killed, only loopkeeper's own parts may be left."""
    for session in rig.api.list(SESSIONS):
        rig.patch(session["metadata"]["name"], state="killed")
    mark = rig.local.choices().mark

    def find():
        own = {parts.pid(rig.local, part) for part in (*parts.SUPERVISED, parts.SUPERVISOR)}
        own |= set(map(int, rig.tmux("list-clients", "-F", "#{pid} #{client_pid}").stdout.split()[:2]))
        own.add(rig.pane_pid("_loopkeeper"))
        for process in psutil.process_iter(["cmdline"]):
            is_gateway = "loopkeeper_agent.gateway.main" in (process.info["cmdline"] or [])
            if process.pid not in own and not is_gateway and _is_marked(process.pid, mark):
                yield f"{process.pid} {' '.join(process.info['cmdline'] or [])[:150]}"

    for left in left_after(30, find):
        yield Violation("stray process", left)
