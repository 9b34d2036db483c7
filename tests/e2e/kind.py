"""The provider for a machine with a Docker engine: kind, with two workers."""

import contextlib
import json
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from tests.e2e import images
from tests.support.rig import run

_DROP_ALL = [("raw", "PREROUTING", "-i"), ("mangle", "POSTROUTING", "-o")]


def docker_answers():
    return bool(shutil.which("docker")) and subprocess.run(["docker", "info"], capture_output=True).returncode == 0


def _run(*argv, input=None):
    return run(argv, os.environ, input, timeout=900).stdout


class KindCluster:
    def __init__(self, earlier):
        self._earlier = earlier

    def __enter__(self):
        assert shutil.which("kind"), "a Docker engine answers, but kind is not installed; put it on the PATH"
        names = images.build_with_docker(self._earlier)
        with contextlib.ExitStack() as stack:
            directory = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="loopkeeper-e2e-")))
            name = directory.name.replace("_", "0")
            self.nodes = (f"{name}-worker", f"{name}-worker2")
            self.kubeconfig = directory / "admin.conf"
            self.shared_path = Path("/mnt/shared")
            (directory / "shared").mkdir()
            worker = {
                "role": "worker",
                "extraMounts": [{"hostPath": str(directory / "shared"), "containerPath": str(self.shared_path)}],
            }
            config = {
                "kind": "Cluster",
                "apiVersion": "kind.x-k8s.io/v1alpha4",
                "kubeadmConfigPatches": ["kind: KubeletConfiguration\nsyncFrequency: 3s\n"],
                "nodes": [{"role": "control-plane"}, worker, worker],
            }
            stack.callback(self._give_back, directory / "shared")
            stack.callback(_run, "kind", "delete", "cluster", "--name", name, "--kubeconfig", self.kubeconfig)
            options = ["--name", name, "--kubeconfig", self.kubeconfig, "--config", "-"]
            _run("kind", "create", "cluster", *options, input=json.dumps(config))
            _run("kind", "load", "docker-image", "--name", name, "--nodes", ",".join(self.nodes), *names)
            (node,) = json.loads(_run("docker", "inspect", self.nodes[0]))
            self.host_address = node["NetworkSettings"]["Networks"]["kind"]["Gateway"]
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    def power_off(self, node):
        _run("docker", "kill", node)

    def power_on(self, node):
        _run("docker", "start", node)

    def cut_link(self, node):
        self._firewall(node, "--insert")

    def restore_link(self, node):
        self._firewall(node, "--delete")

    def restart_kubelet(self, node):
        _run("docker", "exec", node, "systemctl", "restart", "kubelet")

    def kill_container(self, node, id):
        _run("docker", "exec", node, "ctr", "--namespace", "k8s.io", "tasks", "kill", "--signal", "KILL", id)

    def _firewall(self, node, action):
        for table, chain, direction in _DROP_ALL:
            _run("docker", "exec", node, "iptables", "-t", table, action, chain, direction, "eth0", "-j", "DROP")

    def _give_back(self, shared):
        """The pods' files belong to another user, so only a container can hand them over for removal."""
        owner = f"{os.getuid()}:{os.getgid()}"
        options = ["--rm", "--user", "0", "--volume", f"{shared}:/shared"]
        _run("docker", "run", *options, images.CONTROL, "chown", "-R", owner, "/shared")
