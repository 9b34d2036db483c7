"""Before it creates a session, intake makes sure that its cache lacks none."""

import asyncio

from loopkeeper_api.runtime.kube import KubeError
from loopkeeper_operator.intake.index import Sessions


class Server:
    """Its lists show what existed when they were asked for."""

    def __init__(self, failures=0):
        self.bodies, self.lists, self.failures = [], 0, failures

    def add(self, name):
        metadata = {"name": name, "uid": name, "resourceVersion": "1"}
        self.bodies.append({"metadata": metadata, "spec": {"workItem": "octo/repo#1"}})

    async def count(self, kind):
        return len((await anext(self.pages(kind)))["items"])

    async def pages(self, kind):
        self.lists, bodies = self.lists + 1, list(self.bodies)
        await asyncio.sleep(0)
        if self.lists <= self.failures:
            raise KubeError(0, "timed out")
        yield {"metadata": {"resourceVersion": "9"}, "items": bodies}


async def together(sessions, callers):
    return await asyncio.gather(*(sessions.catch_up() for _ in range(callers)), return_exceptions=True)


def test_a_rush_of_starts_shares_its_lists():
    server = Server()
    assert asyncio.run(together(Sessions(server), 50)) == [None] * 50
    assert server.lists == 2


def test_a_list_that_failed_serves_nobody_else():
    server = Server(failures=2)
    outcomes = asyncio.run(together(Sessions(server), 4))
    assert [isinstance(outcome, KubeError) for outcome in outcomes] == [True, True, False, False]


def test_a_list_that_was_already_under_way_does_not_count():
    async def story():
        sessions = Sessions(server := Server())
        earlier = asyncio.create_task(sessions.catch_up())
        await asyncio.sleep(0)
        server.add("by-hand")
        await sessions.catch_up()
        await earlier
        return sessions

    assert asyncio.run(story()).get("by-hand")
