"""`loopkeeper local secret`: secrets that stay through `down` and `up`."""

import getpass
import re
import sys

from loopkeeper_cli.failure import Failure
from loopkeeper_cli.local import environment, parts, shutdown
from loopkeeper_cli.local.directory import LocalDir, write_private
from loopkeeper_cli.output import note

_MAX_VALUE = 2**16  # Linux starts no program that has a variable of twice this size
# The session host's own launcher needs these as they are.
_NOT_SECRETS = ("PATH", "HOME", "IFS", "TMUX", "TMUX_PANE", "TMUX_TMPDIR")


def store(local: LocalDir, name: str) -> None:
    _check_name(name)
    local.choices()
    value = _read_value(name)
    with local.exclusively():
        local.kept.mkdir(mode=0o700, exist_ok=True)
        (local.kept / name).touch()
        write_private(environment.secret_file(local, name), value)
        _apply(local, name)
    if name in environment.OWN_SECRETS:
        print(f"{name} is set.")
    else:
        print(f"{name} is set, for harnesses that start from now on: all of them, unless a profile names it.")


def show(local: LocalDir) -> None:
    local.choices()
    files = [path for folder in (local.credentials, local.secrets) for path in folder.glob("[!.]*")]
    width = max([len("NAME"), *(len(path.name) for path in files)]) + 3
    print(f"{'NAME':{width}}{'FOR':13}KEPT")
    for path in sorted(files, key=lambda path: path.name):
        user = "loopkeeper" if path.name in environment.OWN_SECRETS else "harnesses"
        print(f"{path.name:{width}}{user:13}{'until down' if environment.is_passing(local, path.name) else 'yes'}")


def remove(local: LocalDir, name: str) -> None:
    _check_name(name)
    local.choices()
    if name in environment.WEBHOOK_SECRETS:
        raise Failure(f"the receiver cannot do without {name}; replace it with `{local.command('secret set')} {name}`")
    with local.exclusively():
        if not (file := environment.secret_file(local, name)).exists():
            raise Failure(f"there is no secret {name}; `{local.command('secret list')}` shows those there are")
        file.unlink()
        (local.kept / name).unlink(missing_ok=True)
        _apply(local, name)
    print(f"{name} is removed." + ("" if name in environment.OWN_SECRETS else " Running harnesses still have it."))


def _check_name(name: str) -> None:
    # The name is not repeated: a slip like NAME=VALUE would put the value on the screen once more.
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]{0,199}", name):
        how = "the value is typed at the prompt or piped in, so that no process list or history has it"
        raise Failure(f"a secret is named like a variable, such as API_TEST_DB; {how}", 2)
    if name in _NOT_SECRETS or (name.startswith("LOOPKEEPER_") and name not in environment.OWN_SECRETS):
        raise Failure(
            f"{name} is set by loopkeeper itself; its own secrets are {', '.join(environment.OWN_SECRETS)}", 2
        )


def _read_value(name: str) -> bytes:
    try:
        typed = getpass.getpass(f"{name}: ").encode() if sys.stdin.isatty() else sys.stdin.buffer.read(_MAX_VALUE + 1)
    except EOFError:
        typed = b""
    if len(typed) > _MAX_VALUE:
        raise Failure("the value is over the limit of 64Ki; keep it in a file, and set the file's path", 2)
    if b"\0" in typed:
        raise Failure("the value is not UTF-8 text; save it as that, or encode it with base64", 2)
    if not (value := typed.removeprefix(b"\xef\xbb\xbf").replace(b"\r\n", b"\n").strip()):
        raise Failure("the value is empty; type it at the prompt, or pipe it in", 2)
    return value


def _apply(local: LocalDir, name: str) -> None:
    """The operator chooses between token, App and neither when it starts. The supervisor starts it again."""
    if name in environment.FORGE_SECRETS and parts.pid(local, "operator"):
        note("note: restarting the operator")
        shutdown.stop(local, "operator")
