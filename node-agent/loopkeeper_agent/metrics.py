"""The agent's Prometheus metrics."""

from prometheus_client import Counter, Gauge

EVENTS = Counter("loopkeeper_agent_events", "Events, such as session.spawned or message.failed.", ["event"])
RESPAWNS = Counter("loopkeeper_respawns", "Harnesses started again after an exit or on request.")
CONNECTED = Gauge("loopkeeper_agent_connected", "Whether the agent reaches its session host and tmux.")
PANES = Gauge("loopkeeper_agent_tmux_sessions", "loopkeeper's tmux sessions on this node.")
