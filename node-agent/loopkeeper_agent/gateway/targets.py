"""Reading what a request is aimed at. What goes upstream is built from the parts, never copied from the request."""

import re
from dataclasses import dataclass
from ipaddress import IPv6Address
from urllib.parse import quote, unquote

from loopkeeper_agent.gateway.refusal import Refused
from loopkeeper_api.host_rules import HOST_NAME

_AUTHORITY = re.compile(r"(?:\[([0-9a-f:.]+)\]|([a-z0-9_.-]+?)\.?)(?::([0-9]{1,5}))?")
_TARGET = re.compile(r"(?:http://([^/?#]*))?(/[^?#]*)?(?:\?([^#]*))?")
_AMBIGUOUS = re.compile(r"[\x00-\x1f\x7f\\%;\ufffd]")
_REPOSITORY = re.compile(r"[A-Za-z0-9_.-]{1,100}/[A-Za-z0-9_.-]{1,100}")


@dataclass(frozen=True)
class Target:
    host: str  # in lower case
    port: int
    path: str = ""  # as it was sent
    query: str = ""
    proxied: bool = True  # the request line named the host


def parse_target(method: str, target: str, host_header: str) -> Target:
    if method == "CONNECT":
        return Target(*_authority(target, 443))
    if not (target.isascii() and target.isprintable() and (found := _TARGET.fullmatch(target))):
        raise Refused("the gateway takes a path, an http:// address, or CONNECT", 400)
    proxied = found[1] is not None
    return Target(*_authority(found[1] if proxied else host_header, 80), found[2] or "/", found[3] or "", proxied)


def _authority(text: str, default_port: int) -> tuple[str, int]:
    if (found := _AUTHORITY.fullmatch(text.lower())) and 0 < (port := int(found[3] or default_port)) < 2**16:
        try:
            if found[1] or HOST_NAME.fullmatch(found[2]):
                return str(IPv6Address(found[1])) if found[1] else found[2], port
        except ValueError:
            pass
    raise Refused("the request names no valid host", 400)


def plain_path(path: str) -> str:
    """Decoded, and only if no server could take it for another path."""
    plain = unquote(path)
    parts = plain.removesuffix("/").split("/")
    if parts[0] or _AMBIGUOUS.search(plain) or any(not part.strip(". ") for part in parts[1:]):
        raise Refused("the gateway does not understand this path", 400)
    return "/".join(parts)


def address(base: str, path: str, query: str = "") -> str:
    """`path` is from plain_path."""
    return f"{base.rstrip('/')}{quote(path)}{'?' * bool(query)}{query}"


def is_repository(name: str) -> bool:
    """Whether it is OWNER/REPO. Servers drop a last .git, and .wiki is another repository."""
    dotted = any(not part.strip(".") for part in name.split("/")) or name.lower().endswith((".git", ".wiki"))
    return bool(_REPOSITORY.fullmatch(name)) and not dotted
