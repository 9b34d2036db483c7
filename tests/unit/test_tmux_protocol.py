"""The quoting and the control-mode parser, against a real tmux."""

import subprocess
import tempfile
from pathlib import Path

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from loopkeeper_agent.tmux.parser import Block, Parser
from loopkeeper_agent.tmux.quoting import command, literal, quote
from tests.support.programs import embedded_bin

TRICKY = st.sampled_from([*"\"'\\;#$~%{}[]()\n\r\t -", "#{pid}", "#(true)", "##", "\\;", "%end", "\x1b[201~", "é"])
texts = st.lists(TRICKY | st.characters(codec="utf-8", exclude_characters="\0"), min_size=1).map("".join)


@pytest.fixture(scope="module")
def tmux():
    """Runs one line in control mode, and gives the output of its last command."""
    with tempfile.TemporaryDirectory(dir="/tmp") as directory:
        argv = [embedded_bin() / "tmux", "-u", "-f", "/dev/null", "-S", f"{directory}/socket", "-C"]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        with subprocess.Popen([*argv, "new-session", "cat"], env={"LANG": "C.UTF-8"}, **pipes) as client:
            parser = Parser()

            def run(line):
                client.stdin.write(f"{line}\n".encode())
                client.stdin.flush()
                while not isinstance(block := parser.feed(client.stdout.readline()[:-1].decode()), Block):
                    assert client.poll() is None
                return block

            while not client.stdout.readline().startswith(b"%session-changed"):
                pass
            run.file = Path(directory) / "buffer"
            yield run
            subprocess.run([*argv[:-1], "kill-server"], check=True)
            client.kill()


@given(texts)
@example(";")
@example("x ; kill-server")
def test_any_text_reaches_tmux_unchanged(tmux, text):
    assert tmux(command("set-buffer", "-b", "b", "--", text)) == Block([], failed=False)
    tmux(command("save-buffer", "-b", "b", tmux.file))
    tmux(command("run-shell", "true"))  # the save is done by the time that this answers
    assert tmux.file.read_bytes() == text.encode()


@given(st.lists(st.sampled_from([*"#{}[](),a/ ", "#{pid}", "#(true)", "#S", "#[bold]"])).map("".join))
def test_a_literal_is_never_expanded_as_a_format(tmux, text):
    tmux(command("set-option", "-g", "-F", "@value", literal(f"<{text}>")))
    assert tmux(command("display-message", "-p", "#{@value}")).lines == [f"<{text}>"]


def test_an_error_is_a_failed_block(tmux):
    assert tmux(command("has-session", "-t", "=none")) == Block(["can't find session: none"], failed=True)


def test_nul_is_refused():
    with pytest.raises(ValueError, match="NUL"):
        quote("a\0b")


lookalikes = st.sampled_from(["%end 1 1 1", "%error 1 1 1", "%begin 1 1 1", "%exit", "%end", ""])
notices = st.sampled_from(["%sessions-changed", "%loopkeeper-died item", "%end 0 0 0"])
blocks = st.builds(Block, st.lists(lookalikes | st.text()), st.booleans())


@given(st.lists(st.tuples(notices | blocks, st.booleans())))
def test_parser_recovers_our_replies_whatever_a_pane_shows(stream):
    lines, expected = [], []
    for number, (part, ours) in enumerate(stream):
        if isinstance(part, Block):
            guard = f"1700000000 {number} {int(ours)}"
            lines += [f"%begin {guard}", *part.lines, f"%{'error' if part.failed else 'end'} {guard}"]
            expected += [part] * ours
        else:
            lines.append(part)
            expected.append(part)
    assert [found for found in map(Parser().feed, lines) if found is not None] == expected
