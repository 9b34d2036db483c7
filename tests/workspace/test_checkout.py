import base64

import pytest

from loopkeeper_api import labels
from tests.support.git_server import GitServer, git


def cache_of(item):
    """The one that was used last."""
    return max((item.host.data / "cache/node").glob("*.git"), key=lambda path: (path / "checksum").stat().st_mtime)


def overwrite(path, offset, data):
    content = path.read_bytes()
    path.unlink()  # a workspace has a link to it
    path.write_bytes(content[:offset] + data + content[offset + len(data) :])


def lock_a_ref(cache):
    (cache / "refs/heads/trunk.lock").touch()


def lock_the_config(cache):
    (cache / "config.lock").touch()


def empty_the_head(cache):
    (cache / "HEAD").write_text("")


def lose_the_objects(cache):
    for pack in cache.glob("objects/pack/*"):
        pack.unlink()


def garble_an_old_file(cache):
    (index,) = cache.glob("objects/pack/*.idx")
    blob = git(cache, "rev-parse", "trunk~:README")
    entry = next(line for line in git(cache, "verify-pack", "-v", index).splitlines() if line.startswith(blob))
    overwrite(index.with_suffix(".pack"), int(entry.split()[4]) + 4, b"junk")


@pytest.mark.parametrize("damage", [lock_a_ref, lock_the_config, empty_the_head, lose_the_objects, garble_an_old_file])
def test_a_damaged_cache_only_costs_time(item, server, repo, damage):
    server.commit(repo, "refs/heads/trunk", "second")
    damage(cache_of(item(1).prepare()))
    server.commit(repo, "refs/heads/trunk", "third")
    assert item(2).prepare().run("git fsck --no-progress; git show HEAD:README HEAD~2:README") == "thirdhello"


def test_an_error_has_gits_last_words_and_blames_the_token_only_when_git_does(item, server, host):
    missing = item(repository="octo/missing").obstacle()
    assert missing.reason == "CheckoutFailed" and "missing.git/' not found" in missing.message
    assert "GH_TOKEN" not in missing.message
    (host.credentials / "GH_TOKEN").write_text("expired")
    refused = item()
    assert "Authentication failed" in refused.obstacle().message and "GH_TOKEN" in refused.obstacle().message
    (host.credentials / "GH_TOKEN").write_text(server.token)
    assert refused.retry().branch == "loopkeeper/issue-1"


def test_a_pull_request_waits_for_the_forge_to_name_its_branch(item, server, repo):
    head = server.pull_request(repo, 2, "ours", branch="feature")
    git(server.path(repo), "branch", "a-twin", head)
    pull = item(2)
    assert pull.obstacle(lambda cause: cause.reason != "CheckingOut").reason == "FindingBranch"
    pull.clock.advance(61)
    assert labels.BRANCH in pull.obstacle().message
    pull.annotations[labels.BRANCH] = "feature"
    pull.retry().run("git commit -q --allow-empty -m Mine; git push -q")
    assert [git(server.path(repo), "rev-parse", ref) for ref in ("feature~", "a-twin")] == [head, head]

    server.pull_request(repo, 3, "no word from the forge", branch="only-one")
    assert item(3, annotations={labels.BRANCH: ""}).prepare().branch == "loopkeeper/pull-3"


@pytest.mark.parametrize(
    ("held", "branch"),
    [
        (["heads/agent"], "agent-1-cafe-menu"),
        (["heads/agent/1-cafe-menu/old"], "agent/1-cafe-menu-2"),
        (["tags/agent/1-cafe-menu"], "agent/1-cafe-menu-2"),
        (["heads/agent/1-cafe-menu", "heads/agent/1-cafe-menu-2"], "agent/1-cafe-menu-2"),
    ],
)
def test_the_branch_follows_the_pattern_and_can_be_pushed_whatever_the_remote_holds(item, server, repo, held, branch):
    for ref in held:
        server.commit(repo, f"refs/{ref}", "in the way")
    issue = item(profile={"git": {"branch": "agent/{number}-{title}"}}, annotations={labels.TITLE: "Café: [menu]?"})
    issue.prepare().run(f"git commit -q --allow-empty -m Mine; git push -q origin {branch}")
    assert git(server.path(repo), "log", "-1", "--format=%s", f"refs/heads/{branch}") == "Mine"


@pytest.mark.parametrize("setup", ["", "git config core.hooksPath hooks"], ids=["plain", "with its own hooks"])
def test_commits_have_the_profiles_identity_and_credit_whoever_asked(item, server, repo, setup):
    server.change(repo, {"hooks/pre-commit": "#!/bin/sh\ntouch ~/hooked"}, "chmod +x hooks/*; git add hooks")
    profile = {"setup": setup, "git": {"name": 'Octo "#1" Agent', "email": "agent@example.com"}}
    issue = item(profile=profile, annotations={labels.CO_AUTHOR: "o'cat <1+ocat@users.noreply.github.com>"}).prepare()
    issue.run("git commit -q --allow-empty -m Fix; git commit -q --allow-empty --amend --no-edit --no-verify")
    assert issue.run("git log -1 --format='%an <%ae>%n%B'").splitlines() == [
        *('Octo "#1" Agent <agent@example.com>', "Fix", "", "Co-authored-by: o'cat <1+ocat@users.noreply.github.com>")
    ]
    assert (issue.home / "hooked").exists() == bool(setup)


def test_submodules_and_large_files_arrive_and_no_other_host_gets_the_token(item, server, repo, tmp_path):
    server.create(f"{repo}-lib", "a private library")
    server.add_large_file(f"{repo}-lib", "data.bin", b"large in the library")
    library = git(server.path(f"{repo}-lib"), "rev-parse", "trunk")
    with GitServer(tmp_path / "other") as other:
        server.add_submodule(repo, "a-stranger", f"{other.url}/x/y.git", other.create("x/y"))
        server.add_submodule(repo, "by-ssh", f"git@127.0.0.1:{repo}-lib.git", library)
        server.add_submodule(repo, "relative", f"../{repo.partition('/')[2]}-lib.git", library)
        server.add_large_file(repo, "model.bin", b"large")
        issue = item().prepare()
        assert (
            issue.run("cat model.bin by-ssh/README relative/data.bin") == "largea private librarylarge in the library"
        )
        assert issue.run("git status --porcelain") == ""
        assert "The submodule a-stranger could not be fetched" in issue.transcript
        assert "a-stranger could not be fetched" in issue.news

        asked = len(other.logins)
        server.change(repo, {".lfsconfig": f"[lfs]\nurl = {other.url}/x/y.git/info/lfs\n"})
        assert "The LFS files could not be fetched" in item(2).prepare().transcript
        assert len(other.logins) > asked > 0 and set(other.logins) == {None}


def test_the_next_git_or_gh_command_uses_a_rotated_token_also_on_an_enterprise_host(item, server, repo, host):
    config = {"github": {"host": "ghe.example.com"}}
    issue = item(repository=f"github:ghe.example.com/{repo}", config=config).prepare()
    rotate = f"printf 'rotated\\r\\n' >{host.credentials / 'GH_TOKEN'}"
    first, server.token = server.token, "rotated"
    # One process throughout, as a harness is, and a login shell, as some of them use.
    script = f"gh auth token; {rotate}; git push -q; bash -lc 'gh auth token'; echo $GH_TOKEN"
    assert issue.run(script).split() == [first, "rotated", first]
    assert base64.b64decode(server.logins[-1].split()[1]) == b"x-access-token:rotated"


def test_a_profiles_own_git_token_is_used_and_no_other_profile_gets_to_use_it(item, server, host):
    (host.credentials / "GH_TOKEN").rename(host.credentials / "TEAM_TOKEN")
    assert item(1, profile={"secrets": {"GH_TOKEN": "TEAM_TOKEN"}}).prepare().run("gh auth token") == server.token
    (host.credentials / "TEAM_TOKEN").rename(host.credentials / "GH_TOKEN")
    others = {"profiles": {"others": {"repositories": ["else/where"], "secrets": {"GH_TOKEN": "GH_TOKEN"}}}}
    assert "could not read Password" in item(2, config=others).obstacle().message
