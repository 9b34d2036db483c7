"""`make chaos`: sessions change state and comments flow while faults rain down; then the promises are checked."""

import argparse
import os
import random
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

from tests.chaos import checks, safeguards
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
    parser.add_argument("--people", type=int, default=5, help="how many items are worked on at a time")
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
    with ExitStack() as stack:
        rig = stack.enter_context(Rig(scratch, CONFIG))
        subprocess.run(["mount", "-t", "tmpfs", "-o", "size=32m", "sessions", rig.data_dir], check=True)
        stack.callback(subprocess.run, ["umount", "--lazy", rig.data_dir], check=True)
        for kept in (rig.data_dir, rig.local.logs):
            stack.callback(shutil.copytree, kept, scratch / kept.name, symlinks=True)
        proxy = stack.enter_context(Proxy(rig.api.address))
        rig.local.kubeconfig.write_text(rig.local.kubeconfig.read_text().replace(rig.api.address, proxy.address))
        if options.without:
            safeguards.switch_off(rig, options.without)
        for part in ("operator", "receiver", "node-agent", "session-host"):
            rig.kill(part)
        rig.wait_ready()

        people = stack.enter_context(People(rig, options.people, options.seed))
        faults = Faults(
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
        return checks.check_all(rig, people, faults, last_fault)


if __name__ == "__main__":
    sys.exit(main())
