"""From creating a message until a real coding agent asks its model about it."""

import json
import statistics
import time

from bench.measure import Figure, cluster, median_ms
from loopkeeper_agent.harness.opencode.options import ENVIRONMENT
from tests.support.fake_model import FakeModel
from tests.support.harness_setup import DUMMY_KEY, Coder, harness_config
from tests.support.terminal import Terminal

ROUNDS = 10
PROGRAMS = {"claude": ("Claude Code", 1500), "codex": ("Codex", None), "opencode": ("OpenCode", None)}


def run() -> list[Figure]:
    figures = []
    with cluster() as rig, FakeModel() as model:
        for number, (kind, (title, goal)) in enumerate(PROGRAMS.items(), 1):
            coder = Coder(rig, model, kind, f"github:octo/wake#{number}")
            coder.configure()
            coder.start(prompt="the prompt")
            idle = [_until_heard(coder.settle(), f"{kind}, idle, round {n}.") for n in range(ROUNDS)]
            coder.configure({"idle": {"suspendAfter": "1s"}})
            asleep, alone = [], []
            for n in range(ROUNDS):
                asleep.append(_until_heard(_suspended(coder), f"{kind}, suspended, round {n}."))
                if kind == "opencode":
                    alone.append(_own_resume(_suspended(coder), f"by itself, round {n}."))
            _suspended(coder)
            figures.append(median_ms(f"message to an idle {title}, until its model request", idle))
            figures.append(median_ms(f"message to a suspended {title}, until its model request", asleep, goal))
            if alone:
                ratio = statistics.median(asleep) / statistics.median(alone)
                figures.append(median_ms(f"{title}'s own resume with a prompt, until its model request", alone))
                figures.append(Figure(f"waking {title}, against its own resume", ratio, "", at_most=1.3))
    return figures


def _suspended(coder: Coder) -> Coder:
    # The pane first: the phase may still be that of the round before.
    dead = ("display-message", "-p", "-t", f"={coder.tmux}:", "#{pane_dead}")
    coder.wait(lambda: coder.rig.tmux(*dead).stdout.strip() == "1", "the harness to be stopped")
    coder.rig.wait_phase(coder.name, "Suspended")
    return coder


def _until_heard(coder: Coder, text: str) -> float:
    started = time.monotonic()
    coder.send(text)
    return _heard_at(coder, text) - started


def _own_resume(coder: Coder, text: str) -> float:
    """The same conversation in the same home, with its terminal interface and without our plugin."""
    entry, provider = harness_config(coder.kind), {"anthropic": {"options": {"baseURL": f"{coder.model.url}/v1"}}}
    config = {"provider": provider, "model": f"anthropic/{coder.model_name}"}
    env = entry["env"] | ENVIRONMENT | {"HOME": str(coder.dir / "home"), "ANTHROPIC_API_KEY": DUMMY_KEY}
    env |= {"HTTPS_PROXY": coder.model.url, "OPENCODE_CONFIG_CONTENT": json.dumps(config)}
    argv, started = [*entry["command"], "--pure", "--session", coder.conversation], time.monotonic()
    with Terminal(argv, env, cwd=coder.dir / "workspace") as terminal:
        coder.wait(lambda: "ctrl+p" in terminal.text, "its input box")
        terminal.type(f"\x1b[200~{text}\x1b[201~")
        coder.wait(lambda: text in terminal.text, "the words")
        terminal.type("\r")
        coder.wait(lambda: terminal.text and coder.model.conversation(text), "the request")
    return _heard_at(coder, text) - started


def _heard_at(coder: Coder, text: str) -> float:
    coder.wait_heard(text)
    return next(request.at for request in coder.model.requests if text in request.heard)
