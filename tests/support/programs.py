"""The real programs that the tests run, installed on first use. As a script, it installs them all."""

import os
import subprocess
from functools import cache

from loopkeeper_cli.local import downloads

NODE = "nodejs=24"
GH = "gh=2.102.0"
GITEA = "gitea=1.25.5"

# What `make test` needs, so that no test spends its time limit on a download.
CONDA = [
    (NODE,),
    (GH,),
    (GITEA,),
    downloads.GIT_LFS,
    downloads.BUBBLEWRAP,
    ("kubernetes-helm=4.2.0",),
    ("prometheus=2.34.0",),
    ("actionlint=1.7.12",),
    ("strace",),
]
NPM = [
    ("@anthropic-ai/claude-code@2.1.358",),
    ("@openai/codex@0.177.3",),
    ("opencode-ai@1.19.5",),
    ("@octokit/graphql-schema@15.26.1",),
    ("@octokit/openapi@24.0.0",),
    ("@octokit/webhooks-examples@7.6.1",),
]


@cache
def conda_bin(*specs):
    """The bin directory of an environment with these conda-forge packages."""
    return downloads.conda_bin(specs)


def embedded_bin():
    """etcd, kube-apiserver, kubectl, tmux and ttyd, as embedded mode pins them."""
    return conda_bin(*downloads.PACKAGES)


def node_bin():
    return conda_bin(NODE)


@cache
def npm_dir(*packages):
    """A node_modules directory with these packages, each as NAME@VERSION."""
    with downloads.cached("npm", packages) as (directory, missing):
        if missing:
            subprocess.run(
                ["npm", "install", "--prefix", directory, "--no-audit", "--no-fund", "--no-package-lock", *packages],
                env=os.environ | {"PATH": f"{node_bin()}{os.pathsep}{os.environ['PATH']}"},
                check=True,
            )
    return directory / "node_modules"


if __name__ == "__main__":
    embedded_bin()
    for specs in CONDA:
        conda_bin(*specs)
    for packages in NPM:
        npm_dir(*packages)
