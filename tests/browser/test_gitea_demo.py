"""`make demo-gitea`, as a newcomer uses it."""

import contextlib
import os
import re
import sys
from pathlib import Path

from tests.support.terminal import Terminal
from tests.support.waiting import until

ROOT = Path(__file__).parents[2]


@contextlib.contextmanager
def _stopped_at_the_end(demo):
    """Also after a failure: killing it would leave its cluster running."""
    try:
        yield
    finally:
        demo.type("\x03")
        assert demo.wait_exit() == 0


def test_a_label_in_the_browser_ends_in_a_pull_request(browser, tmp_path):
    env = {name: value for name, value in os.environ.items() if not name.endswith("_API_KEY")}
    with Terminal(["env", "-C", ROOT, sys.executable, "-m", "scripts.demo.gitea"], env, columns=300) as demo:
        demo.wait_for("Ctrl-C stops")
        assert "are scripted" in demo.text
        user, password = re.search(r"Sign in as (\S+), with the password (\S+),", demo.text).groups()
        directory = Path(re.search(r"--dir (\S+)\)", demo.text)[1])
        with _stopped_at_the_end(demo), browser.new_page(viewport={"width": 1100, "height": 900}) as page:

            def wait_for(words):
                thread = page.locator(".comment-list").first.inner_text
                until(lambda: page.reload() and words in thread(), lambda: f"{words} in:\n{thread()}")

            page.goto(re.search(r"http://\S+", demo.text)[0])
            page.fill("#user_name", user)
            page.fill("#password", password)
            page.get_by_role("button", name="Sign In").click()
            labels = page.locator(".issue-sidebar-combo[data-update-url*='/labels']")
            labels.locator(".dropdown").click()
            labels.locator(".menu .item", has_text="loopkeeper").click()
            with page.expect_navigation():
                page.click(".issue-title")
            wait_for("`python3 -B check.py`\n")  # a line of a question ends where it does in the terminal
            page.fill("#comment-form textarea", "/loop allow")
            with page.expect_navigation():
                page.click("#comment-button")
            wait_for("I have opened #2")
            wait_for("InReview")
            page.screenshot(path=tmp_path / "issue.png", full_page=True)
            page.goto(page.url.partition("/issues/")[0] + "/pulls/2/files")
            assert "Hello, {name}!" in page.inner_text("#diff-file-boxes")
    assert not directory.exists()
