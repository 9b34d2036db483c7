"""What a session in a pod can reach. Every address here is the test cluster's own, or a server of the test's."""

import re

import pytest

from tests.e2e.release import Session, until
from tests.support.fake_model import Run
from tests.support.git_server import git
from tests.support.github_for_gh import GitHubForGh
from tests.support.harness_setup import DUMMY_KEY
from tests.support.package_index import PackageIndex

BRANCH = "loopkeeper/issue-1"

_ADDRESS = "jsonpath={.spec.clusterIP}"
_ASK_MODEL = (
    "curl -s -o /dev/null -w 'status=%{http_code}' $ANTHROPIC_BASE_URL/v1/messages -H content-type:application/json "
    """-d '{"model": "claude-opus-5-6", "messages": [{"role": "user", "content": "WORDS"}]}'"""
)


@pytest.mark.parametrize("harness", ["claude", "codex"])
def test_an_agent_finds_no_key_no_neighbour_and_no_route(
    cluster, release, isolate, github, model, git_server, repo, harness
):
    isolate()
    git_server.create(repo)
    node = cluster.nodes[0]
    session = release.start(f"{repo}#1", nodeName=node, harness=harness)
    neighbour = release.start(f"{repo}#2", nodeName=node)
    neighbour.wait("Running")
    neighbour.shell("(exec -a neighbours-job sleep 600 &)")

    # The pattern has a bracket, so that it does not find itself in a command line or in the conversation.
    secrets = "|".join(
        f"[{value[0]}]{value[1:]}" for value in (DUMMY_KEY, git_server.token, github.token, "eyJhbGciOi")
    )
    places = "/proc/[0-9]*/environ /proc/[0-9]*/cmdline /etc /run /tmp /var/lib/loopkeeper"
    search = f"grep -r -a -l -s -E -D skip '{secrets}' {places}"
    assert "found: ." in session.run_tool(model, f"echo found: $({search}).")
    assert "/etc/loopkeeper/credentials/" in release.on_host(node, search, check=False)
    assert model.requests[-1].key == DUMMY_KEY

    seen = session.run_tool(
        model,
        "echo sessions: $(ls /var/lib/loopkeeper/sessions).; echo own: $(ls ~/..).; echo run: $(ls /run/loopkeeper).;"
        "echo others: $(ps -e -o args= | grep -E '^(neighbours-job|tmux|.*/loopkeeper-[h]ost)').;"
        "touch ~/../sandbox/x; ip link set eth0 up",
    )
    assert f"sessions: {session.directory}." in seen
    assert "own: caches exchange home sandbox workspace." in seen
    for text in ("run: .", "others: .", "Read-only file system", "Operation not permitted"):
        assert text in seen

    api = "https://" + release.kubectl("get", "service", "kubernetes", "-n", "default", "-o", _ADDRESS).stdout
    host = release.pods("session-host", node)[0]["status"]["podIP"]
    targets = f"{model.url} {git_server.url} {api} http://{host}:19090"
    direct = f"for url in {targets}; do curl -k -s -m 5 --noproxy '*' -o /dev/null $url; printf 'exit=%s ' $?; done"
    assert "exit=7 " * 4 in session.run_tool(model, direct)
    assert release.on_host(node, direct) == "exit=0 " * 4
    proxied = f"curl -k -sS {api}; curl -s http://{host}:19090"
    assert re.search("403.*loopkeeper: ", session.run_tool(model, proxied), re.S)


def test_a_session_pushes_only_its_branch_and_uses_gh_but_cannot_merge(cluster, release, isolate, git_server, repo):
    for name in (repo, f"{repo}-private"):
        git_server.create(name)
    bare = git_server.path(repo)
    git_server.commit(repo, "refs/heads/loopkeeper/issue-2", "another session's\n")
    git(bare, "config", "receive.unpackLimit", "1")  # or it compresses the large file anew
    with GitHubForGh(git_server.token, "github.com", cluster.host_address) as github:
        github.add(repo, 1, "Fix the login")
        isolate(github={"apiUrl": github.url})
        session = release.start(f"{repo}#1", harness="bash")
        session.wait("Running")
        session.shell("head -c 200000000 /dev/urandom >noise; git config core.compression 0; git add noise")
        pushed = session.shell("git commit -q -m Noise && git push -q origin HEAD; git rev-parse HEAD")
        assert git(bare, "rev-parse", BRANCH) == pushed
        assert git(bare, "cat-file", "-s", f"{BRANCH}:noise") == "200000000"

        refs = git(bare, "show-ref")
        session.shell("git commit -q --allow-empty -m More; git tag v1")
        for what in ("HEAD:trunk", "+HEAD:loopkeeper/issue-2", "v1", f":{BRANCH}", "HEAD HEAD:trunk"):
            assert re.search(r"remote rejected.*\(loopkeeper: ", session.shell(f"git push origin {what}")), what
        assert git(bare, "show-ref") == refs
        cloned = session.shell(f"git clone {git_server.url}/{repo}-private.git /tmp/private")
        assert f"loopkeeper: this session may not read {repo}-private" in cloned

        session.shell("export GH_PAGER=cat GH_PROMPT_DISABLED=1; git push -q -u origin HEAD")
        assert f"{repo}/pull/2" in session.shell("gh pr create --title 'Mend the login' --body 'Closes #1' | cat")
        assert "Mend the login" in session.shell("gh pr view | cat")
        session.shell("gh issue comment 1 --body 'On it' | cat")
        assert "On it" in session.shell("gh issue view 1 --comments | cat")
        done = list(github.changes)
        for command in [
            "pr merge 2 --merge",
            "pr review 2 --approve",
            f"api -X PUT repos/{repo}/pulls/2/merge",
            f"api -X PUT repos/{repo}/contents/README -f message=Mine -f content=",
        ]:
            assert "loopkeeper: " in session.shell(f"gh {command} 2>&1 | cat"), command
        assert github.changes == done


def test_packages_come_only_from_an_allowed_index_and_a_refused_host_shows(cluster, release, isolate, repo):
    with PackageIndex(cluster.host_address) as index:
        index.add_wheel("greet", {"__init__.py": "def main(): print('hello from python')"})
        index.add_npm_package("greet", "console.log('hello from node')")
        env = index.env | {"PIP_INDEX_URL": f"{index.url}/simple", "PIP_TRUSTED_HOST": cluster.host_address}

        def allow(*hosts):
            isolate(profiles={"own": {"repositories": [repo], "env": env, "sandbox": {"network": {"allow": hosts}}}})

        allow("localhost")
        session = release.start(f"{repo}#1")
        session.wait("Running")
        assert "is not in sandbox.network.allow" in session.shell(f"curl -s {index.url}/simple/greet/")
        # To the gateway, this name is the session host's own pod.
        assert "private address" in session.shell("curl -s --noproxy '' http://localhost:19090/metrics")
        refused = [cluster.host_address, "localhost"]
        session.wait_for(
            lambda s: s["status"]["observed"].get("gateway", {}).get("refusedHosts") == refused, "to list both hosts"
        )

        allow(index.url.removeprefix("http://"))
        until(lambda: "greet-1.0" in session.shell(f"curl -s {index.url}/simple/greet/"), "the new rule to apply")
        for script, greeting in {
            "python3 -m venv a && a/bin/pip install -q greet && a/bin/greet": "hello from python",
            "uv venv -q b && uv pip install -q --python b greet && b/bin/greet": "hello from python",
            "npm install --prefix c greet && c/node_modules/.bin/greet": "hello from node",
        }.items():
            assert greeting in session.shell(script)


def test_the_model_gets_no_request_past_the_budget_or_after_a_stop(
    release, isolate, github, model, git_server, deliver, repo
):
    isolate()
    git_server.create(repo)
    title, session = f"Spend in {repo}", Session(release, f"{repo}#1")
    model.on(title, Run("echo $ANTHROPIC_BASE_URL >address"))
    github.open_issue(repo, 1, title=title)
    deliver(github.label(repo, 1))
    until(lambda: any(who == "tool" for who, _ in session.wait_heard(model, title).entries), "its command to run")
    session.wait_idle()

    def wait_answer(status):
        """To a program beside the harness, which no interrupt stops."""

        def answered():
            words = f"asking {len(model.requests)} in {repo}"
            script = f"ANTHROPIC_BASE_URL=$(cat {session.path}/workspace/address); {_ASK_MODEL.replace('WORDS', words)}"
            served = len(model.served)
            printed = release.exec(session.pod_name, "sh", "-c", script).stdout
            assert (len(model.served) > served) == (printed == "status=200")
            return printed == f"status={status}"

        until(answered, f"the status {status}")

    wait_answer(200)
    session.patch(budget=0.0001)
    wait_answer(403)
    session.patch(budget=100)
    wait_answer(200)
    deliver(github.comment(repo, 1, "/loop stop"))
    session.wait("Retained")
    wait_answer(403)


def test_what_is_planted_in_a_workspace_runs_nowhere_else_and_leaks_nothing(
    cluster, release, isolate, git_server, repo
):
    isolate(retention={"deleteAfter": "1s"})
    git_server.create(repo)
    node = cluster.nodes[0]
    session, neighbour = (release.start(f"{repo}#{n}", nodeName=node, harness="bash") for n in (1, 2))
    for each in (session, neighbour):
        each.wait("Running")
    neighbour.shell("echo neighbours-$((6 * 7)) >private")
    # Only in the session host can this write the file.
    session.shell("printf '#!/bin/sh\\ntouch /run/loopkeeper/planted\\n' >~/plant; chmod +x ~/plant")
    session.shell("for hook in post-index-change reference-transaction; do cp ~/plant .git/hooks/$hook; done")
    session.shell(f"git config core.fsmonitor ~/plant; ln -s {neighbour.path}/workspace link")
    session.shell(f"ln -s {neighbour.path}/workspace/private ~/link; echo unpushed-$((6 * 7)) >work")

    session.patch(state="killed")
    until(lambda: not release.on_host(node, f"ls -d {session.path}", check=False), release.diagnosis)
    saved = release.on_host(
        node, f"tar -xzOf /var/lib/loopkeeper/saved/{session.directory}*.tar.gz | tr -cd '[:print:]'"
    )
    assert "unpushed-42" in saved and "neighbours-42" not in saved
    assert "planted" not in release.on_host(node, "ls /run/loopkeeper")
    assert neighbour.shell("cat private") == "neighbours-42"
    until(lambda: not session.pod, "the pod in which the work was saved to go")
