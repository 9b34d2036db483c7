"""Which of this machine's files a sandbox sees: the system's programs, those on its PATH, and its own directories."""

import os
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

_SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/nix/store")
# The rest of /etc may hold keys that this user can read, such as a cluster's.
_ETC = (
    *("alternatives", "ld.so.cache", "nsswitch.conf", "hosts", "passwd", "group", "localtime", "os-release"),
    *("protocols", "services", "mime.types", "profile", "bash.bashrc", "inputrc", "terminfo", "fonts"),
    *("ssl/certs", "ssl/cert.pem", "ssl/openssl.cnf", "ca-certificates", "crypto-policies"),
    *("pki/ca-trust", "pki/tls/certs", "pki/tls/cert.pem", "pki/tls/openssl.cnf"),
    *("java*", "python3*", "perl", "claude-code", "codex", "opencode"),
)
_BESIDE_BIN = ("lib", "lib64", "libexec", "include", "pyvenv.cfg")  # not share, which is personal in ~/.local
_CERTIFICATES = ("SSL_CERT_FILE", "SSL_CERT_DIR", "GIT_SSL_CAINFO", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE")
_TOOLS = ("git", "git-lfs", "gh", "node", "npm", "python3", "uv")
_MOST_LINKS = 40


class View:
    """`private` are never shown, whatever they lie in. Neither is the user's home, unless `show` names it."""

    def __init__(self, private: Iterable[Path], home: Path) -> None:
        self._private, self._home = {path.resolve() for path in private}, home.resolve()
        self._shown: set[Path] = set()
        self._links: dict[Path, str] = {}

    def show_system(self) -> None:
        for path in map(Path, _SYSTEM):
            if path.is_symlink():
                self._links[path] = os.readlink(path)
            else:
                self.show(path)
        for pattern in _ETC:
            for path in Path("/etc").glob(pattern) if "*" in pattern else [Path("/etc", pattern)]:
                self.show(path)

    def show_programs(self, command: Sequence[str], env: Mapping[str, str], python: str) -> None:
        """What is on the PATH in `env`, the files that `command` names, and the certificates that `env` trusts."""
        directories = [Path(entry) for entry in env.get("PATH", "").split(os.pathsep) if os.path.isabs(entry)]
        for directory in directories:
            self._show_bin(directory)
        search = os.pathsep.join(map(str, directories))
        for name in (python, *command[:1], *_TOOLS):
            if (found := shutil.which(name, path=search)) and os.path.isabs(found):
                self._show_program(Path(found))
        for word in command[1:]:
            if os.path.isabs(word) and os.path.isfile(word):
                self._show_program(Path(word))
        for name in _CERTIFICATES:
            if os.path.isabs(value := env.get(name, "")):
                self._show_unless_home(Path(value))

    def show(self, path: Path) -> None:
        path = Path(os.path.normpath(path))
        if not self._is_visible(path) and os.path.exists(path) and not _is_in(path.resolve(), self._private):
            self._shown.add(path)

    def arguments(self, own: Mapping[Path, Sequence[str]]) -> list[str]:
        """For bubblewrap. `own` has more, by the path in the sandbox."""
        shown = {path for path in self._shown if self._shown.isdisjoint(path.parents)}
        steps: dict[Path, Sequence[str]] = {path: ("--ro-bind", str(path)) for path in shown}
        steps |= {path: ("--symlink", to) for path, to in self._links.items() if not _is_in(path, shown)}
        steps |= {path: ("--tmpfs",) if path.is_dir() else ("--ro-bind", os.devnull) for path in self._covered(shown)}
        steps |= own
        return [word for path in sorted(steps) for word in (*steps[path], str(path))]  # a parent comes first

    def _covered(self, shown: set[Path]) -> Iterator[Path]:
        """Where something private would show, also by way of a link."""
        for path in shown:
            real = path.resolve()
            for hidden in (*self._private, *([self._home] if str(path) in _SYSTEM else [])):
                if real in hidden.parents and hidden.exists() and self._private.isdisjoint(hidden.parents):
                    yield path / hidden.relative_to(real)

    def _is_visible(self, path: Path) -> bool:
        return _is_in(path, self._shown) or _is_in(path, self._links)

    def _show_unless_home(self, path: Path) -> None:
        if not self._home.is_relative_to(path.resolve()):
            self.show(path)

    def _show_bin(self, directory: Path) -> None:
        if self._is_visible(directory) or _is_in(directory.resolve(), self._private):
            return
        if "node_modules" in directory.parts:
            self.show(Path(*directory.parts[: directory.parts.index("node_modules") + 1]))
            return
        self._show_unless_home(directory)
        if directory.name == "bin" and directory.parent.resolve() != self._home:
            for name in _BESIDE_BIN:
                self._show_unless_home(directory.parent / name)

    def _show_program(self, path: Path) -> None:
        """With each link on the way to it, and the libraries beside it."""
        for _ in range(_MOST_LINKS):
            if not path.is_symlink():
                break
            if not self._is_visible(path):
                self._links[path] = os.readlink(path)
            path = Path(os.path.normpath(path.parent / os.readlink(path)))
        for form in {path, path.resolve()}:
            if form.parent.name == "bin" or "node_modules" in form.parts:
                self._show_bin(form.parent)
            self.show(form)


def _is_in(path: Path, directories: Iterable[Path]) -> bool:
    text = f"{path}/"
    return any(text.startswith(f"{directory}/") for directory in directories)
