"""What the Codex adapter and its bridge decide, without the program."""

import json
import tomllib
from datetime import datetime
from pathlib import Path

import pytest

from loopkeeper_agent.harness.codex.bridge import questions as kinds
from loopkeeper_agent.harness.codex.bridge.own_work import OwnWork, script_of
from loopkeeper_agent.harness.codex.bridge.relay import Relay
from loopkeeper_agent.harness.codex.bridge.server import Server
from loopkeeper_agent.harness.codex.link import BridgeState
from loopkeeper_agent.harness.codex.options import options
from loopkeeper_agent.harness.codex.questions import in_words
from loopkeeper_agent.harness.codex.rollout import failure_of, reset_time
from loopkeeper_api.config import Harness


@pytest.fixture
def workspace(tmp_path):
    (tmp_path / "work/.git").mkdir(parents=True)
    (tmp_path / "work/.git/HEAD").write_text("ref: refs/heads/own\n")
    return tmp_path / "work"


def test_edits_covers_git_and_gh_for_the_own_branch_and_nothing_near_them(workspace):
    covered = [
        "git add -A && git commit -m 'Fix it; $HOME `stays`\n\nBody' && git push -u origin own",
        'git commit -am "Say \\"no\\""',
        "git push",
        "git push origin HEAD:own",
        "gh pr create --title=T --body '--force' --base main --head own",
        "gh pr view 16 --json url",
        "gh issue comment 15 --body-file /tmp/notes",
        "git diff HEAD~1 | head -50; sed -n '1,20p' a.py\nrg -n word",
    ]
    asked = [
        *(f"git push {rest}" for rest in ("-f", "origin own --force", "origin +own", "origin :own", "--all")),
        *(f"git push {rest}" for rest in ("origin main", "origin own:main", "origin own main", "elsewhere own")),
        *(f"git status {rest}" for rest in ("&& rm a", "; rm a", "| sh", "& rm a", "> a", "$(rm a)", "\nrm a", "*")),
        *(f'git commit -m "{text}"' for text in ("$(rm a)", "`rm a`", "\\\\$(rm a)")),
        *(f"gh {rest}" for rest in ("pr merge 16", "pr create --head main", "pr create -R a/b", "api x")),
        "gh issue comment https://example.invalid/a/b/issues/1 -b hello",
        *("git -c core.pager=sh log", "GIT_DIR=x git add .", "git commit --amend", "git checkout main", "./git push"),
        *("git diff --output=a", "rg --pre sh a", "sed -n 1p -i a", "sed -n '1e rm a' b", "git commit -m 'open", ""),
    ]
    work = OwnWork(workspace, "own")
    assert [script for script in covered + asked if work.covers_script(script, str(workspace))] == covered
    assert not work.covers_script("git status", str(workspace / "below"))
    assert not OwnWork(workspace, None).covers_script("git push", str(workspace))
    (workspace / ".git/HEAD").write_text("ref: refs/heads/main\n")
    assert not work.covers_script("git push", str(workspace))
    assert script_of("./bash -lc ls") == "./bash -lc ls"


def test_edits_covers_files_of_the_workspace_that_run_nothing(workspace):
    (workspace / "out").symlink_to(workspace.parent)
    names = ["a/b.py", f"{workspace}/c", "../a", "out/a", ".git/hooks/pre-push", "a/.git", ".codex/config.toml"]
    assert list(filter(OwnWork(workspace, "own").covers_file, names)) == names[:2]


def settings(words):
    return tomllib.loads("\n".join(word for word in words if word != "-c"))


def test_flags_become_settings_and_permissions_in_args_win():
    args = ["-m", "old", "--sandbox=read-only", "--add-dir", "/opt", "--enable", "x", "-c", "a.b=1"]
    chosen = options(Harness(kind="codex", args=args, permissions="all", model="new", instructions='Say "é"\n\x7f'))
    assert settings(chosen.shared) == {"model": "new", "features": {"x": True}, "a": {"b": 1}}
    assert settings(chosen.server) == {
        "developer_instructions": 'Say "é"\n\x7f',
        "sandbox_mode": "read-only",
        "sandbox_workspace_write": {"writable_roots": ["/opt"]},
    }
    assert not options(Harness(kind="codex", args=["-a", "on-request"], permissions="edits")).edits


def test_flag_that_the_server_lacks_is_passed_on_as_it_is():
    chosen = options(Harness(kind="codex", args=["--oss", "-m", "old", "-s", "read-only"], model="new"))
    assert (chosen.bridged, chosen.shared) == (False, ["--model", "new", "--oss", "-s", "read-only"])


@pytest.mark.parametrize(
    ("info", "message", "failure"),
    [
        ("usage_limit_exceeded", "You've hit your usage limit.", "UsageLimit"),
        ("usage_limit_exceeded", "Quota exceeded. Check your plan and billing details.", "AuthenticationFailed"),
        ({"http_connection_failed": {"http_status_code": 401}}, "", "AuthenticationFailed"),
        ({"http_connection_failed": {"http_status_code": 503}}, "", "ModelUnavailable"),
        ({"http_connection_failed": {"http_status_code": None}}, "", "ModelUnavailable"),
        ({"response_too_many_failed_attempts": {"http_status_code": 429}}, "", "ModelUnavailable"),
        ({"http_connection_failed": {"http_status_code": 404}}, "", "TurnFailed"),
        ("other", "stream disconnected before completion", "ModelUnavailable"),
        ("of a later version", "", "TurnFailed"),
        (None, "", "TurnFailed"),
    ],
)
def test_errors_are_classified(info, message, failure):
    assert failure_of({"codex_error_info": info, "message": message}) == failure


def test_reset_time_is_read_from_the_words_and_is_never_early():
    now = datetime(2026, 3, 1, 9).timestamp()
    assert reset_time("Try again at 1:05 PM.", now) == datetime(2026, 3, 1, 13, 6).timestamp()
    assert reset_time("or try again at Mar 2nd, 2026 12:00 AM.", now) == datetime(2026, 3, 2, 0, 1).timestamp()
    assert reset_time("Try again later.", now) is None


class Wire:
    """A relay, with what it sends to the server and what it tells the agent."""

    def __init__(self):
        self.sent, self.asked = [], None
        server = Server(lambda line: self.sent.append(json.loads(line)), Path("/dev/null"))
        self.relay = Relay(server, None, self._publish)

    def _publish(self, state):
        question = BridgeState.model_validate(state).question
        self.asked = question and in_words(question, Path("/work"))

    def request(self, number, method, **params):
        self.relay.from_server({"id": number, "method": method, "params": {"threadId": "t", "itemId": "i", **params}})
        return self.asked

    def answer(self, asked, message, always=False):
        answer = {"key": asked.key, "message": message, "allow": True, "always": always, "text": ""}
        return self.relay.obey({"do": "answer", **answer})


def test_first_answer_wins_and_a_late_one_reaches_no_other_question():
    wire = Wire()
    first = wire.request(0, kinds.COMMAND, command="one")
    assert wire.relay.from_client({"id": 0, "result": {"decision": "cancel"}})
    second = wire.request(1, kinds.COMMAND, command="two")
    assert not wire.answer(first, "late")
    assert (wire.sent, wire.asked) == ([], second)

    assert [wire.answer(second, message) for message in ("in time", "in time", "another")] == [True, True, False]
    assert not wire.relay.from_client({"id": 1, "result": {"decision": "cancel"}})
    assert wire.sent == [{"id": 1, "result": {"decision": "accept"}}]

    third = wire.request(2, kinds.COMMAND, command="three")
    wire.relay.obey({"do": "interrupt"})
    assert not wire.answer(third, "after a stop")
    assert not wire.relay.from_client({"id": 2, "result": {"decision": "accept"}})


def test_permission_shows_all_that_it_grants():
    wire = Wire()
    rule = {"acceptWithExecpolicyAmendment": {"execpolicy_amendment": ["npm"]}}
    more = {"cwd": "/other", "additionalPermissions": {"network": {"enabled": True}}, "availableDecisions": [rule]}
    asked = wire.request(0, kinds.COMMAND, command="/bin/bash -lc 'npm test\nrm a'", **more)
    assert all(words in asked.text for words in ("rm a", "`/other`", '"network"', "starts with `npm`."))
    wire.answer(asked, "a", always=True)

    change = {"path": "/work/a", "kind": {"type": "update", "move_path": "/etc/a"}, "diff": "+new"}
    item = {"type": "fileChange", "id": "i", "changes": [change]}
    wire.relay.from_server({"method": "item/started", "params": {"threadId": "t", "item": item}})
    asked = wire.request(1, kinds.PATCH, grantRoot="/etc")
    assert asked.text.startswith("Asks to edit `a` and move it to `/etc/a`\n")
    assert all(words in asked.text for words in ("anywhere under `/etc`", "+new"))
    wire.answer(asked, "b")

    form = {"mode": "form", "serverName": "db", "message": "Run drop?", "_meta": {"tool_params": {"table": "users"}}}
    assert not wire.request(2, kinds.TOOL, requestedSchema={"properties": {"name": {}}}, **form)
    asked = wire.request(3, kinds.TOOL, requestedSchema={"properties": {}}, **form)
    assert all(words in asked.text for words in ("`db`", "Run drop?", "users"))
    wire.answer(asked, "c")
    assert [next(iter(sent["result"].values())) for sent in wire.sent] == [rule, "accept", "accept"]


def test_terminal_is_told_to_wait_for_a_choice_however_long_it_takes():
    params = {"threadId": "t", "isBlocking": False, "autoResolutionMs": 60000, "questions": [{"question": "Way?"}]}
    shown = Wire().relay.from_server({"id": 0, "method": kinds.INPUT, "params": params})["params"]
    assert (shown["isBlocking"], shown["autoResolutionMs"]) == (True, None)
