"""The doctor's checks of one node. Each fix is for the way in which this loopkeeper is installed."""

import json
from collections.abc import Iterator

from loopkeeper_api.config import Config, Harness
from loopkeeper_api.harness_versions import MINIMUM, too_old
from loopkeeper_api.meta import Json
from loopkeeper_api.opencode import keys_for
from loopkeeper_cli.output import age
from loopkeeper_cli.plugin.finding import Finding, failed, passed, warned
from loopkeeper_cli.plugin.nodes import Node

_NPM = {"claude": "@anthropic-ai/claude-code", "codex": "@openai/codex", "opencode": "opencode-ai"}
_KEYS = {"claude": ("ANTHROPIC_API_KEY", "CLAUDE_CODE_OAUTH_TOKEN"), "codex": ("OPENAI_API_KEY", "CODEX_API_KEY")}
_OTHER_LOGINS = {"claude": ("ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_USE_"), "codex": ()}
_OWN_LOGIN = {"claude": "apiKeyHelper", "codex": "model_provider"}  # in the harness's args
_SELINUX = "if its log says Permission denied and the node enforces SELinux, set nodes.seLinuxOptions.type=spc_t"


def examine(node: Node, config: Config | None) -> Iterator[Finding]:
    check, local = f"node {node.name}", node.local
    if node.silent:
        since = f" for {age(renewed)}" if (renewed := node.lease.spec.renew_time) else ""
        pod = node.kubectl.hint("describe", "pod", node.pod)
        yield failed(check, f"its agent has been silent{since}", f"see {local.log('node-agent') if local else pod}")
        return
    harnesses = config.harnesses if config else {}
    facts = json.loads(node.ask("check", "--", "git", *map(_program, harnesses.values())))
    if not node.lease.ready or facts["programs"] is None:
        pods = node.kubectl.hint("get", "pods", f"--field-selector=spec.nodeName={node.name}")
        fix = f"see {local.log('session-host')}" if local else f"see {pods}; {_SELINUX}"
        yield failed(check, "its session host does not answer", fix)
        return
    yield passed(check, f"its agent reports, release {facts['version']}; tmux sessions: {len(node.lease.active)}")
    if facts.get("noexec"):
        yield failed(f"{check}, storage", "mounted noexec, so nothing in a workspace can be run", _move_storage(node))
    yield from _terminal(node, facts, web=bool(config and config.web_terminal.enabled))
    if not config:
        return
    if config.workspace.checkout and not facts["programs"]["git"]:
        yield failed(f"{check}, git", "not installed", _install(node, "git", "with your package manager"))
    if config.gitea.repositories and "GITEA_TOKEN" not in _given(config, facts["credentials"]):
        yield warned(f"{check}, Gitea", "the harnesses have no token to push with", _provide(node, ("GITEA_TOKEN",)))
    used = {config.default_harness, *(profile.harness for profile in config.profiles.values())}
    for name, harness in harnesses.items():
        bad = failed if name in used else warned
        about, program = f"{check}, harness {name}", _program(harness)
        if not (path := facts["programs"][program]):
            how = f"with `npm install --global {_NPM[program]}`" if program in _NPM else "on your PATH"
            yield bad(about, f"no program {program}", _install(node, program, how))
        elif facts.get("tellsVersions") and (problem := _too_old(node, harness)):
            cause, _, fix = problem.partition("; ")
            yield bad(about, cause, fix)
        elif not _has_key(harness, facts["credentials"]):
            yield bad(about, f"{path} has no model key", _provide(node, _keys(harness)))
        else:
            yield passed(about, path)


def _given(config: Config, credentials: list[str]) -> set[str]:
    return {*credentials, *(variable for profile in config.profiles.values() for variable in profile.secrets)}


def _terminal(node: Node, facts: Json, *, web: bool) -> Iterator[Finding]:
    check, local = f"node {node.name}", node.local
    again = f"run `{local.command('up')}`" if local else "use the control image that `make images` builds"
    if not facts["tmux"]:
        yield failed(f"{check}, tmux", "not installed", again)
    elif facts["tmux"] != facts["tmuxServer"]:
        end = "run `tmux kill-server`" if local else "delete the node's session-host pod"
        detail = f"the client is {facts['tmux']} and the server {facts['tmuxServer'] or 'does not answer it'}"
        yield failed(f"{check}, tmux", detail, f"{end}; its sessions start again")
    else:
        yield passed(f"{check}, tmux", facts["tmux"])
    if facts["ttyd"]:
        yield passed(f"{check}, ttyd", f"{facts['ttyd']}; the web terminal is {'on' if web else 'off'}")
    else:
        yield (failed if web else warned)(f"{check}, ttyd", "not installed, so there is no web terminal", again)


def _move_storage(node: Node) -> str:
    if node.local:
        return "give `loopkeeper local up` a --dir on another file system"
    return "set storage.hostPath to a directory that is not, like /var/lib/toolbox/loopkeeper on GKE"


def _program(harness: Harness) -> str:
    return harness.command[0] if harness.command else harness.kind


def _too_old(node: Node, harness: Harness) -> str | None:
    if harness.kind not in MINIMUM:
        return None
    path = [f"PATH={harness.env['PATH']}"] if "PATH" in harness.env else []
    printed = node.ask("harness-version", "--", *path, *(harness.command or [harness.kind]))
    return too_old(harness.kind, printed.decode(errors="replace"))


def _keys(harness: Harness) -> tuple[str, ...]:
    return keys_for(harness, harness.model) if harness.kind == "opencode" else _KEYS[harness.kind]


def _has_key(harness: Harness, credentials: list[str]) -> bool:
    if harness.kind == "opencode":
        return not _keys(harness) or not {*credentials, *harness.env}.isdisjoint(_keys(harness))
    if harness.kind == "command" or any(_OWN_LOGIN[harness.kind] in word for word in harness.args):
        return True
    return any(
        name.startswith(_KEYS[harness.kind] + _OTHER_LOGINS[harness.kind]) for name in [*credentials, *harness.env]
    )


def _install(node: Node, program: str, how: str) -> str:
    if local := node.local:
        return f"install it {how}, then run `{local.command('down')}` and `{local.command('up')}`"
    return f"build a session-host image that has {program}, and name it in the value image.sessionHost"


def _provide(node: Node, keys: tuple[str, ...]) -> str:
    if local := node.local:
        return f"export {' or '.join(keys)}, and run `{local.command('up')}`"
    return f"put {' or '.join(keys)} in the Secret loopkeeper-harness"
