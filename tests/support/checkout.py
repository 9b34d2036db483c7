"""The project as a new user gets it."""

import os
import shutil
from pathlib import Path

from tests.support.rig import run

ROOT = Path(__file__).resolve().parents[2]


def fresh_clone(directory):
    """A git repository with one commit: the files as they are now, committed or not, without what git ignores."""
    ignored = [line.strip("/") for line in (ROOT / ".gitignore").read_text().split()]
    shutil.copytree(ROOT, directory, ignore=shutil.ignore_patterns(".git", *ignored))
    env = {"PATH": os.defpath, "HOME": str(directory)}
    author = ("-c", "user.name=Test", "-c", "user.email=test@example.com")
    for step in (["init"], ["add", "--all"], [*author, "commit", "--message", "Add everything"]):
        run(["git", *step], env, cwd=directory)
    return directory


def installer_env():
    """What pip and uv need to reach the developer's package index, and their caches."""
    names = ("PIP_", "UV_", "SSL_CERT_", "REQUESTS_CA_", "XDG_", "HOME", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY")
    return {name: value for name, value in os.environ.items() if name.upper().startswith(names)}
