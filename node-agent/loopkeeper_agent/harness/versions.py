"""Refusing a coding agent that is older than its adapter needs."""

from collections.abc import Sequence
from weakref import WeakKeyDictionary

from loopkeeper_agent.harness.base import CannotStart, Place
from loopkeeper_agent.host.client import HostClient
from loopkeeper_api.config import Harness
from loopkeeper_api.harness_versions import names_version, too_old

# A host with other programs is a new connection. A refusal is not kept, so an update takes effect at once.
_accepted: WeakKeyDictionary[HostClient, set[tuple[object, ...]]] = WeakKeyDictionary()


async def require_version(place: Place, harness: Harness, wrapper: Sequence[str]) -> None:
    """A program is asked at each start until it has named a version. One that names none may still start."""
    program = harness.command or [harness.kind]
    known = _accepted.setdefault(place.host, set())
    key = (
        place.host.connection,
        place.sandbox and place.sandbox.image,
        harness.kind,
        harness.env.get("PATH"),
        *program,
    )
    if key in known:
        return
    asked = await place.host.run(place.command([*wrapper, *program, "--version"], harness.env), timeout=10)
    if problem := too_old(harness.kind, asked.out):
        raise CannotStart("HarnessTooOld", problem)
    if names_version(asked.out):  # one that is slow, missing or half updated has not
        known.add(key)
