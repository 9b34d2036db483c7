"""`kubectl loop web`."""

import asyncio
import ipaddress
import socket

import psutil
from yarl import URL

from loopkeeper_api.session import Phase, Runner, Session, State
from loopkeeper_api.web import HUB
from loopkeeper_cli.board import server
from loopkeeper_cli.board.cluster import Cluster
from loopkeeper_cli.board.guard import Guard
from loopkeeper_cli.failure import Failure
from loopkeeper_cli.output import note, say, table
from loopkeeper_cli.plugin import nodes, sessions, steering
from loopkeeper_cli.plugin.kubectl import Kubectl


def serve(kubectl: Kubectl, ref: str | None, node: str | None, listen: str, port: int, *, read_only: bool) -> None:
    session = sessions.require(kubectl, ref) if ref else None
    if node:
        nodes.named(kubectl, node)
    with _listener(listen, port) as listener:
        asyncio.run(_serve(Cluster(kubectl, node, read_only=read_only), session, listener, listen))


async def _serve(cluster: Cluster, session: Session | None, listener: socket.socket, listen: str) -> None:
    bound, port, *_ = listener.getsockname()
    guard = Guard(listen, port)
    async with cluster.connected(), server.serving(cluster, guard, listener):
        rows = [
            [name, str(URL.build(scheme="http", host=host, port=port, path=path, query={"token": guard.token}))]
            for name, path in _entrances(cluster, session)
            for host in _hosts(listen, bound)
        ]
        for line in table(rows):
            say(line)
        if not ipaddress.ip_address(bound).is_loopback:
            note("This is plain HTTP, and the address gives your access: use it on a private network only.")
        note(
            f"Open {'it' if len(rows) == 1 else 'one'} in your browser{', to watch' * cluster.read_only}. Ctrl-C stops."
        )
        await cluster.sessions.follow()


def _entrances(cluster: Cluster, session: Session | None) -> list[tuple[str, str]]:
    if not session:
        hub = [(HUB, f"/nodes/{cluster.node}/terminal")] if cluster.node in cluster.hubs else []
        return [("board", "/"), *hub]
    status = session.status
    can_have_one = session.spec.state is not State.KILLED and status.runner is not Runner.PROCESS
    if not (cluster.terminals and cluster.may.read_nodes and can_have_one):
        return [(str(session.item), f"/sessions/{session.name}")]
    # With tmux.remainOnExit off, there is no pane whose visitor wakes it.
    if status.phase is Phase.SUSPENDED and not status.agent_pod and cluster.may.change:
        steering.ask_restart(cluster.kubectl, session)
    return [(str(session.item), f"/sessions/{session.name}/terminal")]


def _listener(listen: str, port: int) -> socket.socket:
    host = listen.strip("[]")
    way_out = "give --listen one of this machine's addresses, without a port"
    try:
        family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
    except (OSError, UnicodeError):
        raise Failure(f'"{listen[:80]}" is not an address; {way_out}', 2) from None
    try:
        return socket.create_server(address, family=family)
    except OSError as error:
        cause = (error.strerror or "").partition(" (")[0]
        if "assign" in cause:
            raise Failure(f"cannot listen on {host}: {cause}; {way_out}") from None
        raise Failure(f"cannot listen on port {port}: {cause}; choose another --port, or none") from None


def _hosts(listen: str, bound: str) -> list[str]:
    """What a browser can be given: 0.0.0.0 is no address."""
    if not ipaddress.ip_address(bound).is_unspecified:
        return [listen.strip("[]")]
    family = socket.AF_INET6 if ":" in bound else socket.AF_INET
    own = (each for interface in psutil.net_if_addrs().values() for each in interface if each.family == family)
    return [each.address for each in own if "%" not in each.address]
