"""The chart on an embedded cluster's API server, with the real operator under its own account and a real scheduler.

The test plays the kubelets and the node agents.
"""

import contextlib
import json
import subprocess
import uuid
from datetime import UTC, datetime

from loopkeeper_api import labels, names, workitem
from tests.e2e.release import Release
from tests.support.programs import conda_bin, embedded_bin
from tests.support.rig import SCRIPTS, ApiError
from tests.support.waiting import until

_GROUPS = {"workitemsessions": "apis/loopkeeper.dev/v1alpha1", "leases": "apis/coordination.k8s.io/v1"}
_MERGE = "application/strategic-merge-patch+json"


class BareCluster:
    nodes = ("small", "large")

    def __init__(self, rig, directory):
        self.api, self._directory = rig.api, directory
        env = rig.env | {"PATH": f"{conda_bin('kubernetes-helm=4.2.0')}:{rig.env['PATH']}"}
        config = {
            "isolation": "sandbox",
            "nodeSilentAfter": "1h",
            "maxSessionsPerNode": 2,
            "profiles": {
                "big": {
                    "repositories": ["big/*"],
                    "sandbox": {"image": "toolchain:1", "resources": {"requests": {"cpu": 20}}},
                },
                "huge": {"repositories": ["huge/*"], "sandbox": {"resources": {"requests": {"cpu": 1000}}}},
                "boxed": {"repositories": ["boxed/*"], "sandbox": {"runtimeClassName": "absent"}},
            },
        }
        values = {"crds": {"install": False}, "checkConfig": {"enabled": False}, "config": config}
        self.release = Release(env, f"pods-{uuid.uuid4().hex[:8]}", values)

    def __enter__(self):
        with contextlib.ExitStack() as self._stack:
            scheduler = [embedded_bin() / "kube-scheduler", "--leader-elect=false", "--secure-port=0"]
            self._start([*scheduler, "--kubeconfig", self.release.env["KUBECONFIG"]], {})
            self.release.create_namespace()
            self.release.upgrade()
            for node, cores in zip(self.nodes, ("8", "32"), strict=True):
                self.add_node(node, cores)
            self.as_operator = self.release.acting_as("loopkeeper-operator", self._directory)
            deployment = self.release.get("deployment", "loopkeeper-operator")
            variables = deployment["spec"]["template"]["spec"]["containers"][0]["env"]
            env = {each["name"]: each["value"] for each in variables if not each["name"].endswith("_ADDRESS")}
            self._start([SCRIPTS / "loopkeeper-operator"], self.as_operator.env | env)
            self._stack = self._stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    def _start(self, argv, env):
        log = self._stack.enter_context((self._directory / f"{argv[0].name}.log").open("a"))
        process = self._stack.enter_context(subprocess.Popen(argv, env=env, stdout=log, stderr=log))
        self._stack.callback(process.kill)

    def path(self, plural, *more):
        return "/".join(["", _GROUPS.get(plural, "api/v1"), "namespaces", self.release.namespace, plural, *more])

    def list(self, plural):
        return self.api.request("GET", self.path(plural))["items"]

    def merge(self, plural, name, body, *subresource):
        self.api.request("PATCH", self.path(plural, name, *subresource), body, "application/merge-patch+json")

    def add_node(self, name, cores):
        status = {"allocatable": {"cpu": cores, "memory": "64Gi", "pods": "100"}}
        self.api.create("nodes", {"metadata": {"name": name}, "status": status})
        self._stack.callback(self.remove_node, name)
        metadata = {
            "name": f"loopkeeper-{name}",
            "labels": {labels.COMPONENT: "node-agent"},
            "annotations": {labels.NODE: name, labels.READY: "true"},
        }
        spec = {"holderIdentity": "pod", "renewTime": datetime.now(UTC).isoformat(timespec="microseconds")}
        self.api.request("POST", self.path("leases"), {"metadata": metadata, "spec": spec})

    def remove_node(self, name):
        if self.api.get("nodes", name):
            self.api.delete("nodes", name)

    def start(self, ref, **spec):
        session = PlayedSession(self, ref)
        body = {"metadata": {"name": session.name}, "spec": {"workItem": ref, "harness": "shell", **spec}}
        kind = {"apiVersion": labels.API_VERSION, "kind": "WorkItemSession"}
        self.api.request("POST", self.path("workitemsessions"), kind | body)
        return session

    def clear(self):
        """The operator must delete every pod."""
        self.api.request("DELETE", self.path("workitemsessions"))
        for lease in self.list("leases"):
            self.merge("leases", lease["metadata"]["name"], {"metadata": {"annotations": {labels.PODS: None}}})
        until(lambda: not self.pods(), self.pods)

    def pods(self):
        """By name. As a kubelet would, it lets go of those that are being deleted."""
        found = {}
        for pod in self.list("pods"):
            meta = pod["metadata"]
            if "deletionTimestamp" in meta:
                with contextlib.suppress(ApiError):
                    options = {"gracePeriodSeconds": 0, "preconditions": {"uid": meta["uid"]}}
                    self.api.request("DELETE", self.path("pods", meta["name"]), options)
            else:
                found[meta["name"]] = pod
        return found


class PlayedSession:
    def __init__(self, cluster, ref):
        item = workitem.parse(ref)
        self.cluster, self.name, self.directory = cluster, names.resource_name(item), names.directory_name(item)
        self.pod_name = f"sandbox-{self.directory}"

    @property
    def status(self):
        return self.cluster.api.request("GET", self.cluster.path("workitemsessions", self.name))["status"]

    @property
    def pod(self):
        return self.cluster.pods().get(self.pod_name)

    def wait_node(self):
        return until(lambda: self.status.get("nodeName"), lambda: f"a node: {self.status}")

    def wait_note(self, words):
        """The status."""
        return until(lambda: words in (found := self.status).get("note", "") and found, lambda: json.dumps(self.status))

    def wait_pod(self, other_than=None):
        """Once it has a node."""

        def bound():
            pod = self.pod
            is_new = pod and pod["metadata"]["uid"] != (other_than and other_than["metadata"]["uid"])
            return is_new and pod["spec"].get("nodeName") and pod

        return until(bound, lambda: f"a pod with a node: {self.pod}\n{self.status}")

    def report(self, *, wants_pod=True, **observed):
        """As its node's agent."""
        node = self.wait_node()
        (lease,) = (each for each in self.cluster.list("leases") if each["metadata"]["name"] == f"loopkeeper-{node}")
        others = set(lease["metadata"]["annotations"].get(labels.PODS, "").split()) - {self.directory}
        wanted = " ".join([*others, *[self.directory] * wants_pod])
        self.cluster.merge("leases", f"loopkeeper-{node}", {"metadata": {"annotations": {labels.PODS: wanted}}})
        seen = {"nodeName": node, "claim": self.status["claim"], "generation": 1, "waiting": None} | observed
        self.cluster.merge("workitemsessions", self.name, {"status": {"observed": seen}}, "status")

    def report_container(self, phase, **state):
        """As its node's kubelet."""
        container = self.pod["spec"]["containers"][0]
        found = {"name": container["name"], "image": container["image"], "imageID": "", "state": state}
        status = {"phase": phase, "containerStatuses": [found | {"ready": False, "restartCount": 0}]}
        self.cluster.api.request(
            "PATCH", self.cluster.path("pods", self.pod_name, "status"), {"status": status}, _MERGE
        )
