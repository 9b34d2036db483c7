"""GitHub App credentials."""

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from tests.support.echo import Echo
from tests.support.github_events import item_changed, pull
from tests.support.waiting import until

MINTING = "/access_tokens$"


@pytest.fixture
def key(rig, own_secrets):
    """The App's key as GitHub hands it out. The operator has it in place of its token."""
    private = rsa.generate_private_key(public_exponent=65537, key_size=2048)
    rig.github.app_public_key = private.public_key()
    pem = private.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.TraditionalOpenSSL, serialization.NoEncryption()
    ).decode()
    own_secrets(GITHUB_TOKEN=None, GITHUB_APP_ID=f"{rig.github.app_id}\n", GITHUB_APP_KEY=pem)
    yield pem
    rig.github.token_lifetime = 3600


def test_app_polls_and_announces_and_renews_its_token(rig, key, flow, repo):
    flow.configure(repositories=["octo/*"], pollInterval="200ms")
    flow.wait_polls()
    rig.github.fail(502, "POST", "/comments$", stored=True)
    rig.github.label(repo, 1)
    flow.wait_spec(1, state="running")
    flow.echo(1).wait_reason("Posted", "Announced")
    assert [said["user"]["login"] for said in rig.github.comments(repo, 1)] == ["loopkeeper[bot]"]
    assert len(rig.github.seen("POST", MINTING)) == 1
    unpolled = pull(repo, 2, body="Closes #1", author="loopkeeper[bot]")
    assert "now shares" in flow.send(item_changed("opened", repo, unpolled))

    rig.github.token_lifetime = 302  # it is renewed five minutes before its end
    rig.github.installation_tokens.clear()
    rig.github.comment(repo, 1, "after the revocation")
    flow.wait_heard(1, ["after the revocation"])
    refused = [request.status for request in rig.github.requests].count(401)
    until(lambda: len(rig.github.seen("POST", MINTING)) >= 3, "a renewal")
    flow.wait_polls()
    assert [request.status for request in rig.github.requests].count(401) == refused > 0
    assert "ghs_" not in str(rig.log("operator")) and "PRIVATE" not in str(rig.log("operator"))


def test_doctor_names_a_permission_to_write_that_the_app_lacks(rig, key, flow, repo):
    rig.github.lacking.add("issues: write")
    flow.configure()
    until(lambda: "Issues: write" in str(rig.api.get("configmaps", "loopkeeper-poller")), "the operator to find out")
    report = rig.loop("doctor", check=False)
    assert report.returncode and "lack Issues: write" in report.stdout and "Pull requests: write" not in report.stdout


def test_bad_key_and_missing_installation_are_named(rig, key, own_secrets, flow, item):
    own_secrets(GITHUB_APP_KEY=key[:200])
    flow.configure()
    assert "whole .pem file" in item.start().wait_reason("BadCredentials", "Announced")["message"]
    own_secrets(GITHUB_APP_KEY=key.replace("\n", "\\n"))
    item.wait_reason("Posted", "Announced")
    elsewhere = Echo(rig, "github:other/repo#1").start()
    assert "not installed on other" in elsewhere.wait_reason("Refused", "Announced")["message"]
