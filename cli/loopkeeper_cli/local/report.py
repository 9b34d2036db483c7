"""`loopkeeper local env` and `status`."""

import json
import shlex

from loopkeeper_cli.failure import Failure
from loopkeeper_cli.local import environment, parts
from loopkeeper_cli.local.directory import LocalDir


def exports(local: LocalDir) -> None:
    choices = local.choices()
    variables = {
        "KUBECONFIG": str(local.kubeconfig),
        "TMUX_TMPDIR": choices.run_dir,
        "PATH": environment.search_path(local),
        "LOOPKEEPER_WEBHOOK_URL": choices.webhook_url,
    }
    for name, value in variables.items():
        print(f"export {name}={shlex.quote(value)}")


def status(local: LocalDir, *, as_json: bool) -> None:
    choices = local.choices()
    found: dict[str, dict[str, object]] = {
        part: {"pid": parts.pid(local, part), "log": str(local.log(part))}
        for part in (*parts.SUPERVISED, parts.SUPERVISOR)
    }
    for part in parts.PYTHON_PARTS:
        found[part]["metrics"] = f"http://{choices.address(f'{part}-metrics')}/metrics"
    if as_json:
        print(json.dumps(found, indent=2))
    else:
        print(f"{'PART':17}{'PID':10}METRICS")
        for part, facts in found.items():
            print(f"{part:17}{facts['pid'] or 'stopped'!s:10}{facts.get('metrics', '')}".rstrip())
    if stopped := [part for part, facts in found.items() if not facts["pid"]]:
        raise Failure(f"not running: {', '.join(stopped)}; run `{local.command('up')}`")
