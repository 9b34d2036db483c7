"""What particular clusters need. None of them is at hand, so each test has only the trait that matters."""

import json
import subprocess
import sys
from types import SimpleNamespace

import pytest
import rattler

from loopkeeper_cli.failure import Failure
from loopkeeper_cli.local import downloads
from loopkeeper_cli.plugin import doctor, node_checks
from loopkeeper_operator.leadership import LEASE

HOST, AGENT = "DaemonSet/loopkeeper-session-host", "DaemonSet/loopkeeper-node-agent"
OPERATOR = "Deployment/loopkeeper-operator"


def _security(objects, name):
    return objects[name]["spec"]["template"]["spec"]["securityContext"]


def test_selinux_options_go_to_the_pods_that_use_a_host_path(chart):
    objects = chart.render({"nodes": {"seLinuxOptions": {"type": "spc_t"}}})
    found = [_security(objects, name).get("seLinuxOptions") for name in (HOST, AGENT, OPERATOR)]
    assert found == [{"type": "spc_t"}, {"type": "spc_t"}, None]
    assert "RoleBinding/loopkeeper-nodes" not in objects


def test_on_openshift_only_the_pods_that_share_directories_have_a_fixed_user(chart):
    objects = chart.render({}, "--api-versions", "security.openshift.io/v1")
    for name in (OPERATOR, "Job/loopkeeper-check-config"):
        assert _security(objects, name).keys() == {"runAsNonRoot", "seccompProfile"}
    allowed = {subject["name"] for subject in objects["RoleBinding/loopkeeper-nodes"]["subjects"]}
    for name in (HOST, AGENT):
        assert [_security(objects, name)[key] for key in ("runAsUser", "seLinuxOptions")] == [1000, {"type": "spc_t"}]
        assert objects[name]["spec"]["template"]["spec"]["serviceAccountName"] in allowed


def test_the_session_host_takes_a_workload_identity_and_a_rolling_update(chart):
    role, label = {"eks.amazonaws.com/role-arn": "arn:aws:iam::1:role/a"}, {"azure.workload.identity/use": "true"}
    values = {"serviceAccountAnnotations": role, "podLabels": label, "updateStrategy": "RollingUpdate"}
    objects = chart.render({"sessionHost": values})
    annotated = [name for name, found in objects.items() if found["metadata"].get("annotations") == role]
    assert annotated == ["ServiceAccount/loopkeeper-session-host"]
    assert objects[HOST]["spec"]["template"]["metadata"]["labels"].items() >= label.items()
    assert objects[HOST]["spec"]["updateStrategy"] == {"type": "RollingUpdate"}


_PROBE_ITSELF = """
import asyncio, aiohttp
from loopkeeper_api.runtime.health import serve_health
from loopkeeper_api.runtime.program import run_program

async def main():
    serving = asyncio.create_task(serve_health(lambda: True))
    while len(open("/proc/net/tcp").readlines() + open("/proc/net/tcp6").readlines()) < 4:
        await asyncio.sleep(0.01)
    async with aiohttp.ClientSession() as http:
        for host in ("[::1]", "127.0.0.1"):
            for path in ("8081/healthz", "9090/metrics"):
                print((await http.get(f"http://{host}:{path}")).status)

run_program(main)
"""


def test_probes_and_metrics_answer_on_both_address_families():
    env = {"LOOPKEEPER_HEALTH_ADDRESS": "0.0.0.0:8081", "LOOPKEEPER_METRICS_ADDRESS": "0.0.0.0:9090"}
    own_network = ["unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "-"]
    path = {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin"}
    done = subprocess.run([*own_network, sys.executable, "-c", _PROBE_ITSELF], env=env | path, capture_output=True)
    assert done.stdout.split() == [b"200"] * 4, done.stderr.decode()


@pytest.mark.parametrize("noexec", [True, False])
def test_doctor_names_the_value_for_a_noexec_data_directory(noexec):
    facts = {"version": "1", "tmux": "3", "tmuxServer": "3", "ttyd": "1", "programs": {}, "noexec": noexec}
    lease = SimpleNamespace(ready=True, active={})
    node = SimpleNamespace(name="a", local=None, silent=False, lease=lease, ask=lambda *_: json.dumps(facts))
    fixes = [finding.fix for finding in node_checks.examine(node, None) if finding.fix]
    assert ["storage.hostPath" in fix for fix in fixes] == [True] * noexec


@pytest.mark.parametrize("updated", [{}, {"updatedNumberScheduled": 2}])
def test_doctor_says_what_helm_waits_for(updated):
    status = {"desiredNumberScheduled": 2, "currentNumberScheduled": 2, **updated}
    kubectl = SimpleNamespace(namespace="agents", raw=lambda _: {"items": [{"status": status}]})
    assert ["--wait=legacy" in finding.fix for finding in doctor.session_hosts(kubectl)] == [True] * (not updated)


def test_embedded_mode_names_the_programs_that_its_platform_lacks(tmp_path, monkeypatch):
    for platform in ("noarch", str(rattler.Subdir.current())):
        package = {"name": "tmux", "version": "3.6a", "build": "0", "build_number": 0, "subdir": platform}
        (tmp_path / platform).mkdir()
        index = {"info": {"subdir": platform}, "packages": {"tmux-3.6a-0.tar.bz2": package}}
        (tmp_path / platform / "repodata.json").write_text(json.dumps(index))
    monkeypatch.setattr(downloads, "_CHANNEL", tmp_path.as_uri())
    monkeypatch.setenv("LOOPKEEPER_CACHE_DIR", str(tmp_path / "cache"))
    with pytest.raises(Failure, match=r"has no etcd=3, ttyd=1 for this machine \(linux-.*LOOPKEEPER_PROGRAMS_DIR"):
        downloads.conda_bin(["etcd=3", "tmux=3.6a", "ttyd=1"])


def test_a_standby_operator_gets_its_name_and_may_write_only_the_operators_lease(chart):
    objects = chart.render({"operator": {"standby": {"enabled": True, "leaseSeconds": 15}}})
    [container] = objects[OPERATOR]["spec"]["template"]["spec"]["containers"]
    variables = {variable["name"]: variable.get("value") for variable in container["env"]}
    assert objects[OPERATOR]["spec"]["replicas"] == 2
    assert variables["LOOPKEEPER_LEASE_SECONDS"] == "15" and "LOOPKEEPER_POD_NAME" in variables
    rules = [rule for rule in objects["Role/loopkeeper-operator"]["rules"] if rule["resources"] == ["leases"]]
    assert [rule["resourceNames"] for rule in rules if "patch" in rule["verbs"]] == [[LEASE]]
