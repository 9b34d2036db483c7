"""The only module that runs kubectl. What goes wrong there becomes one line with the cause and the next step."""

import json
import math
import os
import re
import shlex
import shutil
import time
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from urllib.parse import quote, urlencode

from loopkeeper_api.labels import API_VERSION, GROUP
from loopkeeper_api.meta import Json
from loopkeeper_cli.failure import Failure
from loopkeeper_cli.plugin import child

SESSIONS, MESSAGES = "workitemsessions", "sessionmessages"

_GROUPS = {SESSIONS: f"apis/{API_VERSION}", MESSAGES: f"apis/{API_VERSION}", "leases": "apis/coordination.k8s.io/v1"}
_POD_NAMESPACE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")
_EMBEDDED = 'for embedded mode, run `loopkeeper local up` and `eval "$(loopkeeper local env)"`'
_LONGEST_WATCH = 300


class Refused(Failure):
    """The API server said no. `reason` is its word for why, like NotFound or Forbidden."""

    def __init__(self, reason: str, message: str) -> None:
        super().__init__(message)
        self.reason = reason


class Kubectl:
    def __init__(self, namespace: str | None, context: str | None, kubeconfig: str | None) -> None:
        if not (program := shutil.which("kubectl")):
            raise Failure(f"kubectl is not on PATH; install it or, {_EMBEDDED}")
        if namespace and not re.fullmatch(r"[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?", namespace):
            raise Failure(f'"{namespace}" is not the name of a namespace; see `kubectl get namespaces`', 2)
        if kubeconfig and not os.path.exists(kubeconfig):  # `kubectl config` would take it for an empty one
            raise Failure(f"there is no kubeconfig {kubeconfig}; correct --kubeconfig, or leave it out")
        self._namespace = namespace
        chosen = {"--context": context, "--kubeconfig": kubeconfig}
        self._flags = [f"{flag}={value}" for flag, value in chosen.items() if value]
        self._program = program

    @cached_property
    def _context(self) -> tuple[str, str]:
        """The server and the namespace. Asked first, because with no context kubectl would try localhost:8080."""
        done = child.run([self._program, *self._flags, "config", "view", "--minify", "--output=json"])
        if done.returncode == 0:
            view = json.loads(done.stdout)
            return view["clusters"][0]["cluster"]["server"], view["contexts"][0]["context"].get("namespace", "default")
        if "current-context must exist" not in (problem := _last_words(done.stderr)):
            raise Failure(f"kubectl cannot use its kubeconfig: {problem}; see `kubectl config get-contexts`")
        if "KUBERNETES_SERVICE_HOST" in os.environ and _POD_NAMESPACE.exists() and not self._flags:
            return os.environ["KUBERNETES_SERVICE_HOST"], _POD_NAMESPACE.read_text().strip()
        raise Failure(f"kubectl has no cluster to talk to; choose one with --context or KUBECONFIG or, {_EMBEDDED}")

    @property
    def server(self) -> str:
        return self._context[0]

    @property
    def namespace(self) -> str:
        default = self._context[1]
        return self._namespace or default

    def argv(self, *args: str) -> list[str]:
        return [self._program, *self._flags, f"--namespace={self.namespace}", *args]

    def hint(self, *args: str) -> str:
        """A kubectl command for the user to type, aimed at the same cluster and namespace."""
        where = [*self._flags, *(["-n", self._namespace] if self._namespace else [])]
        # kubectl takes no flag before a plugin's name.
        return f"`kubectl {' '.join(map(_quoted, [*args, *where]))}`"

    def run(self, *args: str, input: bytes = b"") -> bytes:
        done = child.run(self.argv(*args), input)
        if done.returncode:
            raise self.failure(done.stderr)
        return done.stdout

    def raw(self, path: str) -> Json:
        """Past kubectl's own decoding and printing, which take most of its time for a long list."""
        found: Json = json.loads(self.run("get", "--raw", path))
        return found

    def get(self, plural: str, name: str) -> Json | None:
        try:
            return self.raw(f"{self.path(plural)}/{quote(name, safe='')}")
        except Refused as refused:
            if refused.reason != "NotFound":
                raise
            return None

    def items(self, plural: str, **query: str) -> list[Json]:
        found: list[Json] = self.raw(f"{self.path(plural)}?{urlencode(query)}")["items"]
        return found

    def create(self, plural: str, body: Json) -> Json:
        made: Json = json.loads(self.run("create", "--raw", self.path(plural), "-f-", input=json.dumps(body).encode()))
        return made

    def patch(self, plural: str, name: str, body: Json) -> Json:
        how = ("--type=merge", f"--patch={json.dumps(body)}", "--output=json")
        changed: Json = json.loads(self.run("patch", f"{plural}.{GROUP}/{name}", *how))
        return changed

    def follow(self, plural: str, seconds: float = math.inf, **query: str) -> Iterator[dict[str, Json]]:
        """The objects by name: at once, after each batch of changes, and once a second in between."""
        deadline = time.monotonic() + seconds
        while True:
            listed = self.raw(f"{self.path(plural)}?{urlencode(query)}")
            yield (known := {item["metadata"]["name"]: item for item in listed["items"]})
            since = {"watch": 1, "resourceVersion": listed["metadata"]["resourceVersion"]}
            watch = f"{self.path(plural)}?{urlencode(query | since)}&timeoutSeconds={_LONGEST_WATCH}"
            # However the watch ends, the next list either works or says what is wrong.
            with child.Stream(self.argv("get", "--raw", watch)) as stream:
                for lines in stream.lines(tick=1):
                    for change in map(json.loads, lines):
                        if change["type"] == "DELETED":
                            known.pop(change["object"]["metadata"]["name"], None)
                        elif change["type"] in ("ADDED", "MODIFIED"):
                            known[change["object"]["metadata"]["name"]] = change["object"]
                    yield known
                    if time.monotonic() > deadline:
                        return
            if time.monotonic() > deadline:
                return
            time.sleep(0.2)

    def failure(self, stderr: bytes) -> Failure:
        said = _last_words(stderr)
        answer = re.match(r"Error from server \((\w+)\): (.*)", said)
        reason, detail = answer.groups() if answer else ("", said)
        if "could not find the requested resource" in said or "doesn't have a resource type" in said:
            fix = f"install the chart, choose another --context or, {_EMBEDDED}"
            return Refused("NoCRD", f"the cluster at {self.server} has no loopkeeper CRDs; {fix}")
        if reason == "Forbidden" or " is forbidden: " in said:
            fix = "name another namespace with -n, or ask for the role loopkeeper-attacher"
            return Refused("Forbidden", f"no permission: {detail.rpartition(' is forbidden: ')[2]}; {fix}")
        if "must be logged in" in said:
            return Refused("Unauthorized", f"the cluster at {self.server} does not accept your login; sign in again")
        if re.match("The connection to the server|Unable to connect to the server", said):
            cause = "connection refused" if "refused" in said else said.partition(": ")[2]
            return Failure(f"cannot reach the cluster at {self.server}: {cause}; check --context or, {_EMBEDDED}")
        return Refused(reason, detail)

    def path(self, plural: str) -> str:
        return f"/{_GROUPS.get(plural, 'api/v1')}/namespaces/{self.namespace}/{plural}"


def _last_words(stderr: bytes) -> str:
    """Without the log lines and warnings that kubectl may print first."""
    lines = stderr.decode(errors="replace").splitlines()
    kept = [line.strip() for line in lines if not re.match(r"[EWI]\d{4} |Warning: |command terminated with", line)]
    return " ".join(kept).removeprefix("error: ").strip() or "kubectl failed and did not say why"


def _quoted(word: str) -> str:
    """A # inside a word needs no quotes, and every ref has one."""
    return word if re.fullmatch(r"[\w/:.=-]+#\d+", word) else shlex.quote(word)
