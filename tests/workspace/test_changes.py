from loopkeeper_agent.workspace.changes import measure
from loopkeeper_api.turns import Work
from tests.support.git_server import git, shell


def test_the_change_is_measured_against_the_base_without_touching_the_index(host, server, repo):
    place = host.place(repo)
    workspace = place.dir.workspace
    assert host.wait(measure(place)) is None
    git(workspace, "init", "--initial-branch=new")
    (workspace / "first").write_text("1\n")
    assert host.wait(measure(place)) == Work(branch="new", files=1, insertions=1)

    server.create(repo, "one\ntwo\n")
    shell(workspace, f"rm -rf .git first; git clone -q {server.path(repo)} .; git switch -qc mine")
    assert host.wait(measure(place)) == Work(branch="mine")
    shell(workspace, "echo a >a; git add a; git commit -qm A; git push -q origin mine")
    shell(workspace, "echo one >README; git commit -qam B; seq 3 >new; echo junk >.git/info/exclude; seq 9 >junk")
    server.commit(repo, "refs/heads/trunk", "the base has moved on\n")
    shell(workspace, "git fetch -q; touch a .git/index.lock")
    index = (workspace / ".git/index").read_bytes()
    assert host.wait(measure(place)) == Work(branch="mine", commits=2, unpushed=1, files=3, insertions=4, deletions=1)
    assert (workspace / ".git/index").read_bytes() == index
    shell(workspace, "rm .git/index.lock; git switch -q --detach")
    assert host.wait(measure(place)).branch == ""
