"""Turning a harness's config into Codex's settings.

The app-server takes settings but not the terminal program's flags, and the terminal interface refuses permissions
when it has a server. So the flags in `args` are translated, and the settings are dealt out to the two.
"""

import argparse
import json
from dataclasses import dataclass, field

from loopkeeper_agent.harness.own_branch import EDITS_EXPLAINED
from loopkeeper_api.config import Harness
from loopkeeper_api.meta import Json

_NEVER_ASKS = {"approval_policy": "never", "sandbox_mode": "danger-full-access"}
_DEFAULT = {"approval_policy": "on-request", "sandbox_mode": "workspace-write", "approvals_reviewer": "user"}
_DECIDING = {*_DEFAULT, "default_permissions"}
_SERVER_ONLY = {*_DECIDING, "permissions", "network", "sandbox_workspace_write", "developer_instructions"}

_MODEL_FLAG = argparse.ArgumentParser(add_help=False, allow_abbrev=False, exit_on_error=False)
_MODEL_FLAG.add_argument("-m", "--model")
_FLAGS = argparse.ArgumentParser(add_help=False, allow_abbrev=False, exit_on_error=False, parents=[_MODEL_FLAG])
_FLAGS.add_argument("-c", "--config", action="append", default=[])
_FLAGS.add_argument("-s", "--sandbox")
_FLAGS.add_argument("-a", "--ask-for-approval")
_FLAGS.add_argument("--dangerously-bypass-approvals-and-sandbox", "--yolo", dest="never_asks", action="store_true")
for _name in ("--enable", "--disable", "--add-dir"):
    _FLAGS.add_argument(_name, action="append", default=[])
for _name in ("--search", "--approve-for-me", "--dangerously-bypass-hook-trust", "--no-alt-screen", "--no-daemon"):
    _FLAGS.add_argument(_name, action="store_true")


@dataclass(frozen=True)
class Options:
    bridged: bool  # false if `args` has a flag that only the terminal program by itself understands
    shared: list[str]  # arguments for both, or for that program
    server: list[str] = field(default_factory=list)
    terminal: list[str] = field(default_factory=list)
    on_open: Json = field(default_factory=dict)  # parameters of a headless run's thread
    edits: bool = False


def toml(value: object) -> str:
    if isinstance(value, dict):
        return "{" + ",".join(f"{toml(key)}={toml(item)}" for key, item in value.items()) + "}"
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")


def as_arguments(settings: dict[str, str]) -> list[str]:
    return [word for key, value in settings.items() for word in ("-c", f"{key}={value}")]


def options(harness: Harness) -> Options:
    try:
        flags, unknown = _FLAGS.parse_known_args(harness.args)
    except argparse.ArgumentError:  # Codex will say what is wrong with them
        return Options(False, harness.args)
    given = _settings(flags)
    permissions = "ask" if _DECIDING & given.keys() else harness.permissions
    instructions = "\n\n".join(filter(None, [EDITS_EXPLAINED if permissions == "edits" else "", harness.instructions]))
    chosen = {"developer_instructions": instructions} | (_NEVER_ASKS if permissions == "all" else {})
    own = {key: toml(value) for key, value in chosen.items() if value}
    if unknown or any("=" not in setting for setting in flags.config):
        args = (
            ["--model", harness.model, *_MODEL_FLAG.parse_known_args(harness.args)[1]]
            if harness.model
            else harness.args
        )
        return Options(False, [*as_arguments(own), *args])
    # The model may have been chosen for this one session.
    settings = own | given | ({"model": toml(harness.model)} if harness.model else {})
    server = {key: value for key, value in settings.items() if key.partition(".")[0] in _SERVER_ONLY}
    trusts_hooks = flags.dangerously_bypass_hook_trust
    return Options(
        bridged=True,
        shared=as_arguments({key: value for key, value in settings.items() if key not in server}),
        server=as_arguments(server),
        terminal=["--dangerously-bypass-hook-trust"] if trusts_hooks else [],
        on_open={"config": {"bypass_hook_trust": True}} if trusts_hooks else {},
        edits=permissions == "edits",
    )


def _settings(flags: argparse.Namespace) -> dict[str, str]:
    """With values as TOML. As in Codex, a flag wins over a setting."""
    settings = {key.strip(): value for key, _, value in (setting.partition("=") for setting in flags.config)}
    meant: Json = {f"features.{name}": True for name in flags.enable}
    meant |= {f"features.{name}": False for name in flags.disable}
    meant |= _DEFAULT | {"approvals_reviewer": "auto_review"} if flags.approve_for_me else {}
    valued = {
        "model": flags.model,
        "sandbox_mode": flags.sandbox,
        "approval_policy": flags.ask_for_approval,
        "sandbox_workspace_write.writable_roots": flags.add_dir,
        "web_search": flags.search and "live",
    }
    meant |= {key: value for key, value in valued.items() if value} | (_NEVER_ASKS if flags.never_asks else {})
    return settings | {key: toml(value) for key, value in meant.items()}
