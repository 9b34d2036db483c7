"""The cache of sessions, and every way to find one in it."""

import asyncio

from loopkeeper_api import labels, workitem
from loopkeeper_api.lease import short_id
from loopkeeper_api.names import directory_name
from loopkeeper_api.runtime.kube import SESSIONS, Kube
from loopkeeper_api.runtime.store import Store
from loopkeeper_api.session import Session, State, holder
from loopkeeper_api.workitem import WorkItem

_WATCH_LAG = 0.25  # after this long, a list is quicker than waiting for the watch


def moved_to(session: Session) -> WorkItem | None:
    try:
        return workitem.parse(ref) if (ref := session.metadata.annotations.get(labels.MOVED_TO)) else None
    except ValueError:
        return None


def current_item(session: Session) -> WorkItem:
    """By the name that the forge has for it today."""
    return moved_to(session) or session.item


def linked_items(session: Session) -> list[WorkItem]:
    return [workitem.parse(ref) for ref in session.spec.linked_items]


def repository_of(item: WorkItem) -> WorkItem:
    """A repository stands for its item number 1."""
    return WorkItem(item.provider, item.owner, item.repo, 1, item.host, item.ticket)


def own_branch(session: Session) -> str:
    seen = session.status.observed
    return seen.work.branch if seen and seen.work else ""


class Sessions(Store[Session]):
    def __init__(self, kube: Kube) -> None:
        super().__init__(kube, SESSIONS, Session, self._keys)
        self._counting = asyncio.Lock()
        self._asked = self._answered = 0

    async def catch_up(self) -> None:
        """Returns when the cache has the sessions that exist now. One count serves all who asked before it began."""
        self._asked = mine = self._asked + 1
        async with self._counting:
            if self._answered < mine:
                covered = self._asked
                await self._reach_count()
                self._answered = covered

    async def _reach_count(self) -> None:
        """Only a list can find an item's session under any name, and a count says whether one is needed."""
        count = await self._kube.count(SESSIONS)
        try:
            async with asyncio.timeout(_WATCH_LAG):
                while len(self.objects) + len(self.unreadable) < count:
                    await asyncio.sleep(0.002)
        except TimeoutError:
            await self.relist()

    def of_item(self, item: WorkItem) -> list[Session]:
        return self.find(f"item {item.key}")

    def following(self, item: WorkItem) -> list[Session]:
        """The item's own, also those that it had under an earlier name."""
        return self.of_item(item) + [session for session in self.find(f"moved {item.key}") if session.item != item]

    def linked_to(self, item: WorkItem) -> list[Session]:
        return self.find(f"linked {item.key}")

    def in_repository(self, item: WorkItem) -> list[Session]:
        """Those that get events from this item's repository."""
        return self.find(f"repository {repository_of(item).key}")

    def on_branch(self, item: WorkItem, branch: str) -> list[Session]:
        """Those that work on this branch of the item's repository."""
        return self.find(f"branch {repository_of(item).key} {branch}")

    def on_node(self, node: str) -> list[Session]:
        return self.find(f"node {node}")

    def with_tmux_name(self, name: str) -> list[Session]:
        return self.find(f"tmux {name}")

    def holder_of_directory(self, directory: str) -> Session | None:
        return holder(self.find(f"directory {directory}"))

    def without_directory(self, directory_id: str) -> list[Session]:
        """Retained sessions that no node has been found to store, by their directory's `short_id`."""
        return self.find(f"unstored {directory_id}")

    @staticmethod
    def _keys(session: Session) -> list[str]:
        unstored = session.spec.state is State.RETAINED and not session.status.node_name
        moved, linked, branch = moved_to(session), linked_items(session), own_branch(session)
        repositories = [repository_of(item).key for item in (moved or session.item, *linked)]
        return [
            *([f"unstored {short_id(directory_name(session.item))}"] if unstored else []),
            f"item {session.item.key}",
            f"directory {directory_name(session.item)}",
            f"node {session.status.node_name or ''}",
            f"tmux {session.status.tmux_session or ''}",
            *([f"moved {moved.key}"] if moved else []),
            *([f"branch {repositories[0]} {branch}"] if branch else []),
            *(f"linked {item.key}" for item in linked),
            *(f"repository {key}" for key in repositories),
        ]
