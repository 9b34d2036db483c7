"""The settings that the manual recommends, and the dialogs that a first start would show."""

import json
import re
from pathlib import Path

import pytest
import yaml

from loopkeeper_agent.harness.codex.adapter import SUCCESSORS
from loopkeeper_api.config import Config
from tests.support.fake_model import Run
from tests.support.harness_setup import harness_config
from tests.support.rig import run

MANUAL = (Path(__file__).parents[2] / "docs/harnesses.md").read_text()
ENTRIES = [yaml.safe_load(block)["harnesses"] for block in re.findall(r"```yaml\n(.*?)```", MANUAL, re.DOTALL)]


def test_entries_in_the_manual_are_valid():
    configs = [Config.model_validate({"harnesses": block}) for block in ENTRIES]
    assert {config.harnesses[name].kind for config, block in zip(configs, ENTRIES, strict=True) for name in block} == {
        "claude",
        "codex",
        "opencode",
        "command",
    }


def test_recommended_settings_leave_no_dialog(model, coder):
    [entry] = [block[coder.kind] for block in ENTRIES if "args" in block.get(coder.kind, {})]
    coder.configure(args=entry["args"], env={"IS_SANDBOX": "1"})
    coder.put_hook_in_workspace()
    model.on("build it", Run("touch made"))
    coder.start(prompt="build it")
    assert (coder.dir / "workspace/made").exists()
    assert (coder.dir / "workspace/ran").exists()


@pytest.mark.parametrize("kind", ["codex"])
def test_older_model_starts_without_the_offer_of_a_newer_one(model, coder):
    coder.configure(args=["--model", "gpt-5.5"])
    coder.start(prompt="the prompt")
    assert model.requests[-1].body["model"] == "gpt-5.5"

    program = harness_config("codex")
    env = program["env"] | {"HOME": str(coder.dir / "home"), "HTTPS_PROXY": model.url}
    models = json.loads(run([*program["command"], "debug", "models", "--bundled"], env).stdout)["models"]
    assert {entry["slug"]: entry["upgrade"]["model"] for entry in models if entry.get("upgrade")} == SUCCESSORS
