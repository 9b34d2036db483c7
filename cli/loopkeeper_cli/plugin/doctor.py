"""`kubectl loop doctor`."""

import json
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from loopkeeper_api.config import Config
from loopkeeper_api.forge_config import ForgeConfig
from loopkeeper_api.labels import API_VERSION, GROUP, POLLER_MAPS
from loopkeeper_api.lease import AGENT_SELECTOR, AgentLease
from loopkeeper_api.meta import find_condition
from loopkeeper_api.session import Session
from loopkeeper_cli.failure import Failure
from loopkeeper_cli.local import parts
from loopkeeper_cli.output import Format, dump, say
from loopkeeper_cli.plugin import child, item_checks, node_checks, sessions
from loopkeeper_cli.plugin.finding import Finding, Result, failed, passed, warned
from loopkeeper_cli.plugin.kubectl import MESSAGES, SESSIONS, Kubectl, Refused
from loopkeeper_cli.plugin.release import Release

_OLDEST_MINOR = 31
_MARKS = {Result.OK: ("✔", None), Result.WARNING: ("!", "yellow"), Result.FAILED: ("✘", "red")}
_ANNOUNCEMENT_FAILURES = ("Refused", "BadCredentials", "Retrying")
_NEEDS = {
    "start and close sessions": ("create", f"{SESSIONS}.{GROUP}"),
    "send messages": ("create", f"{MESSAGES}.{GROUP}"),
    "attach and read transcripts": ("create", "pods", "--subresource=exec"),
}


def examine(kubectl: Kubectl, ref: str | None, output: Format | None) -> None:
    if ref:
        sessions.item_of(ref)  # a slip in it is told before all the checks have run
    findings = []
    for finding in _guarded("cluster", lambda: _everything(kubectl, ref)):
        findings.append(finding)
        if output not in (Format.JSON, Format.YAML):
            mark, colour = _MARKS[finding.result]
            say(f"{mark} {finding.check}: {finding.detail}", colour)
            if finding.fix:
                say(f"    fix: {finding.fix}")
    dump([finding.wire() for finding in findings], output)
    if bad := [finding.check for finding in findings if finding.result is Result.FAILED]:
        raise Failure(f"failed: {', '.join(dict.fromkeys(bad))}; each has its fix above")


def _guarded(check: str, findings: Callable[[], Iterator[Finding]]) -> Iterator[Finding]:
    """A check that cannot be made is a finding too."""
    try:
        yield from findings()
    except Failure as failure:
        cause, _, fix = str(failure).rpartition("; ")
        unseen = isinstance(failure, Refused) and failure.reason == "Forbidden" and check != "cluster"
        yield (warned if unseen else failed)(check, cause or fix, fix if cause else "")


def _everything(kubectl: Kubectl, ref: str | None) -> Iterator[Finding]:
    _ = kubectl.namespace
    version = kubectl.raw("/version")
    if int(version["minor"].rstrip("+")) < _OLDEST_MINOR:
        yield failed("cluster", f"Kubernetes {version['gitVersion']}", f"upgrade it to 1.{_OLDEST_MINOR} or newer")
    else:
        yield passed(
            "cluster", f"Kubernetes {version['gitVersion']} at {kubectl.server}, namespace {kubectl.namespace}"
        )
    crds = list(_guarded("CRDs", lambda: _crds(kubectl)))
    yield from crds
    if crds[0].result is Result.FAILED:
        return
    yield _permissions(kubectl)
    release = Release(kubectl)
    try:
        config = release.config()
        yield passed("config", f"valid; the default harness is {config.default_harness}")
    except Failure as failure:
        cause, _, fix = str(failure).rpartition("; ")
        yield failed("config", cause, fix)
        config = None
    yield from _guarded("operator", lambda: _operator(release))
    if not release.local:
        yield from _guarded("session hosts", lambda: session_hosts(kubectl))
    if not release.nodes:
        yield failed(
            "agents", "no node has one", f"see {kubectl.hint('describe', 'daemonset', 'loopkeeper-node-agent')}"
        )
    with ThreadPoolExecutor(8) as pool:
        for found in pool.map(
            lambda node: list(_guarded(f"node {node.name}", lambda: node_checks.examine(node, config))), release.nodes
        ):
            yield from found
    for forge in _forges_in_use(config or Config()):
        yield from _guarded(forge.title, partial(_forge, release, forge, valid=bool(config)))
    yield from _guarded("sessions", lambda: _resources(kubectl))
    if ref and config:
        yield from _guarded(ref, lambda: item_checks.examine(kubectl, ref, config))


def _crds(kubectl: Kubectl) -> Iterator[Finding]:
    served = {resource["name"] for resource in kubectl.raw(f"/apis/{API_VERSION}")["resources"]}
    if missing := {SESSIONS, MESSAGES} - served:
        yield failed("CRDs", f"{min(missing)} is missing", "run `helm upgrade`, or `loopkeeper local up`, again")
    else:
        yield passed("CRDs", API_VERSION)


def _permissions(kubectl: Kubectl) -> Finding:
    denied = [what for what, ask in _NEEDS.items() if child.run(kubectl.argv("auth", "can-i", *ask)).returncode]
    if denied:
        return warned("permissions", f"you may not {', nor '.join(denied)}", "ask for the role loopkeeper-attacher")
    return passed("permissions", "you may start, steer and attach")


def _operator(release: Release) -> Iterator[Finding]:
    kubectl, local = release.kubectl, release.local
    if local:
        running, fix = bool(parts.pid(local, "operator")), f"see {local.log('operator')}; run `{local.command('up')}`"
    else:
        pods = kubectl.items("pods", labelSelector="app.kubernetes.io/component=operator")
        states = [state for pod in pods for state in pod["status"].get("containerStatuses", [])]
        running = any(state["ready"] for state in states)
        fix = f"see {kubectl.hint('describe', 'pods', '-l', 'app.kubernetes.io/component=operator')}"
    yield passed("operator", "running") if running else failed("operator", "not running", fix)


def session_hosts(kubectl: Kubectl) -> Iterator[Finding]:
    path = (
        f"/apis/apps/v1/namespaces/{kubectl.namespace}/daemonsets?fieldSelector=metadata.name=loopkeeper-session-host"
    )
    for hosts in kubectl.raw(path)["items"]:
        status = hosts["status"]
        wanted = status["desiredNumberScheduled"]
        if old := status["currentNumberScheduled"] - status.get("updatedNumberScheduled", 0):
            detail = f"{old} of {wanted} run an earlier version, for which Helm 4's --wait waits until it times out"
            fix = "delete those pods when it suits; give Helm --wait=legacy, or set sessionHost.updateStrategy"
            yield warned("session hosts", detail, f"{fix}=RollingUpdate")


def _forges_in_use(config: Config) -> list[ForgeConfig]:
    if not config.gitea.host:
        return [config.github]
    return [config.github, config.gitea] if config.github.repositories else [config.gitea]


def _forge(release: Release, config: ForgeConfig, *, valid: bool) -> Iterator[Finding]:
    """Only the operator has the credentials, so this passes on what it has found."""
    kubectl, name, key = release.kubectl, config.title, config.provider
    data = (kubectl.get("configmaps", POLLER_MAPS[key]) or {}).get("data", {})
    if release.local:
        how = f"export LOOPKEEPER_{key.upper()}_TOKEN and run `{release.local.command('up')}`"
    else:
        how = kubectl.hint("create", "secret", "generic", f"loopkeeper-{key}", "--from-literal=token=TOKEN")
    access = json.loads(data.get("access", "[]"))
    for entry in access:
        check, (cause, _, fix) = f"{name}, {entry['subject']}", entry["message"].partition("; ")
        if entry["ok"]:
            yield passed(check, entry["message"])
        else:
            bad = failed if config.repositories and not entry.get("optional") else warned
            yield bad(check, cause, how if entry["subject"] == "credentials" else fix)
    if not access:
        yield warned(name, "the operator has not signed in, so nothing is announced or polled", how)
    if valid and not (
        config.repositories and (config.authorized_users or config.authorized_teams or config.authorized_role)
    ):
        fix = f"set {key}.repositories and {key}.authorizedUsers in {release.config_place}"
        yield warned(f"{name} events", "no label or comment is acted on", fix)


def _resources(kubectl: Kubectl) -> Iterator[Finding]:
    unreadable: list[str] = []
    known = sessions.readable(Session, kubectl.items(SESSIONS), unreadable.append)
    sessions.readable(AgentLease, kubectl.items("leases", labelSelector=AGENT_SELECTOR), unreadable.append)
    for problem in unreadable:
        yield failed("resources", problem, "correct that field or delete the resource; until then it is passed over")
    for session in known:
        announced = find_condition(session.status.conditions, "Announced")
        if session.running and announced and announced.reason in _ANNOUNCEMENT_FAILURES:
            detail = f"{session.item} is not announced: {announced.message}"
            yield warned("announcements", detail, "let the operator's account write to the repository's issues")
            break
