"""Making a directory fit to run an embedded cluster in."""

import os
import secrets
import shlex
import socket
import stat
import sys
import tempfile
from pathlib import Path

from loopkeeper_api.config import MAX_CONFIG_BYTES, ConfigError, parse_config
from loopkeeper_api.layout import tmux_socket
from loopkeeper_cli.failure import Failure
from loopkeeper_cli.local import downloads, parts, pki
from loopkeeper_cli.local.directory import LOOPBACK, Choices, LocalDir, point, write_private

_MAX_SOCKET_PATH = 100
# Below the range from which the kernel numbers outgoing connections, so none takes a restarting part's port.
_PORT_RANGE = range(12000, 30000)
_ON_PATH = ("kubectl", "ttyd")
_OWN_ON_PATH = ("loopkeeper", "kubectl-loop", "kubectl_complete-loop")
_OWN_PARTS = ("operator", "receiver", "agent", "host", "terminal")
_EMPTY_CONFIG = b"# loopkeeper's config. A change applies when the file is saved.\n# defaultHarness: claude\n"


def check_config(path: Path) -> None:
    try:
        if not stat.S_ISREG(path.stat().st_mode):
            raise Failure(f"the config {path} is not a plain file, so it cannot be watched; save it as one")
        with path.open("rb") as file:
            parse_config(file.read(MAX_CONFIG_BYTES + 1))
    except OSError as error:
        raise Failure(f"cannot read the config {path}: {error.strerror}; name another with --config") from None
    except ConfigError as error:
        raise Failure(f"{path}: {error}") from None


def check_directory(local: LocalDir) -> None:
    if os.pathsep in str(local.root):
        raise Failure(f"{local.root} has a colon, which PATH and KUBECONFIG cannot hold; use another --dir")
    # A purge deletes the whole directory, so it must never have held anything of the user's.
    if local.root.exists() and not local.marker.exists() and any(local.root.iterdir()):
        raise Failure(f"{local.root} is not empty and holds no embedded cluster; give --dir a new directory")


def prepare(local: LocalDir, programs: Path, config: Path | None) -> Choices:
    local.root.chmod(0o700)
    known = local.choices() if local.marker.exists() else Choices("", {}, 2**50 + secrets.randbelow(2**50))
    running = any(parts.pid(local, part) for part in parts.SUPERVISED)
    choices = Choices(str(_run_dir(local, known)), known.ports if running else _ports(known.ports), known.mark)
    local.save(choices)
    for directory in (local.bin, local.libexec, local.pki, local.credentials, local.secrets, local.locks, local.logs):
        directory.mkdir(mode=0o700, exist_ok=True)
    # Without this directory a bare `tmux` would fall back to the user's own server.
    Path(choices.run_dir).mkdir(mode=0o700, exist_ok=True)
    tmux_socket(Path(choices.run_dir)).parent.mkdir(mode=0o700, exist_ok=True)
    pki.write_access(local, choices)
    _link_programs(local, programs)
    if not local.own_config.exists():
        write_private(local.own_config, _EMPTY_CONFIG)
    if config or not local.config.is_symlink():
        point(local.config, config or local.own_config)
    return choices


def _link_programs(local: LocalDir, programs: Path) -> None:
    scripts = Path(sys.argv[0]).resolve().parent
    for target in (*(programs / name for name in _ON_PATH), *(scripts / name for name in _OWN_ON_PATH)):
        point(local.bin / target.name, target)
    for target in (programs / "etcd", programs / "kube-apiserver", *(scripts / f"loopkeeper-{p}" for p in _OWN_PARTS)):
        point(local.libexec / target.name, target)
    if git_lfs := downloads.optional("git-lfs", downloads.GIT_LFS, "LFS files"):
        point(local.bin / "git-lfs", git_lfs)
    if bubblewrap := downloads.optional("bwrap", downloads.BUBBLEWRAP, "sandboxes"):
        point(local.libexec / "bwrap", bubblewrap)
    # Without -u, a client whose shell has no UTF-8 locale draws _ for most of what a coding agent shows.
    write_private(
        local.bin / "tmux", os.fsencode(f'#!/bin/sh\nexec {shlex.quote(str(programs / "tmux"))} -u "$@"\n'), 0o700
    )


def _run_dir(local: LocalDir, known: Choices) -> Path:
    """The place for sockets, whose paths have a limit that --dir has not."""
    inside = local.root / "run"
    if len(os.fsencode(tmux_socket(inside))) <= _MAX_SOCKET_PATH:
        return inside
    if known.run_dir and is_private(Path(known.run_dir)):
        return Path(known.run_dir)
    return Path(tempfile.mkdtemp(prefix="loopkeeper-", dir="/tmp"))


def is_private(directory: Path) -> bool:
    try:
        found = directory.lstat()
    except OSError:
        return False
    return found.st_mode == stat.S_IFDIR | 0o700 and found.st_uid == os.getuid()


def _ports(known: dict[str, int]) -> dict[str, int]:
    ports = dict(known)
    for name in parts.PORTS:
        while name not in ports or not _is_free(ports[name]):
            ports[name] = secrets.choice([port for port in _PORT_RANGE if port not in ports.values()])
        if name in known and known[name] != ports[name]:
            print(f"note: port {known[name]} is taken, so the {name} port is now {ports[name]}", file=sys.stderr)
    return ports


def _is_free(port: int) -> bool:
    try:
        socket.create_server((LOOPBACK, port)).close()
    except OSError:
        return False
    return True
