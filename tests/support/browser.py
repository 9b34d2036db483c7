"""Headless Chromium on the web terminal."""

import re
import shutil
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

from tests.support.terminal import Terminal
from tests.support.waiting import until

_SCREEN = """() => {
  const buffer = window.term?.buffer.active;
  if (!buffer) return "";
  return Array.from({length: buffer.length}, (_, row) => buffer.getLine(row).translateToString(true)).join("\\n");
}"""
# It may reach the loopback address and nothing else.
_OFFLINE = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--no-proxy-server"]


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
        assert "Traceback" not in terminal.text


class Tab:
    def __init__(self, browser, address, **options):
        self.page = browser.new_page(**options)
        self.page.goto(address)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.page.close()

    @property
    def text(self):
        return self.page.evaluate(_SCREEN)

    def wait_for(self, text):
        until(lambda: text in self.text, lambda: f"{text!r} on this page:\n{self.text}")

    def type(self, text):
        self.page.keyboard.type(text)

    def press(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)
