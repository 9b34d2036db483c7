"""What a reader sees of a text in Markdown. Whoever hands an item over has not read the rest."""

import re

from markdown_it import MarkdownIt

from loopkeeper_operator.intake.phrases import MARKER

_BLOCKS = MarkdownIt("commonmark").enable("table").disable("inline")
_LINES = re.compile(r"(?<=\n)|(?<=\r)(?!\n)")
# Zero-width, direction and tag characters. Joiners, direction marks and the emoji selectors belong to scripts.
_INVISIBLE = re.compile(
    "[\u00ad\u180e\u200b\u202a-\u202e\u2060-\u2064\u2066-\u206f\ufeff\ufff9-\ufffb\U000e0000-\U000e01ef]"
)
_HTML = (
    r"<(?P<tag>/?[A-Za-z][A-Za-z0-9-]*+)(?P<attributes>(?:[\s/](?:\"[^\"]*+\"|'[^']*+'|[^<>])*+)?)>"
    r"|<!-->|<!--->|<!--.*?(?:-->|\Z)|<\?.*?(?:\?>|\Z)|<!\[CDATA\[.*?(?:\]\]>|\Z)|<![A-Za-z][^>]*+(?:>|\Z)"
)
_IN_HTML = re.compile(_HTML, re.DOTALL)
# Whichever of these begins first hides the others from Markdown, so one pass reads them as a renderer does.
_IN_PROSE = re.compile(
    r"(?P<shown>\\.|(?P<ticks>`++).*?(?<!`)(?P=ticks)(?!`)|`++|<!--(?!.*?-->)|<\?(?!.*?\?>))"
    r"|(?P<image>!\[[^\]\[]*+(?=\][(\[]))"
    r"|(?P<target>\]\([^\s()]*+)\s++(?:\"[^\"]*+\"|'[^']*+'|\([^()]*+\))\s*+\)|" + _HTML,
    re.DOTALL,
)
# For a block with so many tags that looking for the end of each would take long. This one never has to look twice.
_ANY_TAG = re.compile(r"<!--.*?(?:-->|\Z)|<[A-Za-z/!?](?:\"[^\"]*+\"|'[^']*+'|[^>])*+(?:>|\Z)", re.DOTALL)
_MOST_SCANNED = 2_000_000
_ADDRESS = re.compile(r"\s(?:href|src)\s*=\s*[\"']?https?://[^\s\"'>]+[\"']?", re.IGNORECASE)
_FENCE_INFO = re.compile(r"^([^`~]*[`~]{3,}[ \t]*\S{0,30})[^\r\n]*")
_LONGEST_TAG = 30
_LONGEST_TEXT = 262_144  # no forge takes a longer one


def is_agents_own(text: str) -> bool:
    """A person's reply can quote the marker along with the agent's words."""
    return any(MARKER in line and not line.lstrip().startswith(">") for line in text.splitlines())


def visible(text: str) -> str:
    """Without HTML comments, attributes, unused link definitions, alt texts, link titles and invisible characters."""
    text = text[:_LONGEST_TEXT]
    if re.search(r"[<\[]|```|~~~", text):
        text = _without_hidden_markup(text)
    return without_invisible(text)


def without_invisible(text: str) -> str:
    return _INVISIBLE.sub("", text)


def _without_hidden_markup(text: str) -> str:
    lines = _LINES.split(text)
    kinds = ("fence", "code_block", "html_block", "inline", "hr", "heading_open", "table_open")
    blocks = [(t.map[0], t.map[1], t.type) for t in _BLOCKS.parse(text) if t.map and t.type in kinds]
    parts, done = [], 0
    for first, end, kind in blocks:
        if first < done:  # within a heading or a table
            continue
        parts.append(_between_blocks(lines[done:first], text))
        if kind == "fence":
            lines[first] = _FENCE_INFO.sub(r"\1", lines[first])
        if kind == "table_open":  # code cannot span two cells
            cells = re.split(r"(?<=(?<!\\)\|)|(?<=\n)", "".join(lines[first:end]))
            parts += [_shown_of(cell, _IN_PROSE) for cell in cells]
        elif kind in ("fence", "code_block"):
            parts += lines[first:end]
        else:
            parts.append(_shown_of("".join(lines[first:end]), _IN_HTML if kind == "html_block" else _IN_PROSE))
        done = end
    return "".join([*parts, _between_blocks(lines[done:], text)])


def _between_blocks(lines: list[str], text: str) -> str:
    """Empty lines and link definitions. Of a definition that is used, its address is kept."""
    kept = []
    for line in lines:
        if not re.search(r"\w", line):
            kept.append(line)
        elif (link := re.match(r"[ >]*(\[[^\]]{1,60}\]): *https?://\S+", line)) and text.count(link[1]) > 1:
            kept.append(link[0] + "\n")
    return "".join(kept)


def _shown_of(block: str, hidden: re.Pattern[str]) -> str:
    return hidden.sub(_shown, _ANY_TAG.sub("", block) if len(block) * block.count("<") > _MOST_SCANNED else block)


def _shown(found: re.Match[str]) -> str:
    parts = found.groupdict()
    if tag := parts["tag"]:
        return f"<{tag}{''.join(_ADDRESS.findall(parts['attributes']))}>" if len(tag) <= _LONGEST_TAG else ""
    if parts.get("image"):
        return "!["
    return f"{parts['target']})" if parts.get("target") else parts.get("shown") or ""
