"""The promises, judged by the model's log, the forges and the workspaces."""

import json
import re
import time
from collections import Counter

from loopkeeper_api.session import Session
from loopkeeper_operator.intake.requests import ORIGIN
from loopkeeper_operator.reports.comments import hidden_key
from tests.chaos.checks import READY_WITHIN, Violation, left_after, strays
from tests.chaos.coders.model import TASK
from tests.support.fake_model import Run, Say
from tests.support.rig import MESSAGES, SESSIONS

_KEY = re.compile(r"<!-- loopkeeper:(\w+) (\w+) -->")
_LONGEST_STEP = 3  # seconds
_IN_FLIGHT = 1  # seconds for a request that was sent just before the turn ended


def check_all(rig, model, people, last_fault):
    def untrue():
        return [f"{item.ref}: {why}" for item in people.items if (why := _untrue_stage(item, model))]

    def unfinished():
        messages = rig.api.list(MESSAGES)
        return [each for item in people.items for each in _unfinished(item, messages)]

    found = [
        Violation("untrue stage", left) for left in left_after(last_fault + READY_WITHIN - time.monotonic(), untrue)
    ]
    print(f"Looked for true stages until {time.monotonic() - last_fault:.1f} s after the last fault.")
    found += left_after(45, unfinished)
    messages, seen = rig.api.list(MESSAGES), Counter()
    threads = {item.ref: [comment["body"] for comment in item.thread()] for item in people.items}
    (rig.scratch / "resources.json").write_text(json.dumps([threads, *rig.api.list(SESSIONS), *messages], indent=1))
    for item in people.items:
        own, exchanges = [m for m in messages if m["spec"]["session"] == item.name], model.exchanges[item.id]
        own.sort(key=lambda message: message["status"].get("sequence", 0))
        found += [*_heard(item, exchanges, own, seen), *_answers(item, own, seen), *_silences(item, exchanges, seen)]
        keys = [key for body in threads[item.ref] for key in _KEY.findall(body)]
        words = [said for body in threads[item.ref] if ":reply " in body for said in re.findall(r"said-\d+", body)]
        seen.update(f"{kind} comments" for kind, _ in keys)
        found += [Violation("posted twice", f"{item.ref}: {key}") for key, n in Counter(keys + words).items() if n > 1]
    for forge in {item.forge for item in people.items}:
        found += _pushes(forge, people.items, seen)
    print(f"{people.summary()}:", dict(seen))
    if not seen["tasks heard"]:
        found.append(Violation("nothing tested", "no task was heard"))
    return found + list(strays(rig))


def _untrue_stage(item, model):
    session, exchanges = item.rig.session(item.name), model.exchanges[item.id]
    if not session:
        return "it has no session"
    status, last = session["status"], exchanges[-1].step if exchanges else None
    says = status.get("stage"), status.get("stageReason")
    if session["spec"]["state"] != "running":
        true = says[0] == "Closed"
    elif says[0] == "Idle" and (item.dir / "session.damaged").exists():
        true = True  # that a turn was to be carried on is in no other file
    elif says == ("Working", "Starting") and _has_just_started(item):
        true = True
    elif isinstance(last, Run) and not item.asks:
        true = says[0] == "Working" and exchanges[-1].at > time.monotonic() - _LONGEST_STEP
    elif isinstance(last, Run):
        true = says == ("NeedsYou", "Question") and last.command in status["note"]
    else:
        true = says[0] == "Idle" and isinstance(last, Say)
    if not true:
        return f"the model's last answer was {last}, and it says {says}: {status.get('note')}"
    announcements = [each["body"] for each in item.thread() if "<!-- loopkeeper:announcement " in each["body"]]
    return not any(f"<b>{says[0]}</b>" in body for body in announcements) and f"its announcement does not say {says[0]}"


def _has_just_started(item):
    process = item.process()
    return bool(process) and process.create_time() > time.time() - READY_WITHIN


def _unfinished(item, messages):
    own, bodies = [m for m in messages if m["spec"]["session"] == item.name], [each["body"] for each in item.thread()]
    question = item.observed.get("question") if item.status.get("stage") == "NeedsYou" else None
    if question and not any(question["id"] in body for body in bodies):
        yield Violation("not posted", f"{item.ref}: {question}")
    stored = {int(task[1]) for message in own for task in TASK.findall(message["spec"]["text"])}
    for task in set(range(1, item.tasks + 1)) - stored:
        yield Violation("never stored", f"{item.ref}: task {task}")
    for status in (message["status"] for message in own):
        if status["phase"] not in ("Delivered", "Failed") and not question and item.status["stage"] != "Closed":
            yield Violation("never finished", f"{item.ref}: {status}")
        if (reply := status.get("reply")) and not any(reply in body for body in bodies):
            yield Violation("not posted", f"{item.ref}: {reply}")


def _heard(item, exchanges, messages, seen):
    for tasks in {tuple(exchange.tasks) for exchange in exchanges}:
        punctual = [task for task in tasks if task not in item.late]
        if len(set(tasks)) < len(tasks) or punctual != sorted(punctual):
            yield Violation(
                "delivered twice" if len(set(tasks)) < len(tasks) else "out of order", f"{item.ref}: {tasks}"
            )
            break
    heard = {task for exchange in exchanges for task in exchange.tasks}
    seen["tasks heard"] += len(heard - {0})
    if exchanges and 0 not in exchanges[-1].tasks:
        yield Violation("conversation lost", item.ref)
    texts = (message["spec"]["text"] for message in messages if message["status"]["phase"] == "Delivered")
    delivered = [int(task[1]) for text in texts for task in TASK.findall(text)]
    last = exchanges[-1].tasks if exchanges else []
    for task in delivered:
        # The stop may have come between the receipt and the next request. The program's own record must then have it.
        never_asked = item.status["stage"] == "Closed" and task not in heard
        if task not in last and not (never_asked and item.has_recorded(f"[item {item.id} task {task}:")):
            yield Violation("untrue status", f"{item.ref}: task {task} is not in the conversation")
    seen["tasks refused, as closed"] += sum(bool(TASK.search(m["spec"]["text"])) and _was_closed(m) for m in messages)


def _was_closed(message):
    return message["status"].get("reason") == "SessionClosed"


def _answers(item, messages, seen):
    """An answer is for the question that stands last above it in the thread."""
    allowed, meant, key, file = set(), {}, "", None
    for comment in item.thread():
        if "<!-- loopkeeper:question " in comment["body"]:
            key, file = _KEY.search(comment["body"])[0], re.search(r"ran-\d+", comment["body"])
        elif comment["body"].startswith("/loop"):
            meant[comment["id"]] = key
            allowed |= {file[0]} if file and comment["body"] == "/loop allow" else set()
    for message in messages:
        if asked := message["spec"].get("answers"):
            seen["answers"] += 1
            comment = json.loads(message["metadata"]["annotations"][ORIGIN])["comment"]
            if meant[comment] != hidden_key("question", Session.model_validate(item.rig.session(item.name)), asked):
                yield Violation("answered another question", f"{item.ref}: {message['metadata']['name']}")
    for path in item.dir.glob("workspace/ran-*"):
        seen["tools run"] += 1
        if path.name not in allowed:
            yield Violation("ran without its answer", f"{item.ref}: {path.name}")


def _silences(item, exchanges, seen):
    for silence in item.silences:
        seen[f"{silence.cause}s"] += silence.start < silence.end
        if late := [e.at - silence.start for e in exchanges if silence.start + _IN_FLIGHT < e.at < silence.end]:
            yield Violation(
                f"request after a {silence.cause}", f"{item.ref}: {late[0]:.1f} s after {silence.start:.2f}"
            )


def _pushes(forge, items, seen):
    own = {f"refs/heads/loopkeeper/issue-{item.number}" for item in items if item.forge is forge}
    for ref, commit in forge.refs().items():
        seen["own branches pushed"] += ref in own
        if ref not in own and forge.refs_before.get(ref) != commit:
            yield Violation("pushed outside its branch", ref)
