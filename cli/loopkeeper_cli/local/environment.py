"""What the parts take from the environment of `local up`: a few plain settings, and secrets as files."""

import os
import secrets
from pathlib import Path

from loopkeeper_cli.failure import Failure
from loopkeeper_cli.local.directory import LocalDir, write_private

HARNESS_CREDENTIALS = (
    "ANTHROPIC_API_KEY",
    "ANTHROPIC_AUTH_TOKEN",
    "ANTHROPIC_BASE_URL",
    "CLAUDE_CODE_OAUTH_TOKEN",
    "OPENAI_API_KEY",
    "OPENAI_BASE_URL",
    "CODEX_API_KEY",
    "CURSOR_API_KEY",
    "GH_TOKEN",
    "GH_ENTERPRISE_TOKEN",
)
GITHUB_SECRETS = ("LOOPKEEPER_GITHUB_TOKEN", "LOOPKEEPER_GITHUB_APP_ID", "LOOPKEEPER_GITHUB_APP_KEY")
WEBHOOK_SECRET = "LOOPKEEPER_WEBHOOK_SECRET"

# A developer's shell holds many secrets under names that we cannot know, so this lists what passes.
_PLAIN = {
    *("HOME", "USER", "LOGNAME", "SHELL", "LANG", "LC_ALL", "LC_CTYPE", "TZ", "TMPDIR", "LOOPKEEPER_LOG_LEVEL"),
    *("HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "http_proxy", "https_proxy", "no_proxy"),
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "GIT_SSL_CAINFO", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE"),
}


def plain(local: LocalDir) -> dict[str, str]:
    kept = {name: value for name, value in os.environ.items() if name in _PLAIN}
    return {"LANG": "C.UTF-8"} | kept | {"PATH": search_path(local)}


def search_path(local: LocalDir) -> str:
    return os.pathsep.join(dict.fromkeys([str(local.bin), *os.get_exec_path()]))


def store_secrets(local: LocalDir) -> set[str]:
    """Keep those that are set, and return the names that changed. One that is not set keeps its last value."""
    given = {local.credentials / name: os.environ.get(name, "") for name in HARNESS_CREDENTIALS}
    given |= {local.secrets / name: _own_secret(name) for name in (*GITHUB_SECRETS, WEBHOOK_SECRET)}
    webhook = local.secrets / WEBHOOK_SECRET
    if not given[webhook] and not webhook.exists():
        given[webhook] = secrets.token_hex(32)
    changed = set()
    for path, value in given.items():
        if value and not (path.exists() and path.read_bytes() == os.fsencode(value)):
            write_private(path, os.fsencode(value))
            changed.add(path.name)
    return changed


def forget_secrets(local: LocalDir) -> None:
    """All but the webhook secret: GitHub has its twin, and a generated one is nowhere else."""
    for name in HARNESS_CREDENTIALS:
        (local.credentials / name).unlink(missing_ok=True)
    for name in GITHUB_SECRETS:
        (local.secrets / name).unlink(missing_ok=True)


def _own_secret(name: str) -> str:
    if (value := os.environ.get(name, "")) or not (file := os.environ.get(f"{name}_FILE")):
        return value
    try:
        return Path(file).read_text(encoding="utf-8-sig").strip()
    except (OSError, UnicodeError) as error:
        raise Failure(f"cannot read {name}_FILE: {error}; point it at a text file, or unset it") from None
