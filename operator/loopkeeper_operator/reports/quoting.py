"""Showing untrusted text in a comment: an agent's words, a note, a branch's name.

It becomes HTML without a blank line, in which a forge reads no Markdown. So it cannot leave its block, whatever the
forge's dialect, and what it may hold is what our own renderer emits.
"""

import html
import re
import unicodedata
from collections.abc import Callable, Sequence
from typing import Any

from markdown_it import MarkdownIt
from markdown_it.rules_core import StateCore
from markdown_it.token import Token

from loopkeeper_api.masking import masked

ROOM = 40_000  # a comment takes 65,536 characters, and has other parts

_LONGEST = 20_000
_BREAK = "\u200b"  # a zero-width space
_CLOSING = re.compile(r"\b(?=(?:clos|fix|resolv)\w{0,2}\W+(?:#|GH-|https?:|[\w.-]{1,100}/))(\w)", re.IGNORECASE)
_ADDRESS = re.compile(r"(https?://[\w.:/#?=&%+~-]{0,2000}[\w/])", re.ASCII)
_SCHEMES = re.compile(r"https?://|mailto:", re.IGNORECASE)
# A blank line would end the block, and some bots take a line that starts with a slash for a command.
_RISKY_NEWLINE = re.compile(r"\n(?=[^\S\n]*[\n/])")
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_CUT = "\n<p><i>The rest is cut. The terminal has all of it.</i></p>"


def quoted(text: str) -> tuple[str, bool]:
    """Markdown, as a block quote; and whether all of it is there."""
    return _block(*_fitted(_MARKDOWN.render, text, ROOM))


def verbatim(text: str) -> tuple[str, bool]:
    """Character by character, in lines that wrap on a phone; and whether all of it is there."""

    def render(part: str) -> str:
        visible = "".join(c if c == "\n" or _is_visible(c) else c.encode("unicode_escape").decode() for c in part)
        # A forge's style sheet hides a line break that is inside code.
        return "<br>".join(line and f"<code>{line}</code>" for line in _code(visible).split("\n"))

    return _block(*_fitted(render, text.replace("\r\n", "\n").strip("\n"), ROOM))


def inline(text: str, room: int = 4000) -> str:
    """One line of Markdown, for use inside an HTML element that starts its line."""
    rendered, whole = _fitted(_MARKDOWN.renderInline, " ".join(text.split()), room)
    return rendered.replace("\n", " ") + ("" if whole else "…")


def code(name: str) -> str:
    """For use inside an HTML element that starts its line."""
    return f"<code>{_code(' '.join(masked(name).split())[:200])}</code>"


def _block(inside: str, whole: bool) -> tuple[str, bool]:
    return _RISKY_NEWLINE.sub("&#10;", f"<blockquote>\n{inside.strip()}{'' if whole else _CUT}\n</blockquote>"), whole


def _fitted(render: Callable[[str], str], text: str, room: int) -> tuple[str, bool]:
    text = masked(text)  # before the cut, which could leave half a token
    length = min(len(text), _LONGEST)
    while len(rendered := render(text[:length])) > room:
        length = length * 2 // 3
    return rendered, length == len(text)


def _is_visible(character: str) -> bool:
    return character in " \t" or unicodedata.category(character)[0] not in "CZ"


def _plain(text: str) -> str:
    """Masked again, since Markdown's escapes can spell a token."""
    return masked(_CONTROL.sub("", text))


def _code(text: str) -> str:
    """A forge reads nothing in code, so it stays fit to copy. Bots that search the raw text find no mention either."""
    return html.escape(_plain(text), quote=False).replace("@", "&#64;")


def _break_closing_keywords(state: StateCore) -> None:
    """Also where emphasis, a line or a paragraph ends between the keyword and the item."""
    tokens = [token for block in state.tokens for token in block.children or [block]]
    texts = [_plain(t.content) if t.type == "text" else "" if t.nesting and not t.block else " " for t in tokens]
    breaks, start = {match.start() for match in _CLOSING.finditer("".join(texts))}, 0
    for token, text in zip(tokens, texts, strict=True):
        if token.type == "text":
            token.content = "".join(c + _BREAK if at in breaks else c for at, c in enumerate(text, start))
        start += len(text)


def _prose(text: str, *, linkify: bool) -> str:
    parts = _ADDRESS.split(text)
    escaped = [html.escape(part, quote=False).replace("@", f"@{_BREAK}") for part in parts]
    if linkify:
        escaped[1::2] = [f'<a href="{address}">{address}</a>' for address in escaped[1::2]]
    return "".join(escaped)


def _parser() -> MarkdownIt:
    # An image would be fetched by every reader, and a link's definition would not be shown.
    parser = (
        MarkdownIt("commonmark", {"html": False}).enable(["table", "strikethrough"]).disable(["image", "reference"])
    )
    parser.validateLink = lambda url: bool(_SCHEMES.match(url))  # type: ignore[method-assign]

    def rule(kind: str, render: Callable[[Sequence[Token], int], str]) -> None:
        def call(_: Any, tokens: Sequence[Token], index: int, *__: Any) -> str:
            return render(tokens, index)

        parser.add_render_rule(kind, call)

    def block_of_code(tokens: Sequence[Token], index: int) -> str:
        language = re.match(r"[A-Za-z+-]{1,20}(?!\S)", tokens[index].info.strip())
        tag = f'<pre lang="{language[0]}">' if language else "<pre>"
        return f"{tag}<code>{_code(tokens[index].content.rstrip())}</code></pre>\n"

    def link(tokens: Sequence[Token], index: int) -> str:
        return f'<a href="{html.escape(_plain(str(tokens[index].attrs["href"]))).replace("@", "&#64;")}">'

    def text(tokens: Sequence[Token], index: int) -> str:
        return _prose(tokens[index].content, linkify=index == 0 or tokens[index - 1].type != "link_open")

    parser.core.ruler.push("closing_keywords", _break_closing_keywords)
    rule("text", text)
    rule("link_open", link)
    rule("code_inline", lambda tokens, index: f"<code>{_code(tokens[index].content)}</code>")
    for kind in ("fence", "code_block"):
        rule(kind, block_of_code)
    for kind in ("softbreak", "hardbreak"):
        rule(kind, lambda *_: "<br>")
    return parser


_MARKDOWN = _parser()
