"""How a receiver tells the operator that something has happened in a repository.

Gitea's webhooks do not say which label was added or who was assigned, and hold no comment of a review. They also
overtake each other. So the operator, which has the token, reads the timeline.
"""

import secrets
from collections.abc import Mapping
from dataclasses import dataclass

from loopkeeper_api.names import digest

HINTS = "loopkeeper-gitea-hints"  # the ConfigMap

_KEPT_SECONDS = 86_400


@dataclass(frozen=True)
class Hint:
    repository: str  # OWNER/REPO
    whole: bool = False  # it may concern pull requests that do not show as changed, as a status or a push does

    def stored(self, now: float) -> dict[str, str]:
        """A repository has two keys at most, and each hint is a new value."""
        key = f"{'whole' if self.whole else 'items'}.{digest(self.repository.lower(), 16)}"
        return {key: f"{now:012.0f} {secrets.token_hex(4)} {self.repository}"}


def new_hints(data: Mapping[str, str], before: Mapping[str, str]) -> list[Hint]:
    changed = ((key, text) for key, text in data.items() if before.get(key) != text)
    return [Hint(text.rpartition(" ")[2].lower(), key.startswith("whole.")) for key, text in changed]


def expired(data: Mapping[str, str], now: float) -> list[str]:
    return [key for key, text in data.items() if text < f"{now - _KEPT_SECONDS:012.0f}"]
