"""What a harness's settings ask of OpenCode. Pure."""

import argparse
from dataclasses import dataclass

from loopkeeper_agent.harness.own_branch import EDITS_EXPLAINED
from loopkeeper_api.config import Harness, Permissions
from loopkeeper_api.opencode import full_model_name, keys_for

ENVIRONMENT = {
    # Each of these would be a request to a server outside the team's network.
    "OPENCODE_DISABLE_AUTOUPDATE": "1",
    "OPENCODE_DISABLE_MODELS_FETCH": "1",
    "OPENCODE_DISABLE_LSP_DOWNLOAD": "1",
    "OTUI_USE_ALTERNATE_SCREEN": "false",  # or its last screen would go when it ends
}

# A headless run takes none of `args`, so the plugin is told of those that matter.
_FLAGS = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
_FLAGS.add_argument("-m", "--model", nargs="?")
_FLAGS.add_argument("--agent", nargs="?")
_NEVER_ASKS = {"--auto", "--yolo", "--dangerously-skip-permissions"}


@dataclass(frozen=True)
class Options:
    model: str | None  # PROVIDER/NAME
    agent: str | None
    permissions: Permissions
    instructions: str
    keys: tuple[str, ...]  # it needs one of these variables

    @property
    def trusts_repository(self) -> bool:
        """OpenCode runs a repository's plugins and takes its permissions without asking."""
        return self.permissions == "all"


def options(harness: Harness) -> Options:
    flags, _ = _FLAGS.parse_known_args(harness.args)
    model = harness.model or flags.model
    permissions: Permissions = "all" if _NEVER_ASKS.intersection(harness.args) else harness.permissions
    instructions = "\n\n".join(filter(None, [EDITS_EXPLAINED if permissions == "edits" else "", harness.instructions]))
    return Options(model and full_model_name(model), flags.agent, permissions, instructions, keys_for(harness, model))
