"""A session's checkout: its own clone and branch, made from the node's cache of the repository."""

import asyncio
import time
from collections import defaultdict
from pathlib import Path
from urllib.parse import urlsplit

from loopkeeper_agent.harness.base import CannotStart, Place
from loopkeeper_agent.harness.text import clean
from loopkeeper_agent.state import AgentState
from loopkeeper_api import labels
from loopkeeper_api.config import Config
from loopkeeper_api.names import digest
from loopkeeper_api.session import Session

_TIMEOUT = 1800
_GITCONFIG = """\
[user]
\tname = loopkeeper
\temail = agent@loopkeeper.invalid
[push]
\tautoSetupRemote = true
"""
# git asks the helper for the password, so the token is in no URL, argument or file of ours.
_CREDENTIALS = """\
[credential "{origin}"]
\tusername = x-access-token
\thelper = "!f() {{ test $1 = get && test -n \\"$GH_TOKEN\\" && echo \\"password=$GH_TOKEN\\"; }}; f"
"""

_cache_locks: defaultdict[Path, asyncio.Lock] = defaultdict(asyncio.Lock)


class Workspace:
    """Checking out runs in the background, and wakes the item when it ends."""

    def __init__(self, agent: AgentState, place: Place, item: str) -> None:
        self._agent, self._place, self._item = agent, place, item
        self._task: asyncio.Task[None] | None = None
        self._failure: CannotStart | None = None
        self._failures, self._retry_at = 0, 0.0
        self._config: Config | None = None  # at the latest try

    async def ready(self, session: Session) -> bool:
        """False while the first try is under way. Raises CannotStart from the first failure until a success."""
        config = self._agent.config.current
        # The token is for the configured host, and must go to no other.
        if not config.workspace.checkout or session.item.github_host != config.github.host.lower():
            return True
        if self._task and self._task.done():
            task, self._task = self._task, None
            task.result()
        if not self._task and await self._agent.host.glob(self._place.dir.workspace, "*"):
            return True
        if not self._task and (time.monotonic() >= self._retry_at or config is not self._config):
            self._config, self._task = config, asyncio.create_task(self._try(session, config))
            self._task.add_done_callback(lambda _: self._agent.wake(self._item))
        if self._failure:
            raise CannotStart(self._failure.cause.reason, self._failure.cause.message)
        return False

    async def cancel(self) -> None:
        if self._task:
            self._task.cancel()
            self._task = None
            await self._agent.host.stop(self._place.checkout_mark)

    async def _try(self, session: Session, config: Config) -> None:
        try:
            await self._check_out(session, config)
            self._failure = None
        except CannotStart as error:
            self._failure, self._failures = error, self._failures + 1
            self._retry_at = time.monotonic() + min(2 ** min(self._failures, 10), config.backoff.max)

    async def _check_out(self, session: Session, config: Config) -> None:
        host, item, directory = self._agent.host, session.item, self._place.dir
        url = config.workspace.clone_url.format(host=item.github_host, owner=item.owner, repo=item.repo)
        cache = host.data_dir / "cache" / self._agent.node / f"{digest(url.lower(), 16)}.git"
        draft, pull = directory.root / "workspace.new", f"refs/pull/{item.number}/head"
        await host.stop(self._place.checkout_mark)  # an earlier agent's try
        await host.remove(draft)
        address = urlsplit(url)
        credentials = _CREDENTIALS.format(origin=f"{address.scheme}://{address.netloc}") if address.netloc else ""
        await host.write(directory.home / ".gitconfig", _GITCONFIG + credentials)
        async with _cache_locks[cache]:
            await self._git("init", "--quiet", "--bare", cache)
            # The * makes a pull request's ref optional.
            refs = ["+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*", f"+{pull}*:{pull}*"]
            head = await self._git("ls-remote", "--symref", "--", url, "HEAD")
            await self._git("-C", cache, "-c", "gc.autoDetach=false", "fetch", "--quiet", "--prune", "--", url, *refs)
            default = head.split()[1].removeprefix("refs/heads/") if head.startswith("ref:") else None
            if default:
                await self._git("-C", cache, "symbolic-ref", "HEAD", f"refs/heads/{default}")
            checkout = await self._choose_branch(session, config, cache, default, pull)
            # A local clone links the cache's objects, and so does not depend on the cache afterwards.
            await self._git("clone", "--quiet", "--no-checkout", "--", cache, draft)
        await self._git("-C", draft, "remote", "set-url", "--", "origin", url)
        await self._git("-C", draft, "checkout", "--quiet", *checkout)
        await host.move(draft, directory.workspace)

    async def _choose_branch(
        self, session: Session, config: Config, cache: Path, default: str | None, pull: str
    ) -> list[str]:
        """The arguments for `git checkout`."""

        async def branches(*filters: str) -> list[str]:
            return (
                await self._git("-C", cache, "for-each-ref", "--format=%(refname:lstrip=2)", *filters, "refs/heads")
            ).split()

        def tracking(branch: str) -> list[str]:
            return ["--track", "-B", branch, f"refs/remotes/origin/{branch}"]

        number = session.item.number
        if not (commit := (await self._git("-C", cache, "for-each-ref", "--format=%(objectname)", pull)).strip()):
            own = f"loopkeeper/issue-{number}"
            if own in await branches():
                return tracking(own)
            return ["--no-track", "-B", own, *([f"refs/remotes/origin/{default}"] if default else [])]
        # Only someone who can push has put a commit on a branch. Any other head comes from a fork.
        holding = await branches("--contains", commit)
        if not holding and not config.workspace.allow_forks:
            why = "the pull request's head is on no branch of the repository, as with a fork"
            raise CannotStart(
                "ForkRefused", f"{why}, and a checkout can carry hooks; set workspace.allowForks to run it"
            )
        named = session.metadata.annotations.get(labels.BRANCH)
        tips = [named] if named in holding else await branches("--points-at", commit)
        if len(candidates := [branch for branch in tips if branch and branch != default]) == 1:
            return tracking(candidates[0])
        return ["--no-track", "-B", f"loopkeeper/pull-{number}", commit]

    async def _git(self, *args: object) -> str:
        place, host = self._place, self._agent.host
        env = {
            "HOME": str(place.dir.home),
            "GIT_TERMINAL_PROMPT": "0",
            "GIT_HTTP_LOW_SPEED_LIMIT": "1",
            "GIT_HTTP_LOW_SPEED_TIME": "60",
        }
        done = await host.run(
            host.launch_argv(place.checkout_mark, place.dir.root, env, ["git", *map(str, args)]), timeout=_TIMEOUT
        )
        if done.code != 0:
            said = clean(" ".join(done.err.split()))[-300:]
            raise CannotStart("CheckoutFailed", f"git: {said}; check workspace.cloneUrl and the harnesses' GH_TOKEN")
        return done.out
