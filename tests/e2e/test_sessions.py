"""Sessions on a Helm-installed cluster, as their users meet them."""

import re

from tests.e2e.release import until
from tests.support.rig import run
from tests.support.terminal import Terminal

MARKS = {"cluster-autoscaler.kubernetes.io/scale-down-disabled", "karpenter.sh/do-not-disrupt"}


def test_the_commands_that_helm_prints_lead_into_a_session(release):
    *steps, attach = re.findall(r"^  (kubectl .*)", release.notes, re.M)
    for step in steps:
        run(["bash", "-c", step], release.env)
    with Terminal(["bash", "-c", attach], release.env) as terminal:
        terminal.wait_for("demo:hello")
        terminal.type("echo $((6 * 7)) ✻ $(id -un)\r")
        terminal.wait_for("42 ✻ loopkeeper")


def test_sessions_spread_over_the_nodes_which_autoscalers_then_leave_alone(cluster, release, repo):
    def marks(node):
        annotations = release.get("node", node)["metadata"]["annotations"]
        return {key for key in annotations if key in MARKS or key.startswith("loopkeeper.dev/")}

    first, second = cluster.nodes
    until(lambda: not marks(first) and not marks(second), "idle nodes to have no marks")
    release.kubectl("annotate", "node", first, "karpenter.sh/do-not-disrupt=true")
    sessions = [release.start(f"{repo}#{number}") for number in range(1, 5)]
    assert sorted(session.wait("Running")["nodeName"] for session in sessions) == [first, first, second, second]
    until(lambda: marks(first) >= MARKS and marks(second) >= MARKS, "both nodes to be marked")

    for session in sessions:
        session.patch(state="retained")
    until(
        lambda: not marks(second) and marks(first) == {"karpenter.sh/do-not-disrupt"}, "only the admin's mark to stay"
    )
    release.kubectl("annotate", "node", first, "karpenter.sh/do-not-disrupt-")


def test_the_announced_commands_attach_before_and_after_the_agent_is_replaced(release, github, repo):
    session = release.start(f"{repo}#15")
    old_agent, pid = session.wait("Running", announced=True)["agentPod"], session.pid
    (comment,) = github.comments(repo, 15)
    plain = re.search(r"^kubectl -n \S+ exec .*", comment["body"], re.M)[0]
    plugin = re.search(r"^kubectl loop attach [^#\n]*(#\d+[^#\n]*)?", comment["body"], re.M)[0]

    def use(command, columns):
        with Terminal(["bash", "-c", command], release.env) as terminal:
            terminal.wait_for(f"{repo}#15")
            terminal.resize(columns, 40)
            until(lambda: session.tmux("list-panes", "-F", "#{pane_width}").strip() == str(columns), "the new size")
            # tmux tells the shell a little later, and its redraw of the prompt could wipe an earlier answer.
            terminal.type(f"until [ $(tput cols) = {columns} ]; do sleep 0.1; done; echo width=$(tput cols)\r")
            terminal.wait_for(f"width={columns}")
            terminal.type("\x02d")
            assert terminal.wait_exit() == 0

    use(plain, 131)
    use(plugin, 132)
    release.kubectl("delete", "pod", old_agent)
    session.wait_for(lambda s: s["status"].get("agentPod", old_agent) != old_agent, "to name the new agent")
    release.wait_ready()
    use(plain, 133)
    use(plugin, 134)
    assert session.pid == pid
    assert len(github.comments(repo, 15)) == 1


def test_common_terminals_can_attach(release, repo):
    session = release.start(f"{repo}#1")
    pod = session.wait("Running")["agentPod"]
    for name in ("xterm-kitty", "xterm-ghostty", "alacritty", "wezterm", "foot", "tmux-256color", "screen"):
        attach = ["env", f"TERM={name}", "tmux", "attach", "-t", session.tmux_name]
        with Terminal(["kubectl", "-n", release.namespace, "exec", "-it", pod, "--", *attach], release.env) as terminal:
            terminal.wait_for(f"{repo}#1")


def test_a_new_session_host_brings_sessions_back_with_their_output_and_announces_nothing(
    cluster, release, github, repo
):
    node = cluster.nodes[1]
    running, retained = (release.start(f"{repo}#{number}", nodeName=node) for number in (1, 2))
    for session in (running, retained):
        session.wait("Running", announced=True)
        assert session.shell("echo earlier-$((6 * 7))") == "earlier-42"
    retained.patch(state="retained")
    retained.wait("Retained")

    release.kubectl("delete", "pod", release.pod("session-host", node))
    release.wait_ready()
    for session in (running, retained):
        session.wait_screen("earlier-42")
    running.wait("Running")
    assert running.shell("hostname") == release.pod("session-host", node)
    assert retained.tmux("list-panes", "-F", "#{pane_dead}").strip() == "1"
    with Terminal(["kubectl", "loop", "attach", "-n", release.namespace, retained.ref], release.env) as terminal:
        terminal.wait_for(f"{repo}#2")
    assert [len(github.comments(repo, number)) for number in (1, 2)] == [1, 1]


def test_killed_leaves_no_process_in_the_host_pod(cluster, release, repo):
    node = cluster.nodes[0]

    def processes():
        listed = release.on_host(node, "exec ps -e -o pid=,comm=")
        return {tuple(line.split(None, 1)) for line in listed.splitlines() if line.split()[1] != "ps"}

    until(lambda: "loop-" not in release.on_host(node, "tmux list-sessions"), "earlier tests' sessions to go")
    before = processes()
    session = release.start(f"{repo}#1", nodeName=node)
    session.wait("Running")
    session.shell("setsid -f env -i sh -c 'trap \"\" HUP TERM; exec tail -f /dev/null'")
    assert {"bash", "tail"} <= {name for _, name in processes() - before}
    session.patch(state="killed")
    assert "agentPod" not in session.wait("Killed")
    until(lambda: processes() <= before, lambda: f"the end of {processes() - before}")


def test_a_crash_of_the_hosts_helper_ends_no_harness(cluster, release, repo):
    node = cluster.nodes[0]
    session = release.start(f"{repo}#1", nodeName=node)
    session.wait("Running")
    pid = session.pid
    release.on_host(node, "kill -9 $(ps -o pid= -C loopkeeper-host)")
    release.start(f"{repo}#2", nodeName=node).wait("Running")
    assert session.pid == pid


def test_a_rotated_credential_reaches_the_next_harness_with_no_pod_restart(cluster, release, repo):
    node = cluster.nodes[0]
    host = release.pod("session-host", node)
    for number, value in enumerate(["first", "second"], 1):
        release.set_secret("loopkeeper-harness", **release.credentials, TEAM_TOKEN=value)
        read = "cat /etc/loopkeeper/credentials/TEAM_TOKEN"
        until(lambda value=value, read=read: release.on_host(node, read, check=False) == value, "the kubelet's copy")
        session = release.start(f"{repo}#{number}", nodeName=node)
        assert session.shell("echo $TEAM_TOKEN $(hostname)") == f"{value} {host}"
