"""Where this agent runs."""

from dataclasses import dataclass

from loopkeeper_api.runtime.settings import required, setting


@dataclass(frozen=True)
class Node:
    name: str
    pod: str
    shared_storage: bool = False
    local_dir: str | None = None  # in embedded mode

    @staticmethod
    def from_environment() -> "Node":
        return Node(
            required("NODE_NAME"), required("POD_NAME"), setting("SHARED_STORAGE") == "true", setting("LOCAL_DIR")
        )
