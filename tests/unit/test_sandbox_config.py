import pytest

from loopkeeper_api.config import ConfigError, parse_config
from loopkeeper_api.profiles import settings_for
from loopkeeper_api.session import Session

PROFILE = "profiles: {api: {repositories: [octo/api], sandbox: {network: {allow: [' PKG.test. ']}}}}\n"


def settings(document, repo="octo/api"):
    metadata = {"name": "s", "uid": "u", "resourceVersion": "1", "creationTimestamp": "2026-01-01T00:00:00Z"}
    session = Session.model_validate({"metadata": metadata, "spec": {"workItem": f"{repo}#1"}})
    return settings_for(parse_config(document), session)


def test_a_profile_replaces_only_the_keys_that_it_gives():
    document = PROFILE + "isolation: sandbox\nsandbox: {image: tools, resources: {limits: {memory: 1Gi, cpu: 2}}}"
    own, other = settings(document).sandbox, settings(document, "octo/web").sandbox
    assert (own.image, own.resources.limits, own.network.allow) == (
        "tools",
        {"memory": "1Gi", "cpu": "2"},
        ["pkg.test"],
    )
    assert other.network.allow == ["*"]
    assert settings(PROFILE).sandbox is None


@pytest.mark.parametrize(
    ("document", "permissions"),
    [
        ("", "ask"),
        ("isolation: sandbox", "all"),
        ("isolation: sandbox\nharnesses: {claude: {permissions: ask}}", "ask"),
        ("isolation: sandbox\nprofiles: {api: {repositories: [octo/api], permissions: edits}}", "edits"),
    ],
)
def test_in_a_sandbox_nothing_is_asked_unless_the_config_says_so(document, permissions):
    assert settings(document).harness.permissions == permissions


@pytest.mark.parametrize(
    ("document", "words"),
    [
        ("isolation: sandboxed", "'shared' or 'sandbox'"),
        ("sandbox: {network: {allow: ['https://pkg.test']}}", "is not a host"),
        ("sandbox: {resources: {limits: {memory: 4GB}}}", "is not a quantity"),
        ("sandbox: {resources: {limits: {memory: 512m}}}", "less than 16Mi"),
        ("sandbox: {readPaths: [~/.pyenv]}", "write it in full"),
        ("profiles: {api: {repositories: [a/b], sandbox: {imag: x}}}", "did you mean image"),
    ],
)
def test_a_mistake_is_named(document, words):
    with pytest.raises(ConfigError, match=words):
        parse_config(document)
