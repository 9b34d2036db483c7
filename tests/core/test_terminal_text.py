"""What a person finds in a session's terminal."""

from tests.support.terminal import Terminal
from tests.support.waiting import until


def test_a_rebuilt_terminal_has_every_line_and_a_plain_attach_needs_no_locale(rig, repo):
    script = "seq -f 'line %g of a long output, which takes tmux a while to read' 3000; echo ✻ end; exec sleep 600"
    rig.configure({"harnesses": {"long": {"kind": "command", "command": ["sh", "-c", script]}}})
    names = [rig.apply(f"{repo}#{number}", harness="long") for number in range(1, 6)]
    terminals = [rig.wait_phase(name, "Running")["status"]["tmuxSession"] for name in names]
    with Terminal(["env", "-u", "LANG", "tmux", "attach", "-t", terminals[0]], rig.env) as terminal:
        terminal.wait_for("✻ end")
    for number, name in enumerate(names, 1):
        segments = rig.session_dir(f"{repo}#{number}") / "transcript"
        until(lambda s=segments: any(b" end" in path.read_bytes() for path in s.iterdir()), "the output")
        rig.patch(name, state="retained")
        rig.wait_phase(name, "Retained")
    rig.tmux("kill-server")
    for name in terminals:
        until(lambda name=name: "(from the transcript)" in rig.screen(name), "the session to be restored")
        assert rig.screen(name).count("of a long output") == 3000
