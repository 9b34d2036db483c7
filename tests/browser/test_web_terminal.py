"""The web terminal, in headless Chromium."""

import http.client
import socket
from urllib.parse import urlsplit

import psutil
import pytest

from loopkeeper_api.web import DOORS
from tests.support.browser import Tab, chromium, served
from tests.support.waiting import until


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def shells(rig, repo):
    """The tmux names of two shell sessions, items 1 and 2."""
    rig.configure({"webTerminal": {"enabled": True}})
    names = [rig.apply(f"{repo}#{number}") for number in (1, 2)]
    return [rig.wait_phase(name, "Running")["status"]["tmuxSession"] for name in names]


def servers(rig):
    return [child for child in psutil.Process(rig.pid("terminal")).children() if child.name() == "ttyd"]


def test_pick_a_session_type_see_the_reply_and_come_back(rig, repo, shells, browser):
    rig.tmux("new-session", "-d", "-s", "made-by-hand", "sleep", "600")
    with served(rig.env) as (address,), Tab(browser, address) as tab, Tab(browser, address) as other:
        for one in (tab, other):
            one.wait_for(f"github:{repo}#2  running")
        assert "the-loop-hub" in rig.tmux_sessions()
        assert "made-by-hand" not in tab.text and "_loopkeeper" not in tab.text
        tab.press("ArrowDown", "Enter")
        tab.wait_for("detach: Ctrl-b d")
        tab.type("echo reply-$((6 * 7))\n")
        tab.wait_for("reply-42")
        assert "reply-42" in rig.screen(shells[1]) and "reply" not in rig.screen(shells[0])
        other.wait_for(f"github:{repo}#1  running")
        assert "Pick a session" in other.text
        tab.press("Control+b", "d")
        tab.wait_for("Pick a session")
    until(lambda: "the-loop-hub" not in rig.tmux_sessions(), "the hub to go with its last visitor")


def test_read_only_takes_no_input_and_resizes_nothing(rig, repo, shells, browser):
    with served(rig.env, f"{repo}#1", "--read-only") as (address,), Tab(browser, address) as tab:
        tab.wait_for("(read-only)")
        tab.type("echo from-the-watcher\n")
        tab.press("Control+b", "d")
        rig.tmux("send-keys", "-t", f"={shells[0]}:", "echo later-$((6 * 7))", "Enter")
        tab.wait_for("later-42")
        assert "from-the-watcher" not in rig.screen(shells[0])
        assert rig.tmux("list-panes", "-t", f"={shells[0]}:", "-F", "#{pane_width}").stdout.strip() == "160"
    with served(rig.env, "--read-only") as addresses:
        assert [urlsplit(address).query for address in addresses] == [f"arg={name}" for name in shells]


def test_the_address_can_only_name_one_of_our_sessions(rig, shells, browser):
    with served(rig.env) as (address,):
        for query in ("arg=_loopkeeper", "arg=--help", f"arg={shells[0][:-1]}", "arg=x&arg=%3B&arg=new-session"):
            with Tab(browser, f"{address}?{query}") as tab:
                tab.wait_for("This node has no session")


def test_a_page_from_another_origin_gets_no_terminal(rig, shells):
    def upgraded(host, origin):
        headers = {"Connection": "Upgrade", "Upgrade": "websocket", "Origin": origin, "Sec-WebSocket-Protocol": "tty"}
        headers |= {"Sec-WebSocket-Version": "13", "Sec-WebSocket-Key": "MDEyMzQ1Njc4OWFiY2RlZg=="}
        connection = http.client.HTTPConnection(host, timeout=30)
        try:
            connection.request("GET", "/ws", headers=headers)
            return connection.getresponse().status == 101
        except ConnectionError:
            return False
        finally:
            connection.close()

    with served(rig.env) as (address,):
        host = urlsplit(address).netloc
        assert upgraded(host, f"http://{host}")
        assert not upgraded(host, "http://example.com")
        assert not upgraded(host, "http://127.0.0.1:1")


def test_ttyd_runs_only_while_enabled_and_opens_no_port_on_a_shared_machine(rig):
    assert servers(rig) == []
    rig.configure({"webTerminal": {"enabled": True}})
    for door in DOORS.values():
        with socket.socket(socket.AF_UNIX) as probe:
            until(lambda door=door, probe=probe: probe.connect_ex(door.socket(rig.run_dir)) == 0, door.name)
    first = servers(rig)
    assert [server.net_connections("inet") for server in first] == [[], []]

    rig.kill("terminal")
    assert not psutil.wait_procs(first, timeout=30)[1]
    until(lambda: len(servers(rig)) == 2, "new servers")
    rig.configure({})
    until(lambda: servers(rig) == [], "the servers to stop")


def test_a_port_that_is_taken_is_named(rig, shells):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        done = rig.loop("web", "--port", port, check=False)
    assert done.returncode == 1 and done.stderr.startswith(f"error: cannot listen on port {port}: ")
