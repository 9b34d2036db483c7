"""What intake and reports may rely on, from the fake GitHub and from a real Gitea alike. No cluster."""

import asyncio
import json
from datetime import UTC, datetime, timedelta

import pytest

from loopkeeper_api import workitem
from loopkeeper_api.runtime.live_config import LiveConfig
from loopkeeper_operator.forge_errors import BadCredentials, Refused
from loopkeeper_operator.forges.gitea.source import CONFLICT_AFTER
from loopkeeper_operator.forges.integration import FORGES
from loopkeeper_operator.intake.audience import Audience
from loopkeeper_operator.intake.events import CheckFailed, Closed, Labeled, PullState, Said
from loopkeeper_operator.intake.index import Sessions
from loopkeeper_operator.reports.forge import Place, Reaction
from tests.support.clock import FakeClock
from tests.support.fake_github import FakeGitHub
from tests.support.gitea import AGENT, OPERATOR, STRANGER
from tests.support.github_events import USER
from tests.support.github_repo import GitHubRepo
from tests.support.waiting import until


class Forge:
    """Our side of it. `run` waits for a coroutine."""

    def __init__(self, provider, repository, run):
        self.repository, self.run, self.clock, self.sessions = repository, run, FakeClock(), Sessions(None)
        (config := LiveConfig(None)).accept(json.dumps(repository.config()))
        self.section, self.since = config.current.section(provider), datetime.now(UTC) - timedelta(seconds=5)
        self.parts, self.writer = FORGES[provider][0](config, self.sessions, self.clock)
        self.parts.client.configure(self.section.api)
        self.source, self.reader = self.parts.source, self.parts.reader(self.item(1))

    def item(self, number):
        return workitem.parse(self.repository.ref(number))

    def follow(self, number):
        metadata = {"name": f"item-{number}", "uid": str(number), "resourceVersion": "1"}
        self.sessions.put({"metadata": metadata, "spec": {"workItem": self.repository.ref(number)}})

    def events(self, *kinds):
        reading = self.run(self.reader.read(self.since, Audience(self.section, datetime.now(UTC))))
        return [found.event for found in reading.found if isinstance(found.event, kinds)]

    def comments(self, place):
        async def collect():
            return [comment async for comment in self.writer.comments(place, self.since)]

        return self.run(collect())


@pytest.fixture(params=FORGES)
def forge(request, monkeypatch, repo):
    with asyncio.Runner() as runner, FakeGitHub() as github:
        github.teams["octo/developers"] = [USER, AGENT, OPERATOR]
        if request.param == "gitea":
            repository = request.getfixturevalue("repository")
            token = repository.gitea.tokens[OPERATOR]
        else:
            repository, token = GitHubRepo(github, repo), github.token
        monkeypatch.setenv(f"LOOPKEEPER_{request.param.upper()}_TOKEN", token)
        yield (forge := Forge(request.param, repository, runner.run))
        runner.run(forge.parts.client.close())


def test_a_burst_is_read_in_order_with_who_did_what(forge):
    people, number = forge.repository, forge.repository.open_issue("A title", "A body")
    people.label(number)
    people.comment(number, "first")
    people.comment(number, "second", by=STRANGER)
    people.close(number)
    label, first, second, closed = events = forge.events(Labeled, Said, Closed)
    assert [type(event) for event in events] == [Labeled, Said, Said, Closed]
    assert (label.label, label.subject.title, label.subject.body) == ("loopkeeper", "A title", "A body")
    assert [(said.actor.login, said.body) for said in (first, second)] == [(USER, "first"), (STRANGER, "second")]
    assert not closed.subject.open and {event.item for event in events} == {forge.item(number)}
    assert forge.events(Labeled, Said, Closed) == events


def test_long_lists_are_read_whole(forge):
    people, numbers = forge.repository, [forge.repository.open_issue() for _ in range(55)]
    said = [(number, "hello") for number in numbers] + [(numbers[0], f"number {n}") for n in range(105)]
    for number, words in said:
        people.comment(number, words)
    posted = forge.run(forge.writer.comment(place := Place(forge.item(numbers[0])), "ours"))
    assert [(event.item.number, event.body) for event in forge.events(Said)] == [*said, (numbers[0], "ours")]
    assert [comment.posted for comment in forge.comments(place) if comment.ours] == [posted]
    assert len(forge.run(forge.source.discussion(place.item)).read) == 107


def test_a_review_is_seen_only_once_it_is_published_and_its_thread_takes_replies(forge):
    people, number = forge.repository, forge.repository.open_pull(by=AGENT)
    forge.follow(number)
    draft = people.review(number, "Nearly.", [("app.py", 7, "Rename this.")], "PENDING")
    assert forge.events(Said) == []
    people.publish(number, draft, "Nearly.")
    summary, remark = forge.events(Said)
    assert (summary.kind, summary.body, summary.state, summary.review) == ("review", "Nearly.", "commented", draft)
    assert (remark.path, remark.line, remark.review, remark.thread) == ("app.py", "7", draft, remark.id)
    assert remark.hunk.endswith("+line 7")
    assert [said.key for said in forge.run(forge.source.review(remark.item, draft))] == [summary.key, remark.key]

    forge.run(forge.writer.comment(place := Place(remark.item, remark.thread), "Done."))
    people.reply(number, people.on_diff(number)[0], "Thanks.")
    replies = [(said.body, said.thread) for said in forge.events(Said) if said.kind == "review-comment"]
    assert replies == [(words, remark.thread) for words in ("Rename this.", "Done.", "Thanks.")]
    assert [comment.body for comment in forge.comments(place) if comment.ours] == ["Done."]
    assert [said.body for said in forge.run(forge.source.open_threads(remark.item))] == [words for words, _ in replies]
    assert people.comments(number) == []

    forge.run(forge.writer.comment(Place(remark.item, remark.thread + 1000), "No such thread."))
    assert [comment["body"] for comment in people.comments(number)] == ["No such thread."]


def test_the_latest_status_of_each_context_counts_and_a_merge_closes(forge):
    people, number = forge.repository, forge.repository.open_pull("own", by=AGENT)
    forge.follow(number)
    for context, state in (("lint", "failure"), ("lint", "success"), ("tests", "pending"), ("tests", "failure")):
        people.status(number, context, state, "2 failed")
    [failed] = forge.events(CheckFailed)
    assert (failed.check, failed.summary) == ("tests", "2 failed")
    assert forge.run(forge.source.pull(failed.item)).checks == "Failing"
    assert [pull.item for pull in forge.run(forge.source.pulls_from(failed.item, "own"))] == [failed.item]
    assert forge.run(forge.source.pulls_from(failed.item, "another")) == []
    people.merge(number)
    assert [event.subject.pull for event in forge.events(Closed)] == [PullState.MERGED]


def test_a_conflict_is_not_known_at_once_and_never_claimed_before_it_is(forge):
    people, item = forge.repository, forge.item(forge.repository.open_pull())

    def conflicted():
        return forge.run(forge.source.pull(item)).conflicted

    people.commit("trunk", "other.py", "no conflict")
    until(lambda: (now := conflicted()) is False or (now is not None and pytest.fail("a conflict")), "mergeable")
    people.commit("trunk", "app.py", "a conflict")
    assert until(lambda: (now := conflicted()) is not False and [now], "a doubt") == [None]
    until(lambda: forge.clock.advance(CONFLICT_AFTER) or conflicted(), "the conflict")


def test_writes_can_be_repeated(forge):
    people, number = forge.repository, forge.repository.open_issue()
    item, comment = forge.item(number), people.comment(number, "hello")
    [said] = forge.events(Said)
    assert forge.writer.can_react(said.handle)
    for on in (True, True, False, False):
        forge.run(forge.writer.label(item, "needs input", on=on))
        forge.run(forge.writer.react(said.handle, Reaction.SEEN))
        assert people.labels(number) == ["needs input"] * on
    assert people.reactions(comment) == ["eyes"]
    posted = forge.run(forge.writer.comment(Place(item), "before"))
    forge.run(forge.writer.edit(item, posted.id, text := "<!-- a key -->\nafter ✻"))
    assert forge.run(forge.writer.read(item, posted.id)) == text


def test_a_team_has_its_members_and_a_wrong_name_is_refused(forge):
    assert set(forge.run(forge.parts.accounts.team("octo/Developers")).logins) == {USER, AGENT, OPERATOR}
    with pytest.raises(Refused):
        forge.run(forge.parts.accounts.team("octo/nobody"))


def test_errors_say_whether_to_try_again(forge, monkeypatch):
    forge.repository.delete(number := forge.repository.open_issue())
    with pytest.raises(Refused) as gone:
        forge.run(forge.source.subject(forge.item(number)))
    assert gone.value.status in (404, 410)
    monkeypatch.setenv(f"LOOPKEEPER_{forge.section.provider.upper()}_TOKEN", "wrong")
    forge.parts.client.configure(forge.section.api)
    with pytest.raises(BadCredentials, match=forge.section.title):
        forge.run(forge.parts.client.login())
