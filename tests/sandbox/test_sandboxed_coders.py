"""The real Claude Code and Codex in bubblewrap."""

import contextlib
import json
from pathlib import Path

import psutil
import pytest

from tests.support.fake_model import Ask, Run, Say, Usage
from tests.support.git_server import git
from tests.support.harness_setup import DUMMY_KEY, Coder
from tests.support.phone import BRANCH, NUMBER, Phone
from tests.support.rig import run
from tests.support.sandboxed import processes_in_sandbox

SANDBOX = {"isolation": "sandbox"}
LONG = pytest.mark.long
FIX = "echo fixed > README && git commit -qam Fix && git push -q origin HEAD"


@pytest.fixture
def coder(rig, model, kind, repo):
    return Coder(rig, model, kind, f"github:{repo}#{NUMBER}")


@pytest.fixture
def phone(coder, repo, server):
    return Phone(coder, repo, server)


def _all_that_is_in(coder):
    """The environment and command line of each process in its sandbox, and the files that are its own."""
    parts = []
    for process in processes_in_sandbox(coder):
        with contextlib.suppress(psutil.Error):
            parts += [*process.cmdline(), *process.environ().values()]
    for name in ("home", "workspace", "exchange", "sandbox"):
        for path in filter(Path.is_file, (coder.dir / name).rglob("*")):
            with contextlib.suppress(FileNotFoundError):
                parts.append(path.read_text(errors="replace"))
    return "\n".join(parts)


@pytest.mark.parametrize("runner", ["tmux", pytest.param("process", marks=LONG)])
def test_from_a_label_to_a_merge_with_no_permission_asked_and_no_key_inside(rig, model, coder, phone, repo, runner):
    phone.configure(SANDBOX | {"runner": runner, "prices": coder.prices}, model=coder.model_name)
    model.usage = Usage(input=20_000, output=1000)
    model.on("Mend the README", Run("env >~/environment"), Ask("Which way?"), Run(FIX), Say("I have pushed a fix."))
    phone.hand_over("Mend the README")
    phone.wait_for("question", "Which way?")
    inside = _all_that_is_in(coder)
    assert "HTTPS_PROXY=" in inside and coder.observed["isolation"] == "sandbox"
    assert not [secret for secret in (DUMMY_KEY, phone.server.token, rig.github.token) if secret in inside]
    assert {request.key for request in model.requests} == {DUMMY_KEY}

    phone.say("2")
    phone.wait_for("reply", "I have pushed a fix.")
    assert git(phone.server.path(repo), "show", f"{BRANCH}:README") == "fixed"
    phone.flow.send(phone.github.open_pull(repo, 16, body=f"Closes #{NUMBER}", author=rig.github.login, branch=BRANCH))
    phone.wait_stage("InReview")
    coder.wait_usage()
    model.on("Use a capital", Say("It has one now."))
    phone.say("Use a capital")
    phone.wait_for("reply", "It has one now.")
    phone.flow.send(phone.github.close(repo, NUMBER))
    phone.wait_stage("Closed")
    assert [len(phone.posted(kind)) for kind in ("announcement", "question", "failure")] == [1, 1, 0]


@pytest.mark.parametrize("kind", ["claude"])
def test_no_program_reaches_the_model_past_the_budget_or_after_a_stop(rig, model, coder, phone):
    def ask():
        """On the sandbox's one way out, as a program that the harness does not know of would."""
        body = json.dumps({"model": "dear", "messages": [{"role": "user", "content": "a title"}]})
        curl = ["curl", "-so", "/dev/null", "-w", "%{http_code}", "--unix-socket", "gateway.sock", "--json", body]
        served = len(model.served)
        status = run([*curl, "http://127.0.0.1/anthropic/v1/messages"], rig.env, check=False, cwd=coder.dir / "sandbox")
        assert len(model.served) - served == (status.stdout == "200")
        return status.stdout

    phone.configure(SANDBOX | {"budget": {"perSession": 1}, "prices": {"dear": {"input": 60_000, "output": 0}}})
    phone.hand_over("Say hello")
    phone.wait_for("reply")
    assert [ask() for _ in range(3)] == ["200", "200", "403"]  # $0.60 each
    coder.wait(lambda: coder.observed["gateway"]["costUSD"] > 1, "the gateway's count")
    phone.say("Say it again")
    phone.wait_stage("NeedsYou", "OverBudget")
    phone.say("/loop budget 100")
    coder.wait(lambda: ask() == "200", "the higher budget")
    phone.say("/loop stop")
    phone.wait_stage("Closed")
    assert ask() in ("403", "000")  # the socket goes with the sandbox, if the harness had to be ended


@LONG
def test_a_shared_session_carries_on_in_a_sandbox_and_has_none_while_suspended(rig, model, coder, server):
    coder.configure(server.config, permissions="all")
    model.on("Begin", Run("echo made-$((6 * 7)) | tee note"))
    coder.start(prompt="Begin")
    assert coder.observed["isolation"] == "shared" and not processes_in_sandbox(coder)

    coder.configure_more(SANDBOX | {"idle": {"suspendAfter": "1s"}})
    for turn in ("Look around", "Look once more"):
        rig.wait_phase(coder.name, "Suspended")
        coder.wait(lambda: not processes_in_sandbox(coder), "no sandbox")
        model.on(turn, Run("echo $(cat note) $(ls ~/..)"), Say(f"Done with: {turn}"))
        coder.send(turn)
        coder.wait_turn(summary=f"Done with: {turn}")
        assert "made-42 exchange home sandbox workspace" in model.tool_results[-1]
        assert DUMMY_KEY not in _all_that_is_in(coder)
    assert coder.messages == ["Begin", "Look around", "Look once more"]
