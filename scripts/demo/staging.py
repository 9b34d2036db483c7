"""Starting the demo's cluster, and bringing each of its sessions to its stage."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import yaml

from loopkeeper_api import labels, names, workitem
from loopkeeper_cli.local import environment
from loopkeeper_cli.local.directory import LocalDir, write_private
from scripts.demo import services, story
from tests.support.checkout import ROOT
from tests.support.git_server import shell
from tests.support.harness_setup import harness_config
from tests.support.rig import SCRIPTS, SESSIONS, Api, exported, run
from tests.support.waiting import until

_KEYS = ("ANTHROPIC_", "CLAUDE_", *environment.HARNESS_CREDENTIALS, *environment.FORGE_SECRETS)
_PATIENCE = 180


def stage(local: LocalDir) -> tuple[dict[str, str], str]:
    """Gives the environment that reaches the cluster, and the board's address."""
    env = {name: value for name, value in os.environ.items() if not name.startswith(_KEYS)}
    loopkeeper, where = SCRIPTS / "loopkeeper", ("--dir", local.root)
    if subprocess.run([loopkeeper, "local", "up", *where], env=env, stdout=subprocess.DEVNULL).returncode:
        sys.exit(1)
    env |= exported(run([loopkeeper, "local", "env", *where], env).stdout)
    _create_repositories(local.root / "repositories")
    write_private(local.own_config, yaml.safe_dump(_config(local)).encode())
    address, api = services.start(local, env), Api(local)

    waits = [issue for issue in story.ISSUES if issue.stage == "Queued"]
    for batch in ([issue for issue in story.ISSUES if issue not in waits], waits):
        new = [issue for issue in batch if not api.get(SESSIONS, _name(issue))]
        for issue in new:
            _create(api, issue)
        for issue in new:
            _await_rest(api, issue)
    run(["kubectl", "apply", "--filename", ROOT / "examples/shell.yaml"], env)
    run(["kubectl", "annotate", "--overwrite", "wis/octo-repo-15", f"{labels.TITLE}=A shell to type in"], env)
    run(["kubectl", "loop", "start", "octo/repo#15"], env)  # continues it, if it was closed since the last demo
    return env, address


def _config(local: LocalDir) -> dict[str, object]:
    claude = harness_config("claude", permissions="edits", env={"API_TIMEOUT_MS": str(24 * 3600 * 1000)})
    return {
        "defaultHarness": "scripted",
        "harnesses": {"scripted": claude},
        "profiles": story.PROFILES,
        "idle": {"stallAfter": "24h"},
        "webTerminal": {"enabled": True},
        "workspace": {"cloneUrl": (local.root / "repositories").as_uri() + "/{owner}/{repo}.git"},
    }


def _create_repositories(root: Path) -> None:
    for name, files in story.REPOSITORIES.items():
        if not (bare := root / f"{name}.git").exists():
            with tempfile.TemporaryDirectory() as source:
                for file, text in files.items():
                    Path(source, file).write_text(text)
                shell(source, "git init -b main; git add .; git commit -m Begin")
                run(["git", "clone", "--bare", source, bare], dict(os.environ))


def _name(issue: story.Issue) -> str:
    return names.resource_name(workitem.parse(issue.ref))


def _create(api: Api, issue: story.Issue) -> None:
    about = {labels.TITLE: f"{issue.title} (scripted)"}
    about |= {labels.PULL_REQUEST: json.dumps(issue.pull_request)} if issue.pull_request else {}
    spec = {"workItem": f"github:{issue.ref}", "prompt": issue.prompt, "announce": False}
    api.create(SESSIONS, {"metadata": {"name": _name(issue), "annotations": about}, "spec": spec})


def _await_rest(api: Api, issue: story.Issue) -> None:
    def status() -> dict:
        return api.get(SESSIONS, _name(issue)).get("status", {})

    def wait(condition) -> None:
        until(condition, lambda: f"{issue.ref} to reach {issue.stage}; its note: {status().get('note')}", _PATIENCE)

    if issue.stage in ("Closed", "InReview", "Idle"):
        wait(lambda: "lastTurn" in status().get("observed", {}))
    if issue.stage == "Working":
        wait(lambda: status().get("observed", {}).get("activity") == "Busy")
    if issue.stage == "Closed":
        api.patch(SESSIONS, _name(issue), {"spec": {"state": "killed"}})
    wait(lambda: status().get("stage") == issue.stage)
