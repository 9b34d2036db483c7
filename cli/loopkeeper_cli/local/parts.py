"""The processes of an embedded cluster: how each is started, and how to tell that it runs.

A part holds a POSIX lock on its file for as long as it lives. The lock survives exec, is not passed to
children and names its holder, so there is no pid file to go stale and no part can run twice.
"""

import contextlib
import fcntl
import os
import resource
import struct
import subprocess
import sys
from pathlib import Path

from loopkeeper_cli.failure import Failure
from loopkeeper_cli.local import environment
from loopkeeper_cli.local.directory import LOOPBACK, NAMESPACE, NODE, Choices, LocalDir

SUPERVISOR = "supervisor"
PYTHON_PARTS = ("session-host", "terminal", "operator", "receiver", "node-agent")
API_CLIENTS = ("operator", "receiver", "node-agent")
SUPERVISED = ("etcd", "kube-apiserver", *PYTHON_PARTS)
PORTS = ("api", "webhook", *(f"{p}-metrics" for p in PYTHON_PARTS), *(f"{p}-health" for p in API_CLIENTS))

# etcd has no login, so it listens in the private run directory. It wants host:port even for a socket's name.
ETCD_SOCKET = "etcd:2379"
_ETCD_PEER = "unix://etcd:2380"
_FLOCK = "hhqqi4x"


def pid(local: LocalDir, part: str) -> int | None:
    try:
        with (local.locks / part).open() as lock:
            query = struct.pack(_FLOCK, fcntl.F_WRLCK, os.SEEK_SET, 0, 0, 0)
            kind, *_, holder = struct.unpack(_FLOCK, fcntl.fcntl(lock, fcntl.F_GETLK, query))
    except FileNotFoundError:
        return None
    if kind == fcntl.F_UNLCK:
        return None
    if holder <= 0:  # as for a holder across NFS or in another container; to kill(), such a number means a crowd
        raise Failure(f"{local.root} is in use on another machine or in another container; run this there")
    return int(holder)


def launch(local: LocalDir, part: str) -> subprocess.Popen[bytes] | None:
    """Start the part, detached. None if it runs already."""
    choices = local.choices()
    argv, settings = _command(local, choices, part)

    def in_child() -> None:
        fcntl.lockf(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        if part == "etcd":  # one that was killed leaves its sockets, and the next would refuse to start
            for socket in Path(choices.run_dir).glob("etcd:*"):
                socket.unlink()
        # A limit that is too high to matter is inherited by whatever the part starts, however that detaches
        # itself. It lets a purge find every harness, also when tmux and the API server are gone.
        with contextlib.suppress(ValueError):
            resource.setrlimit(resource.RLIMIT_RTTIME, (choices.mark, resource.getrlimit(resource.RLIMIT_RTTIME)[1]))

    with (local.locks / part).open("a") as lock, local.log(part).open("a") as log:
        try:
            return subprocess.Popen(
                argv,
                env=environment.plain(local) | settings,
                cwd=choices.run_dir,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=[lock.fileno()],
                preexec_fn=in_child,
                start_new_session=True,
            )
        except subprocess.SubprocessError:  # the lock is taken
            return None


def _command(local: LocalDir, choices: Choices, part: str) -> tuple[list[str], dict[str, str]]:
    match part:
        case "etcd":
            return _etcd(local), {}
        case "kube-apiserver":
            # A fifth of its time goes to collecting garbage, unless it may use some more memory.
            return _api_server(local, choices), {"GOGC": "300"}
        case "supervisor":
            return [sys.executable, "-m", "loopkeeper_cli.local.supervisor", str(local.root)], {}
    node = {"LOOPKEEPER_RUN_DIR": choices.run_dir, "LOOPKEEPER_DATA_DIR": str(local.data)}
    embedded = {"LOOPKEEPER_CONFIG_FILE": str(local.config), "LOOPKEEPER_LOCAL_DIR": str(local.root)}
    kube = embedded | {"KUBECONFIG": str(local.kubeconfig), "LOOPKEEPER_NAMESPACE": NAMESPACE}

    def files(*secrets: str) -> dict[str, str]:
        return {f"{name}_FILE": str(local.secrets / name) for name in secrets}

    (program, *args), settings = {
        "session-host": (["host"], node | {"LOOPKEEPER_CREDENTIALS_DIR": str(local.credentials)}),
        "terminal": (["terminal", "serve"], node | embedded | {"TMUX_TMPDIR": choices.run_dir}),
        "operator": (["operator"], kube | files(*environment.FORGE_SECRETS)),
        "receiver": (
            ["receiver"],
            kube | files(*environment.WEBHOOK_SECRETS) | {"LOOPKEEPER_LISTEN_ADDRESS": choices.address("webhook")},
        ),
        "node-agent": (["agent"], kube | node | {"LOOPKEEPER_NODE_NAME": NODE, "LOOPKEEPER_POD_NAME": NODE}),
    }[part]
    settings["LOOPKEEPER_METRICS_ADDRESS"] = choices.address(f"{part}-metrics")
    if part in API_CLIENTS:
        settings["LOOPKEEPER_HEALTH_ADDRESS"] = choices.address(f"{part}-health")
    return [str(local.libexec / f"loopkeeper-{program}"), *args], settings


def _etcd(local: LocalDir) -> list[str]:
    return [
        str(local.libexec / "etcd"),
        f"--data-dir={local.etcd}",
        f"--listen-client-urls=unix://{ETCD_SOCKET}",
        f"--advertise-client-urls=unix://{ETCD_SOCKET}",
        f"--listen-peer-urls={_ETCD_PEER}",
        f"--initial-advertise-peer-urls={_ETCD_PEER}",
        f"--initial-cluster=default={_ETCD_PEER}",
        "--election-timeout=500",  # a lone member still waits for this at each start
        # Each write is synced to the log before it is answered. This only spaces out the second sync, of
        # the database, which holds up writes while it runs.
        "--backend-batch-interval=1s",
        "--backend-batch-limit=500",
        "--snapshot-count=5000",  # entries up to a snapshot stay in memory
        "--max-wals=2",  # of 64 MB each; only other members would read older ones
        f"--quota-backend-bytes={8 * 2**30}",
        "--enable-grpc-gateway=false",
        "--logger=zap",
        "--log-level=warn",
    ]


def _api_server(local: LocalDir, choices: Choices) -> list[str]:
    return [
        str(local.libexec / "kube-apiserver"),
        f"--etcd-servers=unix://{ETCD_SOCKET}",
        f"--bind-address={LOOPBACK}",
        f"--advertise-address={LOOPBACK}",
        f"--secure-port={choices.ports['api']}",
        f"--tls-cert-file={local.pki / 'server.crt'}",
        f"--tls-private-key-file={local.pki / 'server.key'}",
        f"--token-auth-file={local.pki / 'tokens.csv'}",
        f"--service-account-key-file={local.pki / 'accounts.key'}",
        f"--service-account-signing-key-file={local.pki / 'accounts.key'}",
        "--service-account-issuer=https://kubernetes.default.svc",
        "--service-cluster-ip-range=10.96.0.0/24",
        "--anonymous-auth=false",
        "--authorization-mode=RBAC",
        "--endpoint-reconciler-type=none",
        "--disable-admission-plugins=TaintNodesByCondition",  # no controller would ever lift that taint
        "--feature-gates=WatchList=false",  # etcd 3.4 cannot serve streaming lists
        "--enable-priority-and-fairness=false",
        "--etcd-count-metric-poll-period=0",
        "--profiling=false",
        "--shutdown-watch-termination-grace-period=1s",
    ]
