"""The board's terminals, in headless Chromium."""

import socket

import psutil
import pytest
from playwright.sync_api import expect
from yarl import URL

from loopkeeper_api.web import DOORS
from tests.support.browser import PHONE, Tab, served
from tests.support.waiting import until

HUB = "/nodes/local/terminal"
ATTACHED = "detach: Ctrl-b d"
# As on a slow phone: what the terminal's frame says reaches the page only once `held` is let go.
LAG = """addEventListener("message", (event) => {
  if (!window.held) return;
  event.stopImmediatePropagation();
  held.push(new MessageEvent("message", { source: event.source, data: event.data }));
})"""
LET_GO = "const late = held; held = null; late.forEach((event) => dispatchEvent(event))"


@pytest.fixture
def shells(rig, repo):
    """The tmux names of two shell sessions, items 1 and 2."""
    rig.configure({"webTerminal": {"enabled": True}})
    names = [rig.apply(f"{repo}#{number}") for number in (1, 2)]
    return [rig.wait_phase(name, "Running")["status"]["tmuxSession"] for name in names]


def servers(rig):
    return [child for child in psutil.Process(rig.pid("terminal")).children() if child.name() == "ttyd"]


def test_each_tab_picks_its_own_session_and_keeps_it_through_a_reload(rig, repo, shells, browser):
    rig.tmux("new-session", "-d", "-s", "made-by-hand", "sleep", "600")
    with served(rig.env, "--node", "local") as (_, hub), Tab(browser, hub) as tab, Tab(browser, hub) as other:
        for one in (tab, other):
            one.wait_for(f"github:{repo}#2  running")
        assert "the-loop-hub" in rig.tmux_sessions()
        assert "made-by-hand" not in tab.text and "_loopkeeper" not in tab.text
        tab.press("ArrowDown")
        other.press("x", "y", "Control+d", "Control+c", "q", "Enter")
        other.wait_for(ATTACHED)
        tab.press("Enter")
        tab.wait_for(ATTACHED)
        assert set(shells) <= set(rig.tmux_sessions()) and "Traceback" not in other.text
        assert [one.page.title() for one in (other, tab)] == [f"{name} · loopkeeper" for name in shells]

        tab.page.reload()
        tab.wait_for(ATTACHED)
        tab.type("echo reply-$((6 * 7))\n")
        tab.wait_for("reply-42")
        assert "reply-42" in rig.screen(shells[1]) and "reply" not in rig.screen(shells[0])
        tab.press("Control+b", "d")
        tab.wait_for("Pick a session")
    until(lambda: not any("the-loop-hub" in name for name in rig.tmux_sessions()), "the hub to go with its visitor")


def test_a_tab_whose_session_is_killed_says_so_and_types_into_no_other(rig, repo, shells, browser):
    with (
        served(rig.env, f"{repo}#1") as (address,),
        Tab(browser, address) as own,
        Tab(browser, address, f"{HUB}?arg={shells[0]}") as picked,
    ):
        for tab in (own, picked):
            tab.wait_for(ATTACHED)
        rig.loop("close", f"{repo}#1", "--kill-tmux")
        for tab in (own, picked):
            tab.shows("This session has ended", "#state")
            tab.type("\necho astray\n")
        assert rig.tmux("list-clients", "-t", f"={shells[1]}").stdout == ""
        assert not any("the-loop-hub" in name for name in rig.tmux_sessions())
        own.go(f"/?arg={shells[1]}")  # as ttyd's own page was addressed
        own.wait_for(ATTACHED)
        own.type("echo later-$((6 * 7))\n")
        own.wait_for("later-42")
        assert "astray" not in rig.screen(shells[1])
        own.press("F6")
        expect(own.link("Terminal")).to_be_focused()


def test_a_phone_can_read_the_terminal_and_has_the_keys_that_it_lacks(rig, repo, shells, browser):
    with served(rig.env, f"{repo}#1") as (address,), Tab(browser, address, **PHONE) as tab:
        tab.page.add_init_script(LAG)
        tab.page.reload()
        tab.shows("Live.", "#state")
        rig.tmux("send-keys", "-t", f"={shells[0]}:", "clear; stty -icanon -echo; echo go-$((6*7)); cat -vT", "Enter")
        tab.wait_for("go-42")
        assert tab.fits() and tab.page.frames[1].evaluate("term.options.fontSize") >= 13
        assert 40 <= int(rig.tmux("list-panes", "-t", f"={shells[0]}:", "-F", "#{pane_width}").stdout) <= 52
        for key in ("Up", "Down", "Right", "Left", "Tab", "Escape"):
            tab.button(key).tap()
        tab.wait_for("^[[A^[[B^[[C^[[D^I^[")
        tab.page.evaluate("window.held = []")
        tab.type("one")
        tab.button("Ctrl").tap()
        tab.type("aa")
        tab.button("Enter").tap()
        tab.type("end")
        tab.page.evaluate(LET_GO)
        tab.wait_for("end")
        assert "one^Aa\nend" in tab.text


def test_with_loopkeeper_stopped_the_page_says_so_and_a_reconnect_types_nothing(rig, repo, shells, browser):
    with served(rig.env, f"{repo}#1") as (address,), Tab(browser, address) as tab:
        tab.wait_for(ATTACHED)
        tab.type("stty -icanon -echo; echo go-$((6 * 7)); cat -v\n")
        tab.wait_for("go-42")
        rig.configure({})
        tab.shows("nothing that you type is sent", "#state")
        tab.type("lost")
        rig.configure({"webTerminal": {"enabled": True}})
        tab.shows("Live.", "#state")
        tab.wait_for(ATTACHED)
        # Asked again, the terminal answers again, long after tmux has stopped waiting for that.
        tab.page.frames[1].evaluate(r"new Promise(done => term.write('\x1b[c\x1b[>c\x1b[6n\x1b]11;?\x07', done))")
        tab.type("typed")
        tab.wait_for("typed")
        assert rig.screen(shells[0]).partition("go-42")[2].split() == ["typed"]

        rig.down()
        tab.shows("This page is stale")
        expect(tab.find("#terminal")).not_to_have_attribute("data-state", "live")


def test_a_watcher_scrolls_is_told_of_a_cropped_screen_and_changes_nothing(rig, repo, shells, browser):
    small = {"viewport": {"width": 800, "height": 600}}
    with served(rig.env, f"{repo}#1", "--read-only") as (address,), Tab(browser, address, **small) as tab:
        tab.wait_for("(read-only)")
        tab.shows("Watching a screen of 160", "#state")
        tab.page.frames[1].evaluate(r"term.paste('echo from-the-watcher\r')")
        wide = "seq -f line-%g 300; printf '%160s\\n' edge-$((6 * 7))"
        rig.tmux("send-keys", "-t", f"={shells[0]}:", wide, "Enter")
        tab.wait_for("edge-42")
        assert "from-the-watcher" not in rig.screen(shells[0]) and tab.find("#keys").count() == 0
        assert rig.tmux("list-panes", "-t", f"={shells[0]}:", "-F", "#{pane_width}").stdout.strip() == "160"
        tab.page.mouse.move(400, 400)
        tab.page.mouse.wheel(2000, 0)
        until(lambda: tab.find("#screen").evaluate("screen => screen.scrollLeft"), "the screen to scroll")
        tab.page.mouse.wheel(0, -200)
        tab.shows("line-1\nline-2\n", "#earlier")


def test_the_address_can_only_name_one_of_our_sessions(rig, shells, browser):
    with served(rig.env) as (address,), Tab(browser, address) as tab:
        for query in ("arg=_loopkeeper", "arg=--help", f"arg={shells[0][:-1]}", "arg=x+%3B+new-session"):
            tab.go(f"{HUB}?{query}")
            tab.wait_for("This node has no session")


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


def test_a_terminal_that_loads_after_ttyds_first_ping_is_not_blank(rig, repo, shells, browser):
    with served(rig.env, f"{repo}#1") as (address,), Tab(browser, address, "/") as tab:
        tab.page.route("**/frame?*", lambda route: (tab.page.wait_for_timeout(7000), route.continue_()))
        tab.go(URL(address).path)
        tab.wait_for(ATTACHED)
