"""A node whose agent is played by the test, for one session of a Flow."""

import re
from datetime import UTC, datetime

from loopkeeper_cli.local.directory import NODE
from tests.support.github_events import stamp
from tests.support.rig import MESSAGES, SESSIONS
from tests.support.waiting import until

NAME = "simulated"
CONFIG = {"nodeSilentAfter": "1h"}  # nobody renews its Lease


def add_node(rig):
    """New sessions go there."""
    rig.api.patch("nodes", NODE, {"spec": {"unschedulable": True}})
    rig.api.create("nodes", {"metadata": {"name": NAME}})
    metadata = {
        "name": f"loopkeeper-{NAME}",
        "labels": {"loopkeeper.dev/component": "node-agent"},
        "annotations": {"loopkeeper.dev/node": NAME, "loopkeeper.dev/ready": "true"},
    }
    renewed = datetime.now(UTC).isoformat(timespec="microseconds")
    rig.api.create("leases", {"metadata": metadata, "spec": {"holderIdentity": "pod", "renewTime": renewed}})


class SimulatedAgent:
    def __init__(self, flow, number):
        self.flow, self.rig, self.number, self.name = flow, flow.rig, number, flow.name(number)
        until(lambda: self.session["status"].get("nodeName") == NAME, lambda: f"its node: {self.session}")

    @property
    def session(self):
        return self.rig.session(self.name) or {"status": {}}

    def report(self, **observed):
        session = self.session
        current = {
            "nodeName": NAME,
            "claim": session["status"]["claim"],
            "generation": session["metadata"]["generation"],
        }
        self.rig.api.patch(SESSIONS, self.name, {"status": {"observed": current | observed}}, "status")

    def ask(self, id, kind="Permission", text="run `npm test`", options=()):
        question = {"id": id, "kind": kind, "text": text, "options": list(options), "askedAt": stamp()}
        self.report(activity="NeedsInput", question=question)

    def take(self, words, **observed):
        """Wait for the one message with these words that the node has been given, and deliver it. Returns its spec."""

        def given():
            mine = (m for m in self.flow.messages(self.number) if m["status"].get("nodeName") == NAME)
            return [m for m in mine if words in m["spec"]["text"] and "observed" not in m["status"]]

        [message] = until(given, lambda: f"{words!r} among {self.flow.messages(self.number)}")
        patch = {"status": {"observed": {"phase": "Delivered"} | observed}}
        self.rig.api.patch(MESSAGES, message["metadata"]["name"], patch, "status")
        return message["spec"]


def posted(comments, kind):
    """The bodies of our comments of one kind: announcement, question, reply, failure or notice."""
    return [said["body"] for said in comments if re.search(f"^<!-- loopkeeper:{kind} ", said["body"], re.MULTILINE)]
