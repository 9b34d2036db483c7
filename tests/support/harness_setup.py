"""The real Claude Code and Codex, pointed at a fake model."""

import os

from tests.support.programs import node_bin, npm_dir

PACKAGES = {"claude": "@anthropic-ai/claude-code@2.1.358", "codex": "@openai/codex@0.177.3"}
DUMMY_KEY = "sk-dummy-key-for-the-fake-model-0123456789"


def model_credentials(model):
    """Dummy keys and the model's address. It is their proxy too, so that they can reach nothing else."""
    return {
        "ANTHROPIC_API_KEY": DUMMY_KEY,
        "ANTHROPIC_BASE_URL": model.url,
        "OPENAI_API_KEY": DUMMY_KEY,
        "OPENAI_BASE_URL": f"{model.url}/v1",
        "HTTPS_PROXY": model.url,
    }


def harness_config(kind, **settings):
    """A config entry that runs the pinned program."""
    programs = npm_dir(PACKAGES[kind]) / ".bin"
    path = os.pathsep.join([str(programs), str(node_bin()), "/usr/local/bin", "/usr/bin", "/bin"])
    return {
        "kind": kind,
        "command": [str(programs / kind)],
        **settings,
        "env": {"PATH": path} | settings.get("env", {}),
    }


def use_model(rig, model, config=None):
    """Make the rig's `claude` and `codex` harnesses work. `config` is the rest of the config, as for `configure`."""
    config = config or {}
    given = config.get("harnesses", {})
    real = {kind: harness_config(kind, **given.get(kind, {})) for kind in PACKAGES}
    rig.set_credentials(**model_credentials(model))
    rig.configure(config | {"harnesses": given | real})
