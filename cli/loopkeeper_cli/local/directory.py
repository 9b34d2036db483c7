"""The state directory of an embedded cluster, and what is chosen once for it."""

import fcntl
import json
import os
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path

from loopkeeper_cli.failure import Failure

NAMESPACE = "default"
NODE = "local"
LOOPBACK = "127.0.0.1"


@dataclass(frozen=True)
class Choices:
    run_dir: str
    ports: dict[str, int]
    mark: int  # see parts.launch

    def address(self, port: str) -> str:
        return f"{LOOPBACK}:{self.ports[port]}"

    @property
    def webhook_url(self) -> str:
        return f"http://{self.address('webhook')}/webhook"


class LocalDir:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.marker = root / "loopkeeper-local.json"
        self.kubeconfig = root / "kubeconfig"
        self.own_config = root / "config.yaml"
        self.config = root / "active-config"  # a symlink, so that running parts follow another --config
        self.bin = root / "bin"  # goes on the user's PATH
        self.libexec = root / "libexec"
        self.pki = root / "pki"
        self.etcd = root / "etcd"
        self.data = root / "data"
        self.credentials = root / "credentials"  # the harnesses'
        self.secrets = root / "secrets"  # loopkeeper's own
        self.kept = root / "kept-secrets"  # an empty file for each secret that `local secret set` has stored
        self.locks = root / "locks"
        self.logs = root / "logs"

    @staticmethod
    def at(path: Path | None) -> "LocalDir":
        return LocalDir(path.expanduser().resolve() if path else _default_root())

    def log(self, part: str) -> Path:
        return self.logs / f"{part}.log"

    def command(self, verb: str) -> str:
        """The command line that does `verb` to this cluster."""
        where = "" if self.root == _default_root() else f" --dir {shlex.quote(str(self.root))}"
        return f"loopkeeper local {verb}{where}"

    def choices(self) -> Choices:
        try:
            return Choices(**json.loads(self.marker.read_bytes()))
        except (FileNotFoundError, NotADirectoryError):
            raise Failure(
                f"{self.root} holds no embedded cluster; name its directory with --dir, "
                "or start one with `loopkeeper local up`"
            ) from None
        except (ValueError, TypeError):
            raise Failure(f"{self.marker} is damaged; restore it, or use another --dir") from None

    def save(self, choices: Choices) -> None:
        write_private(self.marker, json.dumps(asdict(choices), indent=2).encode())

    @contextmanager
    def exclusively(self) -> Iterator[None]:
        """One `up` or `down` at a time."""
        descriptor = os.open(self.root, os.O_RDONLY)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            yield
        finally:
            os.close(descriptor)


def _default_root() -> Path:
    return (Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state") / "loopkeeper").resolve()


def write_private(path: Path, content: bytes, mode: int = 0o600) -> None:
    """All or nothing, and for this user only."""
    draft = path.with_name(f".{path.name}.new")
    with open(draft, "wb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)


def point(link: Path, target: Path) -> None:
    """Make or change a symlink, with no moment at which it is missing."""
    draft = link.with_name(f".{link.name}.new")
    draft.unlink(missing_ok=True)
    draft.symlink_to(target)
    draft.replace(link)
