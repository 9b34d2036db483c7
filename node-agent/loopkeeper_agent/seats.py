"""The node's own count of running harnesses. The operator cannot keep it: a session wakes without asking."""

from collections.abc import Callable

from loopkeeper_api.runtime.live_config import LiveConfig


class Seats:
    def __init__(self, config: LiveConfig, wake: Callable[[str], None]) -> None:
        self._config, self._wake = config, wake
        self._taken: set[str] = set()
        self._waiting: dict[str, None] = {}  # in order of arrival

    def take(self, item: str) -> bool:
        """If there is none, the item is woken when there may be."""
        if item in self._taken or len(self._taken) < self._config.current.max_sessions_per_node:
            self.keep(item)
            return True
        self._waiting[item] = None
        return False

    def keep(self, item: str) -> None:
        """For a harness that is running already, room or not."""
        self._taken.add(item)
        self._waiting.pop(item, None)

    def release(self, item: str) -> None:
        if item in self._taken:
            self._taken.remove(item)
            waiting, self._waiting = self._waiting, {}
            for other in waiting:
                self._wake(other)
