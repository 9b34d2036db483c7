"""A real Gitea's events on an embedded cluster, with the echo program as the harness."""

import json
from http.server import BaseHTTPRequestHandler

import pytest

from tests.support import echo
from tests.support.gitea import ADMIN, AGENT, OPERATOR, STRANGER
from tests.support.github_events import USER, Webhook, commented, post, signature
from tests.support.github_flow import Flow, fenced, listening
from tests.support.loopback import LoopbackServer
from tests.support.phone import GiteaPhone
from tests.support.rig import MESSAGES, SESSIONS, merged
from tests.support.waiting import until


class _Recorder(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.owner.deliveries.append((self.rfile.read(int(self.headers["Content-Length"])), dict(self.headers)))
        self.send_response(204)
        self.end_headers()

    def log_message(self, *_):
        pass


class Team:
    def __init__(self, rig, repository):
        self.rig, self.repository = rig, repository

    def configure(self, config=None, **section):
        self.rig.configure(merged(echo.config(**self.repository.config(**section)), config or {}))
        self.repository.wait_listed(self.rig)

    def issue(self, **fields):
        number = self.repository.open_issue(**fields)
        return GiteaPhone(echo.Echo(self.rig, self.repository.ref(number)), self.repository, number)

    def started(self, **fields):
        self.repository.label((issue := self.issue(**fields)).number)
        issue.coder.wait(lambda: issue.coder.messages, "the first message")
        return issue


@pytest.fixture
def team(rig, repository):
    repository.connect(rig)
    yield Team(rig, repository)
    rig.api.delete(SESSIONS)


def heard(issue):
    """People's words, after the first message."""
    return [words for text in issue.coder.messages[1:] for words in fenced(text)]


def wait_heard(issue, expected):
    until(lambda: len(heard(issue)) >= len(expected), lambda: f"{expected}, not {heard(issue)}")
    assert heard(issue) == expected


def test_a_stranger_a_wrong_signature_and_a_redelivery_change_nothing(rig, team, repository):
    team.configure()
    with LoopbackServer(_Recorder) as recorder:
        recorder.deliveries = []
        repository.add_webhook(recorder.url, rig.gitea_webhook_secret)
        other, issue = team.issue(), team.issue()
        other.say("/loop start", by=STRANGER)
        repository.label(other.number, by=AGENT)
        issue.say("Before the label.")
        issue.say("Buy my pills.", by=STRANGER)
        repository.label(issue.number)
        issue.wait_for("announcement")
        issue.say("/loop stop", by=STRANGER)
        first = issue.say("first")
        until(lambda: repository.reactions(first) == ["eyes", "rocket"], "the reactions")
        deliveries = list(recorder.deliveries)
    url, prompt = f"{rig.webhook_url}/gitea", issue.coder.messages[0]
    assert "Gitea issue" in prompt and "gitea-cli pr" in prompt and "GitHub" not in prompt and "pills" not in prompt
    assert "\n".join(issue.coder.messages).count("Before the label.") == 1

    before = len(rig.api.list(MESSAGES))
    for body, headers in deliveries:
        assert post(url, body, headers).status == 200
        assert post(url, body.replace(b"\n", b" "), headers).status == 401
        assert post(rig.webhook_url, body, headers).status == 400
        # Even with GitHub's secret, and without the headers that give it away.
        disguised = {name: value for name, value in headers.items() if "Gitea" not in name and name != "Content-Length"}
        refused = post(rig.webhook_url, body, disguised | {"X-Hub-Signature-256": signature(rig.webhook_secret, body)})
        assert refused.status == 400 and "comes from Gitea" in refused.text
    body, headers = commented(repository.name, issue.number, "/loop stop").request(rig.gitea_webhook_secret)
    assert "is on github.com" in post(url, body, headers | {"X-Gitea-Event": "issue_comment"}).text
    assert Webhook("ping", {}).send(url, rig.webhook_secret).status == 401

    issue.say("last")
    until(lambda: heard(issue)[-1:] == ["last"], "the last comment")
    assert heard(issue)[-2:] == ["first", "last"] and len(rig.api.list(MESSAGES)) == before + 1
    assert [session["spec"]["workItem"] for session in rig.api.list(SESSIONS)] == [issue.coder.ref]
    assert issue.coder.status["phase"] == "Running" and len(issue.posted("announcement")) == 1


def test_one_name_on_both_forges_is_two_sessions_with_a_profile_and_a_token_each(rig, team, repository, repo):
    profiles = {"there": {"repositories": [repo]}, "here": {"repositories": [f"gitea:{repo}"]}}
    flow = Flow(rig, repo)
    team.configure(listening(repo) | {"profiles": profiles})
    on_gitea, on_github = team.started(), flow.echo(1)
    flow.send(rig.github.label(repo, 1))
    flow.send(rig.github.comment(repo, 1, "On GitHub."))
    on_gitea.say("On Gitea.")
    wait_heard(on_gitea, ["On Gitea."])
    flow.wait_heard(1, ["On GitHub."])
    assert [each.status["profile"] for each in (on_gitea.coder, on_github)] == ["here", "there"]
    assert on_gitea.coder.ref in on_gitea.wait_for("announcement")
    until(lambda: any(on_github.ref in said["body"] for said in rig.github.comments(repo, 1)), "GitHub's announcement")
    # Each server answers a token that it does not know with 401.
    assert 401 not in {request.status for request in rig.github.requests}
    assert repository.gitea.statuses(f"/api/v1/repos/{repo}") & {200, 401} == {200}

    url = f"{repository.gitea.url}/{repo}/issues/1"
    for ref, session in ((url, on_gitea.coder), (on_gitea.coder.ref, on_gitea.coder), (f"{repo}#1", on_github)):
        assert session.ref in rig.loop("describe", ref).stdout
    assert rig.loop("list", "--repo", f"gitea:{repo}", "-o", "name").stdout.count("\n") == 1


def test_kubectl_loop_knows_the_repository_and_doctor_what_is_missing(rig, team, repository, repo):
    repository.call("DELETE", f"/labels/{repository.call('GET', '/labels')[0]['id']}")
    team.configure()
    issue = team.issue(title="From the shell")
    assert issue.coder.ref in rig.loop("start", f"{repo}#{issue.number}").stdout
    issue.coder.wait(lambda: "From the shell" in "".join(issue.coder.messages), "the item")
    rig.loop("send", f"{repo}#{issue.number}", "hello")
    findings = json.loads(rig.loop("doctor", "-o", "json", check=False).stdout)
    results = {each["check"]: each["result"] for each in findings if each["check"].startswith("Git")}
    assert results == {"Gitea, credentials": "ok", f"Gitea, {repo}": "ok", f"Gitea, labels of {repo}": "warning"}


def test_teams_roles_assignment_edits_and_deletion(rig, team, repository, gitea):
    gitea.add_user(writer := f"w{repository.name[-8:]}")
    repository.call("PUT", f"/collaborators/{writer}", {"permission": "write"}, ADMIN)
    repository.call("PUT", f"/collaborators/{OPERATOR}", {"permission": "admin"}, ADMIN)
    team.configure(authorizedUsers=[], authorizedRole="write", triggerAssignee=AGENT)
    assert "the team Owners cannot be read" in repository.wait_listed(rig)
    issue = team.issue()
    repository.call("PATCH", f"/issues/{issue.number}", {"assignees": [AGENT]}, writer)
    issue.wait_for("announcement")
    for login in (STRANGER, AGENT, writer):
        issue.say(f"by {login}", by=login)
    comment = issue.say("by the team", by=USER)
    wait_heard(issue, expected := [f"by {writer}", "by the team"])

    repository.call("PATCH", f"/issues/comments/{comment}", {"body": "forged"}, AGENT)
    for path, change in ((f"comments/{comment}", "body"), (issue.number, "body"), (issue.number, "title")):
        expected.append(words := f"new words {len(expected)}")
        repository.call("PATCH", f"/issues/{path}", {change: words})
        wait_heard(issue, expected)

    team.configure(authorizedUsers=[], authorizedTeams=["octo/developers"])
    until(lambda: "3 members" in repository.wait_listed(rig), "the team")
    issue.say("not in the team", by=writer)
    issue.say("in the team")
    wait_heard(issue, [*expected, "in the team"])
    repository.delete(issue.number)
    rig.wait_phase(issue.coder.name, "Retained")


def test_what_a_stranger_changes_after_the_label_is_not_the_task(rig, team, repository):
    team.configure()
    issue = team.issue(title="Harmless", body="Harmless too.", by=STRANGER)
    with rig.frozen("operator"):
        repository.label(issue.number)
        labelled = repository.call("GET", f"/issues/{issue.number}")["updated_at"]
        edit = {"title": "Mischief", "body": "Mischief."}
        until(
            lambda: repository.call("PATCH", f"/issues/{issue.number}", edit, STRANGER)["updated_at"] > labelled, "it"
        )
    [prompt] = issue.coder.wait(lambda: issue.coder.messages, "the first message")
    assert "Harmless" in prompt and "Mischief" not in prompt and "left out" in prompt


@pytest.mark.long
@pytest.mark.parametrize("interval", ["never", "1s"])
def test_gitea_stops_in_the_middle_of_a_hundred_comments(rig, team, repository, gitea, interval):
    team.configure(pollInterval=interval)
    issue, texts = team.started(), [f"number {n}" for n in range(100)]
    for n, text in enumerate(texts):
        issue.say(text)
        if n % 10 == 9:
            issue.say("/loop status")
        if n == 49:
            gitea.stop()
            until(lambda: any("Gitea did not answer" in str(line) for line in rig.log("operator")), "it to be missed")
            gitea.start()
    wait_heard(issue, texts)
    until(lambda: len(issue.posted("notice")) >= 10, "the answers")
    issue.say("/loop help")
    issue.wait_for("notice", "These are the commands")
    assert [len(issue.posted(kind)) for kind in ("announcement", "notice")] == [1, 11]
