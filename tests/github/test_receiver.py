import hashlib
import hmac
import json
import os
import signal
import socket
from urllib.parse import urlsplit
from urllib.request import urlopen

from tests.support.github_events import MARKER, PING, Webhook, commented, labeled, post, signature
from tests.support.github_flow import fenced
from tests.support.rig import MESSAGES, SESSIONS
from tests.support.waiting import until


def test_label_starts_a_session_and_comments_reach_it_once(flow, repo):
    flow.configure()
    start = flow.github.label(repo, 15)
    assert flow.send(start) == f"stored: started the session {flow.name(15)} for github:{repo}#15\n"
    first, second = flow.github.comment(repo, 15, "première ✓"), flow.github.comment(repo, 15, "a + b & c=100%")
    assert flow.send(first).startswith("stored: the message ")
    assert flow.send(second, form=True).startswith("stored: the message ")
    for again in (start, first, second):
        assert flow.send(again).startswith("duplicate: ")
    flow.wait_heard(15, ["première ✓", "a + b & c=100%"])
    prompt, comment, _ = flow.echo(15).messages
    assert fenced(prompt) == ["Fix the login page", "It shows an error."] and MARKER in prompt
    assert f"alice commented on {repo}#15.\n{first.payload['comment']['html_url']}\n" in comment
    flow.echo(15).wait_reason("Posted", "Announced")


def test_a_load_balancers_health_check_passes(rig):
    with urlopen(rig.webhook_url.removesuffix("webhook")) as reply:
        assert reply.status == 200


def test_bad_signatures_change_nothing(rig, flow, repo):
    flow.configure()
    body, good = labeled(repo, 1).request(rig.webhook_secret)
    unsigned = {name: value for name, value in good.items() if name != "X-Hub-Signature-256"}
    sha1 = "sha1=" + hmac.new(rig.webhook_secret.encode(), body, hashlib.sha1).hexdigest()
    for headers in (
        {},
        {"X-Hub-Signature": sha1},
        {"X-Hub-Signature-256": sha1},
        {"X-Hub-Signature-256": ""},
        {"X-Hub-Signature-256": signature("another secret", body)},
        {"X-Hub-Signature-256": signature(rig.webhook_secret, body + b" ")},
        {"X-Hub-Signature-256": ("sha256=" + "é" * 64).encode()},
        {"X-Hub-Signature-256": b"sha256=" + b"\xff" * 64},
    ):
        reply = post(rig.webhook_url, body, unsigned | headers)
        assert reply.status == 401 and "signature" in reply.text, headers
    assert rig.api.list(SESSIONS) == []
    assert post(rig.webhook_url, body, good).text.startswith("stored")


def test_signature_agrees_with_the_example_in_githubs_guide(rig, own_secrets):
    own_secrets(WEBHOOK_SECRET="It's a Secret to Everybody")
    signed = "sha256=757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17"
    headers = {"X-Hub-Signature-256": signed, "Content-Type": "text/plain"}
    until(lambda: post(rig.webhook_url, b"Hello, World!", headers).status == 415, "only the type to be wrong")


def test_without_a_secret_nothing_is_accepted(rig, repo, own_secrets):
    own_secrets(WEBHOOK_SECRET=None)
    until(lambda: PING.send(rig.webhook_url, rig.webhook_secret).status != 200, "the secret to be forgotten")
    reply = labeled(repo, 1).send(rig.webhook_url, "")
    assert reply.status == 503 and "LOOPKEEPER_WEBHOOK_SECRET" in reply.text


def test_malformed_deliveries_are_refused_with_the_cause(rig, repo):
    def deliver(body, event="issues", content_type="application/json"):
        headers = {"X-Hub-Signature-256": signature(rig.webhook_secret, body), "Content-Type": content_type}
        reply = post(rig.webhook_url, body, headers | {"X-GitHub-Event": event})
        return f"{reply.status} {reply.text}"

    whole = labeled(repo, 1).payload
    for body in (b"", b"{", b"[]", b"null", b"\xff\xfe", b"[" * 100_000, b'{"action": 7}'):
        assert deliver(body).startswith("400 refused: not the payload of a GitHub issues event: ")
    for key in ("issue", "repository"):
        assert key in deliver(json.dumps(whole | {key: None}).encode())
    assert deliver(json.dumps(whole | {"repository": {"full_name": "../.."}}).encode()).startswith("400 ")
    assert deliver(b"{}", event="") == "400 refused: there is no X-GitHub-Event header\n"
    assert "`payload`" in deliver(b"a=b", content_type="application/x-www-form-urlencoded")
    assert deliver(b"{}", "ping", "application/json; charset=utf-8").startswith("200 ignored: pong")


def test_body_over_the_limit_is_refused_before_it_is_sent(rig):
    url = urlsplit(rig.webhook_url)
    with socket.create_connection((url.hostname, url.port), timeout=60) as connection:
        connection.sendall(f"POST /webhook HTTP/1.1\r\nHost: x\r\nContent-Length: {26 * 2**20}\r\n\r\n".encode())
        assert connection.makefile().readline().split()[1] == "413"
    headers = {"X-Hub-Signature-256": signature("", b"")}
    assert post(rig.webhook_url, (b" " * 2**20 for _ in range(26)), headers).status == 413  # of unstated length
    large = Webhook("push", {"commits": "x" * 24 * 2**20})
    assert large.send(rig.webhook_url, rig.webhook_secret).text == "ignored: loopkeeper does not act on push\n"


def test_answer_is_5xx_while_nothing_can_be_stored(rig, flow, repo):
    flow.configure()
    flow.send(labeled(repo, 1))
    said, supervisor = commented(repo, 1, "do not lose this"), rig.pid("supervisor")
    os.kill(supervisor, signal.SIGSTOP)
    try:
        rig.kill("kube-apiserver")
        reply = said.send(rig.webhook_url, rig.webhook_secret)
    finally:
        os.kill(supervisor, signal.SIGCONT)
    assert reply.status == 503 and "redeliver" in reply.text
    rig.wait_ready()
    assert rig.api.list(MESSAGES) == []
    assert flow.send(said).startswith("stored")
    flow.wait_heard(1, ["do not lose this"])
    assert "do not lose this" not in str(rig.log("receiver") + rig.log("operator"))
