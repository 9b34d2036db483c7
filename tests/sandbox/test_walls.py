"""What a program in a bubblewrap sandbox can reach. Every address here belongs to a server of the test's."""

import tarfile
from pathlib import Path

import pytest

from loopkeeper_agent.sandbox.bubblewrap import cgroups
from loopkeeper_api.layout import tmux_socket
from tests.support.echo import alive
from tests.support.github_for_gh import GitHubForGh
from tests.support.package_index import PackageIndex
from tests.support.programs import GH, conda_bin
from tests.support.sandboxed import processes_in_sandbox


def test_it_sees_no_neighbour_no_tmux_no_ledger_and_has_no_route(rig, shells, server):
    shells.configure(server.config)
    session, neighbour = shells[1].start(), shells[2].start()
    neighbour.run("(exec -a neighbours-job sleep 600 &)")
    [job] = neighbour.wait(lambda: processes_in_sandbox(neighbour, "neighbours-job"), "its job")

    assert session.run(f"ls {session.dir.parent}") == session.dir.name
    assert session.run(f"ls {session.dir}").split() == ["exchange", "home", "sandbox", "workspace"]
    outside = [tmux_socket(rig.run_dir), rig.local.pki, rig.local.credentials, rig.config_file, neighbour.dir]
    for path in (*outside, session.dir / "session.json", session.dir / "transcript"):
        assert path.exists() and session.attempt(f"test -e {path}").code == 1, path
    assert "Read-only" in session.attempt("touch ~/../sandbox/x").out
    assert "neighbours-job" not in session.run("cat /proc/[0-9]*/cmdline | tr '\\0' ' '")
    assert "No such process" in session.attempt(f"kill {job.pid}").out
    assert alive(job.pid)

    for url in (server.url, f"https://{rig.api.address}", rig.metrics_url("operator")):
        assert session.attempt(f"curl -ks --noproxy '*' {url}").code == 7, url
    assert "private address" in session.run(f"curl -s --noproxy '' {rig.metrics_url('operator')}")


def test_packages_come_only_from_an_allowed_index_and_a_refused_host_shows(shells):
    with PackageIndex() as index:
        index.add_wheel("greet", {"__init__.py": "def main(): print('hello from python')"})
        # The index is on loopback, for which programs would leave the proxy out.
        env = "export NO_PROXY= no_proxy= " + " ".join(f"{name}={value}" for name, value in index.env.items())
        install = f"{env}; uv venv -q --clear b; uv pip install -q --python b greet; b/bin/greet"
        shells.configure({"sandbox": {"network": {"allow": ["localhost"]}}})
        session = shells[1].start()
        assert session.attempt(install).code
        assert "private address" in session.run(f"{env}; curl -s {index.url.replace('127.0.0.1', 'localhost')}")
        refused = ["127.0.0.1", "localhost"]
        session.wait(lambda: session.observed.get("gateway", {}).get("refusedHosts") == refused, "both hosts")
        assert index.downloads == 0

        shells.configure({"sandbox": {"network": {"allow": [index.url.removeprefix("http://")]}}})
        assert session.run(install) == "hello from python"
        assert len(session.starts) == 1


def test_gh_opens_a_pull_request_and_cannot_merge_it(shells, server, repo):
    with GitHubForGh(server.token, "github.com") as github:
        github.add(repo, 1, "Fix the login")
        with_gh = {"runs": {"env": {"PATH": f"{conda_bin(GH)}:/usr/bin:/bin"}}}
        shells.configure(server.config | {"github": {"apiUrl": github.url}, "harnesses": with_gh})
        session = shells[1].start()
        session.run("git commit -q --allow-empty -m More; git push -q -u origin HEAD")
        assert f"{repo}/pull/2" in session.run("gh pr create --title 'Mend the login' --body 'Closes #1'")
        done = list(github.changes)
        assert "loopkeeper: " in session.attempt("gh pr merge 2 --merge").out
        assert github.changes == done


def test_what_is_planted_in_a_workspace_runs_nowhere_else_and_leaks_nothing(rig, shells, server, tmp_path):
    shells.configure(server.config)
    session, neighbour = shells[1].start(), shells[2].start()
    neighbour.run("echo neighbours-secret >private")
    outside = tmp_path / "planted"  # only out here is there such a directory
    session.run(
        f"printf '#!/bin/sh\\ntouch {outside}\\n' >~/plant; chmod +x ~/plant\n"
        "for hook in post-index-change reference-transaction; do cp ~/plant .git/hooks/$hook; done\n"
        "git config core.fsmonitor ~/plant; git config diff.external ~/plant; echo unpushed-work >>README\n"
        f"ln -s {neighbour.dir}/workspace link; ln -s {neighbour.dir}/workspace/private ~/link"
    )
    rig.patch(session.name, state="retained")
    session.wait(lambda: session.observed.get("work", {}).get("files"), "its change to be measured")

    shells.configure(server.config | {"retention": {"deleteAfter": "100ms"}})
    session.wait(lambda: not session.dir.exists(), "its directory to be deleted")
    [saved] = (rig.data_dir / "saved").glob(f"{session.dir.name}*")
    with tarfile.open(saved) as archive:
        content = b"".join(archive.extractfile(member).read() for member in archive if member.isfile())
    assert b"unpushed-work" in content and b"neighbours-secret" not in content
    assert not outside.exists()
    assert neighbour.run("cat private") == "neighbours-secret"


@pytest.mark.long
def test_a_sandbox_that_wrecks_its_own_sockets_and_files_harms_no_other(rig, shells):
    shells.configure()
    session, neighbour = shells[1].start(), shells[2].start()
    agent = rig.pid("node-agent")
    session.run(
        f"cd ~/../exchange; rm -rf ./*; ln -s {neighbour.dir}/exchange/control.sock control.sock\n"
        "mkdir -p ~/.claude/sessions; mkfifo ~/.claude/sessions/2.json pipe; head -c 50000000 /dev/urandom >noise"
    )
    session.set_state("killed")
    session.wait(lambda: not processes_in_sandbox(session), "its processes to end")
    assert neighbour.run("echo unharmed") == "unharmed"
    assert (len(neighbour.starts), rig.pid("node-agent")) == (1, agent)
    assert session.start(state="running").run("echo again") == "again"


def test_a_session_that_fills_its_memory_dies_alone_and_resumes(rig, shells):
    shells.configure({"sandbox": {"resources": {"limits": {"memory": "100Mi"}}}})
    session, neighbour = shells[1].start(), shells[2].start()
    if not cgroups.find(
        "trial", Path("/proc/self/cgroup").read_text()
    ):  # docs/isolation.md says which machines allow one
        assert "sandbox.memory_not_limited" in rig.local.log("node-agent").read_text()
        return
    session.send("fill 400")
    session.wait_starts(2)
    assert session.run("echo again") == "again"
    assert neighbour.run("echo unharmed") == "unharmed"
    assert len(neighbour.starts) == 1
