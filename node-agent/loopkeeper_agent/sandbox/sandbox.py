"""One session's sandbox and its way to the gateway, on any back end."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Collection, Mapping, Sequence
from dataclasses import dataclass

from loopkeeper_agent.gateway.access import Access, access
from loopkeeper_agent.gateway.client import GatewayClient
from loopkeeper_agent.gateway.policy import Policy
from loopkeeper_agent.harness.base import CannotStart, NotYet, Place
from loopkeeper_agent.host.client import HostError
from loopkeeper_agent.sandbox import change_over, installer
from loopkeeper_agent.sandbox.backend import Backend, Blueprint
from loopkeeper_agent.sandbox.installer import Installer
from loopkeeper_agent.sandbox.program import CONTROL, GATEWAY_LINK, GATEWAY_PORT, frames
from loopkeeper_agent.sandbox.terms import Terms
from loopkeeper_agent.workspace import caches, home
from loopkeeper_agent.workspace.environment import wrapper
from loopkeeper_agent.workspace.state import load_state
from loopkeeper_api.names import digest
from loopkeeper_api.runtime.live_config import LiveConfig
from loopkeeper_api.turns import GatewayCounts

_ANSWERS_IN = 5.0
_OPENS_FOR_SAVING_IN = 120.0


class SandboxStarting(NotYet):
    """The back end is still at it."""


@dataclass(frozen=True)
class NodeSandboxes:
    """What all sandboxes of a node have in common."""

    node: str
    backend: Backend
    installer: Installer


class SessionSandbox:
    """It is `place.sandbox` from the session's first start in a sandbox until its next start without one."""

    def __init__(self, place: Place, node: NodeSandboxes, config: LiveConfig) -> None:
        self._place, self._host, self._node, self._config = place, place.host, node, config
        self._gateway, self._gateway_socket = GatewayClient(place), place.dir.sandbox / "gateway.sock"
        self._control = place.dir.exchange / CONTROL
        # It names the blueprint, for as long as this node may have a sandbox. On a shared volume each has its own.
        self._stamp = place.dir.sandbox / f"open-{digest(node.node)}"
        self._opened_with: str | None = None
        self._terms: Terms | None = None
        self._branch = self._python = ""
        self._credentials: set[str] = set()  # their names
        self._furnished: object = None

    @property
    def is_open(self) -> bool:
        return self._opened_with is not None

    @property
    def image(self) -> str:
        return self._known.sandbox.image

    async def load(self, names: Collection[str]) -> None:
        """`names` are what the session's directory holds."""
        if self._place.dir.sandbox.name in names:
            await self._take_over()
        if not self.is_open and self._place.dir.root.name in await self._node.backend.ordered():
            await self._node.backend.remove(self._place)  # its directory was deleted or changed by somebody else

    async def change_over(self, terms: Terms) -> None:
        """Into a sandbox, or out of it. No harness and no background work may be running."""
        self._terms = terms
        if self._place.sandbox:
            await self.close()
            await change_over.out_of_sandbox(self._place)
            self._place.sandbox = None
            return
        self._require_host()
        await self._node.backend.check()
        await change_over.into_sandbox(self._place)
        await self._take_over()

    async def follow(self, terms: Terms) -> None:
        """Once this returns, the gateway holds the sandbox to these terms."""
        self._terms = terms
        if not self.is_open:
            return
        try:
            await self._gateway.apply(self._policy)
        except (HostError, CannotStart):
            await self._gateway.close()  # its earlier policy may allow more
            if terms.session.running:  # the end of a session is not held up
                raise

    async def allow_push(self, branch: str) -> None:
        self._branch = branch
        await self.follow(self._known)

    async def counts(self) -> GatewayCounts | None:
        return await self._gateway.counts() if self._place.sandbox else None

    async def open(self) -> None:
        terms, host = self._known, self._host
        self._credentials = await host.credentials()
        harness = terms.settings.harness
        shared = caches.repository_caches(host.data_dir, self._node.node, terms.session.item)
        await host.make_directories(shared)
        await self._create(
            Blueprint(
                session=terms.session,
                settings=terms.sandbox,
                arguments=self._arguments,
                caches=shared if terms.settings.profile.caches else None,
                command=(harness.command or [harness.kind]) if harness else [],
                env=terms.env,
            )
        )
        await self._gateway.apply(self._policy)
        given = self._access
        if self._furnished != (wanted := (terms.settings.profile.git, given.gitconfig)):
            await home.furnish_for_gateway(self._place, terms.settings.profile.git, given.gitconfig, given.gh_config)
            self._furnished = wanted

    @contextlib.asynccontextmanager
    async def for_saving(self) -> AsyncIterator[None]:
        if self.is_open and await self._exchange("ping"):
            yield
            return
        blueprint = Blueprint(None, self._config.current.sandbox, self._arguments)
        deadline = time.monotonic() + _OPENS_FOR_SAVING_IN
        try:
            while True:
                try:
                    await self._create(blueprint)
                    break
                except NotYet:
                    if time.monotonic() > deadline:
                        raise
                    await asyncio.sleep(0.2)
            yield
        finally:
            await self.close()

    async def close(self) -> None:
        if self.is_open:
            await self._gateway.close()
            await self._node.backend.remove(self._place)
            await self._host.remove(self._stamp)
            self._opened_with = self._furnished = None

    def relay(self, argv: Sequence[str], env: Mapping[str, str], mark: int, terminal: str) -> list[str]:
        given = self._access
        own = {name: value for name, value in env.items() if name not in given.unset}
        own |= given.env | {"GH_CONFIG_DIR": str(home.gh_directory(self._place))}
        # Another profile's secrets are dropped out here, so that they are never in any process in there.
        return [*wrapper(self._known.secrets), *self._run(argv, own, mark, terminal, " ".join(sorted(given.unset)))]

    def bare_relay(self, argv: Sequence[str]) -> list[str]:
        return self._run(argv, {}, self._place.probe_mark, "", "*")

    def reattach(self, terminal: str) -> list[str]:
        return [*self._relay, "attach", terminal]

    async def ask(self, *words: object, patience: float = 0) -> str:
        answer = await self._exchange(*words, patience=patience)
        return answer[frames.HEADER :].decode(errors="replace").replace("\0", "") if answer else ""

    async def stop(self, mark: int, grace: float, younger_than: float) -> None:
        words = ("stop", mark - self._place.mark, grace, younger_than)
        if await self._exchange(*words, patience=grace) == b"":  # what runs in there has broken its first process
            await self.close()

    async def _exchange(self, *words: object, patience: float = 0) -> bytes | None:
        if not self.is_open:
            return None
        self._require_host()
        return await self._host.ask_sandbox(self._control, frames.request(*words), _ANSWERS_IN + patience)

    async def _take_over(self) -> None:
        place, host = self._place, self._host
        stamp, state = await host.read(self._stamp), await load_state(place)
        self._opened_with = None if stamp is None else stamp.decode(errors="replace")
        self._branch, self._python = state.branch if state else "", await self._node.installer.python()
        self._credentials = await host.credentials()
        place.sandbox = self

    async def _create(self, blueprint: Blueprint) -> None:
        self._require_host()
        # The gateway follows a change in `network` by itself.
        limits = blueprint.settings.model_dump_json(exclude={"network"})
        shape = (installer.VERSION, limits, blueprint.caches, blueprint.command, sorted(blueprint.env.items()))
        if self._opened_with != (name := digest(repr(shape), 16)):
            await self.close()
            await self._host.make_directories(*self._place.dir.writable)
            await self._node.installer.install(self._place)
            await self._host.write(self._stamp, name)
            self._opened_with, self._python = name, await self._node.installer.python()
        try:
            await self._node.backend.create(self._place, blueprint)
        except NotYet as wait:
            raise SandboxStarting(wait.cause.reason, wait.cause.message) from None

    def _require_host(self) -> None:
        if not self._host.has_sandboxes:
            raise CannotStart("HostTooOld", "the session host is too old for a sandbox; delete its pod to update it")

    def _run(self, argv: Sequence[str], env: Mapping[str, str], mark: int, terminal: str, withheld: str) -> list[str]:
        directory, group = self._place.dir, str(mark - self._place.mark)
        variables = [f"{name}={value}" for name, value in {"HOME": str(directory.home), **env}.items()]
        return [*self._relay, "run", group, terminal, str(directory.workspace), withheld, *variables, "--", *argv]

    @property
    def _relay(self) -> list[str]:
        return [self._python, *installer.entry(self._place, "relay"), str(self._control)]

    @property
    def _arguments(self) -> list[str]:
        return [*installer.entry(self._place, "first"), str(self._place.dir.exchange), str(self._gateway_socket)]

    @property
    def _known(self) -> Terms:
        assert self._terms, "every pass of a session begins with `follow`"
        return self._terms

    @property
    def _policy(self) -> Policy:
        return self._known.policy(self._gateway_socket, self._branch)

    @property
    def _access(self) -> Access:
        present = self._known.secrets.variables(self._credentials) | self._known.env.keys()
        return access(self._policy, present, GATEWAY_PORT, GATEWAY_LINK)
