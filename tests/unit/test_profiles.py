import re

import pytest

from loopkeeper_api import workitem
from loopkeeper_api.config import ConfigError, parse_config
from loopkeeper_api.profiles import choose_profile, settings_for
from loopkeeper_api.session import Session

CONFIG = parse_config("""\
budget: {perSession: 50}
harnesses:
  codex: {instructions: Be brief., env: {CI: "0", TZ: UTC, DATABASE_URL: none}}
  claude: {model: opus}
profiles:
  backend:
    repositories: [octo/api, octo/lib-*]
    harness: codex
    model: gpt-5
    permissions: edits
    instructions: Run make check.
    env: {CI: "1"}
    secrets: {DATABASE_URL: API_TEST_DB}
    caches: [~/.cache/uv/]
    budget: 10
    priority: 3
  rest:
    repositories: [octo/*]
  web:
    repositories: [octo/lib-web]
""")


def session(item="octo/api#1", status=None, **spec):
    fields = {"metadata": {"name": "s"}, "spec": {"workItem": item, **spec}, "status": status or {}}
    return Session.model_validate(fields)


@pytest.mark.parametrize(
    ("item", "asked", "name", "why"),
    [
        ("Octo/API#1", None, "backend", "octo/api matches Octo/API, and is more specific than octo/* of rest"),
        ("octo/lib-a#1", None, "backend", "octo/lib-* matches"),
        ("octo/lib-web#1", None, "web", "more specific than octo/lib-* of backend"),
        ("octo/api2#1", None, "rest", "octo/* matches"),
        ("octo/api#1", "REST", "rest", "it was asked for"),
        ("other/api#1", None, None, "no profile serves other/api"),
        ("github:ghe.example.com/octo/api#1", None, None, "no profile serves github:ghe.example.com"),
        ("jira:PROJ-7", None, None, "no profile serves jira:PROJ-7"),
    ],
)
def test_the_most_specific_profile_is_chosen_and_the_choice_says_why(item, asked, name, why):
    choice = choose_profile(CONFIG, workitem.parse(item), asked)
    assert (choice.name, choice.refused) == (name, None)
    assert why in choice.why


@pytest.mark.parametrize(
    ("asked", "reason", "said"),
    [
        (session("octo/site#1", profile="backend"), "ProfileRefused", "octo/site can use: rest"),
        (session("octo/site#1", {"harness": "codex", "profile": "backend"}), "ProfileRefused", "other repositories"),
        (session(profile="bakend"), "UnknownProfile", '"bakend" in the config; octo/api can use: backend, rest'),
        (session("a/b#1", harness="cluade"), "UnknownHarness", 'no harness "cluade"'),
    ],
)
def test_a_session_cannot_borrow_a_profile_or_name_an_unknown_one(asked, reason, said):
    settings = settings_for(CONFIG, asked)
    assert (settings.problem.reason, settings.profile.secrets) == (reason, {})
    assert said in settings.problem.message


def test_settings_come_from_the_spec_then_the_profile_then_the_config():
    def summary(settings):
        return settings.harness_name, settings.harness.model, settings.budget, settings.priority

    usual = settings_for(CONFIG, session())
    assert summary(usual) == ("codex", "gpt-5", 10, 3)
    assert (usual.harness.permissions, usual.harness.instructions) == ("edits", "Be brief.\n\nRun make check.")
    assert (usual.harness.env, usual.profile.caches) == ({"CI": "1", "TZ": "UTC"}, [".cache/uv"])
    assert summary(settings_for(CONFIG, session(model="o9", budget=0, priority=0))) == ("codex", "o9", 0, 0)
    assert summary(settings_for(CONFIG, session(harness="claude"))) == ("claude", "opus", 10, 3)
    assert summary(settings_for(CONFIG, session("octo/site#1"))) == ("claude", "opus", 50, 0)


def test_a_session_that_started_without_a_profile_gets_none_later():
    settings = settings_for(CONFIG, session(status={"harness": "codex"}))
    assert (settings.profile_name, settings.harness) == (None, CONFIG.harnesses["codex"])


@pytest.mark.parametrize(
    ("profiles", "said"),
    [
        ("{a: {repositories: [o/r]}, b: {repositories: [O/R.git]}}", "profiles: a and b both list O/R"),
        ("{a: {repositories: [o/lib-*]}, b: {repositories: [o/*-api]}}", "fit o/lib-x-api equally well"),
        ("{a: {repositories: ['*/web']}, b: {repositories: [oct/*]}}", "fit oct/web equally well"),
        ("{a: {repositories: [api]}}", "profiles.a.repositories.0: 'api' is not a repository"),
        ("{a: {repositories: []}}", "profiles.a.repositories: is empty"),
        ("{a: {harness: codex}}", "profiles.a.repositories: Field required"),
        ("{Codex: {repositories: [o/r]}}", "a label could not tell it from harness codex"),
        ("{a: {repositories: [o/r], harness: cluade}}", 'profiles.a.harness: no harness "cluade"'),
        ("{a: {repositories: [o/r], git: {mail: x}}}", "profiles.a.git.mail: unknown key; did you mean email?"),
        ("{a: {repositories: [o/r], git: {branch: 'x/{title}'}}}", "needs {number}"),
        ("{a: {repositories: [o/r], git: {branch: 'x/{id}'}}}", "unknown placeholder {id}"),
        ("{a: {repositories: [o/r], caches: [../other]}}", "is not a directory under HOME"),
        ("{a: {repositories: [o/r], caches: [.claude/projects]}}", ".claude belongs to one session"),
        ("{a: {repositories: [o/r], caches: [.cache, .cache/uv]}}", ".cache already holds .cache/uv"),
        ("{a: {repositories: [o/r], secrets: {DB: 'pg://me:pw@db'}}}", "profiles.a.secrets.DB: write the name"),
        ("{a: {repositories: [o/r], secrets: {DB: KEY}, env: {DB: x}}}", "DB is in both env and secrets"),
    ],
)
def test_a_bad_profile_names_the_key_and_the_fix(profiles, said):
    with pytest.raises(ConfigError, match=re.escape(said)):
        parse_config(f"profiles: {profiles}")


def test_patterns_of_one_length_that_share_no_repository_are_no_tie():
    config = parse_config("profiles: {a: {repositories: [o/lib-*, o/*-lib]}, b: {repositories: [p/app-*]}}")
    assert choose_profile(config, workitem.parse("p/app-1#1")).name == "b"
