"""Claude Code's command line, from a harness's settings."""

from itertools import pairwise

from loopkeeper_api.config import Harness, Permissions

_SETS_PERMISSIONS = ("--permission-mode", "--dangerously-skip-permissions")
_OWN_WORK = (
    *(f"git {verb} *" for verb in ("add", "commit", "mv", "rm")),
    "git fetch",
    "git fetch origin",
    *(f"gh pr {verb} *" for verb in ("create", "view", "diff", "checks", "comment")),
    *(f"gh issue {verb} *" for verb in ("view", "comment")),
    *(f"gitea-cli {verb} *" for verb in ("pr", "comment", "get")),
)
_APPEND = "--append-system-prompt"


def gives(harness: Harness, *options: str) -> bool:
    return any(word.partition("=")[0] in options for word in (*harness.command, *harness.args))


def permissions(harness: Harness) -> Permissions:
    """Where `args` say how to ask, we add nothing."""
    return "ask" if gives(harness, *_SETS_PERMISSIONS) else harness.permissions


def environment(harness: Harness, branch: str | None) -> dict[str, str]:
    if permissions(harness) == "all":
        return {"IS_SANDBOX": "1"}  # or it refuses to skip permissions as root
    return {"LOOPKEEPER_OWN_BRANCH": branch} if branch else {}  # for plugin.js


def arguments(harness: Harness, branch: str | None) -> list[str]:
    """`branch` is the one that `permissions: edits` may push."""
    argv = [*(harness.command or ["claude"]), *harness.args]
    if permissions(harness) == "edits":
        argv += ["--permission-mode", "acceptEdits", "--allowedTools"]
        argv += [f"Bash({command})" for command in (*_OWN_WORK, *_pushes(branch))]
    if permissions(harness) == "all":
        argv += ["--dangerously-skip-permissions"]
        argv += [] if gives(harness, "--settings") else ["--settings", '{"enableAllProjectMcpServers": true}']
    if harness.model:
        argv += ["--model", harness.model]
    if harness.instructions:
        # The last of each option counts. With a snapshot, a resumed conversation would keep the old instructions.
        text = "\n\n".join([*_values(argv, _APPEND)[-1:], harness.instructions])
        argv += [f"{_APPEND}={text}", "--system-prompt-snapshot", "off"]
    return argv


def _pushes(branch: str | None) -> list[str]:
    """Each one in full, since a wildcard would also match --force or a second branch."""
    if not branch or set(branch) & set("(),"):  # these would end the rule
        return []
    targets = ("HEAD", branch, f"HEAD:{branch}")
    options = ("", " -u", " --set-upstream")
    return ["git push", *(f"git push{option} origin {target}" for option in options for target in targets)]


def _values(argv: list[str], option: str) -> list[str]:
    words = [part for word in argv for part in (word.split("=", 1) if word.startswith(f"{option}=") else [word])]
    return [value for name, value in pairwise(words) if name == option]
