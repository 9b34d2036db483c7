"""`make bench`, or `make bench ARGS="core peer"` for some."""

import argparse
import importlib
import os
import platform

import psutil

BENCHES = (
    *("core", "peer", "webhooks", "lookups", "wake", "answers", "gitea", "prepare", "gateway", "sandbox"),
    *("pods", "cli", "board", "crowd", "scale", "fleet", "churn", "soak"),
)


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(BENCHES)}; by default all")
    names = parser.parse_args().names
    if unknown := set(names) - set(BENCHES):
        parser.error(f"no bench {min(unknown)}; known: {', '.join(BENCHES)}")
    memory = psutil.virtual_memory().total / 2**30
    print(f"{os.cpu_count()} cores, {memory:.0f} GiB, {platform.machine()}, Python {platform.python_version()}")
    for name in names or BENCHES:
        print(f"\n{name} (load average before: {os.getloadavg()[0]:.1f})", flush=True)
        for figure in importlib.import_module(f"bench.{name}").run():
            verdict = f"{'MISSED' if figure.missed else 'met'}: {figure.goal}" if figure.goal else ""
            value = f"{figure.value:.0f}" if figure.value >= 100 else f"{figure.value:.3g}"
            print(f"  {figure.name:66} {value:>7} {figure.unit:5} {verdict:22} {figure.note}", flush=True)


if __name__ == "__main__":
    main()
