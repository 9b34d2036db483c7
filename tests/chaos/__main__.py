"""`make chaos`: sessions change state and comments flow while faults rain down; then the promises are checked."""

import argparse
import contextlib
import os
import random
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from functools import partial
from pathlib import Path

from tests.chaos import checks, safeguards
from tests.chaos.coders import scene
from tests.chaos.faults import Faults
from tests.chaos.people import REPO, People
from tests.chaos.proxy import Proxy
from tests.support import echo
from tests.support.github_flow import listening
from tests.support.rig import Rig

CONFIG = echo.config(
    "--orphan",
    **listening(REPO, pollInterval="3s", maxMessagesPerHour=1_000_000),
    maxSessionsPerNode=1000,  # so that sessions which wrongly stay show as such, and not as a full node
    clearOrphansAfter="2s",  # the default is longer than the checker waits
    # By default a harness that is killed again and again waits up to five minutes, on purpose.
    backoff={"initial": "200ms", "max": "2s"},
) | {"reactions": {"enabled": True}}
_INSIDE = "LOOPKEEPER_CHAOS_INSIDE"


def main():
    parser = argparse.ArgumentParser(prog="chaos", description=__doc__)
    parser.add_argument("--faults", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=1, help="fixes the faults and their order, though not each race")
    parser.add_argument("--people", type=int, help="how many items are worked on at a time; 5, or 3 with --coders")
    parser.add_argument(
        "--coders", choices=["shared", "sandbox"], help="the real coding agents on both forges, with this isolation"
    )
    parser.add_argument("--without", choices=safeguards.ALL, help="switch this off, and pass only if that is caught")
    options = parser.parse_args()
    if _INSIDE not in os.environ:  # a mount namespace of its own, for a small disk that can be filled
        unshare = ["unshare", "--mount", *(["--map-root-user"] if os.getuid() else [])]
        os.execvpe(
            "unshare", [*unshare, sys.executable, "-m", "tests.chaos", *sys.argv[1:]], os.environ | {_INSIDE: "1"}
        )

    scratch = Path(tempfile.mkdtemp(prefix="loopkeeper-chaos-"))
    violations = run(scratch, options)
    for violation in violations[:50]:
        print(f"VIOLATION {violation.kind}: {violation.detail}")
    kinds = Counter(violation.kind for violation in violations)
    print(f"{len(violations)} violations", dict(kinds) or "")
    if options.without:
        passed = safeguards.ALL[options.without].caught_as in kinds
        print(f"Without the {options.without}, the checker {'fails, as it should' if passed else 'NOTICED NOTHING'}.")
    else:
        passed = not violations
    if passed:
        shutil.rmtree(scratch)
    else:
        print(f"The logs are in {scratch}.")
    return 0 if passed else 1


def run(scratch, options):
    with contextlib.ExitStack() as stack:
        rig = stack.enter_context(Rig(scratch, CONFIG))
        people, make_faults, check = (scene.set_up if options.coders else _set_up)(rig, stack, options)
        stack.callback(_keep, rig)
        proxy = stack.enter_context(Proxy(rig.api.address))
        rig.local.kubeconfig.write_text(rig.local.kubeconfig.read_text().replace(rig.api.address, proxy.address))
        if options.without:
            safeguards.switch_off(rig, options.without)
        for part in ("operator", "receiver", "node-agent", "session-host"):
            rig.kill(part)
        rig.wait_ready()

        stack.enter_context(people)
        faults = make_faults(
            rig, proxy, people, random.Random(options.seed), stack.enter_context((scratch / "faults").open("w"))
        )
        began = time.monotonic()
        for number in range(1, options.faults + 1):
            faults.inject()
            if number % 50 == 0:
                print(f"{time.monotonic() - began:5.0f} s: {number} faults, {people.summary()}", flush=True)
        faults.end()
        last_fault = time.monotonic()
        people.stop()
        print(f"{options.faults} faults in {last_fault - began:.0f} s with seed {options.seed}:", dict(faults.counts))
        return check(faults, last_fault)


def _set_up(rig, stack, options):
    """For a `command` harness that notes what it reads."""
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=32m", "sessions", rig.data_dir], check=True)
    stack.callback(subprocess.run, ["umount", "--lazy", rig.data_dir], check=True)
    people = People(rig, options.people or 5, options.seed)
    return people, Faults, partial(checks.check_all, rig, people)


def _keep(rig):
    """Of what is deleted with the cluster. Sockets cannot be copied."""
    for kept in (rig.data_dir, rig.local.logs):
        with contextlib.suppress(shutil.Error):
            shutil.copytree(kept, rig.scratch / kept.name, symlinks=True)


if __name__ == "__main__":
    sys.exit(main())
