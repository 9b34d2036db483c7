"""One Helm release, used as an admin and a user would use it."""

import contextlib
import json
import re
import subprocess
import time

from loopkeeper_api import names, workitem
from tests.e2e import images
from tests.support import waiting
from tests.support.fake_model import Run
from tests.support.rig import merged, run

CHART = images.ROOT / "charts/loopkeeper"


def until(condition, what, timeout=waiting.PATIENCE):
    """Each look starts a kubectl, which on a small machine would starve the cluster that it looks at."""
    return waiting.until(lambda: condition() or time.sleep(0.4), what, timeout)


def condition(resource, type):
    return next((c for c in resource["status"].get("conditions", []) if c["type"] == type), {})


def announcements(github, repo, number):
    return [comment for comment in github.comments(repo, number) if "<!-- loopkeeper:announcement " in comment["body"]]


class Release:
    def __init__(self, env, namespace, values):
        self.env, self.namespace = env, namespace
        self.values = merged({"image": {"registry": images.REGISTRY, "tag": images.TAG, "pullPolicy": "Never"}}, values)

    def helm(self, *args, input=None, check=True):
        return run(["helm", "-n", self.namespace, *args], self.env, input, check)

    def upgrade(self, values=None, check=True, chart=CHART):
        """Install or upgrade, with `values` over this release's own."""
        given = json.dumps(merged(self.values, values or {}))
        return self.helm("upgrade", "--install", "loopkeeper", chart, "--values", "-", input=given, check=check)

    def configure(self, config):
        self.upgrade({"config": config, "checkConfig": {"enabled": False}})

    def wait_ready(self, but=None):
        """`but` is a component to leave out."""

        def settled():
            pods = self.pods()
            for workload in self.list("deployments,daemonsets"):
                status, spec = workload["status"], workload["spec"]
                if status.get("observedGeneration") != workload["metadata"]["generation"]:
                    return False
                component = spec["selector"]["matchLabels"]["app.kubernetes.io/component"]
                own = [pod for pod in pods if pod["metadata"]["labels"]["app.kubernetes.io/component"] == component]
                image = spec["template"]["spec"]["containers"][0]["image"]
                ready = len(own) == spec.get("replicas", 2) and all(_is_ready(pod, image) for pod in own)
                if not ready and component != but:
                    return False
            return True

        until(settled, lambda: f"all pods to be ready:\n{self.kubectl('get', 'pods', '-o', 'wide').stdout}", 240)

    def kubectl(self, *args, input=None, check=True):
        return run(["kubectl", "-n", self.namespace, *args], self.env, input, check)

    def loop(self, *args, check=True):
        return run(["kubectl", "loop", args[0], "-n", self.namespace, *args[1:]], self.env, check=check)

    def get(self, kind, name):
        return json.loads(self.kubectl("get", kind, name, "-o", "json").stdout)

    def list(self, kinds, *options):
        return json.loads(self.kubectl("get", kinds, *options, "-o", "json").stdout)["items"]

    def apply(self, resource):
        self.kubectl("apply", "-f", "-", input=json.dumps(resource))

    def create_namespace(self):
        labels = {"pod-security.kubernetes.io/enforce": "privileged"}
        self.apply({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": self.namespace, "labels": labels}})

    def set_secret(self, name, **keys):
        self.apply({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": keys})

    def pods(self, component=None, node=None):
        options = ["-l", f"app.kubernetes.io/component={component}"] if component else []
        return self.list("pods", *options, *(["--field-selector", f"spec.nodeName={node}"] if node else []))

    def pod(self, component, node=None):
        """The name of the one that runs."""

        def running():
            return [pod["metadata"]["name"] for pod in self.pods(component, node) if _is_running(pod)]

        return until(running, f"a running {component} pod on {node}")[0]

    def exec(self, pod, *argv, container=None, input=None, check=True):
        options = [*(["-c", container] if container else []), *(["-i"] if input else [])]
        return self.kubectl("exec", pod, *options, "--", *argv, input=input, check=check)

    def on_host(self, node, script, check=True):
        """The output of a shell script that runs beside the harnesses."""
        pod = self.pod("session-host", node)
        return self.exec(pod, "sh", "-c", f"export TMUX_TMPDIR=/run/loopkeeper; {script}", check=check).stdout

    @contextlib.contextmanager
    def forwarded(self, target, port):
        """The address of a pod's or a Service's port."""
        argv = ["kubectl", "-n", self.namespace, "port-forward", target, f":{port}"]
        with subprocess.Popen(argv, env=self.env, stdout=subprocess.PIPE, text=True) as process:
            try:
                yield "http://" + re.search(r"127\.0\.0\.1:\d+", process.stdout.readline())[0]
            finally:
                process.kill()

    def start(self, ref, **spec):
        session = Session(self, ref)
        resource = {"metadata": {"name": session.name}, "spec": {"workItem": ref, "harness": "shell", **spec}}
        self.apply({"apiVersion": "loopkeeper.dev/v1alpha1", "kind": "WorkItemSession", **resource})
        return session

    def start_on(self, node, ref, **spec):
        """Placed on that node but not pinned to it: the other nodes are cordoned meanwhile."""
        others = ["-l", f"kubernetes.io/hostname!={node}"]
        self.kubectl("cordon", *others)
        try:
            session = self.start(ref, **spec)
            assert session.wait("Running")["nodeName"] == node
        finally:
            self.kubectl("uncordon", *others)
        return session

    def acting_as(self, account, directory, pod=None):
        """This release through a service account's token; with a pod, one that the pod could hold."""
        binding = ["--bound-object-kind", "Pod", "--bound-object-name", pod] if pod else []
        token = self.kubectl("create", "token", account, *binding).stdout.strip()
        config = json.loads(self.kubectl("config", "view", "--flatten", "--minify", "-o", "json").stdout)
        config["users"][0]["user"] = {"token": token}
        path = directory / f"{pod or account}.conf"
        path.write_text(json.dumps(config))
        return Release(self.env | {"KUBECONFIG": str(path)}, self.namespace, self.values)

    def diagnosis(self):
        parts = [self.kubectl("get", "nodes,pods,wis,smsg", "-o", "wide", check=False).stdout]
        for pod in self.pods():
            options = ["--all-containers", "--prefix", "--tail", "25", "--request-timeout", "3s"]
            parts.append(self.kubectl("logs", pod["metadata"]["name"], *options, check=False).stdout)
        return "\n".join(parts)


def _is_running(pod):
    containers = pod["status"].get("containerStatuses", [])
    return (
        containers and all("running" in c["state"] for c in containers) and "deletionTimestamp" not in pod["metadata"]
    )


def _is_ready(pod, image):
    current = pod["spec"]["containers"][0]["image"] == image
    return current and _is_running(pod) and condition(pod, "Ready").get("status") == "True"


class Session:
    def __init__(self, release, ref):
        self.release, self.ref = release, ref
        self.name = names.resource_name(workitem.parse(ref))
        self.tmux_name = names.tmux_name(workitem.parse(ref))
        self.directory = names.directory_name(workitem.parse(ref))
        self.path = f"/var/lib/loopkeeper/sessions/{self.directory}"
        self.pod_name = f"sandbox-{self.directory}"

    def get(self):
        return self.release.get("wis", self.name)

    @property
    def status(self):
        return self.get()["status"]

    def wait_for(self, holds, what, timeout=waiting.PATIENCE):
        """The status, once `holds(resource)`."""

        def reached():
            resource = self.get()
            return holds(resource) and resource["status"]

        return until(reached, lambda: f"{self.name} {what}: {json.dumps(self.status, indent=1)}", timeout)

    def wait(self, phase, **fields):
        wanted = {"phase": phase, **fields}
        return self.wait_for(lambda resource: wanted.items() <= resource["status"].items(), f"to have {wanted}")

    def wait_note(self, words):
        return self.wait_for(lambda resource: words in resource["status"].get("note", ""), f"to say {words!r}")

    @property
    def pod(self):
        """Its sandbox's, or None."""
        found = self.release.kubectl("get", "pod", self.pod_name, "--ignore-not-found", "-o", "json").stdout
        return json.loads(found) if found else None

    def wait_no_pod(self):
        until(lambda: not self.pod, lambda: f"the pod of {self.name} to go: {json.dumps(self.status, indent=1)}")

    def patch(self, **spec):
        self.release.kubectl("patch", "wis", self.name, "--type", "merge", "-p", json.dumps({"spec": spec}))

    def tmux(self, command, *args, check=True):
        """In the agent pod that the status names, as the announced command does."""
        pod = self.wait_for(lambda resource: resource["status"].get("agentPod"), "to be attachable")["agentPod"]
        return self.release.exec(pod, "tmux", command, "-t", f"={self.tmux_name}:", *args, check=check).stdout

    @property
    def pid(self):
        return int(self.tmux("list-panes", "-F", "#{pane_pid}"))

    @property
    def screen(self):
        return self.tmux("capture-pane", "-p", "-J", "-S", "-", check=False)

    def wait_screen(self, text):
        until(lambda: text in self.screen, lambda: f"{text!r} in:\n{self.screen}")

    def wait_prompt_after(self, earlier):
        """What is typed while the earlier output is replayed goes to no shell."""
        pattern = re.compile(rf"{earlier}.*\(from the transcript\).*\$", re.S)
        until(lambda: pattern.search(self.screen), lambda: f"a new prompt in:\n{self.screen}")

    def shell(self, command):
        """Type a command into a `shell` session and return its output."""
        mark = time.monotonic_ns()
        self.tmux("send-keys", f"echo begin-{mark}; {command}; echo end-{mark}", "Enter")
        pattern = re.compile(rf"begin-{mark} *\n(.*?)end-{mark} *$", re.S | re.M)
        return until(lambda: pattern.search(self.screen), lambda: f"the end of {command!r} in:\n{self.screen}")[
            1
        ].strip()

    def run_tool(self, model, script):
        """Have its coding agent run a short script, and return the output."""
        mark = time.monotonic_ns()
        model.on(f"Run script {mark}", Run(f"({script}) 2>&1; echo end-{mark}"))
        self.send(f"Run script {mark}")
        request = self.wait_heard(model, f"end-{mark}")
        return next(text for speaker, text in request.entries if speaker == "tool" and f"end-{mark}" in text)

    def send(self, text):
        """The new message's name."""
        message = {"metadata": {"generateName": "message-"}, "spec": {"session": self.name, "text": text}}
        body = json.dumps({"apiVersion": "loopkeeper.dev/v1alpha1", "kind": "SessionMessage", **message})
        return self.release.kubectl("create", "-f", "-", "-o", "jsonpath={.metadata.name}", input=body).stdout

    def wait_delivered(self, count):
        def phases():
            return [m["status"].get("phase") for m in self.release.list("smsg") if m["spec"]["session"] == self.name]

        until(lambda: phases() == ["Delivered"] * count, lambda: f"{count} receipts, not {phases()}:\n{self.screen}")

    def wait_heard(self, model, words):
        """The model's latest request with these words."""
        return until(lambda: model.conversation(words), lambda: f"the model to hear {words!r}:\n{self.screen}")

    def wait_idle(self):
        self.wait_for(lambda s: s["status"].get("observed", {}).get("activity") == "Idle", "to be idle")

    def events(self, reason):
        return self.release.list("events", "--field-selector", f"involvedObject.name={self.name},reason={reason}")
