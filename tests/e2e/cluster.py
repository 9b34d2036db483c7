"""Starting the test cluster, with whichever provider this machine has."""

import contextlib
import os

from tests.e2e.kind import KindCluster, docker_answers
from tests.e2e.namespaces import NamespaceCluster
from tests.e2e.release import until
from tests.support import github_openapi
from tests.support.programs import GITEA, conda_bin, embedded_bin
from tests.support.rig import clean_env, run


@contextlib.contextmanager
def running_cluster(home, earlier=None):
    """With `earlier`, the source of a release, its nodes have that one's images too."""
    # Downloads come first: the namespace cluster's network has no way out.
    programs = [conda_bin("kubernetes-helm=4.2.0"), embedded_bin()]
    github_openapi.description()
    conda_bin(GITEA)
    with (KindCluster if docker_answers() else NamespaceCluster)(earlier) as cluster:
        env = cluster.env = clean_env(home) | {"KUBECONFIG": str(cluster.kubeconfig)}
        env["PATH"] = os.pathsep.join([*map(str, programs), env["PATH"]])
        wait = ["kubectl", "wait", "--for", "condition=Ready", *(f"node/{node}" for node in cluster.nodes)]
        until(lambda: run(wait, env, check=False).returncode == 0, "the nodes to be ready", 600)
        yield cluster
