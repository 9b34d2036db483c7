"""The provider for a machine without a Docker engine: two nodes in Linux namespaces. See namespace-cluster.sh."""

import contextlib
import ctypes
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from tests.e2e import images
from tests.support.programs import conda_bin, embedded_bin

_NEEDED = ["buildah", "mmdebstrap", "gcc", "containerd", "runc", "ip", "iptables", "tini", "/usr/lib/cni/bridge"]
_CLONE_NEWNET = 0x40000000


class NamespaceCluster:
    """Inside the block, this thread and all that it starts are on the cluster's network and on no other."""

    nodes = ("node1", "node2")
    host_address = "10.250.0.1"

    def __init__(self, earlier):
        self._earlier = earlier

    def __enter__(self):
        assert os.geteuid() == 0, "no Docker engine answers, and the cluster without one needs root"
        missing = [name for name in _NEEDED if not shutil.which(name)]
        assert not missing, f"not installed: {', '.join(missing)}; install the Debian packages in .ci/packages"
        programs = [embedded_bin(), conda_bin("kubernetes-node=1.34.3")]
        with contextlib.ExitStack() as stack:
            directory = Path(tempfile.mkdtemp(prefix="loopkeeper-e2e-"))
            stack.callback(shutil.rmtree, directory, ignore_errors=True)
            self.kubeconfig = directory / "admin.conf"
            self.shared_path = directory / "shared"
            self.shared_path.mkdir()
            images.build_archive(directory / "images.tar", self._earlier)
            self._script = subprocess.Popen(
                [Path(__file__).with_name("namespace-cluster.sh"), "serve", directory],
                env={"PATH": os.pathsep.join([*map(str, programs), os.environ["PATH"]]), "HOME": directory},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                text=True,
                start_new_session=True,
            )
            stack.enter_context(self._script)
            self._await_answer()
            (holder,) = Path(f"/proc/{self._script.pid}/task/{self._script.pid}/children").read_text().split()
            stack.callback(_enter_network, stack.enter_context(open("/proc/thread-self/ns/net")))
            _enter_network(stack.enter_context(open(f"/proc/{holder}/ns/net")))
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    def power_off(self, node):
        self._command("power_off", node)

    def power_on(self, node):
        self._command("power_on", node)

    def cut_link(self, node):
        self._command("cut_link", node)

    def restore_link(self, node):
        self._command("restore_link", node)

    def restart_kubelet(self, node):
        self._command("restart_kubelet", node)

    def kill_container(self, node, id):
        self._command("kill_container", node, id)

    def _command(self, *words):
        print(*words, file=self._script.stdin, flush=True)
        self._await_answer()

    def _await_answer(self):
        assert self._script.stdout.readline() == "ok\n", "namespace-cluster.sh failed; see its error output"


def _enter_network(namespace):
    if ctypes.CDLL(None, use_errno=True).setns(namespace.fileno(), _CLONE_NEWNET):
        raise OSError(ctypes.get_errno(), "setns failed")
