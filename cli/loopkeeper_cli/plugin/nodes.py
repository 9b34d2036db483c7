"""Reaching a node's tmux and session directories: through its agent's pod, or directly in embedded mode."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from loopkeeper_api.lease import AGENT_SELECTOR, AgentLease, short_id
from loopkeeper_api.meta import seconds_left
from loopkeeper_api.names import directory_name
from loopkeeper_api.session import Session
from loopkeeper_api.workitem import WorkItem
from loopkeeper_cli.failure import Failure
from loopkeeper_cli.local.directory import LocalDir
from loopkeeper_cli.plugin import child, sessions
from loopkeeper_cli.plugin.kubectl import Kubectl

HELPER = "loopkeeper-terminal"


@dataclass(frozen=True)
class Node:
    kubectl: Kubectl
    lease: AgentLease
    lease_seconds: int

    @property
    def name(self) -> str:
        return self.lease.node

    @property
    def pod(self) -> str:
        return self.lease.spec.holder_identity

    @property
    def silent(self) -> bool:
        renewed = self.lease.spec.renew_time
        return not renewed or seconds_left(renewed, self.lease_seconds) < 0

    @property
    def local(self) -> LocalDir | None:
        """An agent writes its own Lease, so the directory counts only if it is ours and runs this very cluster."""
        if not self.lease.local_dir:
            return None
        local = LocalDir(Path(self.lease.local_dir))
        ours = os.access(local.marker, os.R_OK) and local.marker.stat().st_uid == os.getuid()
        if ours and self.kubectl.server == f"https://{local.choices().address('api')}":
            return local
        raise Failure("this is an embedded cluster of another machine or user; run the command there, as that user")

    def command(self, program: str, *args: str, term: str | None = None) -> tuple[list[str], dict[str, str]]:
        """The arguments and environment that run a program beside tmux. `term` gives it our terminal."""
        if not (local := self.local):
            how = ["--tty", "--", "env", f"TERM={term}"] if term else ["--"]
            argv = self.kubectl.argv("exec", self.pod, "--container=terminal", "--stdin", *how, program, *args)
            return argv, dict(os.environ)
        run_dir = local.choices().run_dir
        env = {name: value for name, value in os.environ.items() if name != "TMUX"} | ({"TERM": term} if term else {})
        env |= {"TMUX_TMPDIR": run_dir, "LOOPKEEPER_RUN_DIR": run_dir, "LOOPKEEPER_DATA_DIR": str(local.data)}
        env |= {"LOOPKEEPER_LOCAL_DIR": str(local.root), "PATH": os.pathsep.join([str(local.bin), *os.get_exec_path()])}
        if not Path(run_dir).is_dir():  # tmux would fall back to the user's own server
            raise Failure(f"{run_dir} is gone; run `{local.command('down')}` and `{local.command('up')}`")
        return [str((local.libexec if program == HELPER else local.bin) / program), *args], env

    def ask(self, *args: str) -> bytes:
        with self.stream(*args) as stream:
            return b"".join(stream.chunks())

    @contextmanager
    def stream(self, *args: str) -> Iterator[child.Stream]:
        """The output of the node's `loopkeeper-terminal`, which the caller reads to its end."""
        with child.Stream(*self.command(HELPER, *args)) as stream:
            yield stream
            if (complaint := stream.complaint()) is not None:
                raise self.failure(complaint)

    def failure(self, complaint: bytes) -> Failure:
        if b"invalid choice" in complaint:
            return Failure(f"node {self.name} runs an earlier release, which cannot do this; upgrade it")
        failure = self.kubectl.failure(complaint)
        if getattr(failure, "reason", "") == "Forbidden":
            return failure
        doctor = self.kubectl.hint("loop", "doctor")
        return Failure(f"node {self.name}: {failure if complaint else 'the connection broke'}; try again, or {doctor}")


def everything(kubectl: Kubectl) -> list[Node]:
    leases = kubectl.items("leases", labelSelector=AGENT_SELECTOR)
    return [
        Node(kubectl, lease, body.get("spec", {}).get("leaseDurationSeconds", 0))
        for body in leases
        for lease in sessions.readable(AgentLease, [body])
    ]


def named(kubectl: Kubectl, name: str) -> Node:
    known = everything(kubectl)
    if node := next((node for node in known if node.name == name), None):
        return node
    raise Failure(f"node {name} has no agent; those with one: {', '.join(node.name for node in known) or 'none'}")


@dataclass(frozen=True)
class Stored:
    """A work item's directory, which outlives its resource."""

    item: WorkItem
    session: Session | None
    node: Node | None

    @property
    def directory(self) -> str:
        return directory_name(self.item)


def locate(kubectl: Kubectl, ref: str) -> Stored:
    try:
        session = sessions.require(kubectl, ref)
    except sessions.NoSuchSession:
        if (item := sessions.item_of(ref)) and (node := _storing(everything(kubectl), item)):
            return Stored(item, None, node)
        raise
    known = everything(kubectl)
    own = next((node for node in known if node.name == session.status.node_name), None)
    return Stored(session.item, session, own if own and not own.silent else _storing(known, session.item) or own)


def _storing(nodes: list[Node], item: WorkItem) -> Node | None:
    key = short_id(directory_name(item))
    return min((node for node in nodes if key in node.lease.stored), key=lambda node: node.silent, default=None)
