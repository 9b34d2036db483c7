"""The real credentials, as the session's harness would get them without a sandbox."""

import os
from collections.abc import Callable, Iterable
from pathlib import Path

from loopkeeper_agent.gateway.policy import Policy
from loopkeeper_agent.gateway.refusal import Refused
from loopkeeper_agent.workspace.secrets import Secrets
from loopkeeper_api.runtime.settings import setting


class Keys:
    def __init__(self, policy: Callable[[], Policy]) -> None:
        self._policy = policy

    def get(self, variable: str) -> str:
        """Empty if it is not set. Read at each call, so that a key can rotate."""
        policy = self._policy()
        if variable in policy.settings and variable not in policy.keys:
            return policy.settings[variable].strip()
        if not (key := Secrets(policy.keys, frozenset(policy.withheld)).key_for(variable)):
            return ""
        if (directory := setting("CREDENTIALS_DIR")) and (file := Path(directory, key)).is_file():
            return file.read_text(encoding="utf-8-sig", errors="replace").strip()
        return os.environ.get(key, "").strip()

    def first(self, variables: Iterable[str]) -> tuple[str, str] | None:
        """The first that is set, with its value, for a header. The profile's own come before the release's."""
        own = self._policy().keys
        for variable in sorted(variables, key=lambda name: name not in own):
            if value := self.get(variable):
                if not (value.isascii() and value.isprintable()):
                    raise Refused(f"{variable} in the harness credentials must hold the key alone, on one line", 401)
                return variable, value
        return None
