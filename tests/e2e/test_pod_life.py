"""A sandbox's pod on real kubelets: when there is one, what it outlasts, and what its troubles look like."""

import json

from tests.e2e.release import until
from tests.support.fake_model import Run
from tests.support.terminal import Terminal


def _wait_new_pod(session, old):
    def running():
        pod = session.pod
        return pod and pod["metadata"]["uid"] != old["metadata"]["uid"] and pod["status"]["phase"] == "Running" and pod

    return until(running, session.release.diagnosis)


def test_the_terminal_is_as_before_and_its_harness_outlasts_the_session_host(cluster, release, isolate, repo):
    isolate()
    node = cluster.nodes[1]
    session = release.start(f"{repo}#1", nodeName=node)
    assert session.wait("Running")["observed"]["isolation"] == "sandbox"
    assert session.shell("hostname") == session.pod_name
    pid, pod = session.shell("kept=$((6 * 7)); seq -f line-%g 200 >&2; echo $$").split()[-1], session.pod

    def attach(columns):
        with Terminal(["kubectl", "loop", "attach", "-n", release.namespace, session.ref], release.env) as terminal:
            terminal.wait_for(f"{repo}#1")
            terminal.resize(columns, 40)
            terminal.type(f"until [ $(tput cols) = {columns} ]; do sleep 0.1; done; echo width=$(tput cols) $kept\r")
            terminal.wait_for(f"width={columns} 42")
        assert "line-1\n" in session.screen

    attach(131)
    for component in ("session-host", "node-agent"):
        release.kubectl("delete", "pod", release.pod(component, node), "--wait=false")
    release.wait_ready()
    session.wait_screen("line-200")
    session.wait("Running")
    attach(132)
    assert session.shell("echo $$") == pid
    assert session.pod["metadata"]["uid"] == pod["metadata"]["uid"]
    assert session.status["observed"]["restarts"] == 0

    release.loop("close", session.ref, "--kill-tmux")
    session.wait("Killed")
    session.wait_no_pod()
    transcript = release.loop("logs", session.ref).stdout
    assert all(text in transcript for text in ("line-200", "width=131 42", "width=132 42"))


def test_shared_sessions_carry_on_in_pods_and_have_none_while_suspended(release, isolate, model, git_server, repo):
    git_server.create(repo)
    prompts = {}
    for number, harness in enumerate(["claude", "codex"], 1):
        prompt = f"{harness} begins in {repo}"
        model.on(prompt, Run("echo made-$((6 * 7)) | tee note"))
        prompts[release.start(f"{repo}#{number}", harness=harness, prompt=prompt)] = prompt
    for session, prompt in prompts.items():
        until(lambda s=session, prompt=prompt: "made-42" in s.wait_heard(model, prompt).heard, "its command to run")
        session.wait_idle()
        assert not session.pod

    isolate(idle={"suspendAfter": "2s"})
    for _ in range(2):
        for session in prompts:
            session.wait("Suspended")
            session.wait_no_pod()
        for session, prompt in prompts.items():
            assert f"made-42 {session.pod_name}" in session.run_tool(model, "echo $(cat note) $(hostname)")
            assert model.times_heard(prompt) == 1
            assert session.pod_name in model.conversation(prompt).heard


def test_a_pod_that_is_killed_or_evicted_ends_alone_and_resumes(cluster, release, isolate, model, git_server, repo):
    isolate()
    git_server.create(repo)
    node, prompt = cluster.nodes[0], f"Remember this in {repo}"
    session = release.start(f"{repo}#1", nodeName=node, harness="claude", prompt=prompt)
    neighbour = release.start(f"{repo}#2", nodeName=node)
    session.wait_heard(model, prompt)
    session.wait_idle()
    neighbour.wait("Running")
    neighbour.shell("kept=$((6 * 7))")

    def kill(pod):  # as the kernel does at the memory limit, which the namespace cluster cannot set
        cluster.kill_container(node, pod["status"]["containerStatuses"][0]["containerID"].partition("://")[2])

    def evict(pod):
        eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": session.pod_name}}
        path = f"/api/v1/namespaces/{release.namespace}/pods/{session.pod_name}/eviction"
        release.kubectl("create", "--raw", path, "-f", "-", input=json.dumps(eviction))

    for end, note in ((kill, "its pod ended"), (evict, "its pod was evicted")):
        end(pod := session.pod)
        session.wait_note(note)
        assert _wait_new_pod(session, pod)["spec"]["nodeName"] == node
        session.send(text := f"Go on after {note} in {repo}")
        assert session.wait_heard(model, text).heard.count(prompt) == 1
    assert neighbour.shell("echo $kept") == "42"


def test_a_missing_image_and_a_pod_that_fits_no_node_show_in_the_note_until_they_are_mended(release, isolate, repo):
    faults = {"image": {"image": "localhost/absent:1"}, "size": {"resources": {"requests": {"cpu": 1000}}}}
    isolate(profiles={name: {"repositories": [f"{repo}-{name}"], "sandbox": fault} for name, fault in faults.items()})
    no_image, too_large = (release.start(f"{repo}-{name}#1") for name in faults)
    assert no_image.wait_note("cannot get the image localhost/absent:1; check sandbox.image")["stage"] == "NeedsYou"
    assert too_large.wait_note("Insufficient cpu")["stage"] == "Queued"
    assert too_large.pod["status"]["phase"] == "Pending"

    isolate(profiles={name: {"repositories": [f"{repo}-{name}"]} for name in faults})
    for session in (no_image, too_large):
        assert "pod" not in session.wait("Running")["note"]
        assert session.shell("hostname") == session.pod_name


def test_the_set_up_caches_and_headless_runs_work_in_pods(cluster, release, isolate, model, git_server, repo):
    isolate(profiles={"cached": {"repositories": [repo], "caches": [".cache/tool"]}})
    git_server.create(repo)
    setup = 'hostname >>~/.cache/tool/users; echo "FROM_SETUP=$((6 * 7))" >>"$LOOPKEEPER_ENV"'
    git_server.change(repo, {".loopkeeper/setup": setup})
    first = release.start(f"{repo}#1", nodeName=cluster.nodes[0], harness="bash")
    first.wait("Running")
    second = release.start(f"{repo}#2", nodeName=cluster.nodes[0], harness="claude", runner="process")
    printed = second.run_tool(model, "echo $FROM_SETUP $(cat ~/.cache/tool/users)")
    assert f"42 {first.pod_name} {second.pod_name}" in printed


def test_an_uninstall_leaves_no_pod_and_installing_again_brings_the_session_back(release, isolate, repo):
    isolate()
    session = release.start(f"{repo}#1")
    session.wait("Running")
    assert session.shell("echo kept-$((6 * 7)) | tee note") == "kept-42"
    pod = session.pod
    release.helm("uninstall", "loopkeeper")
    until(lambda: not release.pods(), release.diagnosis)

    isolate()
    release.wait_ready()
    _wait_new_pod(session, pod)
    session.wait_prompt_after("kept-42")

    def answers():
        """Its first pod may be replaced as it starts, and keys typed just then reach no shell."""
        session.tmux("send-keys", "echo $(cat note) $(hostname)", "Enter", check=False)
        return f"\nkept-42 {session.pod_name}" in session.screen

    until(answers, lambda: f"its file and its pod's name in:\n{session.screen}")
