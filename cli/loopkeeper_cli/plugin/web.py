"""`kubectl loop web`."""

import re
import signal
import time
from contextlib import ExitStack

from loopkeeper_api.web import STEER, WATCH, Door
from loopkeeper_cli.failure import Failure
from loopkeeper_cli.local.directory import LOOPBACK
from loopkeeper_cli.output import note, say, table
from loopkeeper_cli.plugin import attaching, child, forwarding, nodes, sessions
from loopkeeper_cli.plugin.kubectl import Kubectl
from loopkeeper_cli.plugin.nodes import Node
from loopkeeper_cli.plugin.release import Release

_MAX_NODES = 10
_PATIENCE = 90  # a kubelet takes up to a minute to bring a changed config


def serve(kubectl: Kubectl, ref: str | None, node: str | None, port: int, *, read_only: bool) -> None:
    session = sessions.require(kubectl, ref) if ref else None
    release = Release(kubectl)
    if not release.config().web_terminal.enabled:
        raise Failure(f"the web terminal is off; set `webTerminal: {{enabled: true}}` in {release.config_place}")
    if session:
        session = attaching.with_terminal(kubectl, session, read_only=read_only)
        node = session.status.node_name
    chosen = [nodes.named(kubectl, node)] if node else _with_sessions(release.nodes, 1 if port else _MAX_NODES)
    door = WATCH if read_only else STEER
    with ExitStack() as stack:
        rows, forwards = [], list[child.Stream]()
        for one in chosen:
            _wait_open(one, door)
            if local := one.local:
                opened = stack.enter_context(forwarding.to_socket(port, door, local))
            else:
                forwards.append(stack.enter_context(_port_forward(one, port, door)))
                opened = _forwarded_port(kubectl, forwards[-1])
            address = f"http://{LOOPBACK}:{opened}/"
            if session:
                rows.append([str(session.item), f"{address}?arg={session.status.tmux_session}"])
            elif read_only and one.lease.active:  # with no keys, nobody could pick from the hub
                names = sorted(filter(None, (active.tmux_session for active in one.lease.active.values())))
                rows += [[name, f"{address}?arg={name}"] for name in names]
            else:
                rows.append([f"node {one.name}", address])
        for line in table(rows):
            say(line)
        note(f"Open {'it' if len(rows) == 1 else 'one'} in your browser{', to watch' * read_only}. Ctrl-C stops.")
        _keep_forwarding(kubectl, forwards)


def _with_sessions(known: list[Node], most: int) -> list[Node]:
    alive = [node for node in known if not node.silent]
    if not (chosen := [node for node in alive if node.lease.active] or alive[:1]):
        raise Failure("no node has an agent that reports; see `kubectl loop doctor`")
    if len(chosen) > most:
        raise Failure(f"name a session, or choose a node with --node: {', '.join(node.name for node in chosen)}")
    return chosen


def _wait_open(node: Node, door: Door) -> None:
    """A port-forward to a port that is closed ends at the browser's first request."""
    deadline, told = time.monotonic() + _PATIENCE, False
    while node.ask("listening", door.name).strip() != b"true":
        if time.monotonic() > deadline:
            raise Failure(f"the web terminal of node {node.name} does not start; see `kubectl loop doctor`")
        if not told:
            note(f"Waiting for node {node.name} to start its web terminal.")
        told = True
        time.sleep(1)


def _port_forward(node: Node, port: int, door: Door) -> child.Stream:
    ports = f"{port or ''}:{door.port}"
    return child.Stream(node.kubectl.argv("port-forward", f"--address={LOOPBACK}", f"pod/{node.pod}", ports))


def _forwarded_port(kubectl: Kubectl, forward: child.Stream) -> int:
    for lines in forward.lines():
        if found := re.search(rb"Forwarding from [\d.]+:(\d+)", b"".join(lines)):
            return int(found[1])
    complaint = forward.complaint() or b""
    if b"unable to listen" in complaint:
        raise Failure("cannot listen on that port; choose another --port, or leave it out")
    raise kubectl.failure(complaint)


def _keep_forwarding(kubectl: Kubectl, forwards: list[child.Stream]) -> None:
    if not forwards:
        signal.pause()
    outputs = [forward.chunks(tick=0.5) for forward in forwards]
    while all(next(output, None) is not None for output in outputs):
        pass
    raise Failure("the forward to the node has ended, as it does when the agent's pod is replaced; run this again")
