"""A short share of `make simulate`, and the stories that it has found."""

import subprocess
import sys
from datetime import timedelta

import pytest

from loopkeeper_operator.scheduling.inventory import Inventory
from loopkeeper_operator.scheduling.placement import Placer
from loopkeeper_operator.sessions import phases
from tests.simulation.__main__ import SAFEGUARDS, Violation, play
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


def test_a_session_that_is_made_again_does_not_start_beside_its_old_harness(monkeypatch):
    """The first node has room, and the second hears late of the deletion."""
    story = [("start", 1, 0, 6), ("delete", 0, 0, 6), ("watch", 3, 1, 0), ("delete", 1, 0, 4), ("start", 1, 0, 5)]
    play(story)
    monkeypatch.setattr(Placer, "_predecessor_node", lambda *_: None)
    for holding in ("running", "storing"):
        monkeypatch.setattr(Inventory, holding, lambda *_: {})
    with pytest.raises(Violation, match="running twice"):
        play(story)


def test_a_crash_loop_ends_although_the_operators_clock_was_ahead(monkeypatch):
    story = [("jump", 0, 7, 5), *[("harness", 0, 7, 6)] * 4, ("comment", 0, 0, 7)]
    play(story)
    monkeypatch.setattr(phases, "_CLOCKS_DIFFER", timedelta(days=1))
    with pytest.raises(Violation, match="untrue stage"):
        play(story)


def test_a_session_that_is_made_again_as_the_operator_crashes_is_announced_once():
    world = play([("delete", 0, 0, 0), ("start", 0, 0, 0), ("crash", 0, 0, 3)])
    assert len(world.forge.said(1, "announcement")) == 1


def test_a_question_is_posted_once_although_our_clocks_were_an_hour_ahead():
    ahead = [("jump", 0, 7, 0), ("jump", 2, 7, 0), ("comment", 0, 0, 0), ("node", 0, 0, 6)]
    world = play([*ahead, ("harness", 0, 3, 4), ("crash", 0, 0, 0), ("start", 0, 0, 3)])
    assert len(world.forge.said(1, "question")) == 1
