"""`loopkeeper local up`."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

from loopkeeper_api.crd import definitions
from loopkeeper_cli.failure import Failure
from loopkeeper_cli.local import downloads, environment, parts, setup, shutdown
from loopkeeper_cli.local.directory import NODE, LocalDir
from loopkeeper_cli.local.readiness import is_ready

_PATIENCE = 180


def up(local: LocalDir, config: Path | None) -> None:
    if sys.platform != "linux":
        raise Failure("embedded mode needs Linux; run it in a Linux VM, or install the chart on a cluster")
    config = config.expanduser().absolute() if config else None
    setup.check_directory(local)
    if chosen := config or (local.config.readlink() if local.config.is_symlink() else None):
        setup.check_config(chosen)
    programs = downloads.programs_dir()
    local.root.mkdir(parents=True, exist_ok=True)
    with local.exclusively():
        choices = setup.prepare(local, programs, config)
        from_cold = not any(parts.pid(local, part) for part in parts.SUPERVISED)
        try:
            _start_all(local)
        except BaseException:
            if from_cold:
                shutdown.stop_parts(local)
            raise
    print("loopkeeper is up.")
    print(f"  config    {local.config.readlink()}")
    print(f"  logs      {local.logs}")
    print(f"  webhook   {choices.webhook_url} (its secret: {local.secrets / environment.WEBHOOK_SECRET})")
    print(f"  for Gitea {choices.webhook_url}/gitea (its secret: {local.secrets / environment.GITEA_WEBHOOK_SECRET})")
    print(f'To point kubectl and tmux at it: eval "$({local.command("env")})"')


def _start_all(local: LocalDir) -> None:
    changed = environment.store_secrets(local)
    if changed.intersection(environment.FORGE_SECRETS):
        shutdown.stop(local, "operator")  # it chooses between token, App and neither when it starts
    _start(local, "etcd")
    _start(local, "kube-apiserver", "session-host", "terminal")
    _install_api(local)
    _start(local, *parts.API_CLIENTS)
    parts.launch(local, parts.SUPERVISOR)


def _start(local: LocalDir, *names: str) -> None:
    children = {part: parts.launch(local, part) for part in names}
    deadline = time.monotonic() + _PATIENCE
    for part in names:
        while not is_ready(local, part):
            child = children[part] = children[part] or parts.launch(local, part)
            if child and child.poll() is not None:
                raise Failure(f"{part} stopped as it started: {_last_words(local, part)}")
            if time.monotonic() > deadline:
                raise Failure(f"{part} is not ready after {_PATIENCE} s: {_last_words(local, part)}")
            time.sleep(0.05)


def _last_words(local: LocalDir, part: str) -> str:
    lines = local.log(part).read_text(errors="replace").strip().splitlines() or ["it logged nothing"]
    return f"{lines[-1][-300:]}; see {local.log(part)}"


def _install_api(local: LocalDir) -> None:
    def kubectl(*args: str, objects: list[dict[str, object]]) -> None:
        done = subprocess.run(
            [local.bin / "kubectl", *args, "--filename=-", f"--cache-dir={local.root / 'kubectl-cache'}"],
            input=json.dumps({"apiVersion": "v1", "kind": "List", "items": objects}),
            env={"KUBECONFIG": str(local.kubeconfig), "PATH": os.defpath},
            capture_output=True,
            text=True,
        )
        if done.returncode:
            raise Failure(f"cannot install the CRDs: {done.stderr.strip()}; see {local.log('kube-apiserver')}")

    node: dict[str, object] = {"apiVersion": "v1", "kind": "Node", "metadata": {"name": NODE}}
    kubectl("apply", "--server-side", "--force-conflicts", "--validate=false", objects=[*definitions(), node])
    kubectl("wait", "--for=condition=Established", f"--timeout={_PATIENCE}s", objects=definitions())
