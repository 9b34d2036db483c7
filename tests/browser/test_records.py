"""A session's diff, transcript and history, and what strangers and agents have written, in headless Chromium."""

import pytest
from playwright.sync_api import expect

from loopkeeper_api import labels
from tests.support.browser import PHONE, Tab, served
from tests.support.echo import Echo
from tests.support.git_server import GitServer
from tests.support.rig import MESSAGES, SESSIONS
from tests.support.waiting import until

MARKUP = "<script>alert(1)</script><img src=x onerror=alert(2)>[here](javascript:alert(3))"
HOSTILE = f"{MARKUP} \x1b]8;;javascript:alert(4)\x07\x1b[2J\u202e"
ACTIVE = "main script, main img, [href^=javascript], [onerror]"
LINES = 200_000


@pytest.fixture
def checkout(rig, repo, tmp_path):
    """A shell session in a clone."""
    with GitServer(tmp_path) as server:
        server.create(repo)
        rig.set_credentials(GH_TOKEN=server.token)
        rig.configure(server.config | {"harnesses": {"bash": {"kind": "command", "command": ["bash"]}}})
        item = Echo(rig, f"{repo}#1")
        rig.wait_phase(rig.apply(item.ref, harness="bash"), "Running")
        yield item


def stays_text(tab, within):
    tab.shows(MARKUP, within)
    assert tab.find(ACTIVE).count() == 0 and tab.fits()
    assert not {"\x1b", "\x07", "\u202e"} & set(tab.page.content())


def test_a_title_a_question_a_message_and_a_reply_stay_text(rig, repo, play, browser):
    question = {"id": '"><img>', "kind": "Choice", "text": HOSTILE, "options": [f'">{HOSTILE}']}
    name = play(f"{repo}#1", "NeedsYou", HOSTILE, activity="NeedsInput", question=question, work={"branch": HOSTILE})
    with served(rig.env) as (address,), Tab(browser, address, **PHONE) as tab:
        for place in ("h3", ".asked", ".answers"):
            stays_text(tab, place)
        tab.find("h3 a").click()
        expect(tab.find("body")).to_have_attribute("data-following", "")
        message = rig.send(name, MARKUP)
        until(lambda: rig.message(message)["status"].get("nodeName"), "the message to be released")
        done = {"phase": "Delivered", "turn": "t1", "reply": f"{HOSTILE}\n\nSee https://example.com/a?b=1."}
        rig.api.patch(MESSAGES, message, {"status": {"observed": done}}, "status")
        for place in ("h1", ".asked", ".message", ".reply", "#facts"):
            stays_text(tab, place)
        assert MARKUP in tab.page.title()
        expect(tab.find(".reply a")).to_have_attribute("href", "https://example.com/a?b=1")


def test_the_diff_has_commits_and_new_files_against_the_base_and_stays_text(rig, checkout, browser):
    workspace, odd = checkout.dir / "workspace", "<img src=x onerror=alert(5)>\x1b[2J"
    with served(rig.env) as (address,), Tab(browser, address, f"/sessions/{checkout.name}/diff", **PHONE) as tab:
        tab.shows("Nothing differs from the base")
        commit = "echo changed >README; git commit -qam Change; echo done-$((6 * 7))"
        rig.tmux("send-keys", "-t", f"={checkout.tmux}:", commit, "Enter")
        until(lambda: "done-42" in rig.screen(checkout.tmux), "the commit")
        (workspace / odd).write_text(f"{HOSTILE}\ndiff --git a/forged b/forged\n")
        (workspace / "picture.png").write_bytes(bytes(range(256)))
        tab.link("Refresh").click()
        stays_text(tab, ".lines")
        expect(tab.find(".lines .file")).to_contain_text(["<img src=x onerror=alert(5)>", "README", "picture.png"])
        assert tab.find(".lines .file").count() == 3
        expect(tab.find(".removed span")).to_have_text(["-hello"])
        tab.shows("A binary or very large file")


def test_a_diff_of_50_mb_opens_in_parts(rig, checkout, browser):
    rows = (f"row {number:06} {'x' * 89}\n" for number in range(500_000))
    (checkout.dir / "workspace/big").write_text("".join(rows))
    (checkout.dir / "workspace/one-line").write_text("y" * 2**20)
    with served(rig.env) as (address,), Tab(browser, address, f"/sessions/{checkout.name}/diff") as tab:
        tab.shows("+row 000000", ".lines")
        assert len(tab.page.content()) < 500_000
        tab.link("Next").click()
        tab.shows("Part 2 of 5")
        tab.find("[name=find]").fill("ROW 499999")
        tab.press("Enter")
        tab.link("500000").click()
        tab.shows("+row 499999", ":target")
        tab.link("Last").click()
        tab.shows("No newline at end of file")
        assert len(tab.page.content()) < 500_000


def test_a_killed_session_is_read_from_the_first_to_the_last_of_200_000_lines(rig, repo, browser):
    script = f"printf '%s\\n' \"$0\"; seq -f 'line %g.' 2 {LINES - 1}; echo the last; exec sleep 600"
    rig.configure({"harnesses": {"talk": {"kind": "command", "command": ["sh", "-c", script, f"first {MARKUP}"]}}})
    name = rig.apply(f"{repo}#1", harness="talk")
    rig.api.patch(SESSIONS, name, {"metadata": {"annotations": {labels.TITLE: "A long talk"}}})
    tmux = rig.wait_phase(name, "Running")["status"]["tmuxSession"]
    until(lambda: "the last" in rig.tmux("capture-pane", "-p", "-t", f"={tmux}:").stdout, "the last line")
    rig.loop("close", f"{repo}#1", "--kill-tmux")
    rig.wait_phase(name, "Killed")
    with served(rig.env) as (address,), Tab(browser, address) as tab:
        tab.find(".Closed summary").click()
        tab.link("A long talk").click()
        tab.link("Transcript").click()
        tab.shows("the last", ".lines")
        assert tab.find(".lines > div").count() <= 1000
        tab.link("First").click()
        stays_text(tab, ".lines")
        ends = tab.find(".lines span").last.inner_text()
        tab.link("Next").click()
        expect(tab.find(".lines span").first).to_have_text(f"line {int(ends[5:-1]) + 1}.")
        tab.find("[name=find]").fill("line 12345")
        tab.press("Enter")
        expect(tab.find(".lines span")).to_have_text(["line 12345.", *(f"line 12345{n}." for n in range(10))])
        tab.link("History").click()
        for event in ("session.spawned", "session.killed"):
            tab.shows(event, ".lines")
