"""The agent's side of the gateway, for one session."""

import contextlib

from pydantic import ValidationError

from loopkeeper_agent.gateway.policy import COUNTS_FILE, DIRECTORY, POLICY_FILE, Policy
from loopkeeper_agent.harness.base import CannotStart, Place
from loopkeeper_api.turns import GatewayCounts


class GatewayClient:
    def __init__(self, place: Place) -> None:
        self._host, self._directory = place.host, place.dir.root / DIRECTORY
        self._applied: object = None

    async def apply(self, policy: Policy) -> None:
        """Open the socket, or change its policy. It holds on return, also for requests in flight.

        The same policy again costs nothing. Raises CannotStart or HostError.
        """
        wanted = self._host.connection, policy.model_copy(update={"spent": 0})
        if self._applied == wanted:
            return
        if not self._host.has_gateway:
            raise CannotStart("HostTooOld", "the session host is too old for a sandbox; delete its pod to update it")
        self._applied = None
        await self._host.write(self._directory / POLICY_FILE, policy.model_dump_json(by_alias=True))
        await self._host.gateway(self._directory, serve=True)
        self._applied = wanted

    async def close(self) -> None:
        """End its connections and remove its socket. The counts stay. This starts no gateway."""
        self._applied = None
        if self._host.has_gateway:
            await self._host.gateway(self._directory, serve=False)

    async def counts(self) -> GatewayCounts | None:
        """For `observed.gateway`. The host reports a change under the name of the session's directory."""
        with contextlib.suppress(ValidationError):  # the gateway replaces a torn one
            return GatewayCounts.model_validate_json(await self._host.read(self._directory / COUNTS_FILE) or b"")
        return None
