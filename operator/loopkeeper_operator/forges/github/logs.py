"""The end of a GitHub Actions job's log, as plain text."""

import re

import aiohttp
from yarl import URL

from loopkeeper_operator.forge_errors import Refused, Unavailable
from loopkeeper_operator.intake.visible import without_invisible

WINDOW = 2**18  # bytes; the steps that tidy up after a failure write less than this

_ESCAPES = re.compile(
    r"\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b\n]*(?:\x07|\x1b\\)?|\x1b[ -/]*[0-~]|[\x00-\x08\x0b-\x1f\x7f]"
)
_STAMP = re.compile(r"^\d{4}-\d\d-\d\dT[\d:.]+Z ", re.MULTILINE)
_ERROR = re.compile(r"^##\[error\].*", re.MULTILINE)


async def download_end(url: URL, api: URL) -> bytes:
    """Without credentials: the address is signed. The log is read to its end, and only that is kept."""
    if url.scheme != "https" and (url.scheme, url.host) != (api.scheme, api.host):
        raise Refused(302, "GitHub's address for the log is not an https one")
    end = bytearray()
    try:
        async with aiohttp.ClientSession(trust_env=True) as http, http.get(url, allow_redirects=False) as reply:
            if reply.status != 200:
                raise Unavailable(reply.status, f"the download was answered with {reply.status}")
            async for chunk in reply.content.iter_any():
                end += chunk
                del end[: -WINDOW - 1]
    except aiohttp.ClientError as error:  # its text can hold the signed address
        raise Unavailable(0, f"the download failed with {type(error).__name__}") from None
    return bytes(end)


def plain_end(log: bytes) -> str:
    """Up to its last error. Half a line at the start goes, since half a token would not be masked."""
    text = log[-WINDOW:].decode("utf-8-sig", errors="replace").replace("\r\n", "\n").replace("\r", "\n")
    if len(log) > WINDOW:
        text = re.sub(r"\A(?:.*\n(?=\s*\S)|\S*)", "", text)
    text = _STAMP.sub("", without_invisible(_ESCAPES.sub("", text)))
    ends = [error.end() for error in _ERROR.finditer(text)]
    return text[: ends[-1] if ends else None].strip()
