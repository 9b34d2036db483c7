import sys

from loopkeeper_cli.failure import Failure
from loopkeeper_cli.local.directory import LocalDir
from scripts.demo.staging import stage
from tests.support.checkout import ROOT
from tests.support.rig import run

print("Starting a cluster and Claude Code. The first time, both are downloaded.", flush=True)
try:
    env, address = stage(LocalDir(ROOT / ".demo"))
except (AssertionError, Failure) as error:
    sys.exit(f"error: {error}")
print(f"""
$ kubectl get workitemsessions
{run(["kubectl", "get", "workitemsessions"], env).stdout}
The model's answers, the issues and the costs are scripted. Open the board:

  {address}

Or attach to the shell session (Ctrl-b d detaches):

  eval "$(.venv/bin/loopkeeper local env --dir .demo)"
  kubectl loop attach octo/repo#15

Stop the demo and delete its state:

  make demo-down""")
