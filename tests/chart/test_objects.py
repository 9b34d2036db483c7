"""What the chart renders."""

import ipaddress
import shutil
from pathlib import Path

import pytest
import yaml

from loopkeeper_operator.scheduling import protection

ROOT = Path(__file__).parents[2]
HOST = "DaemonSet/loopkeeper-session-host"
EVERYTHING = {
    "receiver": {"enabled": True, "ingress": {"enabled": True, "host": "hooks.example.com", "tlsSecret": "tls"}},
    "networkPolicy": {"enabled": True},
    "monitoring": {"podMonitor": {"enabled": True, "labels": {"release": "a"}}, "rules": {"enabled": True}},
}


@pytest.fixture(scope="module")
def objects(chart):
    return chart.render(EVERYTHING)


def _pod(workload):
    return workload["spec"]["template"]["spec"]


def _pods(objects):
    return {name: _pod(found) for name, found in objects.items() if found["kind"] in ("Deployment", "DaemonSet")}


def test_a_new_chart_control_image_and_config_leave_the_session_hosts_current(chart, tmp_path):
    newer = shutil.copytree(ROOT / "charts/loopkeeper", tmp_path / "chart")
    description = yaml.safe_load((newer / "Chart.yaml").read_text())
    (newer / "Chart.yaml").write_text(yaml.safe_dump(description | {"version": "9.0.0", "appVersion": "9.0.0"}))
    image = {"sessionHost": "registry.example.com/host:1"}
    before = chart.render({"image": image})
    after = chart.render({"image": image, "config": {"runner": "process"}, "logLevel": "debug"}, path=newer)
    assert after[HOST]["spec"] == before[HOST]["spec"]
    assert after[HOST]["spec"]["updateStrategy"] == {"type": "OnDelete"}
    assert _pod(after["Deployment/loopkeeper-operator"])["containers"][0]["image"].endswith("control:9.0.0")


def test_a_config_change_touches_no_workload(chart, objects):
    changed = chart.render(EVERYTHING | {"config": {"webTerminal": {"enabled": True}, "protectNodes": False}})
    different = {name for name in objects if objects[name] != changed[name]}
    assert different == {"ConfigMap/loopkeeper-config", "Job/loopkeeper-check-config"}


def test_two_releases_share_no_cluster_scoped_name_and_no_directory(chart, objects):
    other = chart.render(EVERYTHING | {"crds": {"install": False}}, namespace="2024")

    def claims(release):
        names = {name for name, found in release.items() if "namespace" not in found["metadata"]}
        return names | {volume["hostPath"]["path"] for volume in _pod(release[HOST])["volumes"] if "hostPath" in volume}

    assert len(claims(other)) == 14
    assert not claims(objects) & claims(other)
    assert other[HOST]["metadata"]["namespace"] == "2024"


def test_the_crds_are_the_committed_ones_and_outlive_the_release(objects):
    rendered = {name: found for name, found in objects.items() if found["kind"] == "CustomResourceDefinition"}
    committed = [yaml.safe_load(path.read_text()) for path in sorted((ROOT / "crds").glob("*.yaml"))]
    assert [rendered[name]["spec"] for name in sorted(rendered)] == [crd["spec"] for crd in committed]
    assert {crd["metadata"]["annotations"]["helm.sh/resource-policy"] for crd in rendered.values()} == {"keep"}


def test_every_long_running_container_is_unprivileged_and_asks_for_resources(objects):
    pods = _pods(objects)
    assert len(pods) == 4
    for pod in pods.values():
        assert pod["securityContext"]["runAsNonRoot"] and pod["automountServiceAccountToken"] is False
        for container in pod["containers"]:
            assert container["securityContext"] == {
                "allowPrivilegeEscalation": False,
                "readOnlyRootFilesystem": True,
                "capabilities": {"drop": ["ALL"]},
            }
            assert container["resources"]["requests"].keys() == {"cpu", "memory"}


def test_only_the_session_host_takes_another_seccomp_profile(chart):
    own = {"type": "Localhost", "localhostProfile": "agents.json"}
    pods = _pods(chart.render({"sessionHost": {"seccompProfile": own}}))
    assert pods.pop(HOST)["securityContext"]["seccompProfile"] == own
    assert [pod["securityContext"]["seccompProfile"] for pod in pods.values()] == [{"type": "RuntimeDefault"}] * 2


def test_the_agent_and_the_host_go_to_the_same_nodes(chart):
    nodes = {"nodeSelector": {"pool": "agents"}, "tolerations": [{"key": "pool", "operator": "Exists"}]}
    pods = _pods(chart.render({"nodes": nodes, "image": {"pullSecrets": ["registry"]}}))
    assert [name for name, pod in pods.items() if nodes.items() <= pod.items()] == [
        "DaemonSet/loopkeeper-node-agent",
        HOST,
    ]
    assert all(pod["imagePullSecrets"] == [{"name": "registry"}] for pod in pods.values())


def test_the_network_policy_keeps_harnesses_from_private_and_link_local_addresses(objects):
    policy = objects["NetworkPolicy/loopkeeper-session-host"]["spec"]
    assert policy["podSelector"] == objects[HOST]["spec"]["selector"]
    blocks = [peer["ipBlock"] for rule in policy["egress"] for peer in rule["to"] if "ipBlock" in peer]

    def allowed(address):
        def within(network):
            return ipaddress.ip_address(address) in ipaddress.ip_network(network)

        return any(within(block["cidr"]) and not any(map(within, block["except"])) for block in blocks)

    assert all(map(allowed, ["203.0.113.7", "2001:db8::1"]))
    assert not any(map(allowed, ["10.96.0.1", "172.20.0.1", "192.168.1.1", "100.64.0.1", "169.254.0.1", "fd00::1"]))
    assert [port["port"] for port in policy["egress"][0]["ports"]] == [53, 53]


def test_the_ingress_exposes_only_the_webhook(objects):
    ingress, service = objects["Ingress/loopkeeper-receiver"]["spec"], objects["Service/loopkeeper-receiver"]["spec"]
    (paths,) = (rule["http"]["paths"] for rule in ingress["rules"])
    assert [(path["path"], path["pathType"]) for path in paths] == [("/webhook", "Exact"), ("/webhook/gitea", "Exact")]
    assert {port["name"] for port in service["ports"]} == {path["backend"]["service"]["port"]["name"] for path in paths}
    assert ingress["tls"] == [{"hosts": ["hooks.example.com"], "secretName": "tls"}]


def test_the_pod_monitor_scrapes_every_container(objects):
    scraped = {endpoint["port"] for endpoint in objects["PodMonitor/loopkeeper-metrics"]["spec"]["podMetricsEndpoints"]}
    for pod in _pods(objects).values():
        for container in pod["containers"]:
            (address,) = (v["value"] for v in container["env"] if v["name"] == "LOOPKEEPER_METRICS_ADDRESS")
            (port,) = (port["containerPort"] for port in container["ports"] if port["name"] in scraped)
            assert address.endswith(f":{port}")


def test_the_admission_policy_allows_the_annotations_that_the_operator_writes(objects):
    policy = objects["ValidatingAdmissionPolicy/loopkeeper-agents-operator-nodes"]["spec"]
    allowed = yaml.safe_load(policy["variables"][0]["expression"])
    assert set(allowed) == set(protection.changes({}, "agents", needed=True))
