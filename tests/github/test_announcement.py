import os
import signal

from loopkeeper_api.config import parse_config
from loopkeeper_api.session import Session
from loopkeeper_operator.reports.announcement import comment
from tests.support import echo
from tests.support.echo import Echo, condition
from tests.support.github_events import MARKER
from tests.support.rig import SESSIONS
from tests.support.waiting import until

COMMENTS = "/comments$"


def the_only_comment(item, repo, number=15):
    item.wait_reason("Posted", "Announced")
    [posted] = [said for said in item.rig.github.comments(repo, number) if said["user"]["login"] != "mallory"]
    assert (item.status["announced"], item.status["announcementURL"]) == (True, posted["html_url"])
    return posted["body"]


def test_session_gets_one_comment_and_a_respawn_no_second(rig, item):
    item = Echo(rig, "github:octo/repo#15").start(prompt="a private prompt")
    body = the_only_comment(item, "octo/repo")
    assert rig.tmux_sessions() == ["loop-github-octo-repo-15"]
    for line in (
        "kubectl loop attach 'github:octo/repo#15'",
        "kubectl loop attach 'github:octo/repo#15' --read-only",
        "tmux attach -t loop-github-octo-repo-15",
    ):
        assert line in body.splitlines()
    assert body.endswith(MARKER) and "`echo`" in body and "is kept" in body
    assert not any(private in body for private in ("private prompt", str(rig.scratch), rig.github.token))
    until(lambda: item.events("session.announced"), "the event")

    starts = len(item.starts)
    os.kill(item.pid, signal.SIGKILL)
    item.wait_starts(starts + 1)
    item.set_state("retained")
    item.set_state("running")
    the_only_comment(item, "octo/repo")
    assert len(rig.github.seen("POST", COMMENTS)) == 1


def test_comment_names_a_dotted_repository_as_tmux_lists_it(rig, item):
    body = the_only_comment(Echo(rig, "github:octo/foo.js#15").start(), "octo/foo.js")
    assert rig.tmux_sessions() == ["loop-github-octo-foo_js-15"]
    assert "tmux attach -t loop-github-octo-foo_js-15" in body.splitlines()
    assert "loop-github-octo-foo.js" not in body


def test_enterprise_host_is_announced_there_and_github_com_is_not(rig, item, repo):
    rig.configure(echo.config(github={"host": "https://GHE.corp.example/"}))
    body = the_only_comment(Echo(rig, f"https://ghe.corp.example/{repo}/issues/7").start(), repo, 7)
    assert f"tmux attach -t loop-github-ghe_corp_example-{repo.replace('/', '-')}-7" in body.splitlines()
    assert "github.host is ghe.corp.example" in item.start().wait_reason("OtherHost", "Announced")["message"]
    assert rig.github.comments(repo, 15) == []


def test_one_comment_when_the_operator_dies_between_the_post_and_the_status(rig, item, repo):
    rig.github.hang("POST", COMMENTS, times=1, stored=True)
    item.start()
    until(lambda: rig.github.comments(repo, 15), "the POST")
    assert not item.status["announced"]
    rig.kill("operator")
    the_only_comment(item, repo)
    assert len(rig.github.seen("POST", COMMENTS)) == 1


def test_one_comment_when_github_stores_it_but_answers_502(rig, item, repo):
    for n in range(205):  # ours lands on the third page
        rig.github.comment(repo, 15, f"comment {n}", by="mallory")
    rig.github.fail(502, "POST", COMMENTS, stored=True)
    the_only_comment(item.start(), repo)
    assert [request.status for request in rig.github.seen("POST", COMMENTS)] == [502]
    assert "502" in until(lambda: item.events("session.announce_failed"), "the warning")[0]


def test_comment_that_github_lost_is_posted_after_another_look(rig, item, repo):
    rig.github.fail(502, "POST", COMMENTS)
    the_only_comment(item.start(), repo)
    methods = "".join(request.method[0] for request in rig.github.seen(None, COMMENTS))
    assert methods.count("P") == 2 and "PP" not in methods


def test_hanging_github_holds_up_neither_a_spawn_nor_a_message(rig, item, repo):
    fault = rig.github.hang()
    others = [Echo(rig, f"github:{repo}#{number}").start() for number in range(1, 6)]
    until(lambda: fault.hits, "a request that hangs")
    item.start().send("hello")
    item.wait_messages(["hello"])
    assert all(request.status is None for request in rig.github.requests)
    fault.release()
    for number, other in enumerate(others, 1):
        the_only_comment(other, repo, number)
    the_only_comment(item, repo)


def test_retry_after_is_obeyed(rig, item, repo):
    rig.github.fail(403, "POST", COMMENTS, headers={"Retry-After": "2"}, message="A secondary rate limit")
    the_only_comment(item.start(), repo)
    limited, *later = [r for r in rig.github.requests if r.at >= rig.github.seen("POST", COMMENTS)[0].at]
    assert limited.status == 403 and min(request.at for request in later) >= limited.at + 2


def test_refusal_is_final_until_a_person_asks_again(rig, item, repo):
    rig.github.fail(403, "POST", COMMENTS, message="Unable to create comment because issue is locked.")
    said = item.start().wait_reason("Refused", "Announced")["message"]
    assert "issue is locked" in said and "spec.announce" in said
    the_only_comment(Echo(rig, f"github:{repo}#16").start(), repo, 16)
    assert len(rig.github.seen("POST", "/15/comments$")) == 1
    rig.patch(item.name, announce=False)
    item.wait_reason("NotWanted", "Announced")
    rig.patch(item.name, announce=True)
    the_only_comment(item, repo)


def test_each_case_without_a_comment_gives_its_reason(rig, item, repo):
    cases = {
        "NotWanted": (f"github:{repo}#1", {"announce": False}),
        "ProcessRunner": (f"github:{repo}#2", {"runner": "process"}),
        "OtherProvider": (f"jira:{repo.split('/')[1]}-7", {}),
        "OtherHost": (f"github:ghe.example.com/{repo}#3", {}),
        "Killed": (f"github:{repo}#4", {"state": "killed"}),
        "Pending": (f"github:{repo}#5", {"nodeName": "no-such-node"}),
    }
    rig.configure(echo.config(reports={"status": False}))
    for reason, (ref, spec) in cases.items():
        rig.apply(ref, **spec)
        found = Echo(rig, ref).wait_reason(reason, "Announced")
        assert found["status"] == "False" and found["message"]
    rig.configure(echo.config(announce={"enabled": False}))
    item.start().wait_reason("Disabled", "Announced")
    assert rig.github.seen(None, repo.split("/")[1]) == []


def test_missing_and_wrong_token_are_named_and_a_new_one_needs_no_restart(rig, item, repo, own_secrets):
    own_secrets(GITHUB_TOKEN=None)
    rig.configure(echo.config(maxSessionsPerNode=21))  # a reload reads the credentials at once
    other = Echo(rig, f"github:{repo}#16").start()
    for each in (item.start(), other):
        assert "LOOPKEEPER_GITHUB_TOKEN" in each.wait_reason("NoCredentials", "Announced")["message"]
    assert [line.get("event") for line in rig.log("operator")].count("github.no_credentials") == 1
    own_secrets(GITHUB_TOKEN="ghp_expired")
    assert "401" in item.wait_reason("BadCredentials", "Announced")["message"]
    own_secrets(GITHUB_TOKEN=f"\ufeff{rig.github.token}\r\n")
    the_only_comment(item, repo)
    assert "ghp_" not in str(rig.log("operator"))


def test_restored_resource_finds_its_comment_and_a_strangers_copy_does_not_count(rig, item, repo):
    rig.configure(echo.config(reports={"status": False}))
    body, uid = the_only_comment(item.start(), repo), rig.session(item.name)["metadata"]["uid"]
    rig.api.delete(SESSIONS, item.name)
    rig.apply(item.ref)
    assert the_only_comment(item, repo) == body and rig.session(item.name)["metadata"]["uid"] != uid
    assert len(rig.github.seen("POST", COMMENTS)) == 1

    rig.api.delete(SESSIONS, item.name)
    rig.github.clear()
    rig.github.comment(repo, 15, body, by="mallory")
    rig.apply(item.ref)
    assert the_only_comment(item, repo) == body
    assert condition(rig.session(item.name), "Announced")["status"] == "True"


def test_on_a_cluster_the_command_names_no_pod_and_the_limit_on_keeping_is_given():
    status = {"tmuxSession": "loop-github-o-r-1", "harness": "claude", "agentPod": "agent-x7k2p", "nodeName": "w-2"}
    session = Session(metadata={"name": "mine", "namespace": "agents"}, spec={"workItem": "o/r#1"}, status=status)
    body = comment(session, parse_config("retention: {deleteAfter: 30d}"), embedded=False)
    pod = "kubectl -n agents get wis mine -o jsonpath='{.status.agentPod}'"
    assert f'kubectl -n agents exec -it "$({pod})" -- tmux attach -t loop-github-o-r-1' in body.splitlines()
    assert "is kept for 30d" in body and "x7k2p" not in body and "w-2" not in body
