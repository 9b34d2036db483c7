"""The tests' own terminal shows what a real one would."""

import pytest

from tests.support.terminal import Terminal


@pytest.mark.parametrize(
    ("drawn", "shown"),
    [
        ("tput indn 2; printf x", ["c", "d", "", " x"]),
        ("tput rin 2; printf x", ["", "", "a", "bx"]),
        ("tput csr 0 2; tput indn 2", ["c", "", "", "d"]),
        ("tput csr 1 3; tput rin 2", ["a", "", "", "b"]),
        ("tput rep 120 3", ["a", "b", "c", "dxxx"]),
        ("tput cbt; printf x", ["a", "b", "c", "x"]),
    ],
)
def test_it_follows_the_terminal_type_that_it_names(drawn, shown):
    with Terminal(["sh", "-c", rf"printf 'a\nb\nc\nd'; {drawn}"], {"PATH": "/usr/bin:/bin"}, rows=4) as terminal:
        assert terminal.wait_exit() == 0
        assert terminal.text.split("\n") == shown
