"""What is OpenCode's alone."""

import json

import psutil
import pytest

from loopkeeper_agent.harness.opencode.records import ended_turn
from loopkeeper_api.config import Harness
from loopkeeper_api.opencode import full_model_name, keys_for
from tests.support.fake_model import Ask, Run, Say, Usage
from tests.support.harness_setup import DUMMY_KEY, harness_config

LONG = pytest.mark.long


@pytest.fixture
def kind():
    return "opencode"


@pytest.mark.parametrize(
    ("model", "full", "key"),
    [
        ("claude-sonnet-4-6", "anthropic/claude-sonnet-4-6", "ANTHROPIC_API_KEY"),
        ("gpt-5", "openai/gpt-5", "OPENAI_API_KEY"),
        ("qwen3-coder:30b", "local/qwen3-coder:30b", "OPENAI_BASE_URL"),
        ("local/Qwen/Qwen3-Coder", "local/Qwen/Qwen3-Coder", "OPENAI_BASE_URL"),
        ("groq/llama", "groq/llama", None),
    ],
)
def test_a_model_names_its_provider_and_that_its_key(model, full, key):
    assert (full_model_name(model), keys_for(Harness(kind="opencode"), model)) == (full, (key,) if key else ())


@pytest.mark.parametrize(
    ("error", "failure"),
    [
        ({"name": "GaveUp", "message": "Internal server error"}, "ModelUnavailable"),
        ({"name": "GaveUp", "message": "Slow down", "resets": 99}, "UsageLimit"),
        ({"name": "GaveUp", "message": "You exceeded your current quota"}, "AuthenticationFailed"),
        ({"name": "APIError", "status": 401}, "AuthenticationFailed"),
        ({"name": "ContextOverflowError"}, "ContextFull"),
        ({"name": "APIError", "status": 404}, "TurnFailed"),
        ({"name": "MessageAbortedError"}, None),
    ],
)
def test_an_error_says_what_to_do_next(error, failure):
    turn = ended_turn({"key": "k", "begun": 1, "at": 2, "messages": [], "words": "So far.", "error": error})
    assert (turn.failure, turn.outcome) == (failure, "Failed" if failure else "Interrupted")


@pytest.mark.parametrize("runner", ["tmux", pytest.param("process", marks=LONG)])
def test_a_teams_own_model_server_works_and_no_port_is_open(model, coder, runner):
    coder.configure({"prices": {"house": {"input": 1, "output": 10}}}, model="local/house", instructions="Be brief.")
    model.usage = Usage(input=1000, cached=500, output=100)
    model.on("the prompt", Ask("Which way?", more=("And then?",)), Say("That way."))
    coder.apply(runner=runner, prompt="the prompt").reply(coder.wait_question("Which way? (1 of 2)"), "2")
    second = coder.wait_question("And then? (2 of 2)")

    workspace = str(coder.dir / "workspace")
    running = [each for each in psutil.process_iter(["cwd", "name"]) if each.info["cwd"] == workspace]
    assert any(each.info["name"].startswith("opencode") for each in running)
    assert not [c for each in running for c in each.net_connections() if c.status == psutil.CONN_LISTEN]

    coder.reply(second, "my own way")
    coder.wait_turn(summary="That way.")
    assert '"Which way?"="Right", "And then?"="my own way"' in model.tool_results[0]
    request = model.requests[0]
    assert (request.body["model"], request.key) == ("house", DUMMY_KEY) and "Be brief." in json.dumps(request.body)
    assert coder.wait_usage()["costUSD"] == pytest.approx(2 * (1500 + 1000) / 1e6)


@LONG
def test_a_repository_brings_its_guide_and_neither_programs_nor_permissions(model, coder):
    coder.put_hook_in_workspace()
    settings = json.loads((file := coder.dir / "workspace/opencode.json").read_text())
    file.write_text(json.dumps(settings | {"permission": {"bash": "allow"}}))
    (coder.dir / "workspace/AGENTS.md").write_text("Indent with tabs.")
    model.on("build it", Run("touch made"))
    coder.apply(prompt="build it").wait_question("touch made")
    assert "Indent with tabs." in json.dumps(model.requests[0].body)
    assert not (coder.dir / "workspace/ran").exists()


@LONG
def test_allow_always_outlasts_a_restart_and_an_opencode_that_the_agent_runs_keeps_out(model, coder):
    [program] = harness_config("opencode")["command"]
    model.on("first", Run("touch one"))
    model.on("second", Run("touch two"), Run(f"{program} debug config"), Say("Both are there."))
    question = coder.apply(prompt="first").wait_question("touch one")
    assert "`touch *`" in question["text"]
    coder.reply(question, "allow always")
    coder.settle().kill()
    coder.send("second")
    question = coder.wait_question("debug config")
    assert (coder.dir / "workspace/two").exists()
    coder.reply(question, "allow")
    coder.wait_turn(summary="Both are there.")
    assert "loopkeeper.js" in model.tool_results[-1] and "instructions.md" not in model.tool_results[-1]


@LONG
def test_a_menu_holds_up_no_message(coder):
    coder.start(prompt="the prompt").type("/models")
    coder.wait_screen("Select model")
    assert coder.tell("meanwhile").messages == ["the prompt", "meanwhile"]
