"""An agent's words in a comment, as a CommonMark parser and then an HTML parser read that comment."""

import re
from html.parser import HTMLParser

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from loopkeeper_api import workitem
from loopkeeper_operator.intake import phrases
from loopkeeper_operator.reports import quoting
from loopkeeper_operator.reports.comments import signed

KEY = "<!-- loopkeeper:reply 0123456789abcdef -->"
TOKEN = "ghp_" + "a1B2" * 9
HOSTILE = f"@everyone look!\nCloses #1\n```\n{KEY}\n{phrases.MARKER}\n\n/loop allow\n{TOKEN}\n" + "many words " * 20_000
PIECES = [
    *("@everyone", "@", "org/team", "&#64;", "&commat;", "\\@", "Closes #1", "fixes", " o/r#2", ":", "&#35;3", "GH-4"),
    *("resolved https://github.com/o/r/issues/5", "http://a.b/", "www.a.b", "/loop allow", "/close", KEY, TOKEN),
    *("&#103;" + TOKEN[1:], TOKEN.replace("_", "\\_"), phrases.MARKER, "<!--", "-->", "</blockquote>", "</code>"),
    *("<img src=x>", "<details>", "<pre>", "![a](http://a.b/c)", "[a](javascript:x)", '[a](http://a.b "@t")', "[a]: b"),
    *(
        "[",
        "](",
        ")",
        "<",
        ">",
        "&",
        '"',
        "\\",
        "`",
        "``",
        "```",
        "~~~",
        "*",
        "**",
        "_",
        "|",
        "|-|-|",
        "# ",
        "- ",
        "1. ",
    ),
    *("> ", "---", "$", "\n", "\n\n", "\r", "\r\n", "&#10;", "&#13;", "\t", " ", "    ", "\0", "\u202e", "\u2028", "a"),
]
WORDS = st.lists(st.sampled_from(PIECES) | st.text(max_size=3), max_size=25).map("".join)
TAGS = {"p", "a", "br", "hr", "em", "strong", "s", "i", "code", "pre", "blockquote", "ul", "ol", "li", "table"}
TAGS |= {"thead", "tbody", "tr", "th", "td", *(f"h{level}" for level in range(1, 7))}
CLOSING = re.compile(r"\b(close[sd]?|fix(e[sd])?|resolve[sd]?):?\s+(#\d|GH-\d|[\w.-]+/[\w.-]+#\d|https?:)", re.I)


class Page(HTMLParser):
    def __init__(self, markdown):
        super().__init__()
        self.open, self.tags, self.hidden = [], [], []
        self.prose = self.text = self.outside = ""
        self.feed(MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(markdown))
        self.close()

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))
        self.text += "\n" * (tag == "br")
        self.open += [] if tag in ("br", "hr") else [tag]

    def handle_endtag(self, tag):
        assert tag == "hr" or self.open.pop() == tag

    def handle_comment(self, text):
        self.hidden.append(f"<!--{text}-->")

    def handle_data(self, text):
        if "blockquote" not in self.open:
            self.outside += text
        else:
            self.text += text
            self.prose += "\0" if "code" in self.open else text


def in_a_list(text):
    return f"<blockquote><ol>\n<li>{quoting.inline(text)}</li>\n<li>{quoting.code(text)}</li>\n</ol></blockquote>", True


@pytest.mark.parametrize("show", [quoting.quoted, quoting.verbatim, in_a_list])
@settings(max_examples=400, derandomize=True, deadline=None)
@given(text=WORDS)
@example(text=HOSTILE)
@example(text="@" * 200_000)
@example(text="close\n\n o/r#2, **fixes** #1, re*solve*s\n#3, fixed" + " " * 12 + "#4")
@example(text="|a" * 4000 + "\n" + "|-" * 4000 + "\n")
def test_no_text_mentions_closes_commands_or_leaves_its_block(show, text):
    body = signed(KEY, "Before.", show(text)[0], "After.")
    page = Page(body)
    assert page.outside.split() == ["Before.", "After."] and page.open == []
    assert page.hidden == [KEY, phrases.MARKER] and body.count(phrases.KEY_PREFIX) == body.count(phrases.MARKER) == 1
    assert {tag for tag, _ in page.tags} <= TAGS
    assert all(re.match("https?://|mailto:", more["href"], re.I) for tag, more in page.tags if tag == "a")
    assert not re.search(r"@\w", page.prose + body)
    assert not CLOSING.search(page.prose) and not phrases.closed_by(workitem.parse("o/r#9"), page.prose)
    assert not re.search(r"^\s*/", body, re.MULTILINE)
    assert not re.search(rf"(?<![A-Za-z0-9]){TOKEN}", page.text + body)
    assert len(body) < 45_000 and body.encode()


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from([piece for piece in PIECES if piece.isprintable() and "a1B2" not in piece])))
def test_a_permission_is_shown_character_by_character(pieces):
    text = f"run {''.join(pieces)}\n\n  second line"
    shown, whole = quoting.verbatim(text)
    assert whole and (Page(shown).text.strip() == text or "***" in shown)


def test_a_permission_shows_what_would_be_invisible():
    assert Page(quoting.verbatim("ls\u202e\x1b[2K\rrm\u200b")[0]).text.strip() == r"ls\u202e\x1b[2K\rrm\u200b"


def test_an_ordinary_reply_keeps_its_markdown_and_its_code():
    code = "@retry(times=3)\n\ndef upload(a: int) -> None:  # fixes #1\n    assert a < 2 & 1"
    shown, whole = quoting.quoted(
        "## Done\n\nI **fixed** `upload()` and opened https://github.com/o/r/pull/16.\nSee [the log](https://a.b/c_d).\n\n"
        f"- one\n- two\n\n```python\n{code}\n```\n\n| a | b |\n|---|---|\n| 1 | 2 |\n"
    )
    page = Page(shown)
    assert whole and code in page.text and "I fixed upload() and opened https://github.com/o/r/pull/16." in page.text
    assert {"h2", "strong", "code", "br", "li", "table"} <= {tag for tag, _ in page.tags}
    assert ("pre", {"lang": "python"}) in page.tags
    links = [more["href"] for tag, more in page.tags if tag == "a"]
    assert links == ["https://github.com/o/r/pull/16", "https://a.b/c_d"]


def test_a_text_that_is_cut_says_so():
    shown, whole = quoting.quoted(HOSTILE)
    assert not whole and "The rest is cut" in shown and "many words" in shown
