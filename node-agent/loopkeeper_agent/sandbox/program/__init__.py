"""The two programs at the ends of a sandbox's socket.

    tmux pane: relay  --control.sock-->  first process: owns the terminal, starts and stops programs
               gateway <--its socket---  first process <--a loopback port-- harness

The agent copies this package into the data directory, because a sandbox's image need not have loopkeeper. So it
imports only itself and the standard library, and of that only what loads fast: both are in the way of every start.
A sandbox outlives agent upgrades: only add to its requests.

The harness can take the first process's place. Nothing outside may believe what comes from there.
"""

CONTROL = "control.sock"
GATEWAY_PORT = 17380
GATEWAY_LINK = "/tmp/.loopkeeper-gateway.sock"  # the socket's own path may not fit a sockaddr
