"""A short share of `make simulate`, and the stories that it has found."""

import subprocess
import sys

import pytest

from tests.simulation.__main__ import SAFEGUARDS, play
from tests.support.checkout import ROOT


def simulate(*args):
    done = subprocess.run([sys.executable, "-m", "tests.simulation", *args], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_no_story_breaks_a_promise():
    assert "No violation" in simulate("--steps", "20000")


@pytest.mark.long
@pytest.mark.parametrize("safeguard", SAFEGUARDS)
def test_the_checker_notices_a_missing_safeguard(safeguard):
    assert SAFEGUARDS[safeguard][0] in simulate("--steps", "300000", "--without", safeguard)


def test_a_crash_loop_ends_although_the_operators_clock_was_ahead():
    exit = ("harness", 0, 7, 4)
    play([("jump", 0, 7, 5), exit, exit, exit, ("comment", 0, 0, 6)])  # it raises what it finds
