"""The program that stands between Codex's terminal interface and its app-server, in the session's pane.

    terminal interface  --WebSocket-->  bridge  --standard input and output-->  codex app-server
                                          |
                          state.json, usage.jsonl and control.sock, for the agent

Every question and every answer passes through it, so it alone decides which answer was first. In a headless run it
is the app-server's only client.

The agent copies this package into the session's home at each start, because the session host may be of an older
release. So it imports only the standard library and itself. A bridge outlives agent upgrades: only add to its
files and commands.
"""

LAUNCH = "launch.json"
STATE = "state.json"
USAGE = "usage.jsonl"
CONTROL = "control.sock"
