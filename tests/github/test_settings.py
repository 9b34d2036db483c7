import pytest

from loopkeeper_api.config import ConfigError, parse_config
from tests.support.echo import wait_message
from tests.support.github_events import closed, commented, labeled
from tests.support.github_flow import fenced


def test_empty_lists_mean_none(flow, repo):
    flow.configure(repositories=[])
    assert "not in github.repositories" in flow.send(labeled(repo, 1))
    flow.configure(authorizedUsers=[])
    assert "not in github.authorizedUsers" in flow.send(labeled(repo, 1))
    assert flow.sessions() == []


def test_templates_replace_the_messages_and_close_can_kill(flow, repo):
    templates = {"start": "Do {kind} {item} for {author}", "comment": '{author} in {"json": 1}: {body}'}
    flow.configure({"tmux": {"keepSessionOnClose": False}}, templates=templates, triggerLabel="agent: go")
    flow.send(labeled(repo, 1, "agent: go"))
    flow.send(commented(repo, 1, "hello"))
    flow.wait_heard(1, ["hello"])
    prompt, comment = flow.echo(1).messages
    assert prompt == f"Do issue {repo}#1 for alice" and comment.startswith('alice in {"json": 1}: <untrusted-')
    flow.send(closed(repo, 1))
    flow.rig.wait_phase(flow.name(1), "Killed")


def test_cap_holds_messages_visibly_and_loses_none(flow, repo):
    flow.configure(maxMessagesPerHour=2)
    flow.send(labeled(repo, 1))
    for text in "abc":
        flow.send(commented(repo, 1, text))
    [held] = [m["metadata"]["name"] for m in flow.messages(1) if fenced(m["spec"]["text"]) == ["c"]]
    assert "github.maxMessagesPerHour (2)" in wait_message(flow.rig, held, reason="RateLimited")["message"]
    flow.wait_heard(1, ["a", "b"])
    flow.configure(maxMessagesPerHour=3)
    flow.wait_heard(1, ["a", "b", "c"])


@pytest.mark.parametrize(
    ("section", "api"),
    [
        ("{}", "https://api.github.com"),
        ("{host: 'https://www.GitHub.com/'}", "https://api.github.com"),
        ("{host: ghe.corp.example}", "https://ghe.corp.example/api/v3"),
        ("{host: octo.ghe.com}", "https://api.octo.ghe.com"),
        ("{host: ghe.corp.example, apiUrl: 'https://proxy.example/gh/ '}", "https://proxy.example/gh"),
    ],
)
def test_api_address_follows_the_host(section, api):
    assert parse_config(f"github: {section}").github.api == api


def test_names_as_people_paste_them():
    github = parse_config("github: {repositories: [Octo/a.js.git, ' b/* '], authorizedUsers: ['@Alice', no]}").github
    assert github.covers("octo", "A.JS") and github.covers("B", "any") and not github.covers("octo", "a")
    assert github.authorizes("alice") and github.authorizes("no")
    github = parse_config("github: {triggerLabel: 'Agent:\u00a0go '}").github
    assert github.is_trigger("agent: go") and github.is_trigger("agent:\u00a0go") and not github.is_trigger("agent")


@pytest.mark.parametrize(
    ("section", "complaint"),
    [
        ("repositories: [octo]", "github.repositories.0: 'octo' is not a repository; write OWNER/REPO"),
        ("repositories: ['*/*']", "is not a repository"),
        ("authorizedUsers: ['*']", "name each account by itself"),
        ("authorizedUsers: ['a, b']", "is not a login"),
        ("authorizedUsers: ['ci[bot]']", "put it in agentUsers"),
        ("authorizedTeams: [core]", "write ORG/TEAM"),
        ("authorizedRole: read", "'write', 'maintain' or 'admin'"),
        ("hear: some", "'all' or 'mentions'"),
        ("apiUrl: 'https://me:token@ghe.example'", "must hold no credentials"),
        ("pollInterval: 60", "write one with its unit"),
        ("needsInputLabel: LoopKeeper", "the same as triggerLabel"),
        ("templates: {comment: '{titel}'}", "unknown placeholder {titel}; known: {item}"),
    ],
)
def test_bad_setting_is_named(section, complaint):
    with pytest.raises(ConfigError) as refused:
        parse_config(f"github: {{{section}}}")
    assert complaint in str(refused.value)
