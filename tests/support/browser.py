"""Headless Chromium on the board."""

import re
import shutil
from contextlib import contextmanager

from playwright.sync_api import Error, expect, sync_playwright
from yarl import URL

from tests.support.terminal import Terminal
from tests.support.waiting import PATIENCE, until

PHONE = {"viewport": {"width": 390, "height": 760}, "is_mobile": True, "has_touch": True}

_SCREEN = """() => {
  const buffer = window.term?.buffer.active;
  if (!buffer) return "";
  return Array.from({length: buffer.length}, (_, row) => buffer.getLine(row).translateToString(true)).join("\\n");
}"""
# It may reach the loopback address and nothing else.
_OFFLINE = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--no-proxy-server"]

expect.set_options(timeout=PATIENCE * 1000)


@contextmanager
def chromium():
    program = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    assert program, "no chromium on PATH; install it with your package manager"
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=program, args=_OFFLINE) as browser:
        yield browser


@contextmanager
def served(env, *args):
    """Runs `kubectl loop web ARGS`, and gives the addresses that it prints."""
    with Terminal(["kubectl", "loop", "web", *args], env, columns=300) as terminal:
        terminal.wait_for("Ctrl-C stops")
        yield re.findall(r"http://\S+", terminal.text)
        terminal.type("\x03")
        assert terminal.wait_exit() == 130
        assert "Traceback" not in terminal.text, terminal.text


class Tab:
    """A browser of its own, with no cookie yet. `path` is opened with the token of `address`."""

    def __init__(self, browser, address, path=None, **options):
        self.address, self.page = URL(address), browser.new_page(**options)
        self.requests, self.errors, self.dialogs = [], [], []
        self.page.set_default_timeout(PATIENCE * 1000)
        self.page.on("request", lambda request: self.requests.append(request.url))
        self.page.on("websocket", lambda socket: self.requests.append(socket.url))
        self.page.on("pageerror", lambda error: self.errors.append(error.stack))
        self.page.on("dialog", lambda dialog: (self.dialogs.append(dialog.type), dialog.accept()))
        self.go(path or self.address.path)

    def __enter__(self):
        return self

    def __exit__(self, failure, *_):
        self.page.close()
        if not failure:
            assert self.errors == [] and "alert" not in self.dialogs
            assert {URL(url).authority for url in self.requests} == {self.address.authority}

    def go(self, path):
        self.page.goto(str(self.address.join(URL(path)).update_query(self.address.query)))

    def find(self, selector):
        return self.page.locator(selector)

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def link(self, name):
        return self.page.get_by_role("link", name=name, exact=True).first

    def shows(self, words, within="body"):
        expect(self.find(within)).to_contain_text(words, use_inner_text=True)

    def fits(self):
        """Whether nothing sticks out sideways, and a phone has not shrunk the page."""
        return self.page.evaluate("document.documentElement.scrollWidth") == self.page.viewport_size["width"]

    # The terminal

    @property
    def text(self):
        try:
            return "".join(frame.evaluate(_SCREEN) for frame in self.page.main_frame.child_frames)
        except Error:  # a reconnect has replaced the frame
            return ""

    def wait_for(self, text):
        def seen():
            self.page.wait_for_timeout(20)  # Playwright learns of a new frame only during a call
            return text in self.text

        until(seen, lambda: f"{text!r} on this page:\n{self.find('main').inner_text()}\n{self.text}")

    def type(self, text):
        self.page.keyboard.type(text)

    def press(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)

    def tab_to(self, locator):
        """With the Tab key alone."""
        for _ in range(60):
            if locator.evaluate("element => element === document.activeElement"):
                return
            self.press("Tab")
        raise AssertionError(f"Tab does not reach {locator}")
