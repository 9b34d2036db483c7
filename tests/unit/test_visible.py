import pytest

from loopkeeper_operator.intake.visible import is_agents_own, visible
from tests.support.github_events import MARKER


@pytest.mark.parametrize(
    ("written", "shown"),
    [
        ("a <!-- hidden --> b", "a  b"),
        ("a\r\n\r\n<!-- hidden\r\n\r\n```\r\nhidden\r\n```\r\n-->\r\nb", "a\r\n\r\n\r\nb"),
        ("a\n\n<!-- hidden, and never closed\n\nhidden", "a\n\n"),
        ("a `tick\n\n<!-- hidden -->\n\ntick` b", "a `tick\n\n\n\ntick` b"),
        ("a \\` <!-- hidden --> ` b", "a \\`  ` b"),
        ("| a | b |\n|-|-|\n| ` | <!-- hidden --> ` |\n", "| a | b |\n|-|-|\n| ` |  ` |\n"),
        ("a\n\n[//]: # (hidden)\n[x]: <> 'hidden'\n\nb", "a\n\n\nb"),
        ('see [docs]\n\n[docs]: https://example.com "hidden"', "see [docs]\n\n[docs]: https://example.com\n"),
        ('![hidden](https://x/a.png "hidden") [b](https://x "hidden")', "![](https://x/a.png) [b](https://x)"),
        ('<img alt="hidden > hidden" src="https://x/a.png">', '<img src="https://x/a.png">'),
        ("<?hidden ?>a <!HIDDEN> <this-is-hidden-in-the-name-of-a-tag>b", "a  b"),
        ("```sh hidden\nls\n```", "```sh\nls\n```"),
        ("a\u200b\u202eb\U000e0068\U000e0069", "ab"),
    ],
)
def test_what_github_does_not_show_is_removed(written, shown):
    assert visible(written) == shown


@pytest.mark.parametrize(
    "text",
    [
        "the tag `<!-- x -->` and ``a ` <!-- y -->``",
        '```html\n<!-- a comment -->\n<a title="t">\n```\n\n    <!-- indented -->\n',
        "a < b, Vec<T>, <https://example.com>, an open <!-- and <?php",
        "# Title\n\nSub\n---\n\n- [ ] one\n- two\n\n> quoted [link](https://x)\n\n***\n<details><summary>s</summary>",
        "👩‍💻 ❤️ می‌خواهم",
    ],
)
def test_what_it_shows_stays(text):
    assert visible(text) == text


@pytest.mark.parametrize("filler", ["<? ", '<a "', "<!-- "])
def test_block_with_thousands_of_open_tags_hides_nothing(filler):
    assert visible("a <!-- hidden --> " + filler * 15_000) == "a  "


def test_marker_counts_unless_it_is_quoted():
    assert is_agents_own(f"> your words\n\nDone.\r\n{MARKER}") and is_agents_own(f"```\nDone. {MARKER}")
    assert not is_agents_own(f"> Done.\r\n> {MARKER}\r\n\r\nNot quite.") and not is_agents_own(f" >> {MARKER}")
