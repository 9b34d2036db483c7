"""What git, gh and gitea-cli find in a session's HOME: who commits, and the way to the current token."""

import asyncio
import re
import shlex
import sys
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import urlsplit

from loopkeeper_agent.harness.base import Place
from loopkeeper_agent.host.client import HostClient, HostError
from loopkeeper_agent.workspace.secrets import Secrets
from loopkeeper_api.config import Config
from loopkeeper_api.profile_config import GitSettings
from loopkeeper_api.workitem import GITEA, GITHUB_HOST, WorkItem

# The token is in no URL, argument or file of the session. It is read for each command, so a new one applies at once.
_TOKEN = """\
for token in {candidates}; do
  [ -z "$token" ] || break
done
"""
_HELPER = """\
[ "$1" = get ] || exit 0
{token}[ -z "$token" ] || printf 'password=%s\\n' "$token"
"""
_GH = """\
#!/bin/sh
{token}[ -z "$token" ] || export {variable}="$token"
{host}IFS=:
for directory in $PATH; do
  [ "$directory/gh" -ef "$0" ] || [ ! -x "$directory/gh" ] || exec "$directory/gh" "$@"
done
echo "gh is not installed in the session host" >&2
exit 127
"""
_GITEA_CLI = """\
#!/bin/sh
{token}python={python}
[ -x "$python" ] || python=python3
GITEA_TOKEN=$token exec "$python" -IS {arguments} "$@"
"""
_GITEA_CLI_SOURCE = Path(__file__).with_name("gitea_cli.py").read_text()
_PYTHON = shlex.quote(sys.executable)
# /etc/profile may replace PATH, and some harnesses run each command in a login shell.
_PROFILE = '[ -z "$LOOPKEEPER_PATH" ] || export PATH="$LOOPKEEPER_PATH"\n'
_INCLUDE = "[include]\n\tpath = .loopkeeper/gitconfig\n"
_FINISH = """
chmod +x "$1"/.loopkeeper/bin/*
test -e "$1/.profile" || printf %s "$2" >"$1/.profile"
test -e "$1/.gitconfig" || printf %s "$3" >"$1/.gitconfig"
"""


def own_bin(place: Place) -> Path:
    """It comes first in the harness's PATH."""
    return place.dir.home / ".loopkeeper/bin"


def gh_directory(place: Place) -> Path:
    """gh's config in a sandbox."""
    return place.dir.home / ".loopkeeper/gh"


def trusted_home(place: Place) -> Path:
    """The HOME of a git that runs in the session host. git runs what a config tells it to, so no sandbox writes it."""
    return place.dir.root / "git-home" if place.sandbox else place.dir.home


async def furnish(
    place: Place, url: str, config: Config, item: WorkItem, identity: GitSettings, secrets: Secrets
) -> None:
    """For a clone of `url`, which is the item's repository. The harness's own ~/.gitconfig is kept."""
    host, own, forge = place.host, trusted_home(place) / ".loopkeeper", item.server[1]
    # gh takes GH_TOKEN only for GitHub's own hosts.
    self_hosted = forge != GITHUB_HOST and not forge.endswith(".ghe.com")
    variables = ["GITEA_TOKEN"] if item.provider == GITEA else [*["GH_ENTERPRISE_TOKEN"] * self_hosted, "GH_TOKEN"]
    credentials = (await host.run(["printenv", "LOOPKEEPER_CREDENTIALS_DIR"])).out.removesuffix("\n")
    token = _token_finder(variables, secrets, credentials)
    await host.write(own / "git-credential", _HELPER.format(token=token))
    await host.write(own / "gitconfig", _gitconfig(url, identity, own / "git-credential"))
    if item.provider == GITEA:
        await _write_gitea_cli(host, own, config, item, token)
    else:
        names_host = "" if forge == GITHUB_HOST else f'export GH_HOST="${{GH_HOST:-{forge}}}"\n'
        await host.write(own / "bin/gh", _GH.format(token=token, variable=variables[0], host=names_host))
    done = await host.run(["sh", "-ec", _FINISH, "furnish", str(own.parent), _PROFILE, _INCLUDE])
    if done.code != 0:
        raise HostError(done.err.strip())


async def furnish_for_gateway(place: Place, identity: GitSettings, gitconfig: str, gh_config: str) -> None:
    """A sandbox's home, which has no way to a token."""
    host, home = place.host, place.dir.home
    present = await host.names(home)
    files = {
        home / name: text for name, text in ((".profile", _PROFILE), (".gitconfig", _INCLUDE)) if name not in present
    }
    files[home / ".loopkeeper/gitconfig"] = "\n".join([*_identity(identity), gitconfig])
    files[gh_directory(place) / "config.yml"] = gh_config
    await asyncio.gather(*(host.write(path, text) for path, text in files.items()))


async def add_forge_client(place: Place, config: Config, item: WorkItem) -> None:
    """In a sandbox that runs. It is made executable from within, where a link leads to nothing of ours."""
    if item.provider == GITEA:
        await _write_gitea_cli(place.host, own_bin(place).parent, config, item, token="")
        await place.helper(["chmod", "+x", str(own_bin(place) / "gitea-cli")])


async def _write_gitea_cli(host: HostClient, own: Path, config: Config, item: WorkItem, token: str) -> None:
    arguments = shlex.join([str(own / "gitea_cli.py"), config.gitea.api, f"{item.owner}/{item.repo}"])
    await host.write(own / "gitea_cli.py", _GITEA_CLI_SOURCE)
    await host.write(own / "bin/gitea-cli", _GITEA_CLI.format(token=token, python=_PYTHON, arguments=arguments))


async def unfurnish(place: Place) -> None:
    """When a session changes over, into a sandbox or out of it."""
    for name in ("gitconfig", "git-credential", "bin/gh", "bin/gitea-cli", "gh"):
        await place.host.remove(place.dir.home / ".loopkeeper" / name)


def _token_finder(variables: Sequence[str], secrets: Secrets, credentials: str) -> str:
    candidates = []
    for variable in sorted(variables, key=lambda name: name not in secrets.keys):  # the profile's own comes first
        if credentials and (key := secrets.key_for(variable)):
            candidates.append(f"\"$(tr -d '\\r' 2>/dev/null <{shlex.quote(f'{credentials}/{key}')})\"")
        candidates.append(f'"${variable}"')
    return _TOKEN.format(candidates=" ".join(candidates))


def _identity(identity: GitSettings) -> list[str]:
    lines = ["[user]", f"\tname = {_quoted(identity.name)}", f"\temail = {_quoted(identity.email)}"]
    return [*lines, "[push]", "\tautoSetupRemote = true"]


def _gitconfig(url: str, identity: GitSettings, helper: Path) -> str:
    lines = _identity(identity)
    if (address := urlsplit(url)).scheme in ("http", "https"):
        origin = f"{address.scheme}://{address.netloc}"
        # For this origin alone, whatever hosts a submodule or an LFS config names.
        lines += [f"[credential {_quoted(origin)}]", "\tusername = x-access-token"]
        lines += ["\thelper =", f"\thelper = {_quoted(f'!sh {shlex.quote(str(helper))}')}"]
        # Submodules often have SSH addresses, and a session has no SSH key.
        lines += [f"[url {_quoted(origin + '/')}]"]
        lines += [f"\tinsteadOf = {form}" for form in (f"git@{address.hostname}:", f"ssh://git@{address.hostname}/")]
    return "\n".join(lines) + "\n"


def _quoted(value: str) -> str:
    return '"' + re.sub(r'["\\]', r"\\\g<0>", value) + '"'
