"""What the agent's parts share: its connections, the config, and the resources placed on its node."""

from collections.abc import Callable
from pathlib import Path

from loopkeeper_agent.host_client import HostClient
from loopkeeper_agent.reporter import Reporter
from loopkeeper_agent.seats import Seats
from loopkeeper_agent.tmux.client import Tmux
from loopkeeper_api.layout import SESSIONS as SESSIONS_DIR
from loopkeeper_api.message import Message
from loopkeeper_api.names import directory_name
from loopkeeper_api.runtime.events import Recorder
from loopkeeper_api.runtime.kube import MESSAGES, SESSIONS, Kube
from loopkeeper_api.runtime.live_config import LiveConfig
from loopkeeper_api.runtime.settings import required, setting
from loopkeeper_api.runtime.store import Store
from loopkeeper_api.session import Cause, Session


class AgentState:
    """An item, in the agent, is known by the name of its directory."""

    def __init__(
        self, kube: Kube, wake: Callable[[str], None], changed: Callable[[str], None], joined: Callable[[str], None]
    ) -> None:
        run_dir = Path(required("RUN_DIR"))
        self.node = required("NODE_NAME")
        self.shared_storage = setting("SHARED_STORAGE") == "true"
        self.kube, self.wake = kube, wake
        self.config = LiveConfig(kube)
        self.events = Recorder(kube, "loopkeeper-agent")
        here = f"status.nodeName={self.node}"
        unfinished = f"{here},status.phase!=Delivered,status.phase!=Failed"
        self.sessions = Store(kube, SESSIONS, Session, lambda s: [directory_name(s.item)], fieldSelector=here)
        self.messages = Store(kube, MESSAGES, Message, lambda m: [m.spec.session], fieldSelector=unfinished)
        self.reporter = Reporter(self.sessions, self.messages)
        self.seats = Seats(self.config, wake)
        self.host = HostClient(run_dir, changed)
        self.tmux = Tmux(run_dir, wake, joined)
        self.connected = False  # to the host and to tmux, with tmux's sessions listed
        self.outage: Cause | None = None  # why not, once that has lasted
        self.mismatch: Cause | None = None  # this pod's tmux is not the server's

    @property
    def sessions_dir(self) -> Path:
        return self.host.data_dir / SESSIONS_DIR
