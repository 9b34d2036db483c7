"""What the parts take from the environment of `local up`: a few plain settings, and secrets as files."""

import os
import secrets
from collections.abc import Iterable
from pathlib import Path

from loopkeeper_cli.failure import Failure
from loopkeeper_cli.local.directory import LocalDir, write_private
from loopkeeper_cli.output import note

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
    "GITEA_TOKEN",
)
# A shell often has cloud keys for other work. So each provider's get through only beside the variable that picks it.
_PROVIDERS = {
    "CLAUDE_CODE_USE_BEDROCK": ("AWS_", "ANTHROPIC_BEDROCK_", "CLAUDE_CODE_SKIP_BEDROCK_AUTH"),
    "CLAUDE_CODE_USE_VERTEX": (
        *("ANTHROPIC_VERTEX_", "CLOUD_ML_REGION", "VERTEX_REGION_", "CLAUDE_CODE_SKIP_VERTEX_AUTH"),
        *("GOOGLE_APPLICATION_CREDENTIALS", "GOOGLE_CLOUD_PROJECT", "GCLOUD_PROJECT"),
    ),
    "CLAUDE_CODE_USE_FOUNDRY": (
        *("ANTHROPIC_FOUNDRY_", "CLAUDE_CODE_SKIP_FOUNDRY_AUTH"),
        *("AZURE_CLIENT_", "AZURE_TENANT_ID", "AZURE_FEDERATED_TOKEN_FILE"),
    ),
}
_PROVIDER_MODELS = ("ANTHROPIC_MODEL", "ANTHROPIC_DEFAULT_", "ANTHROPIC_SMALL_FAST_MODEL")
FORGE_SECRETS = tuple(
    f"LOOPKEEPER_{name}" for name in ("GITHUB_TOKEN", "GITHUB_APP_ID", "GITHUB_APP_KEY", "GITEA_TOKEN")
)
WEBHOOK_SECRET, GITEA_WEBHOOK_SECRET = WEBHOOK_SECRETS = "LOOPKEEPER_WEBHOOK_SECRET", "LOOPKEEPER_GITEA_WEBHOOK_SECRET"
OWN_SECRETS = (*FORGE_SECRETS, *WEBHOOK_SECRETS)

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


def secret_file(local: LocalDir, name: str) -> Path:
    return (local.secrets if name in OWN_SECRETS else local.credentials) / name


def is_passing(local: LocalDir, name: str) -> bool:
    """Whether it came from the environment of `up`, and goes with `down`.

    A webhook secret stays: the forge has its twin, and a generated one is nowhere else.
    """
    exported = name in (*HARNESS_CREDENTIALS, *FORGE_SECRETS) or name.startswith(_provider_prefixes(_PROVIDERS))
    return exported and not (local.kept / name).exists()


def store_secrets(local: LocalDir) -> set[str]:
    """Keep those that are set, and return the names that changed. One that is not set keeps its last value."""
    prefixes = _provider_prefixes([name for name in _PROVIDERS if os.environ.get(name, "") not in ("", "0", "false")])
    names = [*HARNESS_CREDENTIALS, *(n for n in os.environ if n.startswith(prefixes) and n.isidentifier())]
    given = {name: os.environ.get(name, "") for name in names} | {name: _own_secret(name) for name in OWN_SECRETS}
    for name in WEBHOOK_SECRETS:
        if not given[name] and not secret_file(local, name).exists():
            given[name] = secrets.token_hex(32)
    changed = set()
    for name, value in given.items():
        path = secret_file(local, name)
        if not value or (path.exists() and path.read_bytes() == os.fsencode(value)):
            continue
        if path.exists() and (local.kept / name).exists():
            note(f"note: the stored {name} is used, not the exported one; see `{local.command('secret unset')} {name}`")
        else:
            write_private(path, os.fsencode(value))
            changed.add(name)
    return changed


def forget_secrets(local: LocalDir) -> None:
    for path in (*local.credentials.glob("*"), *local.secrets.glob("*")):
        if is_passing(local, path.name):
            path.unlink()


def _provider_prefixes(switches: Iterable[str]) -> tuple[str, ...]:
    return tuple(prefix for switch in switches for prefix in (switch, *_PROVIDERS[switch], *_PROVIDER_MODELS))


def _own_secret(name: str) -> str:
    if (value := os.environ.get(name, "")) or not (file := os.environ.get(f"{name}_FILE")):
        return value
    try:
        return Path(file).read_text(encoding="utf-8-sig").strip()
    except (OSError, UnicodeError) as error:
        raise Failure(f"cannot read {name}_FILE: {error}; point it at a text file, or unset it") from None
