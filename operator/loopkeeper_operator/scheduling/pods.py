"""The sandbox pods that exist, and what has gone wrong with each session's. All by the name of its directory."""

from collections.abc import Callable

from loopkeeper_api.runtime.clock import Clock
from loopkeeper_api.runtime.store import Change, Store
from loopkeeper_api.session import Cause
from loopkeeper_operator.scheduling.pod import FAILED, PREFIX, Notice, Pod, ending, obstacle


class Pods:
    """`listeners` get a directory's name when its pod or its notices change, and `ended` why a pod has ended."""

    def __init__(self, store: Store[Pod], clock: Clock) -> None:
        self.listeners: list[Callable[[str], None]] = []
        self.ended: list[Callable[[str, Cause], None]] = []
        self.store, self._clock = store, clock
        self._refusals: dict[str, Notice] = {}
        self._endings: dict[str, Notice] = {}
        store.listeners.append(self._changed)

    def get(self, directory: str) -> Pod | None:
        return self.store.get(PREFIX + directory)

    def chosen_node(self, directory: str) -> str | None:
        """Where kube-scheduler has put a pod that was free to go anywhere."""
        pod = self.get(directory)
        return pod.spec.node_name if pod and not (pod.leaving or pod.nodes_named("In")) else None

    def obstacle(self, directory: str) -> Notice | None:
        pod = self.get(directory)
        return obstacle(pod) if pod else self._refusals.get(directory)

    def last_ending(self, directory: str) -> Notice | None:
        return self._endings.get(directory)

    def refused(self, directory: str, why: str) -> None:
        message = f"its pod was refused: {why}"
        if directory not in self._refusals or self._refusals[directory].message != message:
            self._refusals[directory] = Notice(reason="PodRefused", message=message, since=self._clock.now())
            self._tell(directory)

    def forget(self, directory: str) -> None:
        """It needs no pod."""
        if any([self._refusals.pop(directory, None), self._endings.pop(directory, None)]):
            self._tell(directory)

    def _changed(self, change: Change, pod: Pod, old: Pod | None) -> None:
        directory, last = pod.directory, self._endings.get(pod.directory)
        self._refusals.pop(directory, None)
        if (cause := ending(pod)) and not (old and ending(old)):
            self._endings[directory] = Notice(reason=cause.reason, message=cause.message, since=self._clock.now())
            for listener in self.ended:
                listener(directory, cause)
        elif last and last.reason == FAILED and pod.running_since:
            del self._endings[directory]
        self._tell(directory)

    def _tell(self, directory: str) -> None:
        for listener in self.listeners:
            listener(directory)
