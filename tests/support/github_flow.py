"""One repository on the fake GitHub, and what its events have become on a rig."""

import re

from loopkeeper_api import names, workitem
from tests.support import echo
from tests.support.github_events import USER
from tests.support.rig import MESSAGES, SESSIONS, merged
from tests.support.waiting import until


def listening(*repositories, **github):
    """A config that hears USER by webhook only, and gives no reactions."""
    github = {"repositories": list(repositories), "authorizedUsers": [USER], "pollInterval": "never"} | github
    return {"github": github, "reactions": {"enabled": False}}


def fenced(text):
    """What stands between each pair of untrusted tags."""
    return [inside for _, inside in re.findall(r"<(untrusted-\w+)>\n(.*?)\n</\1>", text, re.DOTALL)]


class Flow:
    def __init__(self, rig, repo):
        self.rig, self.repo, self.github = rig, repo, rig.github
        self.github.repo(repo)

    def configure(self, config=None, **github):
        """With the echo program as the default harness."""
        self.rig.configure(merged(echo.config(**listening(self.repo, **github)), config or {}))

    def send(self, webhook, form=False):
        """The text of the receiver's answer, which must be 200."""
        reply = webhook.send(self.rig.webhook_url, self.rig.webhook_secret, form)
        assert reply.status == 200, reply
        return reply.text

    def name(self, number):
        return names.resource_name(workitem.parse(f"{self.repo}#{number}"))

    def echo(self, number):
        return echo.Echo(self.rig, f"github:{self.repo}#{number}")

    def spec(self, number):
        """Empty if the item has no session."""
        return (self.rig.session(self.name(number)) or {}).get("spec", {})

    def wait_spec(self, number, **fields):
        until(lambda: fields.items() <= self.spec(number).items(), lambda: f"{fields} in {self.spec(number)}")

    def sessions(self):
        found = (session["spec"]["workItem"] for session in self.rig.api.list(SESSIONS))
        return sorted(ref for ref in found if ref.lower().startswith(f"github:{self.repo}#".lower()))

    def messages(self, number):
        return [m for m in self.rig.api.list(MESSAGES) if m["spec"]["session"] == self.name(number)]

    def texts(self, number):
        """The stored messages of the item's session, in no particular order."""
        return [message["spec"]["text"] for message in self.messages(number)]

    def said(self, number):
        """People's words in those messages, sorted."""
        return sorted(words for text in self.texts(number) for words in fenced(text))

    def wait_heard(self, number, expected):
        """Until the harness has had exactly these words since its first message, in this order."""

        def heard():
            return [words for text in self.echo(number).messages[1:] for words in fenced(text)]

        until(lambda: len(heard()) >= len(expected), lambda: f"{expected}, not {heard()}")
        assert heard() == expected

    def wait_polls(self, count=2):
        """Until that many more polls have begun. The second begins when one that saw everything so far has ended."""

        def begun():
            return len(self.github.seen("GET", f"(?i)^/repos/{re.escape(self.repo)}/issues/events$"))

        goal = begun() + count
        until(lambda: begun() >= goal, f"{count} polls of {self.repo}")
