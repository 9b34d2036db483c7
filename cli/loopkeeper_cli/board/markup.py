"""HTML from templates. Whatever is put into one is escaped, and its control characters are marked."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property

import jinja2
from aiohttp import web
from markdown_it import MarkdownIt
from markdown_it.token import Token
from markupsafe import Markup, escape

from loopkeeper_api import workitem
from loopkeeper_api.gitea_config import GiteaConfig
from loopkeeper_api.names import digest
from loopkeeper_api.quantities import format_duration
from loopkeeper_api.session import Session, Stage
from loopkeeper_api.text import printable
from loopkeeper_api.turns import Question
from loopkeeper_cli.output import dollars

STAGES = {
    Stage.NEEDS_YOU: "Needs you",
    Stage.WORKING: "Working",
    Stage.IN_REVIEW: "In review",
    Stage.QUEUED: "Queued",
    Stage.IDLE: "Idle",
    Stage.CLOSED: "Closed",
}

_ADDRESS = re.compile(r"(https?://[!#-&*-;=?-~]*[\w/])", re.ASCII)
# Each of these could hide words from whoever approves them, or make the browser load something.
_HIDING = ["link", "image", "reference", "autolink", "entity"]


@dataclass(frozen=True)
class Part:
    """A piece of a page that is replaced as a whole. One with `into` is a member of that list, and may come and go."""

    id: str
    content: str
    into: str = ""
    order: str = ""

    @cached_property
    def version(self) -> str:
        return digest(f"{self.into} {self.order} {self.content}", 12)

    @cached_property
    def html(self) -> Markup:
        wrapper = Markup('<div id="{}" data-version="{}" data-order="{}">{}</div>')
        return wrapper.format(self.id, self.version, self.order, Markup(self.content))


def _with_links(_: object, tokens: Sequence[Token], index: int, *__: object) -> str:
    """A link's words are always its address."""
    pieces = enumerate(_ADDRESS.split(tokens[index].content))
    link = Markup('<a href="{0}" target="_blank" rel="noreferrer">{0}</a>')
    return "".join(link.format(piece) if odd % 2 else escape(piece) for odd, piece in pieces)


def _fenced(_: object, tokens: Sequence[Token], index: int, *__: object) -> str:
    """Words after the opening fence are shown, unless they only name a language."""
    info, content = tokens[index].info.strip(), tokens[index].content
    shown = content if re.fullmatch(r"[\w+#-]{0,12}", info) else f"{info}\n{content}"
    return str(Markup("<pre><code>{}</code></pre>").format(shown))


_markdown = MarkdownIt("commonmark", {"html": False, "breaks": True}).disable(_HIDING)
_markdown.add_render_rule("text", _with_links)
_markdown.add_render_rule("fence", _fenced)


def _prose(text: str) -> Markup:
    return Markup(_markdown.render(printable(text)))


def _inline(text: str) -> Markup:
    """A sentence of ours, with `code` in it."""
    pieces = enumerate(re.split("`([^`]+)`", printable(text)))
    return Markup("").join(Markup("<code>{}</code>").format(piece) if odd % 2 else piece for odd, piece in pieces)


def open_question(session: Session) -> Question | None:
    return session.observed.question if session.observed and session.running else None


def _short(ref: object) -> str:
    return str(ref).removeprefix(f"{workitem.GITHUB}:")


def link_to(gitea: GiteaConfig) -> None:
    """A ref does not say whether its server is under a sub-path."""
    _templates.globals["gitea"] = gitea


def _forge_address(ref: object, session: Session) -> str | None:
    try:
        item = workitem.parse(str(ref))
    except ValueError:
        return None
    if isinstance(gitea := _templates.globals.get("gitea"), GiteaConfig) and gitea.has(item):
        return gitea.page_of(item)
    if not (host := item.server[1]):
        return None
    scheme = "http" if (session.status.announcement_url or "").startswith(f"http://{host}/") else "https"
    return (
        f"{scheme}://{host}/{item.owner}/{item.repo}/issues/{item.number}"  # for a pull request, both forges redirect
    )


def _ago(moment: datetime) -> Markup:
    """The page's script writes the words, so that time passes without a request."""
    return Markup('<time datetime="{}"></time>').format(moment.isoformat())


def _shown(value: object) -> object:
    return printable(value) if isinstance(value, str) and not isinstance(value, Markup) else value


_templates = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    finalize=_shown,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_templates.filters |= {"prose": _prose, "dollars": dollars, "short": _short, "address": _forge_address, "ago": _ago}
_templates.filters |= {
    "inline": _inline,
    "question": open_question,
    "duration": format_duration,
    "count": "{:,}".format,
}
_templates.globals["STAGES"] = STAGES


def piece(macro: str, *arguments: object) -> str:
    """One macro of parts.html."""
    return str(getattr(_templates.get_template("parts.html").module, macro)(*arguments)).strip()


def page(template: str, **values: object) -> web.Response:
    return web.Response(text=_templates.get_template(template).render(values), content_type="text/html")


def sentence(failure: object) -> str:
    """A command's error as a page says it."""
    text = str(failure)
    capital = text[:1].upper() if text.partition(" ")[0].isalpha() else text[:1]
    return f"{capital}{text[1:]}{'.' * text[-1:].isalnum()}"
