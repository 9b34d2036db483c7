"""Running git for a session, with its token, and saying in git's own words why it failed."""

import re
from pathlib import Path

from loopkeeper_agent.harness.base import CannotStart, Place
from loopkeeper_agent.host.client import Finished
from loopkeeper_agent.workspace.home import trusted_home
from loopkeeper_agent.workspace.output import last_lines
from loopkeeper_agent.workspace.secrets import Secrets

_TIMEOUT = 1800
_ENV = {
    "LC_ALL": "C.UTF-8",
    "GIT_EDITOR": "true",
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_HTTP_LOW_SPEED_LIMIT": "1",
    "GIT_HTTP_LOW_SPEED_TIME": "60",
}
_NO_LOGIN = re.compile(r"Authentication failed|could not read (Username|Password)|returned error: 40[13]")
_NO_REMOTE = re.compile(r"repository .*not found|not appear to be a git repository|Could not resolve host", re.I)


class GitFailed(CannotStart):
    def __init__(self, done: Finished) -> None:
        self.words = " ".join(last_lines(done.err, count=4, length=600).splitlines()) or f"exit status {done.code}"
        advice = ""
        if _NO_LOGIN.search(done.err):
            advice = "; check that the harnesses' GH_TOKEN or GITEA_TOKEN is set and can read the repository"
        elif _NO_REMOTE.search(done.err):
            advice = "; check the repository's name, who may read it, and workspace.cloneUrl"
        super().__init__("CheckoutFailed", f"git: {self.words}{advice}")


class Git:
    """In the session's sandbox, if it has one. `on_host` is for the node's mirror and a clone that nobody has seen."""

    def __init__(self, place: Place, secrets: Secrets, *, on_host: bool = False) -> None:
        self._place, self._secrets, self._on_host = place, secrets, on_host

    async def __call__(self, directory: Path, *args: object) -> str:
        """What it printed. Raises GitFailed."""
        return await self.shell(directory, 'exec git "$@"', *args)

    async def succeeds(self, directory: Path, *args: object) -> bool:
        return (await self._run(directory, 'exec git "$@"', args)).code == 0

    async def shell(self, directory: Path, script: str, *args: object) -> str:
        """For several commands in one call. The first that fails ends it."""
        done = await self._run(directory, script, args)
        if done.code != 0:
            raise GitFailed(done)
        return done.out

    async def _run(self, directory: Path, script: str, args: tuple[object, ...]) -> Finished:
        place = self._place
        # A directory that has lost its .git must not be taken for a part of a repository further up.
        env = _ENV | {"GIT_CEILING_DIRECTORIES": str(directory.parent)}
        if place.sandbox and not self._on_host:
            argv = ["sh", "-ec", f'cd "$0"\n{script}', str(directory), *map(str, args)]
            return await place.host.run(place.command(argv, env, place.checkout_mark), timeout=_TIMEOUT)
        env["HOME"] = str(trusted_home(place))
        argv = ["sh", "-ec", "\n".join([*self._secrets.commands(), script]), "git", *map(str, args)]
        return await place.host.run(place.host.launch_argv(place.checkout_mark, directory, env, argv), timeout=_TIMEOUT)
