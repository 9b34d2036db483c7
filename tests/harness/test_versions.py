import pytest

from loopkeeper_api.harness_versions import MINIMUM, too_old
from tests.support.harness_setup import PACKAGES, harness_config


@pytest.mark.parametrize(
    ("printed", "refused"),
    [("2.1.99 (Claude Code)", True), ("1.99.999", True), ("2.1.1000 (Claude Code)", False), ("a wrapper", False)],
)
def test_versions_are_compared_as_numbers(printed, refused):
    assert bool(too_old("claude", printed)) == refused


def test_oldest_accepted_versions_are_the_tested_ones():
    assert {kind: package.rpartition("@")[2] for kind, package in PACKAGES.items()} == MINIMUM


def test_old_program_is_refused_until_it_is_updated_and_then_not_asked_again(coder, tmp_path):
    [real], program = harness_config(coder.kind)["command"], tmp_path / "program"
    program.write_text("#!/bin/sh\necho 0.9.1\n")
    program.chmod(0o755)
    coder.configure(command=[str(program)])
    message = coder.apply().wait_reason("HarnessTooOld")["message"]
    assert "0.9.1" in message
    assert MINIMUM[coder.kind] in message

    program.write_text(f'#!/bin/sh\n[ "$1" = --version ] && echo asked >>{tmp_path}/log\nexec {real} "$@"\n')
    coder.wait_activity("Idle").kill()
    coder.tell("after a restart")
    assert (tmp_path / "log").read_text() == "asked\n"
