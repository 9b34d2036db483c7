"""The board and a session's page, in headless Chromium."""

import os
import signal
from datetime import UTC, datetime

from playwright.sync_api import expect

from loopkeeper_api import labels
from loopkeeper_cli.local import parts
from tests.support import echo
from tests.support.browser import PHONE, Tab, served
from tests.support.echo import Echo
from tests.support.fake_model import FakeModel, Run, Say
from tests.support.harness_setup import Coder
from tests.support.rig import MESSAGES, SESSIONS
from tests.support.waiting import until


def spent(dollars, today):
    return {"costUSD": dollars, "day": {"date": datetime.now(UTC).date().isoformat(), "costUSD": today}}


def titles(tab):
    return tab.find(".card:visible h3")


def test_one_look_tells_who_needs_me_what_is_ready_and_what_it_cost(rig, repo, play, browser):
    choice = {"id": "q1", "kind": "Choice", "text": "Which way?", "options": ["Left", "Right"]}
    pull, work = {"ref": f"github:{repo}#16", "checks": "Failing"}, {"files": 4, "insertions": 1280, "deletions": 7}
    asking = play(f"{repo}#1", "NeedsYou", "Pick a way", activity="NeedsInput", question=choice)
    play(f"{repo}-site#2", "Working", "Dark mode " + "long" * 40, activity="Busy", usage=spent(3, 0.5))
    play(f"{repo}#3", "InReview", "Retry uploads", pull, activity="Idle", work=work, usage=spent(1.42, 1.25))
    play(f"{repo}#4", "Queued", "Wait a turn", waiting={"reason": "NodeFull", "message": "the node is full"})
    play(f"{repo}#5", "Idle", "Rest", activity="Idle", usage={"day": {"date": "2020-01-01", "costUSD": 9}})
    rig.patch(play(f"{repo}#6", "Idle", "Old retry", activity="Idle"), state="retained")
    with served(rig.env) as (address,), Tab(browser, address) as tab, Tab(browser, address, **PHONE) as phone:
        stages = ["Needs you", "Working", "In review", "Queued", "Idle", "Closed"]
        expect(tab.find(".stage h2")).to_have_text([f"{stage} 1" for stage in stages])
        expect(titles(tab)).to_contain_text(["Pick a way", "Dark mode", "Retry uploads", "Wait a turn", "Rest"])
        assert titles(tab).count() == 5 and tab.page.title() == "(1) loopkeeper" and "token" not in tab.page.url
        for words in (f"{repo}#3", "waits for review", "PR #16", "Failing", "+1,280", "$1.42", "just now"):
            tab.shows(words, "#InReview")
        assert tab.link("PR #16").get_attribute("href") == f"https://github.com/{repo}/issues/16"
        tab.shows("Today $1.75")
        assert phone.fits()

        expect(tab.find("body")).to_have_attribute("data-following", "")
        asked = len(tab.requests)
        tab.press("/")
        tab.type("RETRY")
        expect(titles(tab)).to_have_text(["Retry uploads", "Old retry"])
        tab.find("#search").fill("")
        tab.find("#repository").select_option(f"{repo}-site")
        expect(titles(tab)).to_have_count(1)
        tab.find("#search").fill("retry")
        tab.shows("No session matches")
        rig.api.delete(SESSIONS, asking)
        expect(tab.page).to_have_title("loopkeeper")
        assert len(tab.requests) == asked
        tab.page.reload()
        tab.shows("No session matches")


def test_by_keyboard_alone_from_an_empty_board_to_a_closed_session(rig, repo, browser):
    rig.configure(echo.config())
    item = Echo(rig, f"{repo}#1")

    def press(name, outcome):
        tab.tab_to(tab.button(name))
        tab.press("Enter")
        tab.shows(outcome, "#said")

    with served(rig.env) as (address,), Tab(browser, address) as tab:
        tab.shows("kubectl loop start OWNER/REPO#1", "#empty")
        tab.tab_to(tab.link("Start a session"))
        tab.press("Enter")
        expect(tab.find("[name=ref]")).to_be_focused()
        tab.type("no such thing\n")
        tab.shows("work item", "#said")
        tab.find("[name=ref]").fill(item.ref)
        tab.press("Tab")
        tab.type("Begin.")
        tab.tab_to(tab.button("Start"))
        tab.press("Enter")
        tab.shows("Begin.", "#talk")
        assert tab.page.url.endswith(f"/sessions/{item.name}") and item.ref in tab.page.title()
        item.wait_messages(["Begin."])

        press("Pause", "Paused")
        expect(tab.button("Resume")).to_be_visible()
        tab.tab_to(tab.find("textarea"))
        tab.type("Go on.")
        tab.press("Control+Enter")
        tab.shows("Waiting", "#talk")
        expect(tab.find("textarea")).to_have_value("")
        press("Resume", "Resumed")
        tab.shows("Delivered", "#talk")
        item.wait_messages(["Begin.", "Go on."])

        press("Interrupt", "end its turn")
        assert labels.INTERRUPTED_AT in rig.session(item.name)["metadata"]["annotations"]
        press("Restart", "told to restart")
        item.wait_starts(2)
        tab.tab_to(tab.find("[name=budget]"))
        tab.type("lots\n")
        tab.shows("lots", "#said")
        tab.press("Control+a")
        tab.type("30\n")
        tab.shows("$30.00", "#facts")
        press("Close", "Closed.")
        rig.wait_phase(item.name, "Retained")
        tab.shows("takes no messages")
        tab.link("Terminal").press("Enter")
        tab.shows("webTerminal: {enabled: true}")
        rig.api.delete(SESSIONS, item.name)
        tab.shows("This session was deleted")
        tab.page.reload()
        tab.shows(f"No session {item.name}")


def test_claude_code_asks_and_a_phone_allows_unless_somebody_was_quicker(rig, repo, browser):
    with FakeModel() as model, served(rig.env) as (address,), Tab(browser, address, **PHONE) as phone:
        coder = Coder(rig, model, "claude", f"{repo}#15")
        coder.configure(args=["--permission-mode", "default"])
        model.on("Make both.", Run("touch first"), Run("touch second"), Say("I made **one** of them."))
        coder.start()
        phone.shows(coder.ref, "#Idle")
        coder.send("Make both.")
        phone.shows("touch first", "#NeedsYou")
        assert phone.page.title() == "(1) loopkeeper" and phone.fits()
        assert not (coder.dir / "workspace/first").exists()
        phone.button("Allow").tap()
        phone.shows("The agent has your answer", "#said")
        until((coder.dir / "workspace/first").exists, "the tool to run")

        phone.shows("touch second", "#NeedsYou")
        held = []
        phone.page.route("**/answer", lambda route: held.append(route))
        phone.button("Allow").tap()
        with Tab(browser, address, f"/sessions/{coder.name}") as reader:
            reader.shows("touch second", "#question")
            rig.loop("answer", coder.ref, "deny")
            reader.shows("Somebody else answered", "#said")
            reader.shows("I made one of them.", "#talk")
        held.pop().continue_()
        phone.shows("Somebody else answered first", "#said")
        assert not (coder.dir / "workspace/second").exists()
        assert sum(url == str(phone.address.with_query(None)) for url in phone.requests) == 1


def test_an_answer_that_loses_the_race_on_the_node_is_told_so(rig, repo, play, browser):
    question = {"id": "q1", "kind": "Plan", "text": "Rewrite it all."}
    name = play(f"{repo}#1", "NeedsYou", activity="NeedsInput", question=question)
    with served(rig.env, f"{repo}#1") as (address,), Tab(browser, address) as tab:
        tab.find("#question [name=text]").fill("too broad")
        tab.button("Deny with this").click()
        [answer] = until(lambda: [m for m in rig.api.list(MESSAGES) if "nodeName" in m["status"]], "the answer")
        assert answer["spec"] == {"session": name, "text": "deny: too broad", "answers": "q1"}
        gone = {"status": {"observed": {"phase": "Failed", "reason": "QuestionGone"}}}
        rig.api.patch(MESSAGES, answer["metadata"]["name"], gone, "status")
        tab.shows("Somebody else answered first", "#said")


def test_without_the_api_server_the_page_is_stale_and_then_catches_up_with_the_draft_kept(rig, repo, browser):
    rig.configure(echo.config())
    item, supervisor = Echo(rig, f"{repo}#1").start(), rig.pid(parts.SUPERVISOR)
    with (
        served(rig.env) as (address,),
        Tab(browser, address) as board,
        Tab(browser, address, f"/sessions/{item.name}") as tab,
    ):
        tab.find("textarea").focus()
        tab.type("Half a thou")
        os.kill(supervisor, signal.SIGSTOP)  # or it would start another at once
        os.kill(rig.pid("kube-apiserver"), signal.SIGKILL)
        for one in (board, tab):
            one.shows("This page is stale")
        tab.press("Control+Enter")
        tab.shows("Cannot reach the cluster", "#said")
        os.kill(supervisor, signal.SIGCONT)
        rig.wait_ready()
        rig.patch(item.name, model="another")
        later = Echo(rig, f"{repo}#2")
        rig.apply(later.ref)
        board.shows(later.ref)
        tab.shows("another", "#facts")
        for one in (board, tab):
            expect(one.find(".banner:visible")).to_have_count(0)
        tab.type("ght.")
        tab.press("Control+Enter")
        item.wait_messages(["Half a thought."])
