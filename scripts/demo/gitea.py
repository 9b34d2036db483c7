"""`make demo-gitea`: a real Gitea with an issue, and an embedded loopkeeper that waits for its label."""

import contextlib
import os
import signal
import sys
import tempfile
from pathlib import Path

from loopkeeper_cli.failure import Failure
from tests.support.fake_model import FakeModel, Run, Say, Usage, Write
from tests.support.gitea import PASSWORD, Gitea
from tests.support.gitea_repo import GiteaRepo
from tests.support.github_events import LABEL, USER
from tests.support.harness_setup import harness_config, model_credentials
from tests.support.rig import Rig

_TITLE = "Greet people by name"
_REPORT = "`greet` ignores its argument, so `python3 check.py` fails."
_FILES = {
    "greet.py": 'def greet(name):\n    return "Hello!"\n',
    "check.py": 'from greet import greet\n\nassert greet("Ada") == "Hello, Ada!"\nprint("It passes.")\n',
}
_STEPS = [
    Write("greet.py", 'def greet(name):\n    return f"Hello, {name}!"\n'),
    Run("python3 -B check.py"),
    Run(f"git commit -am '{_TITLE}' && git push -u origin HEAD"),
    Run(f"gitea-cli pr --title '{_TITLE}' --body 'Closes #1'"),
    Say("`greet` now uses the name, and `check.py` passes. I have opened #2. (This demo's model is scripted.)"),
]
_KEYS = ("ANTHROPIC_API_KEY", "OPENAI_API_KEY")


def _choose_model(stack: contextlib.ExitStack) -> tuple[str | None, dict[str, str]]:
    """Its name, and the harness credentials."""
    if key := next((name for name in _KEYS if os.environ.get(name)), None):
        print(f"The agent is OpenCode with your {key}, and may spend up to $2.")
        names = (key, key.replace("API_KEY", "BASE_URL"))
        return None, {name: os.environ[name] for name in names if os.environ.get(name)}
    print(f"The agent is OpenCode. With neither {' nor '.join(_KEYS)} set, its model's answers and cost are scripted.")
    model = stack.enter_context(FakeModel())
    model.usual, model.usage = Say("This demo's model is scripted, so that is all."), Usage(input=12_000, output=400)
    model.on(_REPORT, *_STEPS)
    return "local/scripted", model_credentials(model)


def _serve(stack: contextlib.ExitStack) -> None:
    directory = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="loopkeeper-demo-")))
    model, credentials = _choose_model(stack)
    print("Starting Gitea and a cluster. The first time, they are downloaded.", flush=True)
    gitea = stack.enter_context(Gitea(directory / "gitea"))
    repository = GiteaRepo(gitea, "octo/greeter")
    for name, text in _FILES.items():
        repository.commit("trunk", name, text)
    number = repository.open_issue(_TITLE, _REPORT)
    config = repository.config(pollInterval="10s", needsInputLabel="needs-you") | {
        "defaultHarness": "opencode",
        "harnesses": {"opencode": harness_config("opencode", model=model, permissions="edits")},
        "workspace": {"checkout": True},
        "budget": {"perSession": 2},
        "prices": {"scripted": {"input": 1, "output": 5}},
    }
    rig = stack.enter_context(Rig(directory, config))
    rig.set_credentials(**credentials)
    repository.connect(rig)
    repository.wait_listed(rig)
    print(
        f"""
Sign in as {USER}, with the password {PASSWORD}, and give this issue the label {LABEL}:

  {gitea.url}/user/login?redirect_to=/{repository.name}/issues/{number}

Reload the page to see what the agent says, and answer its question with a comment. To watch its terminal:

  eval "$(.venv/bin/loopkeeper local env --dir {rig.dir})"
  kubectl loop attach {repository.name}#{number}

Ctrl-C stops the demo and deletes all of it.""",
        flush=True,
    )
    signal.pause()


if __name__ == "__main__":
    for ending in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, signal.default_int_handler)
    try:
        with contextlib.suppress(KeyboardInterrupt), contextlib.ExitStack() as resources:
            _serve(resources)
    except (AssertionError, Failure) as error:
        sys.exit(f"error: {error}")
