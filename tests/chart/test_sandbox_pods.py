"""The operator's sandbox pods, under the chart's Role and admission policies. tests/e2e runs them on real kubelets."""

import copy
import json

import pytest

from tests.support.bare_cluster import BareCluster
from tests.support.rig import merged
from tests.support.waiting import until

WAITING = {"reason": "WaitingForPod", "message": "its pod is starting"}


@pytest.fixture(scope="module")
def installed(shared_rig, tmp_path_factory):
    with BareCluster(shared_rig, tmp_path_factory.mktemp("pods")) as cluster:
        yield cluster


@pytest.fixture
def cluster(installed):
    yield installed
    installed.clear()


def test_the_scheduler_chooses_the_node_and_a_session_then_has_a_pod_only_there_and_while_it_asks(cluster, repo):
    session = cluster.start(f"big/{repo[5:]}#1")
    assert session.wait_node() == "large"
    first = session.wait_pod()
    (container,) = first["spec"]["containers"]
    assert (container["image"], container["resources"]["requests"]["cpu"]) == ("toolchain:1", "20")
    session.report(pane="Live")
    session.wait_note("Running")
    assert session.pod["metadata"]["uid"] == first["metadata"]["uid"]

    session.report(wants_pod=False, pane="Dead", suspended=True)
    until(lambda: not session.pod, "the pod of a suspended session to go")
    cluster.api.patch("nodes", "large", {"spec": {"unschedulable": True}})
    session.report(suspended=None, waiting=WAITING)
    assert session.wait_pod(other_than=first)["spec"]["nodeName"] == "large"
    cluster.api.patch("nodes", "large", {"spec": {"unschedulable": None}})


def test_a_pod_that_fits_no_node_waits_for_an_autoscaler_and_holds_nobody_up(cluster, repo):
    huge = cluster.start(f"huge/{repo[5:]}#1")
    status = huge.wait_note("Insufficient cpu")
    assert (status["stage"], status["stageReason"]) == ("Queued", "Unschedulable")
    assert status["note"].endswith("add a node, or lower sandbox.resources.requests")
    assert cluster.start(f"{repo}#2").wait_node()
    cluster.add_node("new", "1000")
    assert huge.wait_node() == "new"
    cluster.remove_node("new")
    until(lambda: "nodeName" not in (huge.pod or {"spec": {"nodeName": ""}})["spec"], "a pod for another node")


def test_pods_keep_to_max_sessions_per_node(cluster, repo):
    sessions = [cluster.start(f"{repo}#{number}") for number in range(1, 6)]
    until(lambda: cluster.pods() and sum("nodeName" in each.status for each in sessions) == 4, cluster.pods)
    (last,) = (each for each in sessions if "nodeName" not in each.status)
    last.wait_note("maxSessionsPerNode (2)")
    until(lambda: len(cluster.pods()) == 4, lambda: [*cluster.pods(), *(each.status for each in sessions)])
    placed = {each.pod_name: each.status["nodeName"] for each in sessions if each is not last}
    assert {name: pod["spec"]["nodeName"] for name, pod in cluster.pods().items()} == placed
    assert sorted(placed.values()) == ["large", "large", "small", "small"]


def test_a_refused_pod_a_missing_image_an_eviction_and_a_lack_of_memory_show_in_the_note(cluster, repo):
    refused = cluster.start(f"boxed/{repo[5:]}#1").wait_note('RuntimeClass "absent" not found')
    assert refused["stage"] == "NeedsYou"

    session = cluster.start(f"big/{repo[5:]}#2")
    session.report(waiting=WAITING)
    session.report_container("Pending", waiting={"reason": "ImagePullBackOff"})
    assert session.wait_note("cannot get the image toolchain:1; check sandbox.image")["stage"] == "NeedsYou"

    session.report(pane="Live")
    first = session.pod
    eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": session.pod_name}}
    cluster.api.request("POST", cluster.path("pods", session.pod_name, "eviction"), eviction)
    assert session.wait_note("its pod was evicted")["stage"] == "Working"
    second = session.wait_pod(other_than=first)

    session.report_container("Failed", terminated={"reason": "OOMKilled", "exitCode": 137})
    session.wait_note("its pod ran out of memory")
    assert session.wait_pod(other_than=second)["spec"]["nodeName"] == "large"
    until(lambda: any("out of memory" in event["message"] for event in cluster.list("events")), "the event")


def _changed(pod, path, value):
    pod = inner = copy.deepcopy(pod)
    *parents, last = (int(step) if step.isdigit() else step for step in path.split("."))
    for step in parents:
        inner = inner[step]
    inner[last] = inner[last] + value if isinstance(value, list) and last in inner else merged(inner.get(last), value)
    return pod


_MAIN, _INIT = "spec.containers.0", "spec.initContainers.0"
_OTHER_PODS = [
    ("metadata.name", "other", "only sandbox pods"),
    ("metadata.labels", {"app.kubernetes.io/component": "receiver"}, "only sandbox pods"),
    ("spec.hostNetwork", True, "shares nothing with its node"),
    ("spec.hostPID", True, "shares nothing with its node"),
    ("spec.serviceAccountName", "loopkeeper-operator", "the chart's account"),
    ("spec.securityContext", {"runAsUser": 0, "runAsNonRoot": False}, "security context"),
    ("spec.volumes", [{"name": "more", "secret": {"secretName": "loopkeeper-harness"}}], "only the chart's volumes"),
    ("spec.volumes.0.hostPath.path", "/var/lib", "only the chart's volumes"),
    ("spec.containers", [{"name": "more", "image": "more"}], "one container"),
    (f"{_MAIN}.envFrom", [{"secretRef": {"name": "loopkeeper-harness"}}], "one container"),
    (f"{_MAIN}.env", [{"name": "A", "valueFrom": {"secretKeyRef": {"name": "a", "key": "a"}}}], "no Secret"),
    (f"{_MAIN}.securityContext.capabilities", {"add": ["NET_ADMIN"]}, "no privilege"),
    (f"{_MAIN}.volumeMounts", [{"name": "run", "mountPath": "/more"}], "denied request"),
    (f"{_MAIN}.volumeMounts", [{"name": "data", "mountPath": "/more", "subPath": "sessions/b/home"}], "its own"),
    (f"{_INIT}.command", ["more"], "init container is the chart's"),
    (f"{_INIT}.image", "other", "init container is the chart's"),
]


def test_the_operator_may_make_and_delete_sandbox_pods_and_no_other(cluster, repo):
    session = cluster.start(f"{repo}#1")
    made = session.wait_pod()
    cluster.clear()
    pod = {"apiVersion": "v1", "kind": "Pod"}
    pod["metadata"] = {key: made["metadata"][key] for key in ("name", "labels")}
    pod["spec"] = {key: value for key, value in made["spec"].items() if key not in ("nodeName", "serviceAccount")}

    def refusal(body):
        given = json.dumps(body)
        return cluster.as_operator.kubectl(
            "create", "--raw", f"{cluster.path('pods')}?dryRun=All", "-f", "-", input=given, check=False
        ).stderr

    until(lambda: refusal(_changed(pod, "metadata.name", "other")), "the API server to load the policy")
    assert refusal(pod) == ""
    for path, value, reason in _OTHER_PODS:
        assert reason in refusal(_changed(pod, path, value)), path

    other = _changed(pod, "metadata", {"name": "other", "labels": {"app.kubernetes.io/component": "other"}})
    cluster.api.request("POST", cluster.path("pods"), other)
    assert "only sandbox pods" in cluster.as_operator.kubectl("delete", "pod", "other", check=False).stderr
    cluster.api.request("DELETE", cluster.path("pods", "other"))
    for account in ("node-agent", "session-host", "sandbox"):
        user = f"--as=system:serviceaccount:{cluster.release.namespace}:loopkeeper-{account}"
        assert cluster.release.kubectl("auth", "can-i", "create", "pods", user, check=False).stdout.strip() == "no"
