"""Getting a workspace ready for its harness: the checkout, the set-up, and the move after a merge."""

import contextlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from loopkeeper_agent.harness.base import CannotStart, NotYet, Place
from loopkeeper_agent.workspace import caches, coauthor, home, setup, transcript
from loopkeeper_agent.workspace.background import Background
from loopkeeper_agent.workspace.checkout import Checkout, HeadUnknown, complete, issue_branch, title_of
from loopkeeper_agent.workspace.credentials import Credentials
from loopkeeper_agent.workspace.environment import QUIET_TOOLS, wrapper
from loopkeeper_agent.workspace.git import Git, GitFailed
from loopkeeper_agent.workspace.merged import Mover
from loopkeeper_agent.workspace.mirror import Mirror
from loopkeeper_agent.workspace.secrets import Secrets
from loopkeeper_agent.workspace.state import WorkspaceState, load_state, save_state
from loopkeeper_api import labels, workitem
from loopkeeper_api.config import Config
from loopkeeper_api.names import digest
from loopkeeper_api.profiles import Settings, settings_for
from loopkeeper_api.runtime.clock import Clock
from loopkeeper_api.runtime.live_config import LiveConfig
from loopkeeper_api.session import Cause, Session

_CHECKING_OUT = Cause(reason="CheckingOut", message="the repository is being checked out")
_SETTING_UP = Cause(reason="SettingUp", message="the workspace is being set up")
_MOVING = Cause(reason="CheckingOut", message="the workspace is moving to the default branch, after the merge")
_WAIT_FOR_HEAD = 60.0
_WAIT_FOR_TITLE = 10.0  # after that the branch is named without it


@dataclass(frozen=True)
class Prepared:
    """What a start of the harness needs to know."""

    wrapper: list[str]  # goes in front of its command
    path: str | None  # its PATH, if the set-up has chosen one
    secrets: Secrets
    handed: frozenset[str]  # the names of the set-up's variables

    def variables(self, keys: set[str]) -> set[str]:
        """Those that the harness will find set, given the keys that the credentials have."""
        return self.secrets.variables(keys) | self.handed


class _Plan:
    """What the config and the session ask of the workspace."""

    def __init__(self, config: Config, session: Session) -> None:
        self.config, self.session = config, session
        self.settings: Settings = settings_for(config, session)
        self.profile, self.secrets = self.settings.profile, Secrets.of(config, self.settings)
        harness, item = self.settings.harness, session.item
        self.env = harness.env if harness else {}
        self.for_work = bool(harness and harness.messages)
        self.url = ""  # empty if there is to be no checkout
        # The token is for the configured host, and must go to no other.
        if self.for_work and config.workspace.checkout and config.forge(item).has(item):
            self.url = config.clone_url(item).format(host=item.server[1], owner=item.owner, repo=item.repo)

    @property
    def setup_try(self) -> str:
        """A set-up that has failed runs again when this changes."""
        asked = self.session.metadata.annotations.get(labels.RESTARTED_AT)
        return digest(repr([asked, self.profile.setup, self.profile.setup_timeout]))


class Workspace:
    """The slow steps run in the background, and wake the item when they have news."""

    def __init__(self, place: Place, config: LiveConfig, node: str, wake: Callable[[], None], clock: Clock) -> None:
        self.moves = 0  # to another branch
        self._place, self._live, self._node, self._clock = place, config, node, clock
        self._background = Background(self._clock, wake)
        self._state: WorkspaceState | None = None  # None until there is a workspace
        self._furnished: object = None
        self._head_asked_at: float | None = None

    async def prepare(self, session: Session) -> Prepared:
        """Before each start. Raises NotYet while it is under way, and CannotStart for what is in its way."""
        place, plan = self._place, _Plan(self._live.current, session)
        if plan.secrets.keys and (
            missing := plan.secrets.missing(await place.host.credentials(), plan.settings.profile_name)
        ):
            raise CannotStart(missing.reason, missing.message)
        handed = {}
        if furnished := plan.url or (plan.for_work and plan.settings.profile_name):
            state = None if self._background.running else await self._known_state()
            if state and state.failure and state.failed_with == plan.setup_try:
                raise CannotStart(state.failure.reason, state.failure.message)
            if not state and not self._background.running and self._awaits_title(plan):
                raise NotYet(_CHECKING_OUT.reason, _CHECKING_OUT.message)
            if not (state and state.set_up):
                if place.sandbox and not self._background.running and (state or not plan.url):
                    await place.sandbox.open()
                inputs = (plan.config, session.metadata.annotations.get(labels.BRANCH), plan.setup_try)
                doing = _CHECKING_OUT if plan.url and not state else _SETTING_UP
                raise self._background.pursue(partial(self._make, plan), doing, inputs, plan.config.backoff.max)
        if place.sandbox:
            await place.sandbox.open()
        if furnished:
            await self._furnish(plan)
            handed = await setup.handed_variables(place)
        through = self._wrapper(plan, setup.handed_file(place) if handed else None)
        return Prepared(through, handed.get("PATH"), plan.secrets, frozenset(handed))

    async def follow_merge(self, session: Session, *, idle: bool) -> None:
        """Before a message. Nothing is begun under a harness that is at work. Raises as `prepare` does."""
        if not (pull := session.status.pull_request) or pull.state != "Merged":
            return
        plan, merged = _Plan(self._live.current, session), workitem.parse(pull.ref)
        if not plan.url or merged.key.partition("#")[0] != session.item.key.partition("#")[0]:
            return
        state = await self._known_state()
        if state and state.set_up and (self._background.running or (idle and state.merged != merged.key)):
            move = partial(self._move, plan, state, merged)
            raise self._background.pursue(move, _MOVING, (plan.config, merged), plan.config.backoff.max)

    async def attach_news(self, message: str) -> str:
        """Have what the agent has not been told go with this message. Returns it, the first time."""
        if not (state := self._state) or not state.news or state.news_for:
            return ""
        return (await self._save(state, news_for=message)).news

    def news_for(self, message: str) -> str:
        return self._state.news if self._state and self._state.news_for == message else ""

    def credentials(self, session: Session) -> Credentials:
        def as_harness(argv: Sequence[str]) -> list[str]:
            secrets = _Plan(self._live.current, session).secrets
            return self._place.outside([*wrapper(secrets), *argv], {}, self._place.probe_mark)

        return Credentials(self._place, as_harness)

    async def cancel(self) -> None:
        if await self._background.cancel():
            await self._place.stop(self._place.checkout_mark)
        self._state = self._furnished = None

    def _wrapper(self, plan: _Plan, handed: Path | None) -> list[str]:
        """A sandbox's relay has already sorted the secrets."""
        place = self._place
        return wrapper(
            None if place.sandbox else plan.secrets, plan.env, home.own_bin(place) if plan.url else None, handed
        )

    def _mirror(self, plan: _Plan) -> Mirror:
        return Mirror(self._place, Git(self._place, plan.secrets, on_host=True), self._node, plan.url)

    def _awaits_title(self, plan: _Plan) -> bool:
        """The operator looks it up for a session that no event of the forge has started."""
        session, item = plan.session, plan.session.item
        wanted = plan.url and "{title}" in plan.profile.git.branch and plan.config.forge(item).lists(item)
        left = self._clock.seconds_left(session.metadata.creation_timestamp, _WAIT_FOR_TITLE)
        return bool(wanted) and left > 0 and not title_of(session)

    async def _known_state(self) -> WorkspaceState | None:
        if not self._state:
            stored, has_files = await load_state(self._place), await self._place.host.names(self._place.dir.workspace)
            if has_files or (stored and not stored.branch):  # without a checkout it may well be empty
                self._state = stored or WorkspaceState()
        return self._state

    async def _save(self, state: WorkspaceState, **changes: object) -> WorkspaceState:
        await save_state(self._place, state := state.model_copy(update=changes))
        self._state = state
        return state

    async def _furnish(self, plan: _Plan) -> None:
        place, profile = self._place, plan.profile
        # A sandbox makes the links itself, and there is none before the checkout.
        linked = profile.caches if not place.sandbox or self._state or not plan.url else []
        wanted = (
            plan.url,
            bool(place.sandbox and self._state),
            profile.git,
            linked,
            plan.secrets,
            place.host.connection,
        )
        if wanted == self._furnished:
            return
        if plan.url:
            await home.furnish(place, plan.url, plan.config, plan.session.item, profile.git, plan.secrets)
        if plan.url and place.sandbox and self._state:
            await home.add_forge_client(place, plan.config, plan.session.item)
        if linked:
            shared = caches.repository_caches(place.host.data_dir, self._node, plan.session.item)
            await caches.link(place, shared, linked)
        self._furnished = wanted

    async def _make(self, plan: _Plan) -> None:
        place, git, mirror = self._place, Git(self._place, plan.secrets), self._mirror(plan)
        await place.stop(place.checkout_mark)  # an earlier agent's try
        state = await self._known_state()
        await self._furnish(plan)
        if state and state.incomplete:
            if not (default := await mirror.read(mirror.stored_default)):  # the cache has been emptied since
                await self._catch_up(git, mirror, state)
            mirror.default = default or mirror.default
            state = await self._save(state, incomplete=False, news=await self._complete(git, place.dir.workspace))
        elif state:
            if plan.url:
                await self._catch_up(git, mirror, state)
        elif plan.url:
            if (state := await self._check_out(plan, mirror)).incomplete:
                return  # the next pass opens the sandbox
        else:
            state = await self._save(WorkspaceState(set_up=False))
        try:
            await self._set_up(plan, git, mirror)
        except setup.SetupFailed as error:
            await self._save(state, failure=error.cause, failed_with=plan.setup_try)
        else:
            await self._save(state, set_up=True, failure=None, failed_with="")

    async def _check_out(self, plan: _Plan, mirror: Mirror) -> WorkspaceState:
        place, checkout = self._place, Checkout(self._place, mirror.git, mirror)
        try:
            allow_forks = plan.config.workspace.allow_forks
            start = await checkout.make_draft(plan.session, plan.profile.git.branch, allow_forks=allow_forks)
        except HeadUnknown:
            raise self._head_unknown() from None
        state = WorkspaceState(branch=start.branch, follows=start.follows, set_up=False)
        if place.sandbox:  # submodules may name any repository, so they must come through the gateway
            await place.sandbox.close()  # it would go on seeing the directory that is replaced
            await place.sandbox.allow_push(start.branch)
            state = state.model_copy(update={"incomplete": True})
        else:
            state = state.model_copy(update={"news": await self._complete(mirror.git, checkout.draft)})
        await save_state(place, state)  # first, because a workspace with no state counts as set up
        await place.host.move(checkout.draft, place.dir.workspace)
        self._state = state
        return state

    async def _complete(self, git: Git, clone: Path) -> str:
        """What the agent should know."""
        news = [f"{gap[0].upper()}{gap[1:]}" for gap in await complete(git, clone)]
        for line in news:
            await transcript.add_note(self._place, line)
        return " ".join(news)

    def _head_unknown(self) -> CannotStart:
        if self._head_asked_at is None:
            self._head_asked_at = self._clock.monotonic()
        if self._clock.monotonic() < self._head_asked_at + _WAIT_FOR_HEAD:
            return NotYet("FindingBranch", "the operator is asking which branch the pull request comes from")
        fix = f"see the operator's log, or name the branch in the annotation {labels.BRANCH}"
        return CannotStart("BranchUnknown", f"the operator has not learnt the pull request's head branch; {fix}")

    async def _catch_up(self, git: Git, mirror: Mirror, state: WorkspaceState) -> None:
        """Before another try at the set-up: what cures it may have been pushed since."""

        async def fast_forward() -> None:
            workspace = self._place.dir.workspace
            with contextlib.suppress(GitFailed):  # as when the set-up has changed a file; it then runs on what is there
                await git(workspace, "fetch", "--quiet", "--", mirror.source, "+refs/heads/*:refs/remotes/origin/*")
                await git(workspace, "merge", "--quiet", "--ff-only", f"refs/remotes/origin/{state.follows}")

        await mirror.use(fast_forward)
        await complete(git, self._place.dir.workspace)

    async def _set_up(self, plan: _Plan, git: Git, mirror: Mirror) -> None:
        place, profile, script = self._place, plan.profile, plan.profile.setup
        if script is None and plan.url:
            script = await mirror.read(partial(setup.stored_script, mirror.git, mirror.path, mirror.default))
        if not script or not script.strip():
            return

        def progress(line: str) -> None:
            message = f"{_SETTING_UP.message}: {line}" if line else _SETTING_UP.message
            self._background.advance(Cause(reason=_SETTING_UP.reason, message=message))

        progress("")
        through = self._wrapper(plan, None)
        env = QUIET_TOOLS | plan.env | {"LOOPKEEPER_WORK_ITEM": str(plan.session.item)}
        step = setup.Setup(
            place, plan.config.retention.max_transcript_size, await self.credentials(plan.session).values()
        )
        shared = caches.repository_caches(place.host.data_dir, self._node, plan.session.item)
        with caches.in_use(shared):
            await step.run(script, through, env, profile.setup_timeout, progress)
        if plan.url:
            await coauthor.keep_crediting(git, place.dir.workspace)

    async def _move(self, plan: _Plan, state: WorkspaceState, merged: workitem.WorkItem) -> None:
        git, name = Git(self._place, plan.secrets), issue_branch(plan.session, plan.profile.git.branch)
        mover = Mover(git, self._mirror(plan), self._place.dir.workspace)
        await self._place.stop(self._place.checkout_mark)  # an earlier agent's try
        moved = await mover.move(merged.number, state.branch or name, name)
        if moved.branch:
            await self._place.host.write(self._place.dir.own_branch, moved.branch)
            self.moves += 1
            if self._place.sandbox:
                await self._place.sandbox.allow_push(moved.branch)
        await self._save(state, merged=merged.key, branch=moved.branch or state.branch, news=moved.news, news_for="")
