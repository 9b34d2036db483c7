"""Choosing a tmux name that no other work item has."""

from loopkeeper_api.names import TmuxName, tmux_name
from loopkeeper_api.session import Session
from loopkeeper_api.workitem import WorkItem
from loopkeeper_operator.intake.index import Sessions
from loopkeeper_operator.scheduling.inventory import Inventory


class TmuxNames:
    def __init__(self, sessions: Sessions, inventory: Inventory) -> None:
        self._sessions, self._inventory = sessions, inventory
        self._reserved: dict[WorkItem, TmuxName] = {}  # until the status that holds the name is written

    def reserve(self, item: WorkItem, siblings: list[Session]) -> TmuxName:
        inherited = [active.tmux_session for active in self._inventory.running(item).values()]
        inherited += [s.status.tmux_session for s in siblings if s.status.tmux_session]
        name = next(filter(None, inherited), None) or tmux_name(item)
        self.release(item)
        if (
            any(other.item != item for other in self._sessions.with_tmux_name(name))
            or self._inventory.name_is_taken(name, item)
            or name in self._reserved.values()
        ):
            name = tmux_name(item, hashed=True)
        self._reserved[item] = name
        return name

    def release(self, item: WorkItem) -> None:
        self._reserved.pop(item, None)
