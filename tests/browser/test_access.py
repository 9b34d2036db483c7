"""Who may reach the board, and what they may do there."""

import http.client
import json
import socket

import pytest
from yarl import URL

from tests.chart.conftest import Chart
from tests.support.browser import Tab, served
from tests.support.rig import MESSAGES, SESSIONS

UPGRADE = {
    "Connection": "Upgrade",
    "Upgrade": "websocket",
    "Sec-WebSocket-Protocol": "tty",
    "Sec-WebSocket-Version": "13",
    "Sec-WebSocket-Key": "MDEyMzQ1Njc4OWFiY2RlZg==",
}
CHANGES = ("send", "answer", "budget", "interrupt", "pause", "resume", "restart", "fresh", "close", "kill", "continue")


def status(address, method, path, headers, body=None):
    """Of a request as the board's own page makes it, but for `headers`. None leaves one out."""
    board = URL(address)
    own = {"Cookie": f"loopkeeper-{board.port}={board.query['token']}", "Origin": str(board.origin())}
    connection = http.client.HTTPConnection(board.authority, timeout=60)
    try:
        connection.request(method, path, body, {name: value for name, value in (own | headers).items() if value})
        return connection.getresponse().status
    finally:
        connection.close()


def test_no_token_a_foreign_host_or_a_foreign_origin_is_refused_on_the_sockets_too(rig, repo):
    rig.configure({"webTerminal": {"enabled": True}})
    tmux = rig.wait_phase(name := rig.apply(f"{repo}#1"), "Running")["status"]["tmuxSession"]
    with served(rig.env) as (address,):
        port = URL(address).port
        strangers = [
            (401, {"Cookie": None}),
            (401, {"Cookie": f"loopkeeper-{port}=guessed"}),
            (403, {"Host": f"other.example:{port}", "Origin": f"http://other.example:{port}"}),
            (403, {"Origin": "http://other.example"}),
            (403, {"Origin": "http://127.0.0.1:1"}),
            (403, {"Origin": "null"}),
        ]
        for method, path, headers, accepted in [
            ("GET", "/", {}, 200),
            ("GET", f"/sessions/{name}/transcript", {}, 200),
            ("GET", "/nodes/local/terminal/frame", {}, 200),
            ("GET", "/live", UPGRADE, 101),
            ("GET", f"/nodes/local/terminal/socket?arg={tmux}", UPGRADE, 101),
            ("POST", f"/sessions/{name}/pause", {}, 200),
        ]:
            body = "{}" if method == "POST" else None
            for refused, odd in strangers + [(403, {"Origin": None})] * bool(body or headers):
                assert status(address, method, path, headers | odd, body) == refused, (path, odd)
            assert not rig.session(name)["spec"]["paused"]
            assert status(address, method, path, headers, body) == accepted, path
        assert status(address, "GET", "/?token=guessed", {"Cookie": None}) == 401
        assert status(address, "POST", f"/sessions/{name}/send", {}, "not JSON") == 400


@pytest.fixture
def viewer(rig, tmp_path):
    """The environment of somebody who has the chart's role loopkeeper-viewer."""
    role = Chart().render(namespace="default")["Role/loopkeeper-viewer"]
    rig.kubectl("apply", "-f", "-", input=json.dumps(role))
    rig.kubectl("create", "rolebinding", "viewer", "--role=loopkeeper-viewer", "--user=viewer")
    config = json.loads(rig.local.kubeconfig.read_text())
    config["users"][0]["user"]["as"] = "viewer"
    (tmp_path / "kubeconfig").write_text(json.dumps(config))
    yield rig.env | {"KUBECONFIG": str(tmp_path / "kubeconfig")}
    rig.kubectl("delete", "role/loopkeeper-viewer", "rolebinding/viewer")


def test_read_only_and_the_viewers_role_offer_no_button_and_change_nothing(rig, repo, play, viewer, browser):
    question = {"id": "q1", "kind": "Permission", "text": "Run `make`"}
    name = play(f"{repo}#1", "NeedsYou", activity="NeedsInput", question=question)
    form = json.dumps({"text": "allow", "question": "q1", "budget": "5", "ref": f"{repo}#2"})
    for env, *options in ([rig.env, "--read-only"], [viewer]):
        with served(env, *options) as (address,), Tab(browser, address) as tab:
            for path in ("/", "/start", f"/sessions/{name}"):
                tab.go(path)
                tab.shows("Run make")
                tab.shows("Read-only")
                assert tab.find("button, textarea, form[method=post], [href='/start']").count() == 0
            for path in ("/start", *(f"/sessions/{name}/{change}" for change in CHANGES)):
                assert status(address, "POST", path, {}, form) == 403, path
            if env is viewer:
                tab.link("Transcript").click()
                tab.shows("takes the role loopkeeper-attacher")
    [session] = rig.api.list(SESSIONS)
    assert session["metadata"]["generation"] == 1 and rig.api.list(MESSAGES) == []


def test_the_port_and_the_address_are_the_ones_given_or_the_fault_is_named(rig):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        done = rig.loop("web", "--port", port, check=False)
    assert done.returncode == 1 and done.stderr.startswith(f"error: cannot listen on port {port}: ")
    with served(rig.env, "--port", port, "--listen", "127.0.0.2") as (address,):
        assert URL(address).authority == f"127.0.0.2:{port}" and status(address, "GET", "/", {}) == 200
    assert "without a port" in rig.loop("web", "--listen", "127.0.0.1:80", check=False).stderr
