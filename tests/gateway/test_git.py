"""Real git and git-lfs, through the gateway to a real git server."""

import hashlib
import random

import pytest

from tests.support.gateway import BRANCH, forge_for, gateway_process
from tests.support.git_server import GitServer, git
from tests.support.waiting import until

OWN = "octo/app"


@pytest.fixture
def server(tmp_path, credentials):
    with GitServer(tmp_path) as server:
        server.create(OWN)
        credentials(GH_TOKEN=server.token)
        yield server


@pytest.fixture
def inside(server, session):
    inside = session(forge=forge_for(OWN, server.url, server.url, read_repositories=["octo/lib*"]))
    inside.run(f"git clone {server.url}/{OWN}.git . && git switch -c {BRANCH} && git commit --allow-empty -m Work")
    return inside


def refs(server, repository=OWN):
    return dict(line.split()[::-1] for line in git(server.path(repository), "show-ref").splitlines())


def test_a_session_pushes_its_own_branch_and_no_other_ref(server, inside):
    server.commit(OWN, "refs/heads/loop/issue-16", "another session's\n")
    inside.run("git push origin HEAD && git commit --amend --allow-empty -m Better && git push --force origin HEAD")
    before = refs(server)
    assert before[f"refs/heads/{BRANCH}"] == inside.run("git rev-parse HEAD").strip()

    inside.run("git commit --allow-empty -m More && git tag v1")
    only = f"(loopkeeper: this session may push only {BRANCH})"
    for what, line in {
        "HEAD:trunk": f"HEAD -> trunk {only}",
        "+HEAD:loop/issue-16": f"HEAD -> loop/issue-16 {only}",
        f"HEAD:refs/heads/{BRANCH}0": f"HEAD -> {BRANCH}0 {only}",
        "v1": f"v1 -> v1 {only}",
        f"HEAD:refs/tags/{BRANCH}": f"HEAD -> {BRANCH} {only}",
        "HEAD:refs/for/trunk": f"HEAD -> refs/for/trunk {only}",
        ":loop/issue-16": f"loop/issue-16 {only}",
        f":{BRANCH}": f"{BRANCH} (loopkeeper: this session may not delete a branch)",
        "HEAD HEAD:trunk": f"HEAD -> {BRANCH} (loopkeeper: another ref of this push is refused; push this one alone)",
    }.items():
        assert f"! [remote rejected] {line}" in inside.run(f"git push origin {what}", ok=False)
    git(server.path(OWN), "config", "receive.advertisePushOptions", "true")
    assert "push options are not allowed" in inside.run("git push -o repo.private=false origin HEAD", ok=False)
    assert refs(server) == before


def test_a_push_that_git_sends_in_chunks_is_judged_too(server, inside):
    (inside.workspace / "noise").write_bytes(random.Random(1).randbytes(3 * 2**20))
    inside.run("git add noise && git commit -m Noise")
    assert "! [remote rejected] HEAD -> trunk (loopkeeper:" in inside.run("git push origin HEAD:trunk", ok=False)
    inside.run("git push origin HEAD")
    assert git(server.path(OWN), "cat-file", "-s", f"{BRANCH}:noise") == str(3 * 2**20)


@pytest.mark.long
def test_a_push_of_200_mb_arrives_whole(server, inside):
    (inside.workspace / "noise").write_bytes(random.Random(1).randbytes(200 * 10**6))
    git(server.path(OWN), "config", "receive.unpackLimit", "1")  # or it compresses the file anew
    inside.run("git config core.compression 0 && git add noise && git commit -m Noise && git push origin HEAD")
    assert git(server.path(OWN), "rev-parse", f"{BRANCH}:noise") == inside.run("git rev-parse HEAD:noise").strip()
    assert git(server.path(OWN), "cat-file", "-s", f"{BRANCH}:noise") == str(200 * 10**6)


def test_only_listed_repositories_are_read_and_only_its_own_is_written(server, inside):
    for repository in ("octo/library", "octo/secret"):
        server.create(repository)
    inside.run("git clone git@forge.invalid:octo/library.git library && git ls-remote https://forge.invalid/octo/app")
    pushed = inside.run(f"git push {server.url}/octo/library.git HEAD", ok=False)
    assert "remote: loopkeeper: this session may push only to octo/app" in pushed
    assert list(refs(server, "octo/library")) == ["refs/heads/trunk"]

    server.logins.clear()
    for allow in ([], [server.url.removeprefix("http://")]):  # with the second it may try as anybody could
        inside.apply(allow=allow)
        cloned = inside.run(f"git clone {server.url}/octo/secret.git", ok=False)
        assert "remote: loopkeeper: this session may not read octo/secret" in cloned
    assert server.logins == [None]


def test_large_files_go_both_ways_and_their_links_hold_no_token(server, inside):
    server.add_large_file(OWN, "theirs.bin", b"from the forge")
    inside.run("git lfs install --local && git pull --rebase origin trunk && git lfs track mine.bin")
    assert (inside.workspace / "theirs.bin").read_bytes() == b"from the forge"
    inside.run("printf mine > mine.bin && git add --all && git commit -m Large && git push origin HEAD")
    oid = hashlib.sha256(b"mine").hexdigest()
    assert server.large_files[oid] == b"mine"

    def batch(repository, operation):
        body = {"operation": operation, "objects": [{"oid": oid, "size": 4}]}
        return inside.request("POST", f"http://forge.invalid/{repository}.git/info/lfs/objects/batch", body)

    link = batch(OWN, "download").json["objects"][0]["actions"]["download"]
    assert link.keys() == {"href", "expires_in"}
    assert inside.request("GET", link["href"]).text == "mine"
    assert inside.request("PUT", link["href"], b"other").status == 404
    assert batch("octo/library", "upload").status == batch("octo/secret", "download").status == 403


def test_a_wrong_token_is_named_and_the_next_one_is_used_at_once(server, inside, credentials):
    credentials(GH_TOKEN="expired")
    assert "the forge refuses the harnesses' token for octo/app" in inside.run("git fetch", ok=False)
    credentials(GH_TOKEN=server.token + "\n")
    inside.run("git fetch")


def test_a_gateway_that_is_killed_comes_back_with_the_same_rules(server, inside, gateway_host):
    (first := gateway_process(gateway_host)).kill()
    until(lambda: not first.is_running(), "the gateway to end")
    until(lambda: inside.run("git ls-remote 2> /dev/null || true"), "the gateway to answer again")
    assert "remote rejected" in inside.run("git push origin HEAD:trunk", ok=False)
