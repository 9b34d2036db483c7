import asyncio
import shlex
from unittest.mock import AsyncMock, Mock

import pytest

from loopkeeper_agent.harness.base import CannotStart
from loopkeeper_agent.harness.versions import require_version
from loopkeeper_agent.host.client import Finished
from loopkeeper_api.config import Harness
from loopkeeper_api.harness_versions import MINIMUM, too_old
from loopkeeper_cli.local.directory import write_private
from tests.support.harness_setup import PACKAGES, harness_config
from tests.support.rig import clean_env, run


@pytest.mark.parametrize(
    ("printed", "refused"),
    [("2.1.99 (Claude Code)", True), ("1.99.999", True), ("2.1.1000 (Claude Code)", False), ("a wrapper", False)],
)
def test_versions_are_compared_as_numbers(printed, refused):
    assert bool(too_old("claude", printed)) == refused


def test_oldest_accepted_versions_are_the_tested_ones():
    assert {kind: package.rpartition("@")[2] for kind, package in PACKAGES.items()} == MINIMUM


@pytest.mark.parametrize("code", [0, 1, 126, 127, None], ids=["half-written", "crashed", "busy", "missing", "slow"])
def test_program_that_named_no_version_is_asked_again(code):
    place, harness = Mock(sandbox=None), Harness(kind="claude")
    place.host.run = AsyncMock(side_effect=[Finished(code=code, out="", err=""), Finished(code=0, out="0.9.1", err="")])
    asyncio.run(require_version(place, harness, []))
    with pytest.raises(CannotStart, match=r"0\.9\.1"):
        asyncio.run(require_version(place, harness, []))


def test_old_program_is_refused_until_it_is_updated_and_then_not_asked_again(coder, tmp_path):
    [real], program = harness_config(coder.kind)["command"], tmp_path / "program"
    program.write_text("#!/bin/sh\necho 0.9.1\n")
    program.chmod(0o755)
    coder.configure(command=[str(program)])
    message = coder.apply().wait_reason("HarnessTooOld")["message"]
    assert "0.9.1" in message
    assert MINIMUM[coder.kind] in message

    # The real answer, without the real program's delay.
    printed = run([real, "--version"], clean_env(tmp_path / "home")).stdout
    answer = f'[ "$1" = --version ] && echo asked >>{tmp_path}/log && echo {shlex.quote(printed)} && exit'
    write_private(program, f'#!/bin/sh\n{answer}\nexec {real} "$@"\n'.encode(), 0o755)
    coder.wait_activity("Idle").kill()
    coder.tell("after a restart")
    assert (tmp_path / "log").read_text() == "asked\n"
