"""The programs of an earlier release, from this repository's history."""

import os
import sys
import sysconfig
import tomllib
import venv

from tests.support.checkout import ROOT
from tests.support.rig import run

LATEST = "febbb06"
KINDS = ("claude", "codex")  # the coding agents that it knows


def install_release(commit, directory):
    """Its own code on today's libraries. Returns the directory of its programs."""
    source, env = directory / "source", {"PATH": os.defpath}
    source.mkdir(parents=True)
    run(["git", "-c", "safe.directory=*", "archive", "--output", directory / "source.tar", commit], env, cwd=ROOT)
    run(["tar", "-xf", directory / "source.tar"], env, cwd=source)
    project = tomllib.loads((source / "pyproject.toml").read_text())
    venv.create(directory, symlinks=True)
    packages = [(source / path).parent for path in project["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]]
    site = directory / f"lib/python{sys.version_info.major}.{sys.version_info.minor}/site-packages"
    (site / "release.pth").write_text("".join(f"{path}\n" for path in [*packages, sysconfig.get_path("purelib")]))
    for name, target in project["project"]["scripts"].items():
        module, function = target.split(":")
        script = directory / "bin" / name
        script.write_text(f"#!{directory}/bin/python\nfrom {module} import {function}\n{function}()\n")
        script.chmod(0o755)
    return directory / "bin"
