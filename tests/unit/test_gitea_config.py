import json

import pytest

from loopkeeper_api import workitem
from loopkeeper_api.config import ConfigError, parse_config
from loopkeeper_api.profiles import choose_profile


def gitea(**section):
    return parse_config(json.dumps({"gitea": section})).gitea


@pytest.mark.parametrize(
    ("typed", "host"),
    [
        ("git.example.com", "https://git.example.com"),
        (" HTTPS://Git.Example.com:443/ ", "https://git.example.com"),
        ("http://example.com:3000/git/", "http://example.com:3000/git"),
        ("https://example.com/git/api/v1", "https://example.com/git"),
    ],
)
def test_an_address_as_people_type_it(typed, host):
    section = gitea(host=typed)
    assert (section.api, section.clone_url) == (f"{host}/api/v1", host + "/{owner}/{repo}.git")
    assert section.item_at(f"{host}/me/app/pulls/7/files#diff") == section.item("me/app", 7)
    assert section.item_at(f"{host}.evil.example/me/app/issues/7") is None


@pytest.mark.parametrize(
    ("section", "said"),
    [
        ({"host": "https://me:secret@git.example.com"}, "must hold no credentials"),
        ({"host": "ssh://git.example.com"}, "is not an address"),
        ({"host": "git.example.com/../x"}, "is not an address"),
        ({"repositories": ["me/app"]}, "host is not set"),
        ({"host": "git.example.com", "authorizedRole": "maintain"}, "authorizedRole"),
    ],
)
def test_a_wrong_section_is_refused_with_the_cause(section, said):
    with pytest.raises(ConfigError, match=said) as raised:
        gitea(**section)
    assert "secret" not in str(raised.value)


@pytest.mark.parametrize(
    ("item", "profile"),
    [
        ("github:me/app#1", "public"),
        ("gitea:git.example.com/me/app#1", "own"),
        ("gitea:other.example.com/me/app#1", None),
        ("github:git.example.com/me/app#1", None),
    ],
)
def test_a_profile_serves_one_forge(item, profile):
    profiles = {"public": {"repositories": ["me/app"]}, "own": {"repositories": ["gitea:me/*"]}}
    config = parse_config(json.dumps({"gitea": {"host": "git.example.com"}, "profiles": profiles}))
    assert choose_profile(config, workitem.parse(item)).name == profile
