"""What `permissions: edits` allows without asking. Whatever is not understood here is asked.

OpenCode's plugin runs a copy of this file too.
"""

import os
import re
import shlex
from pathlib import Path

_SHELLS = {f"{directory}/{name}" for directory in ("/bin", "/usr/bin") for name in ("bash", "sh", "zsh")}
# Words in which a shell expands nothing, and what joins two commands.
_TOKEN = re.compile(r"""(?:[\w@%+=:,./-]|(?<=\w)[~^]|'[^']*'|"(?:[^"$`\\]|\\[^\n$`])*")+|(?P<joint>&&|[;|\n])|[ \t]+""")
# A change to these would run a program or widen what the harness may do.
_PROTECTED = {".git", ".codex", ".agents", ".opencode", "opencode.json", "opencode.jsonc"}

_READERS = {"cat", "grep", "head", "ls", "nl", "pwd", "tail", "wc"}
_GIT_READERS = {"diff", "log", "ls-files", "rev-parse", "show", "status"}
_RG_RUNS = ("--pre", "--hostname-bin")
_TEXT = {"--body": True, "-b": True, "--body-file": True, "-F": True}
# Each command's options, and whether one takes a value.
_OPTIONS: dict[tuple[str, ...], dict[str, bool]] = {
    ("git", "add"): dict.fromkeys(("-A", "--all", "-u", "--update", "--"), False),
    ("git", "commit"): dict.fromkeys(("-a", "--all", "-q", "--quiet", "-s", "--signoff", "--allow-empty", "--"), False)
    | dict.fromkeys(("-m", "-am", "-qm", "--message", "-F", "--file", "--trailer"), True),
    ("git", "push"): dict.fromkeys(("-u", "--set-upstream", "-q", "--quiet"), False),
    ("gh", "pr", "create"): dict.fromkeys(("--fill", "-f", "--draft", "-d"), False)
    | dict.fromkeys(("--title", "-t", "--base", "-B", "--head", "-H"), True)
    | _TEXT,
    ("gh", "pr", "view"): {"--comments": False, "--json": True},
    ("gh", "pr", "checks"): {},
    ("gh", "pr", "diff"): {},
    ("gh", "pr", "comment"): _TEXT,
    ("gh", "issue", "view"): {"--comments": False, "--json": True},
    ("gh", "issue", "comment"): _TEXT,
    ("gitea-cli", "pr"): dict.fromkeys(("--title", "-t", "--base", "-B"), True) | _TEXT,
    ("gitea-cli", "comment"): _TEXT,
}


def script_of(command: str) -> str:
    """What Codex has wrapped in a call of a shell."""
    try:
        shell, flag, script = shlex.split(command)
    except ValueError:
        return command
    return script if shell in _SHELLS and flag in ("-c", "-lc") else command


class OwnWork:
    def __init__(self, workspace: Path, branch: str | None) -> None:
        self._workspace, self._branch = Path(os.path.realpath(workspace)), branch

    def covers_file(self, name: str) -> bool:
        path = Path(os.path.realpath(self._workspace / name))
        return path.is_relative_to(self._workspace) and not _PROTECTED & set(path.relative_to(self._workspace).parts)

    def covers_script(self, script: str, directory: str) -> bool:
        """Only at the top of the workspace: below it, git might find a repository that the agent has written."""
        if Path(os.path.realpath(directory)) != self._workspace:
            return False
        commands: list[list[str]] = [[]]
        position = 0
        while token := _TOKEN.match(script, position):
            position = token.end()
            if token["joint"]:
                commands.append([])
            else:
                commands[-1] += shlex.split(token[0])
        return position == len(script) and any(commands) and all(map(self._covers, filter(None, commands)))

    def _covers(self, words: list[str]) -> bool:
        match words:
            case [program, *_] if program in _READERS:
                return True
            case ["rg", *rest]:
                return not any(word.startswith(_RG_RUNS) for word in rest)
            case ["sed", "-n", lines, *files]:
                return bool(re.fullmatch(r"[0-9]+(,[0-9]+)?p", lines)) and not any(n.startswith("-") for n in files)
            case ["git", "branch", "--show-current"] | ["gitea-cli", "get", _]:
                return True
            case ["git", action, *rest] if action in _GIT_READERS:
                return not any(word.startswith("--ou") for word in rest)  # --output writes a file
        name = tuple(words[: 3 if words[0] == "gh" else 2])
        parsed = _parse(words[len(name) :], _OPTIONS[name]) if name in _OPTIONS else None
        return parsed is not None and self._stays_on_branch(name, *parsed)

    def _stays_on_branch(self, name: tuple[str, ...], options: list[tuple[str, str]], operands: list[str]) -> bool:
        if not self._on_branch() or any(value != self._branch for key, value in options if key in ("--head", "-H")):
            return False
        if name == ("git", "push"):
            own = self._branch
            return operands in ([], ["origin"], *(["origin", ref] for ref in ("HEAD", own, f"HEAD:{own}")))
        return name[0] == "git" or all(map(str.isdigit, operands))  # an address could name another repository

    def _on_branch(self) -> bool:
        try:
            head = (self._workspace / ".git/HEAD").read_bytes()
        except OSError:
            return False
        return bool(self._branch) and head == f"ref: refs/heads/{self._branch}\n".encode()


def _parse(words: list[str], known: dict[str, bool]) -> tuple[list[tuple[str, str]], list[str]] | None:
    """The options with their values, and the operands. None if an option is not known."""
    options, operands, rest = [], [], iter(words)
    for word in rest:
        option, attached, value = word.partition("=") if word.startswith("--") else (word, "", "")
        if not word.startswith("-"):
            operands.append(word)
        elif option not in known:
            return None
        else:
            options.append((option, next(rest, "") if known[option] and not attached else value))
    return options, operands
