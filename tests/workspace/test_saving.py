import tarfile

import pytest

from loopkeeper_agent.workspace.saving import SaveFailed, save_work
from tests.support.git_server import git, shell

COMMIT = "echo precious >README; git commit -qam Precious"
IN_SUBMODULE = f"cd lib; {COMMIT}; git checkout -q HEAD~; cd .."


@pytest.fixture
def place(host, server, repo):
    place = host.place(repo.replace("/", "-"))
    server.create(repo)
    server.add_submodule(repo, "lib", server.path(f"{repo}-lib"), server.create(f"{repo}-lib"))
    server.change(repo, {".gitignore": "ignored\n"})
    shell(place.dir.workspace, f"git -c protocol.file.allow=always clone -q --recursive {server.path(repo)} .")
    return place


def recovered(archive, directory):
    """Whether the word is in a file of the archive, or in an object of one of its repositories."""
    with tarfile.open(archive) as packed:
        packed.extractall(directory, filter="tar")
    if any(path.is_file() and path.read_bytes() == b"precious\n" for path in directory.rglob("*")):
        return True
    blob = git(directory, "hash-object", "--stdin", input="precious\n")
    return any(directory.rglob(f"objects/{blob[:2]}/{blob[2:]}"))


@pytest.mark.parametrize(
    "work",
    [
        "echo precious >new",
        COMMIT,
        "echo precious >README; git stash -q",
        f"git checkout -q --detach; {COMMIT}",
        f"{COMMIT}; git reset -q --hard HEAD~",
        "git update-index --assume-unchanged README; echo precious >README",
        "git worktree add -q ignored; echo precious >ignored/new",
        "git worktree add -q --detach ../-beside; echo precious >../-beside/new",
        "git worktree add -q --detach 'OUTSIDE/a tree'; echo precious >'OUTSIDE/a tree/new'",
        f"git worktree add -q --detach ../gone; cd ../gone; {COMMIT}; rm -r ../gone",
        IN_SUBMODULE,
        f"{IN_SUBMODULE}; git submodule -q deinit lib",
        f"git clone -q . ignored; cd ignored; {COMMIT}",
        "git clone -q . ../home/copy; echo precious >../home/copy/new",
        "echo precious >new; echo broken >.git/HEAD",
        "rm -rf .git lib; echo precious >README",
    ],
)
def test_whatever_work_git_knows_of_is_saved(host, place, tmp_path, work):
    shell(place.dir.workspace, work.replace("OUTSIDE", str(tmp_path)))
    assert recovered(host.wait(save_work(place, 0)), tmp_path / "unpacked")


def test_nothing_is_saved_when_all_is_pushed_or_ignored(host, place):
    shell(place.dir.workspace, f"git worktree add -q ../second; {COMMIT}; git push -q; echo built >ignored")
    shell(place.dir.home, "mkdir -p .cache/uv; touch .cache/uv/.git")
    assert host.wait(save_work(place, 0)) is None


def test_a_failure_leaves_no_archive_and_a_later_change_is_added(host, place, tmp_path):
    shell(place.dir.workspace, "echo first >new")
    archive = host.wait(save_work(place, 0))
    shell(
        place.dir.workspace, "until [ new -nt ARCHIVE ]; do echo precious >new; done".replace("ARCHIVE", str(archive))
    )
    assert host.wait(save_work(place, 0)) == archive and recovered(archive, tmp_path / "unpacked")
    archive.unlink()
    archive.with_name(f"{archive.name}.part").symlink_to(tmp_path / "no/such/place")
    with pytest.raises(SaveFailed, match=r"stays, because the work in it could not be saved: .*Cannot open"):
        host.wait(save_work(place, 0))
    assert list(archive.parent.glob(f"{place.dir.root.name}*")) == []
